"""Obstacles as a flat view shows them."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import CENTRE, VELOCITY, Bodies, are_moving
from hmpc_ros.logs.flights.scenery import Scenery
from hmpc_ros.planning.limits.obstacles import Obstacles, Shape

_SIDES = 48
_SAME = 0.2  # m within which a fixed obstacle is the same one again
_MOST = 2000  # that are drawn of a flight


def obstacles_at(scenery: Scenery, time: float) -> Array:
    """As the rows of `Bodies`, without their times."""
    then, rows = next((entry for entry in reversed(scenery.obstacles) if entry[0] <= time), scenery.obstacles[0])
    rows = rows.copy()
    rows[:, CENTRE] += (time - then) * rows[:, VELOCITY]
    return rows


def fixed_obstacles(scenery: Scenery) -> Array:
    """All that stood still at some time. Each is there once."""
    rows = np.vstack([rows[~are_moving(rows)] for _, rows in scenery.obstacles])
    return rows[np.unique((rows[:, : VELOCITY.start] / _SAME).round(), axis=0, return_index=True)[1][:_MOST]]


def are_beside(rows: Array, positions: Array, across: int) -> Array:
    """Which lie wholly nearer to the viewer than all these positions, or further. A path only seems to cross those."""
    obstacles, depth = _as_obstacles(rows), 3 - across
    centres, extents, flown = obstacles.centres[:, depth], obstacles.extents[:, depth], positions[:, depth]
    return (centres - extents > np.nanmax(flown)) | (centres + extents < np.nanmin(flown))


def _as_obstacles(rows: Array) -> Obstacles:
    return Bodies((), np.column_stack([rows, np.zeros(len(rows))])).as_obstacles(0.0)


def footprints(rows: Array, across: int) -> Array:
    """(n, corners, 2) m: each one's outline, on the plane of x and the axis `across`."""
    obstacles = _as_obstacles(rows)
    angles = (np.arange(_SIDES) + 0.5) * 2 * np.pi / _SIDES
    directions = np.outer(np.cos(angles), np.eye(3)[0]) + np.outer(np.sin(angles), np.eye(3)[across])
    axes = obstacles.rotations * obstacles.half_sizes[:, None]
    # The outline is made of the points that reach furthest in each direction.
    local = np.einsum("nji,mj->nmi", axes, directions)
    furthest = np.sign(local)
    for shape, round_axes in ((Shape.SPHERE, 3), (Shape.CYLINDER, 2)):
        part = local[obstacles.shapes == shape, :, :round_axes]
        lengths = np.maximum(np.linalg.norm(part, axis=-1, keepdims=True), np.finfo(float).tiny)
        furthest[obstacles.shapes == shape, :, :round_axes] = part / lengths
    return (obstacles.centres[:, None] + np.einsum("nij,nmj->nmi", axes, furthest))[..., [0, across]]
