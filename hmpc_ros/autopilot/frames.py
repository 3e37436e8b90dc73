"""Between an autopilot's frames (north-east-down, forward-right-down) and ours (east-north-up, forward-left-up).

Each of the three conversions is its own inverse.
"""

import math
from collections.abc import Sequence

_ROOT_HALF = math.sqrt(0.5)


def world(vector: Sequence[float]) -> tuple[float, float, float]:
    x, y, z = vector
    return y, x, -z


def body(vector: Sequence[float]) -> tuple[float, float, float]:
    x, y, z = vector
    return x, -y, -z


def attitude(quaternion: Sequence[float]) -> tuple[float, float, float, float]:
    w, x, y, z = (_ROOT_HALF * part for part in quaternion)
    return w + z, x + y, x - y, w - z
