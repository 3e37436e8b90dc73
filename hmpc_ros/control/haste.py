"""What the controller leaves out on a computer that is too slow for it. The learner has given way by then."""

import math

from hmpc_ros.sensing.punctuality import Backoff, Punctuality

_LATE, _LATE_PERIODS = 0.008, 1.5  # s, and periods: the less of these is a wait after which more states may have come
_SLEEP, _SHORTEST, _LONGEST = 1.2, 0.004, 0.015  # periods that the process may sleep for; and within these s
_OVERSLEPT = 0.003  # s
_RECOVERY, _DIRE, _PATIENCE = 4.0, 0.3, 6  # as a `Backoff` takes them. The learner has less patience.


class Haste:
    """First its duties take longer turns. At last it answers every second state only.

    A link that sends states in bunches piles them up too. So a pile counts only if this process has just been held up.
    """

    def __init__(self, period: float) -> None:
        self._late = min(_LATE, _LATE_PERIODS * period)
        self._punctuality, self._backoff = Punctuality(), Backoff(2, _RECOVERY, _DIRE, _PATIENCE)
        self.is_hurried, self.stride = False, 1  # states for each plan
        self._period, self.longest_sleep = period, min(max(_SLEEP * period, _SHORTEST), _LONGEST)  # s
        self._awake, self._held_up = math.inf, -math.inf  # s: when it was last seen to be each
        self._is_working = False

    def note_awake(self, now: float, for_state: bool) -> None:
        """Call it on waking for a state, and after that state or `longest_sleep`."""
        if now - self._awake > (self._period if self._is_working else self.longest_sleep + _OVERSLEPT):
            self._held_up = now
        self._awake, self._is_working = now, for_state

    def is_late(self, now: float, stamp: float) -> bool:
        """Whether this state seems to have waited. It may also be of a simulator that runs slowly."""
        return self._punctuality.lateness(now, now - stamp) > self._late

    def note_state(self, now: float, passed_over: int) -> None:
        """So many had piled up before the one that is answered."""
        backoff, passed_over = self._backoff, passed_over if now - self._held_up < self._period else 0
        backoff.note(1 + passed_over, passed_over)
        backoff.review(now)
        self.is_hurried, self.stride = backoff.level > 0, max(backoff.level, 1)
