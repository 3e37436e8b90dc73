"""What every system provides. The simulator, the planners and the learner all derive from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, validated
from hmpc_ros.systems.actuators.direct import Actuators
from hmpc_ros.systems.goals import Cost, Errors, Setpoint
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.terms import Term, generic_features, generic_terms

if TYPE_CHECKING:
    from hmpc_ros.systems.multirotor.airframe import Airframe
    from hmpc_ros.systems.pendulum.identified import StandIn
    from hmpc_ros.systems.pendulum.linkage import Linkage


class Motion(NamedTuple):
    """How a system moves, in the terms that a cost is written in."""

    position: ca.SX  # (3,) m, world frame
    velocity: ca.SX  # (3,) m/s, world frame
    acceleration: ca.SX  # (3,) m/s², in `frame`
    turning: ca.SX  # the angular accelerations; all the accelerations, where nothing says which are angular
    rates: ca.SX = None  # rad/s: of an airframe about its turning axes, in `frame`; or of each link
    up: ca.SX = None  # the cosine of an airframe's tilt
    attitude: ca.SX = None  # the quaternion of one that can turn to a heading
    frame: ca.SX = ca.DM.eye(3)  # from whichever frame makes these cheapest, to the world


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

    def path_motion(self, state: ca.SX, acceleration: ca.SX) -> tuple[ca.SX, ca.SX]:
        """The world-frame velocity and acceleration of `position`. `state` must be a plain symbol."""
        velocity = ca.jtimes(self.position(state), state[: len(self.coordinates)], self.kinematics(state))
        return velocity, ca.jtimes(velocity, state, ca.vertcat(self.kinematics(state), acceleration))

    def motion(self, state: ca.SX, acceleration: ca.SX) -> Motion:
        return Motion(self.position(state), *self.path_motion(state, acceleration), acceleration)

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

    # What a user may override besides the dynamics. Each default has its own home.

    def errors(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, goal: Setpoint, cost: Cost) -> Errors:
        """The weighted errors whose squares the planner minimises."""
        return cost.errors(self, state, acceleration, goal)

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        """The effects that the learner tries before it turns to the network."""
        return generic_terms(self, state, control)

    def features(self, state: ca.SX, control: ca.SX) -> dict[str, ca.SX]:
        """The named groups of inputs that a network may choose from."""
        return generic_features(self, state, control)

    def acceleration_scale(self) -> Array:
        """The size of an error worth noticing in each acceleration, in multiples of 1 m/s² on a quadrotor."""
        return np.ones(len(self.velocities))

    def outline(self, state: Array) -> Array:
        """How to draw the system: (lines, 2, 3) m, world frame. Without a shape of its own, it is a small cross."""
        shape = self.airframe or self.linkage
        return shape.outline(state) if shape else self.locate(state) + 0.1 * np.stack([-np.eye(3), np.eye(3)], axis=1)

    # Its parts. Other packages ask for these, and never for the system's class.

    is_identified: ClassVar[bool] = False  # whether its equations were discovered from a log
    stand_in: ClassVar["StandIn | None"] = None  # how such equations serve as a model of this system, if they can

    @cached_property
    def actuators(self) -> Actuators:
        return Actuators(self)

    @cached_property
    def airframe(self) -> "Airframe | None":
        """Of a system that flies."""
        return None

    @cached_property
    def linkage(self) -> "Linkage | None":
        """Of links that are balanced on a cart."""
        return None

    # What follows from the above.

    def symbols(self) -> tuple[ca.SX, ca.SX]:
        """A fresh symbolic state and control."""
        return ca.SX.sym("state", self.state_size), ca.SX.sym("control", len(self.controls))

    def locate(self, states: Array) -> Array:
        """`position`, of one state or of a batch."""
        return self._position(states)[0]

    def pose(self, state: Array) -> Array:
        """World position and quaternion (w, x, y, z): (7,). What does not fly is level, and faces +x."""
        return self.airframe.to_rigid_body(state)[:7] if self.airframe else np.append(self.locate(state), (1, 0, 0, 0))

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
        return {name: value for name, value in vars(self).items() if not isinstance(value, Numeric | Actuators)}
