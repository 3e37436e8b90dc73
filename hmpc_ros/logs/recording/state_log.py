"""A plain-text log of states that a view can follow while it is written. docs/reference/files.md gives the format."""

import math
import os
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import numbered
from hmpc_ros.logs.flights.scenery import OBSTACLE_SIZE, Gauges, Scenery, ScenicTrack
from hmpc_ros.logs.flights.track import Caption, are_rotors, planar_poses
from hmpc_ros.logs.headers import printable

SIGNATURE = "# hmpc state log"
MAX_BYTES = 500_000_000
MAX_SHOWN = 20_000  # states in a track. More are thinned.
_ROW = 11  # time, position, quaternion, target
_STATE_SIZES = (3, 6, 7, 13)  # a planar or a spatial pose, with or without its velocities
_SCENERY_PERIOD = 1.0  # s between two lines of obstacles, or of a route


class StateLogWriter:
    """Each line is on disk when its call returns. Use it in a `with` block, or call `close`."""

    def __init__(self, path: str | Path, overwrite: bool = False) -> None:
        try:
            self._file = Path(path).open("w" if overwrite else "x", buffering=1, encoding="utf-8")  # noqa: SIM115
        except OSError as error:
            raise HmpcError(f"{path}: cannot be written ({error.strerror}). Choose another name.") from None
        self._file.write(f"{SIGNATURE}\n")

    def state(self, time: float, state: Iterable[float]) -> None:
        """The planar quadrotor's (x, y, θ), or a position and a quaternion (w, x, y, z). Velocities may follow."""
        self._numbers(f"state {time:.6f}", state, _STATE_SIZES)

    def target(self, position: Iterable[float]) -> None:
        """(x, y) in the plane, or (x, y, z)."""
        self._numbers("target", position, (2, 3))

    def title(self, text: str) -> None:
        self._file.write(f"title {printable(text)}\n")

    def message(self, text: str) -> None:
        self._file.write(f"message {printable(text)}\n")

    def close(self) -> None:
        """Tell whoever follows the log that nothing more will come."""
        if not self._file.closed:
            with self._file:
                self._file.write("end\n")

    def __enter__(self) -> "StateLogWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _numbers(self, command: str, values: Iterable[float], counts: tuple[int, ...]) -> None:
        words = [f"{value:.9g}" for value in values]
        if len(words) not in counts:
            raise HmpcError(f"A {command.split()[0]} has {' or '.join(map(str, counts))} values, not {len(words)}.")
        self._file.write(f"{command} {' '.join(words)}\n")


class FlightLogWriter(StateLogWriter):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._last = {"obstacles": (-math.inf, b""), "route": (-math.inf, b"")}

    def rotors(self, hubs: Array) -> None:
        self._file.write(f"rotors {' '.join(f'{value:.4g}' for value in hubs.ravel())}\n")

    def scenery(self, time: float, gauges: Gauges, obstacles: Array, route: Array) -> None:
        """After the state of that time."""
        self._file.write(f"gauges {' '.join(f'{value:.4g}' for value in gauges)}\n")
        for command, table in (("obstacles", obstacles), ("route", route)):
            then, content = self._last[command]
            if time - then >= _SCENERY_PERIOD and table.tobytes() != content:
                self._last[command] = time, table.tobytes()
                self._file.write(f"{command} {' '.join(f'{value:.7g}' for value in table.round(4).ravel().tolist())}\n")


def is_state_log(path: Path) -> bool:
    """By its signature, or by a line of state near its beginning."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError:
        return False
    lines = head.decode("utf-8-sig", errors="replace").lower().splitlines()
    states = (line.split() for line in lines)
    return SIGNATURE in lines[:1] or any(words[:1] == ["state"] and len(_floats(words[1:])) > 3 for words in states)


def _floats(words: list[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        return []


class StateLogReader:
    """Reads on from where it stopped. A line counts only once its newline is there.

    A flight's states.log goes on in states-2.log and so on, where its target node has restarted.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = self.part = Path(path)
        self._start_over(None)

    def _start_over(self, identity: int | None) -> None:
        self.finished = False
        self._identity, self._offset, self._last_line, self._lines = identity, 0, b"", 0
        self._rows, self._target = array("d"), [math.nan] * 3
        self._captions: dict[str, list[Caption]] = {"title": [], "message": []}
        self._scenery = Scenery()
        self._rotors: Array | None = None
        self._skipped, self._first_skipped = 0, 0
        self._now, self._shift, self._step = -math.inf, 0.0, 0.01

    @property
    def notes(self) -> list[str]:
        skipped = f"Skipped {self._skipped} lines that cannot be read, the first being line {self._first_skipped}."
        return [skipped] if self._skipped else []

    def poll(self) -> bool:
        """Take in the new lines, and say whether there were any. A file that was rewritten is read afresh."""
        parts = numbered(self.path) if self.path.name == "states.log" else []
        changed = self._read_on()
        for part in parts[parts.index(self.part) + 1 :] if self.part in parts else ():
            self.part, self._identity, self._offset, self._last_line, self.finished = part, None, 0, b"", False
            changed |= self._read_on()
        return changed

    def _read_on(self) -> bool:
        try:
            with self.part.open("rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size > MAX_BYTES:
                    raise HmpcError(f"{self.part}: is over the limit of {MAX_BYTES / 1e6:g} MB. Split it.")
                self._identity = self._identity or status.st_ino
                file.seek(self._offset - len(self._last_line))
                if status.st_ino != self._identity or file.read(len(self._last_line)) != self._last_line:
                    self._start_over(status.st_ino)
                start = file.seek(self._offset)
                while (line := file.readline()).endswith(b"\n") or line.strip() == b"end":
                    self._offset, self._last_line, self._lines = self._offset + len(line), line, self._lines + 1
                    self._obey(line.decode("utf-8-sig", errors="replace").strip())
                return self._offset > start
        except FileNotFoundError:
            return False
        except OSError as error:
            raise HmpcError(f"{self.part}: cannot be read ({error.strerror}). Check the path.") from None

    def track(self) -> ScenicTrack | None:
        """Everything so far, or None before the first state."""
        rows = np.frombuffer(self._rows).reshape(-1, _ROW)
        if not len(rows):
            return None
        keep = np.isnan(rows[:, 1])
        keep[:: -(len(rows) // MAX_SHOWN + 1)] = True
        rows = rows[keep]
        rows[-1, 8:] = self._target
        titles, messages = (tuple(self._captions[kind]) for kind in ("title", "message"))
        columns = rows[:, 0], rows[:, 1:4], rows[:, 4:8], rows[:, 8:]
        return ScenicTrack(*columns, self.path.stem, titles, messages, self._scenery, rotors=self._rotors)

    def _obey(self, line: str) -> None:
        if not line or line.startswith("#"):
            return
        command, *words = line.split()
        command, values = command.lower(), _floats(words)
        count = len(values) if all(map(math.isfinite, values)) else 0
        self.finished = command == "end"
        if command in self._captions:
            self._captions[command].append((self._now, printable(" ".join(words))[:200]))
        elif command == "target" and count in (2, 3):
            self._target = values if count == 3 else [values[0], 0.0, values[1]]
        elif command == "state" and count - 1 in _STATE_SIZES:
            self._add(values[0], values[1:8] if count > 7 else planar_poses(np.array(values[1:])).tolist())
        elif command == "rotors" and count % 3 == 0 and are_rotors(hubs := np.reshape(values[:count], (-1, 3))):
            self._rotors = hubs
        elif not (self.finished or (len(values) == len(words) and self._add_scenery(command, values))):
            self._skipped, self._first_skipped = self._skipped + 1, self._first_skipped or self._lines

    def _add_scenery(self, command: str, values: list[float]) -> bool:
        scenery, is_finite = self._scenery, math.isfinite(sum(values) + self._now)
        if command == "gauges" and len(values) == len(Gauges._fields):
            scenery.gauges.append((self._now, *values))
        elif command == "route" and is_finite and len(values) % 3 == 0:
            scenery.routes.append((self._now, np.reshape(values, (-1, 3))))
        elif command == "obstacles" and is_finite and len(values) % OBSTACLE_SIZE == 0:
            scenery.obstacles.append((self._now, np.reshape(values, (-1, OBSTACLE_SIZE))))
        else:
            return False
        return True

    def _add(self, time: float, pose: list[float]) -> None:
        step = time + self._shift - self._now
        if step < 0:  # A new episode goes on where the last one stopped, after a break in the trail.
            self._rows.extend([self._now + self._step / 2, *[math.nan] * (_ROW - 1)])
            self._shift += self._step - step
        elif 0 < step < math.inf:
            self._step = step
        self._now = time + self._shift
        self._rows.extend([self._now, *pose, *self._target])
