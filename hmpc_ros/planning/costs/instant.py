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
AHEAD, IS_LAST, SPEED_MARGIN, TILT_MARGIN, GIVEN_SIZE = range(SETPOINT_SIZE, SETPOINT_SIZE + 5)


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

    def root_weight(self, name: str) -> ca.SX:
        """Of one of the cost's weights that a restraint may change."""
        return math.sqrt(getattr(self.cost, name)) * getattr(self.restraint, name)


CostTerm = Callable[[Instant], "ca.SX | None"]  # weighted errors, or None for a system that the term does not suit
