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
