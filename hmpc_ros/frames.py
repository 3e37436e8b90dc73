"""Between an autopilot's frames (north-east-down, forward-right-down) and ours (east-north-up, forward-left-up).

Each of the three conversions is its own inverse. A part may be a number, or an array of them.
"""

import math
from collections.abc import Iterable
from typing import Any

_ROOT_HALF = math.sqrt(0.5)


def world(vector: Iterable[Any]) -> tuple[Any, Any, Any]:
    x, y, z = vector
    return y, x, -z


def body(vector: Iterable[Any]) -> tuple[Any, Any, Any]:
    x, y, z = vector
    return x, -y, -z


def attitude(quaternion: Iterable[Any]) -> tuple[Any, Any, Any, Any]:
    w, x, y, z = (_ROOT_HALF * part for part in quaternion)
    return w + z, x + y, x - y, w - z
