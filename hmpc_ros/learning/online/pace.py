"""How much of its work the online learner does on a busy computer. Learning slows before control does."""

import math
from collections import deque
from typing import NamedTuple


class Effort(NamedTuple):
    may_train: bool  # the hidden layers, and search for a map
    slowdown: int  # a factor on learner.period


_EFFORTS = Effort(True, 1), Effort(False, 1), Effort(False, 2), Effort(False, 4)
_LATE = 0.005  # s beyond the quickest recent answer
_WINDOW, _LATE_SHARE, _FEWEST = 0.5, 0.04, 2  # s; of the answers in it that must be late, and at least so many
_RECOVERY, _LONGEST_RECOVERY = 4.0, 64.0  # s without trouble before the next effort up is tried
_QUICKEST = 20  # windows, whose quickest answer is the yardstick. Two computers' clocks differ, and drift.


class Pace:
    """It goes by how long the controller takes to answer, so a slow core, a quota and another program all count."""

    def __init__(self) -> None:
        self._level, self._recovery = 0, _RECOVERY
        self._began = self._changed = self._raised = -math.inf  # s
        self._answers = self._late = 0  # in this window
        self._quickest = deque([math.inf], maxlen=_QUICKEST)  # s, in each window
        self._yardstick = math.inf

    @property
    def effort(self) -> Effort:
        return _EFFORTS[self._level]

    def note_answer(self, took: float) -> None:
        """s from a state's being sent until its command was, on any two clocks."""
        if took < self._quickest[-1]:
            self._quickest[-1], self._yardstick = took, min(self._yardstick, took)
        self._answers, self._late = self._answers + 1, self._late + (took > self._yardstick + _LATE)

    def review(self, now: float, is_behind: bool) -> None:
        """`is_behind` is whether the learner itself cannot keep up with the states."""
        if now - self._began < _WINDOW:
            return
        if is_behind or self._late >= max(_FEWEST, _LATE_SHARE * self._answers):
            if now - self._raised < self._recovery:  # that was too much after all
                self._recovery, self._raised = min(2 * self._recovery, _LONGEST_RECOVERY), -math.inf
            self._level, self._changed = min(self._level + 1, len(_EFFORTS) - 1), now
        elif now - self._changed > self._recovery:
            self._raised = now if self._level else -math.inf
            self._recovery = self._recovery if self._level else _RECOVERY
            self._level, self._changed = max(self._level - 1, 0), now
        self._began, self._answers, self._late = now, 0, 0
        self._quickest.append(math.inf)
        self._yardstick = min(self._quickest)
