"""A reset of the estimator's frame."""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array


class FrameShift(NamedTuple):
    """What was at `p` in the old frame is at `turned(p) + offset` in the new one."""

    turn: float  # rad about the world's z
    offset: Array  # (3,) m

    def turned(self, vectors: Array) -> Array:
        cos, sin = math.cos(self.turn), math.sin(self.turn)
        return vectors @ np.array([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])

    def moved(self, points: Array) -> Array:
        return self.turned(points) + self.offset

    def attitude(self, quaternion: Array) -> Array:
        """A quaternion (w, x, y, z) from the body to the old frame, as one to the new."""
        w, x, y, z = quaternion
        return math.cos(self.turn / 2) * quaternion + math.sin(self.turn / 2) * np.array([-z, -y, x, w])

    def then(self, later: "FrameShift") -> "FrameShift":
        return FrameShift(self.turn + later.turn, later.moved(self.offset))

    def inverse(self) -> "FrameShift":
        return FrameShift.taking(self.offset, np.zeros(3), -self.turn)

    @staticmethod
    def taking(old: Array, new: Array, turn: float) -> "FrameShift":
        """The shift with this turn that takes the point `old` to `new`."""
        return FrameShift(turn, new - FrameShift(turn, np.zeros(3)).turned(old))
