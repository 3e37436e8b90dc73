"""rosbag2 recordings as tables: one for each topic, with a column for each number in its messages."""

import math
import re
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import numbered
from hmpc_ros.logs.formats.bag_folder import bag_files, bag_folder
from hmpc_ros.logs.formats.bag_storage import Entry, Topic, messages, unpacked_message
from hmpc_ros.logs.formats.contents import (
    ENGAGED,
    MAX_ARRAY_LENGTH,
    MAX_BAG_MEGABYTES,
    MAX_VALUES,
    RESETS,
    Contents,
    LogFile,
    Table,
    refuse_past,
    table_of,
)
from hmpc_ros.logs.formats.packing import refuse_swelling, unpacked
from hmpc_ros.logs.headers import listing, printable
from hmpc_ros.logs.options import LogOptions, how_to_say

JOINT_STATE = "sensor_msgs/msg/JointState"
_MAX_RESENT = 2000  # messages; in lock-step, states and commands are latched too
_NOT_SIGNALS = re.compile(
    r"visualization_msgs|diagnostic_msgs|rcl_interfaces|rosgraph_msgs|.*/(Path|\w*Image|Point\w+2)$"
)


def read_bag(file: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    if (folder := bag_folder(file.path)).name == "recording" and len(numbered(folder)) > 1:
        notes.append(f"The flight goes on in further recordings. To read them all, name {folder.absolute().parent}.")
    parts = [file if part == file.path else LogFile(part, str(part)) for part in bag_files(file.path)]
    topics = _decode(parts, file.name, notes)
    prefix = _vehicle_prefix(topics, options, file.name)
    heard = {name.removeprefix(prefix): topic for name, topic in topics.items() if topic.stamps}
    tables = [
        topic.table(name, notes, _said_of_states(heard) if name == "state" else {}) for name, topic in heard.items()
    ]
    tables = [table for table in tables if table.headers]
    tables.sort(key=lambda table: (table.label != "state", -len(table.stamps)))
    return Contents("rosbag2", tables, _aliases(tables), in_si=True)


def _decode(files: Sequence[LogFile], source: str, notes: list[str]) -> dict[str, "_Decoder"]:
    topics: dict[str, _Decoder] = {}
    values = swelling = 0
    size, decompressor = sum(file.path.stat().st_size for file in files), zstandard.ZstdDecompressor()
    for topic, arrival, stored in _signals(files, notes):
        if (data := unpacked_message(stored, decompressor)) is not stored:
            swelling += len(data)
            refuse_swelling(swelling, size, source)
            refuse_past(swelling / 1e6, MAX_BAG_MEGABYTES, "MB when unpacked", source)
        if (decoder := topics.get(topic.name)) is None:
            decoder = topics[topic.name] = _Decoder(topic)
        values += decoder.add(arrival, data)
        refuse_past(values, MAX_VALUES, "values", source)
    for name, decoder in topics.items():
        if decoder.unreadable:
            notes.append(printable(f"{name}: Left out {decoder.unreadable} messages that cannot be decoded."))
    return {printable(name).lstrip("/"): decoder for name, decoder in topics.items()}


def _signals(files: Sequence[LogFile], notes: list[str]) -> Iterator[Entry]:
    """A recorder that restarts is sent the last latched messages again. They are read once."""
    recent: deque[tuple[str, int]] = deque(maxlen=_MAX_RESENT)
    for _, parts in groupby(files, attrgetter("path.parent")):
        known = set(recent)
        for topic, arrival, data in chain.from_iterable(_messages(file, notes) for file in parts):
            if not _NOT_SIGNALS.match(topic.type_name) and (key := (topic.name, hash(data))) not in known:
                recent.append(key)
                yield topic, arrival, data


def _messages(file: LogFile, notes: list[str]) -> Iterator[Entry]:
    """One part at a time is unpacked, and lasts while it is read."""
    plain = unpacked(file, lambda _: MAX_BAG_MEGABYTES, notes)
    yield from messages(plain.path, [] if plain.is_cut else notes, Path(file.name).name)


def _vehicle_prefix(topics: dict[str, "_Decoder"], options: LogOptions, source: str) -> str:
    """The namespace that is left out of the columns' names."""
    prefixes = [name.removesuffix("state") for name in topics if name.rpartition("/")[2] == "state"]
    if options.namespace is not None:
        prefix = f"{options.namespace.strip('/')}/".lstrip("/")
        if not any(name.startswith(prefix) for name in topics):
            raise HmpcError(f'{source}: has no namespace "{options.namespace}". It has: {listing(list(topics))}.')
        return prefix
    prefixes = [prefix for prefix in prefixes if f"{prefix}command" in topics] or prefixes
    if len(prefixes) > 1:
        choices = [prefix.rstrip("/") or "/" for prefix in prefixes]
        raise HmpcError(f"{source}: holds {listing(choices)}. Choose one with {how_to_say('namespace', choices[0])}.")
    return prefixes[0] if prefixes else ""


def _said_of_states(topics: dict[str, "_Decoder"]) -> dict[str, Array]:
    """Whether the vehicle obeyed at each state, and how many resets came before it.

    `engaged` has no stamp, and the recorder's clock is not the vehicle's, so it goes by the order of arrival.
    """
    (stamps, arrivals), columns = topics["state"].times(), {}
    if (engaged := topics.get("engaged")) and "data" in engaged.columns():
        latest = np.searchsorted(np.maximum.accumulate(engaged.times()[1]), arrivals, "right") - 1
        columns[ENGAGED] = engaged.columns()["data"][latest.clip(0)]
    if (resets := topics.get("estimator_reset")) and "stamp.sec" in (fields := resets.columns()):
        announced = fields["stamp.sec"] + 1e-9 * fields["stamp.nanosec"]
        columns[RESETS] = np.searchsorted(np.unique(announced), stamps + 1e-6)
    return columns


def _aliases(tables: Sequence[Table]) -> dict[str, str]:
    """`cart` for the position of the state's joint of that name, and `force` for the effort of the command's."""
    aliases: dict[str, str] = {}
    for table in tables:
        for header in table.headers:
            if match := re.fullmatch(r"(?:state|joint_states)\.(.+)\.position|command\.(.+)\.effort", header):
                if match[1] not in ("pose", "pose.pose"):
                    aliases.setdefault(match[1] or match[2], header)
            elif match := re.fullmatch(r"(?:state|joint_states)\.(.+\.velocity)", header):
                aliases.setdefault(match[1], header)
    efforts = [header for table in tables if table.label == "command" for header in table.headers]
    if len(efforts) == 1:
        aliases.setdefault("command", efforts[0])
    return aliases


def _leaves(message: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of each number and each short array of numbers."""
    for field in fields(message):
        value = getattr(message, field.name)
        if field.name.isupper() or field.name in ("header", "layout"):
            continue
        if is_dataclass(value):
            yield from _leaves(value, f"{prefix}{field.name}.")
        elif isinstance(value, int | float) or (isinstance(value, np.ndarray) and len(value) <= MAX_ARRAY_LENGTH):
            yield prefix + field.name, value


class _Decoder:
    """Gathers one topic's numbers. Its first message sets the columns."""

    def __init__(self, topic: Topic) -> None:
        self.stamps = array("d")  # s, in pairs: from the header, and of arrival
        self.unreadable = 0
        self._topic, self._values = topic, array("d")
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._columns: list[str] = []
        self._scalars: list[attrgetter[float]] = []
        self._arrays: list[tuple[attrgetter[Any], int]] = []
        self._joints: list[str] = []

    def add(self, arrival_ns: int, data: bytes) -> int:
        """Returns how many values it now holds more."""
        try:
            if self._topic.type_name not in self._types.fielddefs and not self.unreadable:
                self._types.register(get_types_from_msg(self._topic.definition, self._topic.type_name))
            message: Any = self._deserialized(data)
        except Exception:  # An unknown type or damaged bytes, for which rosbags raises many kinds.
            self.unreadable += 1
            return 0
        if not self._columns:
            self._choose_columns(message)
            if not self._columns:
                return 0
        self._values.extend(self._row(message))
        stamp = getattr(getattr(message, "header", None), "stamp", None)
        seconds = 0.0 if stamp is None else stamp.sec + 1e-9 * stamp.nanosec
        self.stamps.extend((seconds, 1e-9 * arrival_ns))
        return len(self._columns) + 2

    def _deserialized(self, data: bytes) -> Any:
        """rclpy leaves up to 4 stray bytes for each empty array of numbers, which rosbags would refuse."""
        for stray in (0, 4, 8):
            with suppress(SerdeError):
                return self._types.deserialize_cdr(data[: len(data) - stray], self._topic.type_name)
        return self._types.deserialize_cdr(data[:-12], self._topic.type_name)

    def times(self) -> Array:
        """(2, messages) s: from the headers, and of arrival."""
        return np.frombuffer(self.stamps).reshape(-1, 2).T

    def columns(self) -> dict[str, Array]:
        return dict(zip(self._columns, np.frombuffer(self._values).reshape(-1, len(self._columns)).T, strict=True))

    def table(self, label: str, notes: list[str], added: dict[str, Array]) -> Table:
        stamps, arrivals = self.times()
        unstamped = np.count_nonzero(stamps) <= len(stamps) / 2
        if unstamped and label in ("state", "command"):
            notes.append(f"{label}: The messages have no stamps, so their times of arrival are used.")
        columns = {printable(f"{label}.{name}"): column for name, column in self.columns().items()}
        return table_of(arrivals if unstamped else stamps, columns | added, label)

    def _choose_columns(self, message: Any) -> None:
        leaves = dict(_leaves(message))
        arrays = {name: len(value) for name, value in leaves.items() if isinstance(value, np.ndarray)}
        self._columns = [name for name in leaves if name not in arrays]
        self._scalars = [attrgetter(name) for name in self._columns]
        self._arrays = [(attrgetter(name), length) for name, length in arrays.items() if length]
        if self._topic.type_name == JOINT_STATE and len(set(message.name)) == len(message.name):
            self._joints = message.name
        for name, length in arrays.items():
            if length == len(self._joints):
                self._columns += [f"{joint}.{name}" for joint in self._joints]
            else:
                self._columns += [f"{name}[{index}]" for index in range(length)]

    def _row(self, message: Any) -> list[float]:
        row = [get(message) for get in self._scalars]
        for get, length in self._arrays:
            values = get(message).tolist()
            if self._joints and message.name and message.name != self._joints:
                by_joint = dict(zip(message.name, values, strict=False))
                values = [by_joint.get(joint, math.nan) for joint in self._joints]
            row += values if len(values) == length else [math.nan] * length
        return row
