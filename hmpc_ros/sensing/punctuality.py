"""Notices that states are answered late, and says how far to cut back."""

import math

_MEMORY = 5.0  # s for which the quickest counts, at least. Two computers' clocks drift apart.
_WINDOW, _FEWEST = 0.3, 2  # s; and the separate delays in it that are trouble. One is a hiccup.
_LATE_SHARE = 0.04  # of its states, likewise
_LONGEST_RECOVERY, _PROBATION = 64.0, 0.6  # s; and after a lower level is tried, in which one delay is trouble


class Punctuality:
    """By two clocks that need not agree."""

    def __init__(self) -> None:
        self._began = -math.inf  # s
        self._quickest = self._earlier = math.inf  # s: since then, and in the spell before

    def lateness(self, now: float, took: float) -> float:
        """s by which `took` is longer than the quickest of late."""
        if not 0 <= now - self._began < _MEMORY:
            self._began, self._earlier, self._quickest = now, self._quickest, took
        elif took < self._quickest:
            self._quickest = took
        return took - min(self._quickest, self._earlier)


class Backoff:
    """`level` rises with trouble, up to `top`. After `recovery` seconds without any, the next lower one is tried."""

    def __init__(self, top: int, recovery: float, dire: float, patience: int = 1) -> None:
        """The `top` is reached at once if the share `dire` is late, and otherwise after `patience` windows in a row."""
        self.level, self._top, self._dire, self._patience, self._troubled = 0, top, dire, patience, 0
        self._recovery = self._least_recovery = recovery
        self._began = self._changed = self._tried = -math.inf  # s
        self._states = self._late = self._delays = 0  # in this window

    def note(self, states: int, late: int) -> None:
        """Of so many more states in a row, so many were answered late or never."""
        self._states, self._late, self._delays = self._states + states, self._late + late, self._delays + bool(late)

    def review(self, now: float, is_behind: bool = False) -> float | None:
        """`is_behind` is trouble of the caller's own. At the end of a window, returns its share of late states."""
        share = self._late / self._states if self._delays >= _FEWEST else 0.0
        is_dire, waited = share > self._dire and self.level < self._top, now - self._began
        is_refuted = self._delays and now - self._tried < _PROBATION
        if waited < (_WINDOW / 2 if is_dire else _WINDOW) and not is_refuted:
            return None
        self._troubled = self._troubled + 1 if is_behind or is_refuted or share >= _LATE_SHARE else 0
        if self._troubled:
            highest = self._top if is_refuted or self._troubled >= self._patience else max(self._top - 1, self.level)
            if now - self._tried < self._recovery:  # that was too much after all
                self._recovery, self._tried = min(2 * self._recovery, _LONGEST_RECOVERY), -math.inf
            self.level, self._changed = self._top if is_dire else min(self.level + 1, highest), now
        elif now - self._changed > self._recovery:
            self._tried, self._recovery = (now, self._recovery) if self.level else (-math.inf, self._least_recovery)
            self.level, self._changed = max(self.level - 1, 0), now
        self._began, self._states, self._late, self._delays = now, 0, 0, 0
        return share if share >= _LATE_SHARE else 0.0
