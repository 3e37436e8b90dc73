"""How much of its work the online learner does on a busy computer. Learning slows before control does."""

from typing import NamedTuple

from hmpc_ros.sensing.punctuality import Backoff, Punctuality


class Effort(NamedTuple):
    may_train: bool  # the hidden layers, and search for a map
    slowdown: int  # a factor on learner.period


_EFFORTS = Effort(True, 1), Effort(False, 1), Effort(False, 2), Effort(False, 4)
_LATE = 0.005  # s beyond the quickest recent answer
_RECOVERY = 4.0  # s, which is longer than the controller's


class Pace:
    """It goes by how long the controller takes to answer, so a slow core, a quota and another program all count."""

    def __init__(self) -> None:
        self._punctuality, self._backoff = Punctuality(), Backoff(len(_EFFORTS) - 1, _RECOVERY)
        self.review = self._backoff.review  # its `is_behind` is that the learner itself cannot keep up

    @property
    def effort(self) -> Effort:
        return _EFFORTS[self._backoff.level]

    def note_answer(self, now: float, took: float, passed_over: int = 0) -> None:
        """`took` is the seconds from a state's being sent until its command was, on any two clocks.

        The controller has `passed_over` so many states before it. A single one may just have been lost.
        """
        skipped = passed_over if passed_over > 1 else 0
        self._backoff.note(1 + skipped, skipped + (self._punctuality.lateness(now, took) > _LATE))
