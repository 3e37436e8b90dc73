"""The governor's parts, in their order."""

import math
from collections.abc import Sequence

from hmpc_ros.arrays import Array
from hmpc_ros.control.governor.demand import Demand
from hmpc_ros.control.governor.jumps import Jumps
from hmpc_ros.control.governor.standoff import Standoff
from hmpc_ros.control.governor.stiffness import Stiffness
from hmpc_ros.planning.costs.restraint import WEIGHTS
from hmpc_ros.planning.interface import Planner
from hmpc_ros.systems.goals import POSITION

_STIFFENING = 0.03  # at a time, so that an oscillation is noticed while it is small
_MAX_GAP = 0.25  # s between states


class Governor:
    """All but the standoff is for what flies, under limits."""

    def __init__(self, planner: Planner) -> None:
        problem, airframe = planner.problem, planner.problem.system.airframe
        self._jumps, self._standoff = Jumps(problem), Standoff(planner)
        self._stiffness = Stiffness(problem.cost, airframe.gravity) if airframe and problem.is_usual_cost else None
        self._demand = airframe and self._stiffness and Demand(planner, airframe.gravity, self._stiffness.answer(1, 1))
        self._allowed = 1.0 if problem.cost.limit else math.inf  # stiffness
        self._governed: tuple[Array, list[float], Sequence[float]] | None = None
        self._reviewed = -math.inf

    def factors(self, tolerable: float, pace: float) -> list[float]:
        """On the cost's weights, as a `Restraint` has them. `tolerable` is the stiffness that the delay permits."""
        if not (self._stiffness and self._demand):
            return [1.0] * len(WEIGHTS)
        if self._allowed < math.inf:
            self._allowed = max(min(self._allowed + _STIFFENING, tolerable), 1.0)
        self._demand.answer = self._stiffness.answer(self._allowed, pace)
        return self._stiffness.factors(self._allowed)

    def govern(self, time: float, setpoints: Array, pull: Array, velocity: Sequence[float]) -> None:
        """`pull` leads from the vehicle to the first of the `setpoints`, which are changed in place."""
        if self._stiffness and self._demand:
            position = (setpoints[0, POSITION] - pull).tolist()
            stiffness = min(max(self._stiffness.asked, 1.0), self._allowed)
            if (eased := self._jumps.eased(time, pull, stiffness)) is not pull:
                setpoints[:, POSITION] += eased - pull
            self._demand.shrink(setpoints, position, velocity)
            self._governed = setpoints, position, velocity
        self._standoff.keep_clear(setpoints)

    def review(self, time: float, is_free: bool) -> None:
        elapsed, self._reviewed = time - self._reviewed, time
        self._standoff.review()
        if self._demand and self._governed:
            self._demand.review(*self._governed, elapsed if 0 < elapsed < _MAX_GAP else 0.0, is_free)
