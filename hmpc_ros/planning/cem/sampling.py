"""What CEM samples, and which moves it then tries.

A sample is a whole control sequence, as offsets from the plan. Most come in mirrored pairs of shaped noise. A few broad
ones ignore the shape and look far, and a few are the last round's best.

The curvature cancels in a pair's difference of cost, and the shape makes it the same in every direction. So the pairs,
each weighted by that difference, give both a way downhill and how far to go. Every pair sharpens that step, whereas
the elites' mean gains next to nothing from samples that are not elite. The mean and the best sample serve where the
cost is far from quadratic.
"""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.problem import Problem

# The moves that are tried after each round, as multiples of the pairs' step, the elites' mean and the best sample.
_ALONG = (0, 0.05, 0.15, 0.35, 0.65, 1, 1.4, 2.2, 4), (1, 3, 8, 25), (0.5, 1, 2)
MULTIPLES = np.hstack([np.outer(way, along) for way, along in zip(np.eye(3), _ALONG, strict=True)]).astype(np.float32)
FIRST_DEVIATION, MAX_DEVIATION = 0.3, 10.0  # of the noise, in units of the cost's root
MAX_GROWTH = 4.0  # of the deviation in one round. It goes halfway to the size of the last move, in the logarithm.
MAX_LEAD = 1e12  # a pair whose costs differ by more has blown up
UNSETTLED = 0.95  # a round that leaves less of the cost has moved the plan far, so the noise is shaped anew
WINDOWS = 2**15  # places in the pool at which a window may begin
_BROAD_RANGE = (0.01, 0.5)  # of each control's range: the least and the most that a broad sample strays
_CARRIED_SHARE = 0.125  # of the elites
_SPARE = 16  # numbers beyond the pool's end, for a vector that is partly filled
_LEAST_PAIRS, _LEAST_ELITES, _MOST_PARTS = 64, 8, 16  # of a round that is split


class Batch:
    """The samples of one round.

    Correlation in time steers a few samples toward the slow changes that matter most. But it also bends their step
    that way, which no number of samples undoes. So the pairs' correlation fades once they outnumber the unknowns.
    """

    def __init__(self, problem: Problem, samples: int, elites: int) -> None:
        settings, (low, high) = problem.settings.cem, problem.system.limits
        carried = int(np.ceil(_CARRIED_SHARE * elites))
        self.samples, self.elites = samples, elites
        self.pairs = int(samples * (1 - settings.exploration) - carried) // 2
        self.broad = samples - 2 * self.pairs - carried
        self.carried = np.zeros((len(problem.intervals), len(low), carried))
        self.broad_scales = np.outer(high - low, np.geomspace(*_BROAD_RANGE, self.broad)).astype(np.float32)
        self.surplus = self.pairs / (len(problem.intervals) * len(low))  # pairs for each unknown
        correlations = np.maximum([settings.correlation / max(self.surplus, 1) ** 2, settings.correlation], 1e-9)
        kept = np.exp(-np.append(np.inf, problem.intervals[:-1])[:, None] / correlations)
        # (horizon, shaped or broad, 2): the share of the last interval's noise that is kept, and that of new noise
        self.fading: Array = np.dstack([kept, np.sqrt(1 - kept**2)]).astype(np.float32)


class Sampling:
    """Normal numbers are drawn once, into `pool`. In each round, each interval's control reads a random window of it.

    While the plan is unsettled, the cost is not quadratic over the way to go, and a sharper step is no better. An
    iteration then spends its samples on several rounds, each of two pairs or more for each unknown.
    """

    def __init__(self, problem: Problem, random: np.random.Generator) -> None:
        samples, elites = problem.settings.cem.samples, problem.settings.cem.elites
        self.whole = whole = Batch(problem, samples, elites)
        self.parts = parts = max(min(int(whole.surplus / 2), whole.pairs // _LEAST_PAIRS, _MOST_PARTS), 1)
        part_elites = max(elites // parts, min(elites, _LEAST_ELITES))
        self.part = Batch(problem, samples // parts, part_elites) if parts > 1 else whole
        self.batches = (whole, self.part) if parts > 1 else (whole,)
        self.pool = random.standard_normal(WINDOWS + samples + _SPARE, np.float32)
