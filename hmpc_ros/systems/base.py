"""The class that users subclass: dynamics, and a few hooks whose defaults live elsewhere."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.actuators.direct import Actuators
from hmpc_ros.systems.dynamics import Dynamics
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
    lean: ca.SX = None  # half the way from the world's up to an airframe's. Its length is the sine of half the tilt.
    lean_rate: ca.SX = None  # 1/s
    thrust_axis: ca.SX = None  # (3,) of an airframe, world frame


class System(Dynamics):
    """A subclass names its coordinates, velocities and controls, and writes `acceleration` and `control_limits`."""

    network_inputs: tuple[str, ...] = ("attitude", "velocity")  # the default choice among `features`
    defaults: ClassVar[Mapping[str, Any]] = {}  # settings that suit this system, by dotted name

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

    # Its parts. Other packages ask for these, in place of its class.

    is_identified: ClassVar[bool] = False  # whether its equations were discovered from a log
    stand_in: ClassVar["StandIn | None"] = None  # how such equations serve as a model of this system, if they can

    @cached_property
    def actuator_model(self) -> Actuators:
        return Actuators(self)

    @cached_property
    def airframe(self) -> "Airframe | None":
        """Of a system that flies."""
        return None

    @cached_property
    def linkage(self) -> "Linkage | None":
        """Of links that are balanced on a cart."""
        return None

    def costed_motion(self, state: ca.SX, acceleration: ca.SX) -> Motion:
        return Motion(self.position(state), *self.path_motion(state, acceleration), acceleration)

    def world_pose(self, state: Array) -> Array:
        """World position and quaternion (w, x, y, z): (7,). What does not fly is level, and faces +x."""
        return self.airframe.to_rigid_body(state)[:7] if self.airframe else np.append(self.locate(state), (1, 0, 0, 0))

    @cached_property
    def error_scale(self) -> Array:
        return self.acceleration_scale()

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms(*self.symbols()))

    def __getstate__(self) -> dict[str, Any]:
        # Worker processes get the system without the buffers of its cached functions.
        return {name: value for name, value in vars(self).items() if not isinstance(value, Numeric | Actuators)}
