"""What the controller leaves out on a computer that is too slow for it. The learner has given way by then."""

from hmpc_ros.sensing.punctuality import Backoff, Punctuality

_LATE, _LATE_PERIODS = 0.008, 1.5  # s, and periods: the less of these is a wait after which more states may have come
_RECOVERY, _DIRE, _PATIENCE = 4.0, 0.3, 6  # as a `Backoff` takes them. The learner has less patience.


class Haste:
    """First its duties take longer turns. At last it answers every second state only."""

    def __init__(self, period: float) -> None:
        self._late = min(_LATE, _LATE_PERIODS * period)
        self._punctuality, self._backoff = Punctuality(), Backoff(2, _RECOVERY, _DIRE, _PATIENCE)
        self.is_hurried, self.stride = False, 1  # states for each plan

    def is_late(self, now: float, stamp: float) -> bool:
        """Whether this state seems to have waited. It may also be of a simulator that runs slowly."""
        return self._punctuality.lateness(now, now - stamp) > self._late

    def note_state(self, now: float, passed_over: int) -> None:
        """So many had piled up before the one that is answered."""
        backoff = self._backoff
        backoff.note(1 + passed_over, passed_over)
        backoff.review(now)
        self.is_hurried, self.stride = backoff.level > 0, max(backoff.level, 1)
