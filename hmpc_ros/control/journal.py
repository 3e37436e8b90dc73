"""A mission's record on disk, for the controller that comes after this one.

The file is a few hundred bytes of JSON. A trajectory lies beside it as a NumPy array, which is written once, so that
neither a stop nor the periodic sign of life has to wait for it.
"""

import json
import os
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.course import reference_through
from hmpc_ros.control.goal import Programme, Source
from hmpc_ros.control.manoeuvres import Hold
from hmpc_ros.control.mission import MissionRecord, Mode
from hmpc_ros.control.patterns import PatternSettings, ReferenceName
from hmpc_ros.control.references import Reference, Waypoints
from hmpc_ros.errors import HmpcError, in_file
from hmpc_ros.files import read_text
from hmpc_ros.schema import Section, Vector3, validated

FORMAT, FORMAT_VERSION = "hmpc_ros mission", 1
ENDING = (Mode.LANDING, Mode.STOPPED, Mode.CRASHED)  # a controller that forgot one of these would take off again
_MAX_BYTES = 100_000
_CLOSING = 2.0  # s that the end of the process waits for a disk


class Entry(NamedTuple):
    record: MissionRecord
    flight: dict[str, Any]  # the settings that tell one flight from another
    stamp: float | None  # s, of the latest state
    written: float  # s, Unix time


class _Programme(Section):
    reference: ReferenceName
    goal: Vector3
    pattern: PatternSettings


class _Point(Section):
    position: Vector3
    heading: float


class _Pattern(_Point):
    start: float


class _Trajectory(Section):
    file: str
    start: float


class _Stored(Section):
    format: str
    format_version: int
    flight: dict[str, Any]
    stamp: float | None
    written: float
    mode: Mode
    reason: str
    armed: bool
    source: Source
    programme: _Programme | None
    pattern: _Pattern | None
    point: _Point | None
    trajectory: _Trajectory | None
    ground: float | None = None


def programme_values(programme: Programme) -> dict[str, Any]:
    return {"reference": programme.reference, "goal": list(programme.goal), "pattern": programme.pattern.model_dump()}


def programme_of(values: dict[str, Any]) -> Programme:
    checked = validated(_Programme, values, unknown="Upgrade hmpc_ros.")
    return Programme(checked.reference, checked.goal, checked.pattern)


def read_entry(path: Path) -> Entry:
    """Raises an `HmpcError` for a file that cannot be trusted."""
    text = read_text(path, _MAX_BYTES)
    with in_file(path):
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            raise HmpcError("is damaged.") from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise HmpcError("is not the record of a mission.")
        if (version := content.get("format_version")) != FORMAT_VERSION:
            raise HmpcError(f"has format version {version!r:.20}, and this release reads {FORMAT_VERSION}.")
        stored = validated(_Stored, content, unknown="It is damaged.")
        reference: Reference | None = Hold(stored.point.position, stored.point.heading) if stored.point else None
        if stored.trajectory:
            reference = _read_trajectory(path.parent / Path(stored.trajectory.file).name, stored.trajectory.start)
    placed, given = stored.pattern, stored.programme
    pattern = (placed.position, placed.heading, placed.start) if placed else None
    programme = Programme(given.reference, given.goal, given.pattern) if given else None
    record = MissionRecord(
        stored.mode, stored.reason, stored.armed, stored.source, reference, pattern, programme, stored.ground
    )
    return Entry(record, stored.flight, stored.stamp, stored.written)


def _read_trajectory(path: Path, start: float) -> Reference:
    try:
        with path.open("rb") as file:
            table = np.lib.format.read_array(file, allow_pickle=False)
        names = table.dtype.names or ()
        return reference_through(Waypoints(**{name: table[name].astype(float) for name in names}), start)
    except Exception:  # NumPy has half a dozen kinds of error for a damaged file
        raise HmpcError(f"its trajectory {path.name} is missing or damaged.") from None


def _table(waypoints: Waypoints) -> Array:
    columns = {name: np.asarray(part) for name, part in waypoints._asdict().items() if part is not None}
    table = np.empty(len(waypoints.times), [(name, "<f8", part.shape[1:]) for name, part in columns.items()])
    for name, part in columns.items():
        table[name] = part
    return table


def _is_long(reference: Reference | None) -> bool:
    return reference is not None and len(reference.points) > 1


class Journal:
    """Whatever the order in which writes end, the file holds one whole record, and never goes back to an older one.

    It has to outlive a process and not the machine, so nothing is synced.
    """

    def __init__(self, path: Path, flight: dict[str, Any]) -> None:
        self.path, self._flight = path, flight
        self.error = ""  # why the last write failed
        self._count = self._stored = 0  # of the records that were given, and of the one on disk
        self._waiting: tuple[int, Entry] | None = None
        self._table: tuple[Reference | None, str] = (None, "")  # the trajectory on disk, and its file
        self._changed, self._renaming, self._is_closed = threading.Condition(), threading.Lock(), False
        self._writer = threading.Thread(target=self._write_on, name="journal", daemon=True)
        self._writer.start()

    def note(self, record: MissionRecord, stamp: float | None) -> None:
        """Store it soon, without waiting for the disk."""
        with self._changed:
            self._waiting = self._numbered(record, stamp)
            self._changed.notify()

    def store(self, record: MissionRecord, stamp: float | None) -> None:
        """Store it before returning. A record with a trajectory, which is never that of a stop, is only noted."""
        if _is_long(record.reference):
            self.note(record, stamp)
        else:
            self._write(*self._numbered(record, stamp))

    def close(self) -> None:
        """Finish what was noted. The file stays."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._writer.join(_CLOSING)

    def _numbered(self, record: MissionRecord, stamp: float | None) -> tuple[int, Entry]:
        self._count += 1
        return self._count, Entry(record, self._flight, stamp, time.time())

    def _write_on(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                waiting, self._waiting = self._waiting, None
            if waiting is None:
                return
            self._write(*waiting)

    def _write(self, number: int, entry: Entry) -> None:
        reference, draft = entry.record.reference, self.path.with_suffix(f".{number}.tmp")
        try:
            if is_new := _is_long(reference) and reference is not self._table[0]:
                assert reference is not None
                table = self.path.with_suffix(f".{secrets.token_hex(4)}.npy")
                np.save(table, _table(reference.waypoints), allow_pickle=False)
                self._table = reference, table.name
            draft.write_text(json.dumps(self._content(entry)))
            with self._renaming:
                if number > self._stored:
                    draft.replace(self.path)
                    self._stored = number
            if is_new:
                for old in self.path.parent.glob(f"{self.path.stem}.*.npy"):
                    if old.name != self._table[1]:
                        old.unlink()
            self.error = ""
        except OSError as error:
            self.error, self._table = f"{self.path}: cannot be written ({error.strerror})", (None, "")
            if entry.record.mode in ENDING:
                self._spoil()
        with suppress(OSError):
            draft.unlink()

    def _spoil(self) -> None:
        """The older record may say that the vehicle flies. Even a full disk can empty it, so it is not trusted."""
        with self._renaming, suppress(OSError):
            os.truncate(self.path, 0)

    def _content(self, entry: Entry) -> dict[str, Any]:
        record, point, trajectory = entry.record, None, None
        if (reference := record.reference) is not None and _is_long(reference):
            trajectory = {"file": self._table[1], "start": float(reference.start)}
        elif reference is not None:
            headings = reference.waypoints.headings
            point = {"position": reference.points[0].tolist(), "heading": 0 if headings is None else float(headings[0])}
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "flight": entry.flight,
            "stamp": entry.stamp,
            "written": entry.written,
            "mode": record.mode.value,
            "reason": record.reason,
            "armed": record.armed,
            "source": record.source.value,
            "programme": record.programme and programme_values(record.programme),
            "pattern": record.pattern and dict(zip(("position", "heading", "start"), record.pattern, strict=True)),
            "point": point,
            "trajectory": trajectory,
            "ground": record.ground,
        }
