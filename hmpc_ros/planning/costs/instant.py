"""What a cost term or a limit is given, and what it returns."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import casadi as ca

from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.systems.base import Motion, System
from hmpc_ros.systems.goals import SETPOINT_SIZE, Setpoint

if TYPE_CHECKING:
    from hmpc_ros.planning.costs.total import CostSettings

# What each node is given: its setpoint, and then these.
AHEAD, IS_LAST, SPEED_MARGIN, TILT_MARGIN, FEEDFORWARD = range(SETPOINT_SIZE, SETPOINT_SIZE + 5)
GIVEN_SIZE = FEEDFORWARD + 10


class Following(NamedTuple):
    """What following the reference takes, beyond its setpoint. Vectors are (3,), in the world frame."""

    air: ca.SX = ca.DM(3, 1)  # m/s², the specific force that is not thrust
    air_rate: ca.SX = ca.DM(3, 1)  # m/s³
    # A control is held, so these two are for the middle of the node's interval.
    turning: ca.SX = ca.DM(3, 1)  # rad/s², of the thrust axis
    more_thrust: ca.SX = ca.DM(1, 1)  # m/s², than at the node


class Instant(NamedTuple):
    """One node of the plan, as expressions."""

    system: System
    state: ca.SX
    motion: Motion
    goal: Setpoint
    cost: "CostSettings"
    restraint: Restraint = Restraint()
    control: ca.SX = None  # a task is given these two
    ahead: ca.SX = 0.0  # s from the state that is planned from
    following: Following = Following()

    def root_weight(self, name: str) -> ca.SX:
        """Of one of the cost's weights that a restraint may change."""
        return math.sqrt(getattr(self.cost, name)) * getattr(self.restraint, name)


CostTerm = Callable[[Instant], "ca.SX | None"]  # weighted errors, or None for a system that the term does not suit
