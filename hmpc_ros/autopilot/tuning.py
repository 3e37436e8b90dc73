"""What an autopilot's parameters say of the vehicle, and the model's constants that follow."""

from typing import Any, NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model
from hmpc_ros.schema import Vector3
from hmpc_ros.systems.multirotor.autopilot import MultirotorAutopilotConstants

_ALIKE = 1.3  # a factor between two hover thrusts of one vehicle


class Tuning(NamedTuple):
    hover: float  # of full thrust
    max_rates: Vector3  # rad/s; zero is no limit
    curve: float = 0.0  # the quadratic share of a rotor's thrust that it makes up for
    rate_response: Vector3 | None = None  # s, a first guess where the firmware allows one

    def constants(self, usual: MultirotorAutopilotConstants) -> dict[str, Any]:
        """Those that it changes. The numbers are rounded, since a planner is compiled for each new set."""
        limits = zip(usual.max_rates, self.max_rates, strict=True)
        full_thrust = usual.mass * usual.gravity / round(self.hover, 2)
        return {
            "command_max": float(full_thrust / usual.mixer()[0].sum()),
            "max_rates": [min(ours, round(max(theirs, 0), 2) or ours) for ours, theirs in limits],
            "rate_response": [round(lag, 3) for lag in self.rate_response or usual.rate_response],
        }


def collective(model: Model, command: Array) -> Array:
    """`command` with the thrust that the autopilot is sent. Only a fit of its own log can know of a curve between."""
    curve = model.calibration.thrust_curve if model.calibration else None
    return model.commands_of(command) if curve and curve.kind == "collective" and command.any() else command


def hover_mismatch(model: Model, tuning: Tuning) -> str:
    """A warning if the model is likely to be of another vehicle."""
    hover = collective(model, model.system.rest_control())[0]
    if 1 / _ALIKE < hover / tuning.hover < _ALIKE:
        return ""
    return (
        f"The model hovers at {hover:.2f} of full thrust, and the autopilot at {tuning.hover:.2f}. "
        "Check that the config or the model is of this vehicle."
    )
