"""Another vehicle as an obstacle. It is taken to be as large as this one."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import ATTITUDE, CENTRE, COLUMNS, SHAPE, SIZE, TIME, VELOCITY
from hmpc_ros.control.obstacles.tracks import Sightings
from hmpc_ros.planning.limits.obstacles import Shape

MAX_NEIGHBOURS = 20
_SWERVE = 0.15  # m more, since it does not keep its velocity as other obstacles do
# Two that meet head-on would each wait for the other to choose a side. So each sees the other wider on the left.
_KEEP_RIGHT = 0.1  # m
_NEARLY_UP, _ACROSS_PLANE = np.array([0.0, 0.1, 1.0]), np.array([0.0, -1.0, 0.0])  # so that a climb has a left too


def as_sightings(names: list[str], seen: Array, radius: float, own: Array, free_axes: Array) -> Sightings:
    """`seen` has a row for each: its stamp, its position, and its velocity or NaN. `own` is our position."""
    left = np.cross(_NEARLY_UP if free_axes[1] else _ACROSS_PLANE, seen[:, 1:4] - own) * free_axes
    left /= np.maximum(np.linalg.norm(left, axis=1, keepdims=True), np.finfo(float).tiny)
    rows = np.zeros((len(names), COLUMNS))
    rows[:, SHAPE], rows[:, ATTITUDE], rows[:, SIZE] = Shape.SPHERE, (1, 0, 0, 0), 2 * (radius + _SWERVE + _KEEP_RIGHT)
    rows[:, TIME], rows[:, CENTRE], rows[:, VELOCITY] = seen[:, 0], seen[:, 1:4] + _KEEP_RIGHT * left, seen[:, 4:]
    return Sightings(names, rows, np.full(len(names), np.inf))
