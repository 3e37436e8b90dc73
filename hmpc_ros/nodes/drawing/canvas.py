"""A `visualization_msgs/MarkerArray`, written as CDR. rclpy would build an object for each point of each frame.

Everything is in `map` with a zero stamp, so it needs no TF and no shared clock.
"""

import struct
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.obstacles import Shape

Numbers = Sequence[float] | Array
_ADD, _DELETE, _DELETE_ALL = 0, 2, 3
_HEADER = b"\x00\x01\x00\x00"  # little-endian CDR; alignment counts from its end
_MAX_DRAWN = 1e6  # m; past this, the renderer's single precision fails
_SPACE_WIDTH = 0.22  # of the text's height. rviz2 takes half of scale.x for it, or else the width of a letter 1 m high
_ORIGIN, _LEVEL, _NONE = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0), np.zeros(0)


class Colour(NamedTuple):
    red: float
    green: float
    blue: float
    alpha: float = 1.0

    def faded(self, alpha: float) -> "Colour":
        return Colour(self.red, self.green, self.blue, alpha * self.alpha)


class MarkerType(IntEnum):
    """The values of `visualization_msgs/Marker.type`."""

    ARROW = 0
    CUBE = 1
    SPHERE = 2
    CYLINDER = 3
    LINE_STRIP = 4
    LINE_LIST = 5
    SPHERE_LIST = 7
    TEXT = 9
    TRIANGLE_LIST = 11


MARKER_TYPES = {Shape.SPHERE: MarkerType.SPHERE, Shape.CYLINDER: MarkerType.CYLINDER, Shape.BOX: MarkerType.CUBE}


class Canvas:
    """Each frame is whole: it holds all that is drawn, and deletes what earlier frames held. So any may be lost."""

    def __init__(self) -> None:
        self._body = bytearray()
        self._drawn: Counter[str] = Counter()
        self._ever_drawn: Counter[str] = Counter()
        self._count = 0  # of the markers in this frame

    def wipe(self) -> None:
        """Begin this frame by deleting everything, also what an earlier process has left in rviz2."""
        self._delete("", 0, _DELETE_ALL)

    def draw(
        self,
        namespace: str,
        shape: MarkerType,
        colour: Colour,
        scale: Numbers,
        position: Numbers = _ORIGIN,
        attitude: Numbers = _LEVEL,
        points: Array = _NONE,
        colours: Array = _NONE,
        text: str = "",
    ) -> None:
        """A marker with a NaN is left out, since rviz2 would refuse it and go on showing the old one."""
        numbers = (*position, *attitude[1:], attitude[0], *scale)
        if sum(map(abs, numbers)) < _MAX_DRAWN and (not points.size or np.abs(points).max() < _MAX_DRAWN):
            self._write(namespace, self._drawn[namespace], shape, _ADD, numbers, colour, points, colours, text)
            self._drawn[namespace] += 1

    def lines(self, namespace: str, colour: Colour, width: float, ends: Numbers | Sequence[Numbers]) -> None:
        """`ends` is (lines, 2, 3), or one line's."""
        self.draw(namespace, MarkerType.LINE_LIST, colour, (width, 0, 0), points=np.asarray(ends))

    def text(
        self, namespace: str, colour: Colour, height: float, position: Numbers, text: str, column: float = 0.0
    ) -> None:
        """Centred on `position`, or else at the left edge of a `column` so wide that is centred there."""
        if column:  # rviz2 centres the widest line and starts all lines alike, so a line of spaces sets the edge
            text += "\n" + " " * round(column / (_SPACE_WIDTH * height))
        self.draw(namespace, MarkerType.TEXT, colour, (2 * _SPACE_WIDTH * height, 0, height), position, text=text)

    def finish(self) -> bytes:
        """The serialized frame. The next one starts empty."""
        self._ever_drawn |= self._drawn
        for namespace, count in self._ever_drawn.items():
            for number in range(self._drawn[namespace], count):
                self._delete(namespace, number, _DELETE)
        frame = _HEADER + struct.pack("<I", self._count) + self._body
        self._body, self._drawn, self._count = bytearray(), Counter(), 0
        return frame

    def _delete(self, namespace: str, number: int, action: int) -> None:
        self._write(namespace, number, 0, action, (*[0] * 6, 1, 0, 0, 0), Colour(0, 0, 0), _NONE, _NONE, "")

    def _write(
        self,
        namespace: str,
        number: int,
        shape: int,
        action: int,
        pose_and_scale: Sequence[float],
        colour: Colour,
        points: Array,
        colours: Array,
        text: str,
    ) -> None:
        self._count += 1
        self._put(4, bytes(8) + _string("map"))
        self._put(4, _string(namespace))
        self._put(4, struct.pack("<3i", number, shape, action))
        self._put(8, struct.pack("<10d4f12xI", *pose_and_scale, *colour, points.size // 3))  # no lifetime, no lock
        if points.size:
            self._put(8, points.astype("<f8").tobytes())
        self._put(4, struct.pack("<I", colours.size // 4) + colours.astype("<f4").tobytes())
        self._put(4, _NO_TEXTURE + _string(text))
        self._put(4, _NO_MESH)

    def _put(self, alignment: int, content: bytes) -> None:
        self._body += bytes(-(len(self._body) + 4) % alignment) + content  # the markers' count comes first


def _string(text: str) -> bytes:
    """rviz2's font has only ASCII."""
    return struct.pack("<I", len(text) + 1) + text.encode("ascii", "replace") + b"\0"


_EMPTY = _string("").ljust(8, b"\0")
_NO_TEXTURE = _EMPTY + bytes(8) + _EMPTY + _EMPTY + bytes(4 + 4)  # its resource, stamp, frame, format, data and uv
_NO_MESH = _EMPTY + _EMPTY + bytes(4 + 1)  # its resource, file name, data and use of materials
