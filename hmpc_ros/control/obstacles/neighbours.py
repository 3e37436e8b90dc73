"""Another vehicle as an obstacle. It is taken to be as large as this one."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import ATTITUDE, CENTRE, COLUMNS, SHAPE, SIZE, TIME, VELOCITY
from hmpc_ros.control.obstacles.tracks import Sightings
from hmpc_ros.planning.limits.obstacles import Shape

# It does not keep its velocity as other obstacles do, so it is drawn larger: the more, the longer it has to stray.
_STRAY = 0.5  # of the gap between the two
_LEAST, _AT_REST, _PER_SPEED, _MOST = 0.1, 0.3, 0.1, 1.0  # m; at most, m and m more for each m/s; m
# Two that meet head-on would each wait for the other to choose a side. So each sees the other further to the left.
_KEEP_RIGHT = 0.4  # of what it is larger by
_NEARLY_UP, _ACROSS_PLANE = np.array([0.0, 0.1, 1.0]), np.array([0.0, -1.0, 0.0])  # so that a climb has a left too


def as_sightings(names: list[str], seen: Array, radius: float, own: Array, free_axes: Array) -> Sightings:
    """`seen` has a row for each: its stamp, its position, and its velocity or NaN. `own` is our position."""
    stamps, positions, velocities = seen[:, 0], seen[:, 1:4], seen[:, 4:]
    left = np.cross(_NEARLY_UP if free_axes[1] else _ACROSS_PLANE, positions - own) * free_axes
    left /= np.maximum(_lengths(left), np.finfo(float).tiny)
    most = np.minimum(_AT_REST + _PER_SPEED * np.nan_to_num(_lengths(velocities)), _MOST)
    larger = np.clip(_STRAY * (_lengths(positions - own) - 2 * radius), _LEAST, most)
    rows = np.zeros((len(names), COLUMNS))
    rows[:, SHAPE], rows[:, ATTITUDE], rows[:, SIZE] = Shape.SPHERE, (1, 0, 0, 0), 2 * (radius + larger)
    rows[:, TIME], rows[:, CENTRE], rows[:, VELOCITY] = stamps, positions + _KEEP_RIGHT * larger * left, velocities
    return Sightings(names, rows, np.full(len(names), np.inf))


def _lengths(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=1, keepdims=True)
