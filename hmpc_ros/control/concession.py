"""How much of the speed limit and of the tilt limit their margins may take."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.surroundings import SPEED, TILT
from hmpc_ros.planning.problem import Problem

_USUAL, _MOST = 0.2, 0.7  # of a limit
_CLOSE, _GAIN = 0.85, 3.0  # of the speed limit, from where more is conceded; and how much, for each share beyond that
_FORESIGHT = 0.1  # s of the plan, which are as good as flown
_MEMORY = 3.0  # s in which a peak of the speed fades


class Concession:
    """A margin bounds an error in any direction. Taken whole, that of an unlearned model would stop a slow vehicle.

    So it gets a fifth of the limit, until the speed shows that the error does push the vehicle along.
    """

    def __init__(self, problem: Problem) -> None:
        self._system, cost = problem.system, problem.cost
        self._intervals = problem.intervals[: max(problem.times.searchsorted(_FORESIGHT), 1)]
        self._max_speed = cost.max_speed if problem.has_limit("max_speed") else math.inf
        self._usual = np.full(TILT + 1, math.inf)
        self._usual[[SPEED, TILT]] = _USUAL * self._max_speed, _USUAL * math.radians(cost.max_tilt)
        self._closeness = 0.0  # of the speed limit, beyond _CLOSE

    def conceded(self, margins: Array, plan: Array, elapsed: float) -> Array:
        """What the planner is given of the whole `margins`, after a plan with these states."""
        steps = np.diff(self._system.locate(plan[: len(self._intervals) + 1]), axis=0)
        speed = (np.linalg.norm(steps, axis=1) / self._intervals).max()
        seen = min(speed / self._max_speed - _CLOSE, (_MOST - _USUAL) / _GAIN)
        self._closeness = max(self._closeness * math.exp(-elapsed / _MEMORY), seen)
        given = np.minimum(margins, self._usual)
        if self._closeness:  # at every node, or the plan would put off its braking
            further = min(_GAIN * self._closeness * self._max_speed, margins[-1, SPEED] - given[-1, SPEED])
            given[:, SPEED] += further
        return given
