"""The equations of motion, written once. The simulator, the planners and the learner all derive from them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, validated
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.smoothing import smooth_methods

_DIFFERENTIATED = ("acceleration", "acceleration_in_wind", "kinematics", "position", "errors", "terms", "features")
_CRUISING = 2.0 ** np.arange(0, 8, 0.5)  # the velocities that are tried, of a system that cannot be at rest
_SINGULAR = 1e5  # in SI units: an acceleration at rest beyond this comes of a division by nearly nothing
_STEADY = 0.1  # and one under this is as good as none


class Dynamics(ABC):
    """A mechanical system, whose state is its coordinates followed by its velocities.

    Methods that take `ca.SX` build expressions; those that take arrays compute.
    """

    coordinates: tuple[str, ...]
    velocities: tuple[str, ...]
    controls: tuple[str, ...]
    angles: tuple[str, ...] = ()  # the coordinates that wrap at 2π
    first_order: tuple[str, ...] = ()  # the last of the velocities, if they are states that are no coordinate's rate

    class Constants(Section):
        """A subclass declares its physical constants in a class of this name."""

    def __init__(self, **constants: Any) -> None:
        self.constants: Any = validated(self.Constants, constants)

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = f"{cls.__module__}:{cls.__qualname__}"
        smooth_methods(cls, _DIFFERENTIATED)

    name: ClassVar[str]  # as `system:=` and model files spell it

    @abstractmethod
    def acceleration(self, state: ca.SX, control: ca.SX) -> ca.SX:
        """The rates of change of the velocities."""

    @abstractmethod
    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        """The lowest and the highest value of each control."""

    def kinematics(self, state: ca.SX) -> ca.SX:
        """The rates of change of the coordinates."""
        return state[self.velocity_part]

    def position(self, state: ca.SX) -> ca.SX:
        """The point that follows the reference: (3,) m, world frame. By default, the coordinates that are no angles."""
        lengths = [state[i] for i, name in enumerate(self.coordinates) if name not in self.angles][:3]
        return ca.vertcat(*lengths, ca.SX.zeros(3 - len(lengths)))

    def acceleration_in_wind(self, state: ca.SX, control: ca.SX, wind: ca.SX) -> ca.SX:
        """What the simulator integrates. `wind` is (3,) m/s, world frame."""
        return self.acceleration(state, control)

    def normalised(self, state: ca.SX) -> ca.SX:
        """`state` put back on its constraints, such as a quaternion's unit length."""
        return state

    def path_motion(self, state: ca.SX, acceleration: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The world-frame velocity and acceleration of `position`. `state` must be a plain symbol."""
        velocity = ca.jtimes(self.position(state), state[: len(self.coordinates)], self.kinematics(state))
        return velocity, ca.jtimes(velocity, state, ca.vertcat(self.kinematics(state), acceleration))

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        """Standing still at a world position."""
        state = np.zeros(self.state_size)
        lengths = [i for i, name in enumerate(self.coordinates) if name not in self.angles][:3]
        state[lengths] = position[: len(lengths)]
        return state

    def rest_control(self) -> Array:
        """The control that comes nearest to holding the system still, or steady if it cannot be still."""
        return self._trim[1].copy()

    def aligned(self, state: Array, previous: Array) -> Array:
        """The same physical state, written as near to `previous` as it can be."""
        turns = np.round((state - previous) / math.tau) * self._is_angle
        return state - math.tau * turns

    def heading(self, state: Array) -> float:
        """The direction that the system faces: rad about the world's z."""
        return 0.0

    # What follows from the above.

    def symbols(self) -> tuple[ca.SX, ca.SX]:
        """A fresh symbolic state and control."""
        return ca.SX.sym("state", self.state_size), ca.SX.sym("control", len(self.controls))

    def steady_state(self, position: Sequence[float] | Array) -> Array:
        """Where to linearise: at rest; or cruising, for one such as a wing whose equations divide by its speed."""
        return self.rest_state(position) + self._trim[0]

    def singularity(self, state: Array) -> str:
        """What the equations lack at `state`, which no planner can do without. Empty if nothing."""
        symbols, names = self.symbols(), self.coordinates + self.velocities
        rates = ca.vertcat(self.kinematics(symbols[0]), self.acceleration(*symbols))
        values, slopes = Numeric(symbols, [rates, ca.jacobian(rates, ca.vertcat(*symbols))])(state, self.rest_control())
        if len(rows := np.flatnonzero(~np.isfinite(values))):
            return f"the rate of {names[rows[0]]} is {values[rows[0]]}"
        if len(entries := np.argwhere(~np.isfinite(slopes.reshape(len(names), -1)))):
            row, column = entries[0]
            return f"the rate of {names[row]} has no finite derivative by {(names + self.controls)[column]}"
        return ""

    def locate(self, states: Array) -> Array:
        """`position`, of one state or of a batch."""
        return self._position(states)[0]

    def nominal_acceleration(self, states: Array, controls: Array) -> Array:
        """`acceleration`, of one state or of a batch."""
        return self._acceleration(states, controls)[0]

    @cached_property
    def state_size(self) -> int:
        return len(self.coordinates) + len(self.velocities)

    @cached_property
    def velocity_part(self) -> slice:
        return slice(len(self.coordinates), self.state_size)

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        low, high = self.control_limits()
        return np.array(low, dtype=float), np.array(high, dtype=float)

    @cached_property
    def free_axes(self) -> Array:
        """Which of the world's x, y and z the system can move along."""
        state, _ = self.symbols()
        return np.array([ca.depends_on(entry, state) for entry in ca.vertsplit(self.position(state))])

    @cached_property
    def _trim(self) -> tuple[Array, Array]:
        """What `steady_state` adds to the state of rest; and the control that leaves the least acceleration there."""
        low, high = self.limits
        middle, rest = np.clip(0.0, low, high), self.rest_state((0.0, 0.0, 0.0))
        state, control = self.symbols()
        acceleration = self.acceleration(state, control)
        evaluate = Numeric([state, control], [acceleration, ca.jacobian(acceleration, control)])

        def trimmed(motion: Array, steps: int) -> tuple[float, Array, Array]:
            """The acceleration that is left, too."""
            held = middle
            for _ in range(steps):
                value, slope = evaluate(rest + motion, held)
                if not (np.abs(value).max() < _SINGULAR and np.isfinite(slope).all()):  # a NaN can hang LAPACK
                    return math.inf, motion, middle
                held = np.clip(held - np.linalg.lstsq(slope.reshape(len(value), -1), value, rcond=None)[0], low, high)
            return float(np.nan_to_num(np.abs(evaluate(rest + motion, held)[0]).max(), nan=_SINGULAR)), motion, held

        if (still := trimmed(0 * rest, 1))[0] < math.inf:
            return still[1:]
        ways = np.eye(self.state_size)[self.velocity_part]
        tried = [still, *(trimmed(speed * way, 3) for way in (*ways, ways.sum(axis=0)) for speed in _CRUISING)]
        steady = [each for each in tried if each[0] < _STEADY]
        return (steady[len(steady) // 2] if steady else min(tried, key=lambda each: each[0]))[1:]

    @cached_property
    def _is_angle(self) -> Array:
        return np.array([name in self.angles for name in self.coordinates] + [False] * len(self.velocities))

    @cached_property
    def _position(self) -> Numeric:
        state, _ = self.symbols()
        return Numeric([state], [self.position(state)])

    @cached_property
    def _acceleration(self) -> Numeric:
        state, control = self.symbols()
        return Numeric([state, control], [self.acceleration(state, control)])
