"""Quaternions, as (w, x, y, z) from body to world."""

import math
from functools import cache
from typing import TypeVar

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array

TURNS = ("roll", "pitch", "yaw")  # about the body's x, y and z
_Part = TypeVar("_Part", float, Array)


def rotation_matrix(quaternion: ca.SX) -> ca.SX:
    """The same for `q` and `-q`, and for any length of `q`."""
    return _rotation_matrix()(quaternion)


@cache
def _rotation_matrix() -> ca.Function:
    """A call gives the same expression as writing it out, which takes twenty times as long."""
    quaternion = ca.SX.sym("quaternion", 4)
    w, x, y, z = ca.vertsplit(quaternion)
    s = 2 / ca.sumsqr(quaternion)
    matrix = ca.blockcat(
        [
            [1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)],
            [s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)],
            [s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)],
        ]
    )
    return ca.Function("rotation_matrix", [quaternion], [matrix])


def quaternion_rate(quaternion: ca.SX, body_rates: ca.SX) -> ca.SX:
    scalar, vector = quaternion[0], quaternion[1:]
    return 0.5 * ca.vertcat(-ca.dot(vector, body_rates), scalar * body_rates + ca.cross(vector, body_rates))


def rotated(quaternion: Array, vectors: Array) -> Array:
    """Body-frame `vectors` (..., 3) in the world frame. SciPy would do this too, but takes 0.3 s to import."""
    w, x, y, z = quaternion
    skew = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    return vectors @ (np.eye(3) + 2 * (w * skew + skew @ skew)).T


def to_world(w: float, x: float, y: float, z: float, a: float, b: float, c: float) -> tuple[float, float, float]:
    """As `rotated`, which takes twenty times as long for one vector."""
    d, e, f = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return a + w * d + y * f - z * e, b + w * e + z * d - x * f, c + w * f + x * e - y * d


def product(first: Array, second: Array) -> Array:
    """The rotation `second`, and then `first`, both about the world's axes."""
    w, x, y, z = first
    return np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]]) @ second


def inverse(quaternion: Array) -> Array:
    return quaternion * (1, -1, -1, -1)


def uprightness(x: _Part, y: _Part) -> _Part:
    """The cosine of the tilt, from these two parts of a unit quaternion."""
    return 1 - 2 * (x * x + y * y)


def turned_by(turn: Array) -> Array:
    """The quaternion of a rotation vector, in rad."""
    angle = math.hypot(*turn)
    return np.append(math.cos(angle / 2), turn * np.sinc(angle / math.tau) / 2)


def facing(heading: float) -> Array:
    """The level attitude with this heading."""
    return np.array([math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2)])


def heading_of(w: float, x: float, y: float, z: float) -> float:
    """The twist about the world's z that is left once the tilt is taken out: rad. Zero for a zero quaternion."""
    return math.remainder(2 * math.atan2(z, w), math.tau)
