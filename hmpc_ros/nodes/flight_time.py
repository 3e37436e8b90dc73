"""How long a flight has lasted, by its states' stamps. In a graph, that outlives the target node."""

from contextlib import suppress

from hmpc_ros.nodes.launching.runtime import graph_file
from hmpc_ros.nodes.messages.wire import NANOSECONDS

_MAX_STEP = NANOSECONDS  # a longer one is a clock that was set, and counts as this


class FlightTime:
    def __init__(self) -> None:
        self._path = graph_file("flown")
        self._witnessed = self._earlier = 0  # ns: since this node started, and before
        self._stamp: int | None = None
        self._left_off: int | None = None  # the last stamp that the node before this one had counted
        with suppress(OSError, ValueError):
            if self._path:
                self._earlier, self._left_off = map(int, self._path.read_text().split())

    @property
    def flown(self) -> float:
        return (self._earlier + self._witnessed) / NANOSECONDS

    @property
    def witnessed(self) -> float:
        return self._witnessed / NANOSECONDS

    def note_state(self, stamp: int, is_flying: bool) -> None:
        if self._left_off is not None:
            self._earlier += stamp - self._left_off  # less, if lock-step's backlog of states begins before that
            self._earlier, self._left_off = max(self._earlier, 0), None
        elif self._stamp is not None and (is_flying or self._earlier):
            self._witnessed += min(max(stamp - self._stamp, 0), _MAX_STEP)
        self._stamp = stamp

    def keep(self) -> None:
        if self._path and self._stamp is not None and self.flown:
            with suppress(OSError):  # the controller says so if the folder cannot be written
                draft = self._path.with_suffix(".tmp")
                draft.write_text(f"{self._earlier + self._witnessed} {self._stamp}")
                draft.replace(self._path)
