"""How much of its work the online learner does on a busy computer. Learning slows before control does."""

import math
from typing import NamedTuple

from hmpc_ros.sensing.punctuality import Backoff, Punctuality


class Effort(NamedTuple):
    may_train: bool  # the hidden layers, and search for a map
    slowdown: int  # a factor on learner.period


_EFFORTS = Effort(True, 1), Effort(False, 1), Effort(False, 2), Effort(False, 4)
_LATE = 0.005  # s beyond the quickest recent answer
_LEAST, _CUT, _REGROWTH = 0.055, 0.6, 1.05  # of a core; factors on the allowance, for a window with trouble and without
_USUAL, _AMPLE = 0.1, 0.5  # of a core: what a first cut starts from; and an allowance that is as good as none
_RATE = 100.0  # Hz, up to which the least allowance is enough
_BURST = 0.006  # s of work between two rests. After each the caches are cold, so shorter ones get less done.
_RELIEF, _FADING = 1.6, 0.995  # factors on the least allowance: when states are dropped, and for each window
_LATELY = 0.5  # s, which is longer than a rest
_DIRE = 0.15  # of the commands: if so many are late, it takes all its steps down at once
_RECOVERY = 6.0  # s, which is longer than the controller's
_STALL = 0.015  # s of states that are passed over. Fewer are a bunch, or a hiccup at a high rate.
_SLOW = 2.0  # times the quickest answer, which is not late either
_WAITING = 400  # states whose commands may still come


class Unanswered:
    """The states that wait for their commands, in the order in which they came: stamps may go back."""

    def __init__(self) -> None:
        self._sent: dict[int, float] = {}  # s, by stamp
        self._has_begun = False

    def add(self, stamp: int, sent: float) -> None:
        self._sent.pop(stamp, None)
        self._sent[stamp] = sent
        if len(self._sent) > _WAITING:
            del self._sent[next(iter(self._sent))]

    def answer(self, stamp: int, sent: float) -> tuple[float, int] | None:
        """The s that a command took, and how many states a stall passed over. None if its state has not come."""
        if stamp not in self._sent:
            return None
        passed_over, first = 0, next(iter(self._sent.values()))
        while (oldest := next(iter(self._sent))) != stamp:
            del self._sent[oldest]
            passed_over += 1
        asked = self._sent.pop(stamp)
        had_begun, self._has_begun = self._has_begun, True  # before its first command, the controller was starting
        return sent - asked, passed_over if had_begun and asked - first > _STALL else 0


class Pace:
    """It goes by how long the controller takes to answer, so a slow core, a quota and another program all count."""

    def __init__(self, rate: float = _RATE) -> None:
        # With less, it could not even read the states.
        self._least = self._usual_least = min(_LEAST * max(rate / _RATE, 1.0), _AMPLE)
        self._punctuality, self._backoff = Punctuality(), Backoff(len(_EFFORTS) - 1, _RECOVERY, _DIRE)
        self.allowance = 1.0  # the share of a core that the learner may use
        self._rested, self._worked = -math.inf, 0.0  # s: until when its work so far is paid for; its CPU time by then
        self._held_back = -math.inf  # s, when it last had to rest

    @property
    def effort(self) -> Effort:
        return _EFFORTS[self._backoff.level]

    def note_answer(self, now: float, took: float, passed_over: int = 0) -> None:
        """`took` is the seconds from a state's being sent until its command was.

        The controller has `passed_over` so many states before it. A single one may just have been lost.
        """
        lateness = self._punctuality.lateness(now, took)
        usual = _SLOW * (took - lateness)  # a slow planner passes states over and varies, however idle the computer
        skipped = passed_over if passed_over > 1 and usual < _LATE else 0
        self._backoff.note(1 + skipped, skipped + (lateness > max(_LATE, usual)))

    def note_loss(self, now: float) -> None:
        """The learner has dropped states. One that only sees scraps learns nothing, so it needs more than it gets."""
        if now - self._held_back < _LATELY:  # or else a stall was to blame
            self.allowance = self._least = min(_RELIEF * self.allowance, 1.0)

    def review(self, now: float, is_behind: bool) -> None:
        """`is_behind` is whether the learner cannot keep up with the states. Only late commands cut its allowance."""
        was_least = self.effort == _EFFORTS[-1]
        if (late := self._backoff.review(now, is_behind)) is None:
            return
        self._least = max(_FADING * self._least, self._usual_least)
        if late > _DIRE:
            self.allowance = self._least
        elif late and was_least:
            self.allowance = max(_CUT * min(self.allowance, _USUAL), self._least)
        elif not late:
            self.allowance = _REGROWTH * self.allowance if self.allowance < _AMPLE else 1.0

    def rest(self, now: float, worked: float) -> float:
        """s to sleep for, to keep to the allowance. `worked` is the learner's CPU time so far."""
        spent, self._worked = worked - self._worked, worked
        if self.allowance == 1:
            return 0.0
        saving = _BURST / self.allowance  # s that pay for a burst
        self._rested = max(self._rested, now - saving) + spent / self.allowance
        if self._rested <= now:
            return 0.0
        self._held_back = now
        return self._rested - now + saving
