"""A log that may still be growing, as a view sees it."""

import time
from pathlib import Path

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.log_track import track_of
from hmpc_ros.logs.flights.track import Track
from hmpc_ros.logs.reader import Log, LogOptions, read_log
from hmpc_ros.logs.recording.state_log import StateLogReader, is_state_log

ABANDONED_AFTER = 60.0  # s without a write
BARELY_BEGUN = 20_000  # bytes
REST = 3  # times as long as a reading took, which leaves the writer most of the CPU


class Source:
    """After `poll`, it has a `track`, or only a `log` of something other than a quadrotor, or as yet neither.

    A state log is read a line at a time. Any other log is read afresh when its size changes.
    """

    def __init__(self, path: Path, options: LogOptions, wants_track: bool = True) -> None:
        self.path, self._options, self._wants_track = path, options, wants_track
        self.track: Track | None = None
        self.log: Log | None = None
        self._states: StateLogReader | None = None
        self._size, self._rest_until = -1, 0.0

    @property
    def is_growing(self) -> bool:
        """Whether it is a state log without its end, whose writer may well be alive."""
        if self._states is None or self._states.finished:
            return False
        return time.time() - self._states.part.stat().st_mtime < ABANDONED_AFTER

    @property
    def is_finished(self) -> bool:
        return self._states is not None and self._states.finished

    @property
    def notes(self) -> list[str]:
        reader = self._states or self.log
        return reader.notes if reader else []

    def poll(self, patient: bool = False) -> bool:
        """Whether there is something new. If `patient`, a log that has barely begun is no error."""
        if self._states is None and self.path.is_file() and is_state_log(self.path):
            self._states = StateLogReader(self.path)
        if self._states is None:
            changed = self._reread(patient)
            if changed and self.track and self._options == LogOptions():
                self._prefer_state_log()
            return changed
        if changed := self._states.poll():
            self.track = self._states.track()
        if self.track is None and (self.is_finished or not patient):
            raise HmpcError(f"{self.path}: holds no state. If it is still to be written, pass --follow.")
        return changed and self.track is not None

    def _prefer_state_log(self) -> None:
        """A flight's folder has one, whose target moves along a trajectory. After a restart it lacks the gap."""
        path = self.path / "states.log"
        if path.is_file() and is_state_log(path) and not (self.path / "states-2.log").exists():
            states = StateLogReader(path)
            if states.poll() and (track := states.track()):
                self._states, self.track = states, track

    def _reread(self, patient: bool) -> bool:
        size, started = self._measure(), time.monotonic()
        if size == self._size or started < self._rest_until:
            return False
        self._size = size
        try:
            self.log = read_log(self.path, self._options)
            self.track = track_of(self.log) if self._wants_track else None
        except HmpcError:
            if patient and size < BARELY_BEGUN:
                return False
            raise
        self._rest_until = time.monotonic() + REST * (time.monotonic() - started)
        return True

    def _measure(self) -> int:
        files = [*self.path.glob("*.*"), *self.path.glob("recording*/*.*")] if self.path.is_dir() else [self.path]
        try:
            return sum(file.stat().st_size for file in files if not file.name.startswith("."))
        except OSError:
            return 0
