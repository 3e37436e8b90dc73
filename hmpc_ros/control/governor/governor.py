"""The governor's parts for speed and tilt, in their order."""

import math
from collections.abc import Sequence

from hmpc_ros.arrays import Array
from hmpc_ros.control.governor.demand import Demand
from hmpc_ros.control.governor.jumps import Jumps
from hmpc_ros.control.governor.stiffness import Stiffness
from hmpc_ros.planning.interface import Planner
from hmpc_ros.systems.goals import POSITION

_STIFFENING = 0.03  # at a time, so that an oscillation is noticed while it is small
_MAX_GAP = 0.25  # s between states


class Governor:
    """For what flies under the usual cost. Any system is kept off its walls by a `Standoff`, after this."""

    def __init__(self, planner: Planner, gravity: float) -> None:
        problem = planner.problem
        self._jumps, self._stiffness = Jumps(problem), Stiffness(problem.cost, gravity)
        self._demand = Demand(planner, gravity, self._stiffness.answer(1, 1))
        self._allowed = 1.0 if problem.cost.limit else math.inf  # stiffness
        self._governed: tuple[Array, list[float]] | None = None
        self._reviewed = -math.inf

    def factors(self, tolerable: float, pace: float) -> list[float]:
        """On the cost's weights, as a `Restraint` has them. `tolerable` is the stiffness that the delay permits."""
        if self._allowed < math.inf:
            self._allowed = max(min(self._allowed + _STIFFENING, tolerable), 1.0)
        self._demand.answer = self._stiffness.answer(self._allowed, pace)
        return self._stiffness.factors(self._allowed)

    def govern(self, time: float, setpoints: Array, pull: list[float], velocity: Sequence[float]) -> None:
        """`pull` leads from the vehicle to the first of the `setpoints`, which are changed in place."""
        x, y, z = setpoints[0, POSITION].tolist()
        position = [x - pull[0], y - pull[1], z - pull[2]]
        stiffness = min(max(self._stiffness.asked, 1.0), self._allowed)
        if (held := self._jumps.held_back(time, pull, stiffness)) is not None:
            setpoints[:, POSITION] -= held
        self._demand.shrink(setpoints, position, velocity)
        self._governed = setpoints, position

    def rest(self) -> None:
        """In place of `govern`. Nothing is held back, and the steady offset is slight."""
        if self._governed:
            self._governed = None
            self._demand.forget()
            self._jumps.forget()

    def review(self, time: float, velocity: Sequence[float], is_free: bool) -> None:
        elapsed, self._reviewed = time - self._reviewed, time
        if self._governed is None:
            self._reviewed = -math.inf
        else:
            self._demand.review(*self._governed, velocity, elapsed if 0 < elapsed < _MAX_GAP else 0.0, is_free)
