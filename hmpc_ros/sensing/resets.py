"""Pairs the announcements of an estimator's resets with the states, which come on another topic, in any order."""

from collections import deque
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.sensing.reckoning import Sighting

_SIGHTINGS = 256  # kept for an announcement that comes late: a quarter of a second at the highest rate
_ANNOUNCEMENTS = 16
_SAME_STAMP = 1e-6  # s; a double resolves no better at today's Unix time


class Resets:
    def __init__(self, measure: Callable[[Sighting, Sighting], FrameShift]) -> None:
        """`measure` is called once for each reset, with the states on either side of it."""
        self._measure = measure
        self.believed: deque[Sighting] = deque(maxlen=_SIGHTINGS)
        self.awaited: deque[float] = deque(maxlen=_ANNOUNCEMENTS)  # stamps announced ahead of their states
        self.spans: deque[tuple[float, float]] = deque(maxlen=_ANNOUNCEMENTS)  # the stamps around each one measured
        self._shifts: dict[float, FrameShift] = {}  # by the first stamp in the new frame, until they are taken

    def announce(self, stamp: float) -> None:
        if self.believed and stamp - _SAME_STAMP <= self.believed[-1].stamp:
            self._locate(stamp, list(self.believed))
        else:
            self.awaited.append(stamp)

    def explains(self, unbelieved: list[Sighting]) -> bool:
        """Whether a reset was announced for any of the states since the last one believed."""
        due = [stamp for stamp in self.awaited if stamp - _SAME_STAMP <= unbelieved[-1].stamp]
        for stamp in due:
            self.awaited.remove(stamp)
            if self.believed:
                self._locate(stamp, [self.believed[-1], *unbelieved])
        return bool(due and self.believed)

    def take(self) -> FrameShift | None:
        if not self._shifts:
            return None
        shifts, self._shifts = self._shifts, {}
        return reduce(FrameShift.then, (shifts[stamp] for stamp in sorted(shifts)))

    def restart(self) -> None:
        """The clock has gone back."""
        self.believed.clear()
        self.awaited.clear()
        self.spans.clear()

    def _locate(self, stamp: float, sightings: list[Sighting]) -> None:
        for before, after in pairwise(sightings):
            span = before.stamp, after.stamp
            if before.stamp < stamp - _SAME_STAMP <= after.stamp and span not in self.spans:
                self.spans.append(span)
                self._shifts[after.stamp] = self._measure(before, after)
