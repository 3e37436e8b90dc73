"""The known obstacles on disk, for the controller that comes after this one.

The file is a line of JSON, and then the rows of the given and of the sighted ones as doubles.
"""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from hmpc_ros.control.obstacles import tracks
from hmpc_ros.control.obstacles.bodies import COLUMNS, Bodies
from hmpc_ros.control.obstacles.known import KnownObstacles
from hmpc_ros.errors import HmpcError

FORMAT_VERSION = 1
_CLOSING = 2.0  # s that the end of the process waits for a disk


class ObstacleStore:
    """Make it while `known` has only the obstacles of the settings."""

    def __init__(self, known: KnownObstacles, path: Path) -> None:
        self._known, self._path = known, path
        self._settings = hashlib.sha256(known.given.rows.tobytes()).hexdigest()
        self._stored = known.bodies
        self._writer: threading.Thread | None = None

    def note(self) -> None:
        """Store them soon if they have changed, without waiting for the disk."""
        known = self._known
        is_ready = not self._writer.is_alive() if self._writer else len(known) > 0
        if is_ready and known.bodies is not self._stored:
            head = {"format_version": FORMAT_VERSION, "settings": self._settings, "time": known.time}
            head |= {"has_begun": known.has_begun, "given": len(known.given.names), "sighted": known.sighted.names}
            self._stored = known.bodies
            self.put(json.dumps(head).encode() + b"\n" + known.given.rows.tobytes() + known.sighted.rows.tobytes())

    def put(self, content: bytes) -> None:
        self._writer = threading.Thread(target=self._write, args=(content,), name="obstacles", daemon=True)
        self._writer.start()

    def restore(self, content: bytes) -> None:
        """Raises an `HmpcError` for a file that cannot be trusted."""
        known, (line, _, numbers) = self._known, content.partition(b"\n")
        try:
            head, table = json.loads(line), np.frombuffer(numbers).copy()
            given, sighted = np.split(table, [COLUMNS * head["given"]])
            given, sighted = given.reshape(-1, COLUMNS), sighted.reshape(len(head["sighted"]), tracks.COLUMNS)
            time, has_begun, is_same = float(head["time"]), bool(head["has_begun"]), head["settings"] == self._settings
            is_sound = head["format_version"] == FORMAT_VERSION and np.isfinite(given.sum() + sighted[:, :-1].sum())
        except (ValueError, LookupError, TypeError):
            is_sound = False
        if not is_sound:
            raise HmpcError("The stored obstacles are damaged, or of another release. Send them again.")
        known.advance(time)
        known.sighted, known.has_begun = tracks.Tracks(head["sighted"], sighted), has_begun and is_same
        known.give(Bodies(known.given.names, given) if is_same else known.given)

    def close(self) -> None:
        for _ in range(2):  # the write that is under way, and then the last
            self.note()
            if self._writer:
                self._writer.join(_CLOSING)

    def _write(self, content: bytes) -> None:
        with suppress(OSError):  # the mission's record lies beside it, and its failure is reported
            (draft := self._path.with_suffix(".draft")).write_bytes(content)
            draft.replace(self._path)  # it has to outlive a process and not the machine, so nothing is synced
