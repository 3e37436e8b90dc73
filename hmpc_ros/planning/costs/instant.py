"""What a cost term or a soft limit is given, and what it returns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import casadi as ca

from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.systems.base import Motion, System
from hmpc_ros.systems.goals import Setpoint

if TYPE_CHECKING:
    from hmpc_ros.planning.costs.total import CostSettings


class Instant(NamedTuple):
    """One node of the plan, as expressions."""

    system: System
    state: ca.SX
    motion: Motion
    goal: Setpoint
    cost: "CostSettings"
    restraint: Restraint = Restraint()


CostTerm = Callable[[Instant], "ca.SX | None"]  # weighted errors, or None for a system that the term does not suit
