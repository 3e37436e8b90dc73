"""What every system provides. The simulator, the planners and the learner all derive from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, validated
from hmpc_ros.systems.goals import CostSettings, Errors, Setpoint, excess, smooth_norm
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.terms import Term, along


class System(ABC):
    """A mechanical system, whose state is its coordinates followed by its velocities.

    A subclass names those and its controls, and writes `acceleration` and `control_limits`. The rest has defaults.
    Methods that take `ca.SX` build expressions; those that take arrays compute.
    """

    coordinates: tuple[str, ...]
    velocities: tuple[str, ...]
    controls: tuple[str, ...]
    angles: tuple[str, ...] = ()  # the coordinates that wrap at 2π
    network_inputs: tuple[str, ...] = ("attitude", "velocity")  # the default choice among `features`
    # Where an inner loop drives a state towards a control: that state's index, by the control's.
    inner_loops: ClassVar[Mapping[int, int]] = {}
    timing_axes: tuple[int, ...] | None = None  # the accelerations that show the actuators' delay best; None is all
    defaults: ClassVar[Mapping[str, Any]] = {}  # settings that suit this system, by dotted name

    class Constants(Section):
        """A subclass declares its physical constants in a class of this name."""

    def __init__(self, **constants: Any) -> None:
        self.constants: Any = validated(self.Constants, constants)

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = f"{cls.__module__}:{cls.__qualname__}"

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

    def errors(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, goal: Setpoint, cost: CostSettings) -> Errors:
        """The cost. It weighs the model's `acceleration` and not the control, so a right model leaves no offset."""
        velocity, path_acceleration = self.path_motion(state, acceleration)
        offset = self.position(state) - goal.position
        # A car at rest has no slope toward a goal that is exactly abeam. A slight shear moves that off round numbers.
        offset[0] += 0.03 * offset[1]
        return Errors(
            of_state=ca.vertcat(
                math.sqrt(cost.position) * offset,
                math.sqrt(cost.velocity) * (velocity - goal.velocity),
                math.sqrt(cost.limit) * excess(smooth_norm(velocity), cost.max_speed),
            ),
            of_effort=ca.vertcat(
                math.sqrt(cost.acceleration) * (path_acceleration - goal.acceleration),
                math.sqrt(cost.angular_acceleration) * acceleration,
            ),
        )

    def path_motion(self, state: ca.SX, acceleration: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The world-frame velocity and acceleration of `position`. `state` must be a plain symbol."""
        rate = ca.vertcat(self.kinematics(state), acceleration)
        velocity = ca.jtimes(self.position(state), state[: len(self.coordinates)], self.kinematics(state))
        return velocity, ca.jtimes(velocity, state, rate)

    def features(self, state: ca.SX, control: ca.SX) -> dict[str, ca.SX]:
        """The named groups of inputs that a network may choose from."""
        angles = ca.vertcat(ca.SX(0, 1), *(state[self.coordinates.index(name)] for name in self.angles))
        return {
            "position": self.position(state),
            "attitude": ca.vertcat(ca.sin(angles), ca.cos(angles)),
            "velocity": state[self.velocity_part],
            "state": state,
            "controls": control,
        }

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        """The effects that the learner tries before it turns to the network."""
        size = len(self.velocities)
        passive = self.acceleration(state, ca.SX.zeros(control.shape))
        driven = ca.jtimes(self.acceleration(state, control), control, control)
        terms = [Term("control_gain", driven, 0.5, 0.005)]
        for axis, name in enumerate(self.velocities):
            speed = state[self.velocity_part][axis]
            terms += [
                Term(f"bias_{name}", along(axis, size, 1.0), 0.5, 0.2, is_bias=True),
                Term(f"gain_{name}", along(axis, size, driven[axis]), 0.2, 0.005),
                Term(f"passive_{name}", along(axis, size, passive[axis]), 0.2, 0.002),
                Term(f"damping_{name}", along(axis, size, speed), 0.2, 0.002),
                Term(f"drag_{name}", along(axis, size, speed * smooth_norm(speed)), 0.03, 0.001),
            ]
        return [term for term in terms if not term.effect.is_zero()]

    def acceleration_scale(self) -> Array:
        """The size of an error worth noticing in each acceleration, in multiples of 1 m/s² on a quadrotor."""
        return np.ones(len(self.velocities))

    def slowed(self, coefficients: Array, period: float) -> tuple[Array, Array | float]:
        """The terms' coefficients with every inner loop slow enough to plan with, and for each control the factor
        on its loop's error that gives the true loop the same effect over one `period`.
        """
        return coefficients, 1.0

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        """Standing still at a world position."""
        state = np.zeros(self.state_size)
        lengths = [i for i, name in enumerate(self.coordinates) if name not in self.angles][:3]
        state[lengths] = position[: len(lengths)]
        return state

    def rest_control(self) -> Array:
        """The control that comes nearest to holding the system still."""
        low, high = self.limits
        middle = np.clip(0.0, low, high)
        state, control = self.symbols()
        acceleration = self.acceleration(state, control)
        evaluate = Numeric([state, control], [acceleration, ca.jacobian(acceleration, control)])
        value, slope = evaluate(self.rest_state((0.0, 0.0, 0.0)), middle)
        return np.clip(middle - np.linalg.lstsq(slope.reshape(len(value), -1), value, rcond=None)[0], low, high)

    def aligned(self, state: Array, previous: Array) -> Array:
        """The same physical state, written as near to `previous` as it can be."""
        turns = np.round((state - previous) / math.tau) * self._is_angle
        return state - math.tau * turns

    def heading(self, state: Array) -> float:
        """The direction that the system faces: rad about the world's z."""
        return 0.0

    def resting(self, states: Array) -> Array:
        """Which of a batch of states may be held up by the ground, whose force is nothing to learn."""
        return np.zeros(len(states), dtype=bool)

    def doubt(self, states: Array, controls: Array) -> Array | float:
        """How far each acceleration may be off during a batch, for a reason that is nothing to learn."""
        return 0.0

    def outline(self, state: Array) -> Array:
        """How to draw the system: (lines, 2, 3) m, world frame."""
        arms = 0.1 * np.eye(3)
        return self.locate(state) + np.stack([-arms, arms], axis=1)

    def scaled_constants(self, factor: float) -> dict[str, Any]:
        """The constants, with every mass and inertia multiplied by `factor`."""
        return {
            name: (factor * np.asarray(value)).tolist() if _is_inertial(name) and value is not None else value
            for name, value in self.constants.model_dump().items()
        }

    def gusty_constants(self) -> dict[str, Any]:
        """The true constants under `mismatch:=gusty`."""
        return self.scaled_constants(1.3)

    def symbols(self) -> tuple[ca.SX, ca.SX]:
        """A fresh symbolic state and control."""
        return ca.SX.sym("state", self.state_size), ca.SX.sym("control", len(self.controls))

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
    def feedback(self) -> Array:
        """(state size, controls). `state @ feedback` is what the inner loops take off the control."""
        matrix = np.zeros((self.state_size, len(self.controls)))
        matrix[list(self.inner_loops.values()), list(self.inner_loops)] = 1
        return matrix

    @cached_property
    def free_axes(self) -> Array:
        """Which of the world's x, y and z the system can move along."""
        state, _ = self.symbols()
        return np.array([ca.depends_on(entry, state) for entry in ca.vertsplit(self.position(state))])

    @cached_property
    def error_scale(self) -> Array:
        return self.acceleration_scale()

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms(*self.symbols()))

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

    def __getstate__(self) -> dict[str, Any]:
        # Worker processes get the system without the buffers of its cached functions.
        return {name: value for name, value in vars(self).items() if not isinstance(value, Numeric)}


def _is_inertial(name: str) -> bool:
    return ("mass" in name or "inertia" in name) and "centre" not in name and "center" not in name
