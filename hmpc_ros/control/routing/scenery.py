"""Which obstacles a route goes round. The others move too fast to plan on: it gives way, and the planner dodges."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES, Obstacles

_STILL = 0.4  # m/s, which allows for a velocity that comes from noisy positions
_LINGERING = 2.0  # s. What takes longer to move by half its width is as good as still.
_UNMOVED = 0.05  # m


def parted(obstacles: Obstacles, time: float, above: float, stopped: Array | None) -> tuple[Obstacles, Obstacles]:
    """The scenery, where it is at `time`; and the movers.

    Neither has what lies wholly below `above`. Movers that the mask `stopped` chooses count as scenery.
    """
    if not len(obstacles):
        return NO_OBSTACLES, NO_OBSTACLES
    centres, widths = obstacles.centres_at(time), np.sort(obstacles.half_sizes, axis=1)[:, 1]
    is_moving = np.linalg.norm(obstacles.velocities, axis=1) > np.maximum(widths / _LINGERING, _STILL)
    is_moving &= True if stopped is None else ~stopped
    counts = centres[:, 2] + obstacles.extents[:, 2] > above
    now = Obstacles(
        obstacles.names,
        obstacles.shapes,
        centres,
        obstacles.rotations,
        obstacles.half_sizes,
        obstacles.velocities,
        time,
    )
    return now[counts & ~is_moving], now[counts & is_moving]


def is_same(one: Obstacles, other: Obstacles) -> bool:
    if one is other or len(one) != len(other) or not len(one):
        return len(one) == len(other)
    turned = np.abs(one.rotations - other.rotations) * one.half_sizes[:, None]
    changes = one.centres - other.centres, one.half_sizes - other.half_sizes, turned, one.shapes - other.shapes
    return all(np.abs(change).max() < _UNMOVED for change in changes)
