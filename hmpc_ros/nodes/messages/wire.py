"""Serialized messages, read and written in place.

rclpy builds a checked Python object for every field, which takes longer than planning does for one state, and most of
a second for a long trajectory. Tests hold these shortcuts to rclpy's own serializer.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rclpy.serialization import serialize_message

from hmpc_ros.arrays import Array

_START = 4  # bytes of the encapsulation header, which alignment does not count
NANOSECONDS = 1_000_000_000


class Reader:
    """Walks a CDR buffer whose message begins with a `std_msgs/Header`."""

    def __init__(self, raw: bytes) -> None:
        self.raw, self.order = raw, "<" if raw[1] & 1 else ">"
        seconds, nanoseconds = struct.unpack_from(self.order + "iI", raw, _START)
        self.stamp: int = seconds * NANOSECONDS + nanoseconds
        self.offset = _START + 8
        self.frame = self.string()

    def count(self) -> int:
        self.offset += -self.offset % 4 + 4
        return struct.unpack_from(self.order + "I", self.raw, self.offset - 4)[0]

    def string(self) -> str:
        size = self.count()
        self.offset += size
        return self.raw[self.offset - size : self.offset - 1].decode(errors="replace")

    def strings(self) -> list[str]:
        return [self.string() for _ in range(self.count())]

    def skip_doubles(self, count: int) -> int:
        """Returns where they start. An empty sequence has no padding."""
        start = self.offset + (-(self.offset - _START) % 8 if count else 0)
        self.offset = start + 8 * count
        return start

    def doubles(self, count: int) -> tuple[float, ...]:
        return struct.unpack_from(f"{self.order}{count}d", self.raw, self.skip_doubles(count))


class Writer:
    """Builds such a buffer, little-endian."""

    def __init__(self, stamp: int, frame: str) -> None:
        self.raw = bytearray(b"\0\1\0\0" + struct.pack("<iI", *divmod(stamp, NANOSECONDS)))
        self.strings(frame)

    def count(self, count: int) -> None:
        self.raw += bytes(-len(self.raw) % 4) + count.to_bytes(4, "little")

    def strings(self, *texts: str) -> None:
        raw = self.raw
        for text in texts:
            data = text.encode(errors="replace")
            raw += bytes(-len(raw) % 4) + (len(data) + 1).to_bytes(4, "little") + data + b"\0"


def restamped(raw: bytes, stamp: int) -> Array:
    """A copy by NumPy, which lets other threads run."""
    copy = np.frombuffer(raw, np.uint8).copy()
    struct.pack_into("<iI" if raw[1] & 1 else ">iI", copy.data, _START, *divmod(stamp, NANOSECONDS))
    return copy


class Template:
    """A message of fixed shape, serialized once by rclpy. After that, only its stamp and its numbers are written."""

    def __init__(self, build: Callable[[Sequence[float]], Any], count: int, tail: int | None = None) -> None:
        """`build` makes the message from `count` numbers, each of which it uses once.

        rclpy leaves stray bytes after a message with an empty array of numbers, and strict bag readers refuse those.
        For such a message, `tail` is how many bytes really follow the last number.
        """
        markers = [1e200 * (1 + index / 7919) for index in range(count)]
        raw = serialize_message(build(markers))
        if tail is not None:
            raw = raw[: raw.index(struct.pack("=d", markers[-1])) + 8 + tail]
        self._buffer = bytearray(raw)
        self._numbers = np.frombuffer(self._buffer, float, (len(raw) - _START) // 8, _START)
        self._slots = np.array([(raw.index(struct.pack("=d", marker)) - _START) // 8 for marker in markers], dtype=int)

    def filled(self, stamp: int, numbers: Array) -> bytes:
        struct.pack_into("=iI", self._buffer, _START, *divmod(stamp, NANOSECONDS))
        self._numbers[self._slots] = numbers
        return bytes(self._buffer)
