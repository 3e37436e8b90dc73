"""What `hmpc fit` knows of a vehicle besides its dynamics. Planners never see it."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section

TRIM_MEMORIES = (0.25, 1.0, 5.0)  # s of the past, over each of which a model's errors are averaged
PRECEDING_SECOND = np.array([[0.0, 1.0, 0.0]] * 2)  # as weights on those
KNOTS = 5  # times in a prediction
EARLIER = (0.1, 0.3, 1.0)  # s before it, since when the vehicle's turns are known
CLUES = KNOTS + len(EARLIER) + 4  # from which its errors under feedback are inferred


class ThrustCurve(Section):
    """force = full_force · (throttle · volts / voltage) ^ exponent, where throttle runs from 0 at `low` to 1 at `high`.

    A model's controls are rotor forces. This leads to them from the rotor speeds or the outputs of a log, and back.
    Behind an autopilot, the kind is "collective": it leads from the thrust setpoint to the model's thrust, from 0 to 1.
    """

    kind: Literal["speed", "normalised", "collective"]
    low: float
    high: float
    full_force: PositiveFloat  # N
    exponent: PositiveFloat
    voltage: PositiveFloat | None  # V at which `full_force` holds; None if the battery makes no difference

    @model_validator(mode="after")
    def _check_range(self) -> "ThrustCurve":
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self

    def force(self, commands: ArrayLike, volts: ArrayLike | None = None) -> Array:
        """N for each rotor. `volts` is one value, or one for each row of `commands`."""
        commands = np.asarray(commands, dtype=float)
        # Some logs give a rotor's speed the sign of its spin.
        above = np.abs(commands) if self.kind == "speed" else np.maximum(commands - self.low, 0)
        return self.full_force * (above / (self.high - self.low) * self._charge(volts)) ** self.exponent

    def command(self, forces: ArrayLike, volts: ArrayLike | None = None) -> Array:
        """The inverse of `force`. A normalised output stays within its range."""
        throttle = (np.maximum(forces, 0) / self.full_force) ** (1 / self.exponent) / self._charge(volts)
        return self.low + (self.high - self.low) * (throttle if self.kind == "speed" else np.minimum(throttle, 1))

    def _charge(self, volts: ArrayLike | None) -> Array | float:
        return 1.0 if volts is None or self.voltage is None else np.asarray(volts)[..., None] / self.voltage


class Forecast(Section):
    """How a fitted model best predicts a logged flight."""

    trim: list[list[float]]  # for the forces and for the torques: a weight on each of TRIM_MEMORIES
    feedback: list[list[list[float]]]  # for the level axes and for the vertical: (CLUES, turns and ways at the KNOTS)

    @model_validator(mode="after")
    def _check_shapes(self) -> "Forecast":
        for name, shape in ("trim", PRECEDING_SECOND.shape), ("feedback", (2, CLUES, 2 * KNOTS)):
            if np.array(getattr(self, name), object).shape != shape:
                raise ValueError(f"{name} must hold {' by '.join(map(str, shape))} numbers; fit the model again")
        return self


class Calibration(Section):
    thrust_curve: ThrustCurve | None  # None where the log's commands were the controls themselves
    started_from: dict[str, Any] | None  # the constants before the fit, where a config or a recording gave them
    recorded: bool  # whether they are those of a recording of ours, which its mismatch preset was applied to
    forecast: Forecast | None = None
