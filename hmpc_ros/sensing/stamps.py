"""Notices states that were held up on their way, and stamped as they arrived together."""

_NEVER_APART = 5e-4  # s; half the interval of the highest rate
_TOGETHER = 0.15  # of the mean interval
_MEMORY = 1.0  # s after a bunch in which another is expected
_GAIN, _MAX_GROWTH = 0.03, 8.0  # of the filter on the interval; and on its input, so that a dropout counts little


class Bunching:
    """Only the last state of a bunch has a true stamp, and only the command that answers it stays in force."""

    def __init__(self) -> None:
        self.supersedes = False  # the latest state came together with the one before it
        self.period = 2e-3  # s between states, on average. Too short is the safe side to start from.
        self._since = _MEMORY  # s since the last bunch

    @property
    def is_expected(self) -> bool:
        """Whether the latest state may yet be superseded."""
        return self._since < _MEMORY

    def add(self, elapsed: float) -> None:
        self.supersedes = elapsed < max(_NEVER_APART, _TOGETHER * self.period)
        self._since = 0.0 if self.supersedes else self._since + elapsed
        self.period += _GAIN * (min(elapsed, _MEMORY if self.is_expected else _MAX_GROWTH * self.period) - self.period)
