"""Obstacles as one table, a row for each, which is quick to merge, to send and to store."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.settings import Obstacle
from hmpc_ros.planning.limits.obstacles import Obstacles, Shape
from hmpc_ros.sensing.frames import FrameShift

# A `Shape`; m; a unit quaternion (w, x, y, z); whole sizes in m; m/s; and the s at which the centre is there.
SHAPE, CENTRE, ATTITUDE, SIZE, VELOCITY, TIME = 0, slice(1, 4), slice(4, 8), slice(8, 11), slice(11, 14), 14
COLUMNS = 15
_NOISE = 0.2  # m/s that a fixed obstacle may seem to have


@dataclass(frozen=True, eq=False)
class Bodies:
    names: Sequence[str]
    rows: Array  # (n, COLUMNS)

    @staticmethod
    def of(entries: Sequence[Obstacle], time: float = 0.0) -> "Bodies":
        rows = np.zeros((len(entries), COLUMNS))
        for row, entry in zip(rows, entries, strict=True):
            row[SHAPE], row[CENTRE], row[SIZE] = Shape[entry.shape.upper()], entry.position, entry.whole_size
            row[VELOCITY], row[TIME] = entry.velocity, time
        rows[:, ATTITUDE] = _attitudes(np.radians([entry.rotation for entry in entries]).reshape(-1, 3))
        return Bodies([entry.name or f"{entry.shape} {index}" for index, entry in enumerate(entries)], rows)

    def centres_at(self, time: float) -> Array:
        return self.rows[:, CENTRE] + (time - self.rows[:, TIME, None]) * self.rows[:, VELOCITY]

    def nearest(self, position: Array, time: float, count: int) -> "Bodies":
        """By the upright boxes that hold them. They keep their order."""
        if len(self.rows) <= count:
            return self
        chosen = np.sort(np.argpartition(self._gaps(position, time), count)[:count])
        return Bodies([self.names[i] for i in chosen], self.rows[chosen])

    def clearance(self, position: Array, time: float) -> float:
        """m from `position` to the nearest one's surface."""
        if not len(self.rows):
            return math.inf
        offsets = position - self.centres_at(time)
        near = self._gaps(position, time) <= np.linalg.norm(offsets, axis=1).min()
        return float(self._placed[near].distances_of(offsets[None, near])[0].min(initial=math.inf))

    def _gaps(self, position: Array, time: float) -> Array:
        return np.linalg.norm(np.maximum(np.abs(self.centres_at(time) - position) - self._extents, 0), axis=1)

    @cached_property
    def _placed(self) -> Obstacles:
        return self.as_obstacles(0.0)

    @cached_property
    def _extents(self) -> Array:
        return self._placed.extents

    def as_obstacles(self, time: float) -> Obstacles:
        rows = self.rows
        shapes, rotations, velocities = rows[:, SHAPE].astype(int), _matrices(rows[:, ATTITUDE]), rows[:, VELOCITY]
        return Obstacles(self.names, shapes, self.centres_at(time), rotations, rows[:, SIZE] / 2, velocities + 0, time)


def are_moving(rows: Array) -> Array:
    return np.linalg.norm(rows[:, VELOCITY], axis=1) > _NOISE


def shift_frame(rows: Array, shift: FrameShift) -> None:
    """In place, so that they stay where they physically are."""
    rows[:, CENTRE], rows[:, VELOCITY] = shift.moved(rows[:, CENTRE]), shift.turned(rows[:, VELOCITY])
    rows[:, ATTITUDE] = shift.attitude(rows[:, ATTITUDE].T).T


def _attitudes(angles: Array) -> Array:
    (cr, cp, cy), (sr, sp, sy) = np.cos(angles.T / 2), np.sin(angles.T / 2)
    w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    return np.column_stack([w, x, cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy])


def _matrices(attitudes: Array) -> Array:
    w, x, y, z = np.sqrt(2) * attitudes.T
    first = 1 - y * y - z * z, x * y - w * z, x * z + w * y
    second = x * y + w * z, 1 - x * x - z * z, y * z - w * x
    third = x * z - w * y, y * z + w * x, 1 - x * x - y * y
    return np.column_stack([*first, *second, *third]).reshape(-1, 3, 3)
