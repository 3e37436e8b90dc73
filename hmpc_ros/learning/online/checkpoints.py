"""Earlier states of the learner, to go back to when it has been misled."""

import math
from collections import deque
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.online.band import OnlineBand
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.timing import TimingEstimator
from hmpc_ros.residuals.model import Model
from hmpc_ros.sensing.freedom import MAX_HINDSIGHT

_SPACING = 0.4  # s
# Squared errors are in units of the acceleration scale.
_SURPRISE, _LEAST_SURPRISE, _USUAL_TIME = 12.0, 1.0, 1.0  # times the usual one; at least this; s that the usual is over
_BEFORE_SURPRISE, _CONTEST = 0.2, 4.0  # s; and for how long after the last one the earlier model stays a rival
_BEATEN, _WINS = 0.2, 3  # the rival must leave this share of the squared error, so many times in a row
_COLLAPSED, _COLLAPSING = 0.5, 0.6  # of a rate loop's gain, and the least s that this is compared over
_SETTLED, _ALIVE = 2.0, 0.3  # s of learning, and a gain, from which a fall counts
_LONGEST_HOLD, _TRUCE = 2.0, 6.0  # s of going back, after which a hand would have been found out; s until the next time

Part = TypeVar("Part")


def copied(part: Part) -> Part:
    """With arrays of its own. What else it holds is shared."""
    twin = copy(part)
    vars(twin).update({name: value.copy() for name, value in vars(part).items() if isinstance(value, np.ndarray)})
    return twin


class Checkpoint(NamedTuple):
    time: float
    estimator: Any
    timing: TimingEstimator
    model: Model  # the admitted one
    band: OnlineBand
    flown: float  # s that had been learned from
    gains: Array  # of the estimator's rate loops, if it has any


class Checkpoints:
    """Some interruptions are too short to be found out. But afterwards, the model from before them predicts best."""

    def __init__(self, first: Checkpoint) -> None:
        self._kept = deque([first], maxlen=round(MAX_HINDSIGHT / _SPACING) + 2)
        self._rival: Checkpoint | None = None
        self._usual, self._surprised, self._wins = 0.0, -math.inf, 0
        self._collapsed = -math.inf  # s

    def is_due(self, time: float) -> bool:
        return abs(time - self._kept[-1].time) >= _SPACING

    def is_calm(self, time: float) -> bool:
        return abs(time - self._surprised) > _CONTEST

    def add(self, checkpoint: Checkpoint) -> None:
        if checkpoint.time < self._kept[-1].time:  # the clock has gone back
            self._kept.clear()
        self._kept.append(checkpoint)

    def back_to(self, time: float) -> Checkpoint:
        """The last one at or before `time`, or else the oldest. The later ones are dropped."""
        while len(self._kept) > 1 and self._kept[-1].time > time:
            self._kept.pop()
        self._rival, self._wins = None, 0
        return self._kept[-1]

    def before_collapse(self, time: float, gains: Array) -> Checkpoint | None:
        """An earlier state, if a rate loop seems to have lost half its gain since. In free flight none does so at once.

        A hand is learned as a dead loop sooner than it is noticed, and the commands would then flip a freed vehicle.
        """
        earlier = next((each for each in reversed(self._kept) if each.time <= time - _COLLAPSING), None)
        if earlier is None or earlier.flown < _SETTLED:
            return None
        if not ((earlier.gains > _ALIVE) & (gains < _COLLAPSED * earlier.gains)).any():
            return None
        if abs(time - self._collapsed) > _TRUCE:
            self._collapsed = time
        return earlier if time - self._collapsed < _LONGEST_HOLD else None

    def winner(self, time: float, sample: Samples, duration: float, squared_error: float) -> Checkpoint | None:
        """An earlier state, once it predicts far better than the admitted model, whose error on `sample` is given."""
        if squared_error > max(_SURPRISE * self._usual, _LEAST_SURPRISE):
            earlier = (each for each in reversed(self._kept) if each.time <= time - _BEFORE_SURPRISE)
            self._rival, self._surprised = self._rival or next(earlier, None), time
        elif abs(time - self._surprised) > _CONTEST:
            self._rival = None
        counted = min(squared_error, _SURPRISE * self._usual + _LEAST_SURPRISE)
        self._usual += (counted - self._usual) * min(duration / _USUAL_TIME, 1)
        rival = self._rival if squared_error > _LEAST_SURPRISE else None
        is_beaten = rival and sample.mean_square(rival.model) < _BEATEN * squared_error
        self._wins = self._wins + 1 if is_beaten else 0
        return self._rival if self._wins >= _WINS else None
