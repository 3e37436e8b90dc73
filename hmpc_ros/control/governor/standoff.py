"""Moves the setpoints to this side of the fence and the obstacles."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.limits.surroundings import PLACE
from hmpc_ros.planning.limits.timing import IN_HAND
from hmpc_ros.planning.limits.walls import (
    BOUNDARY,
    FENCE,
    FLOOR,
    FLOOR_FACE,
    NORMAL,
    OFFSET,
    OWNER,
    SCALE,
    STRAYING,
    WIDEST_SHARE,
)
from hmpc_ros.systems.goals import POSITION, VELOCITY

_PROJECTIONS = 3  # for a corner
_FURTHEST = 0.5  # m ahead of the plan's own way back, for a vehicle that starts far outside
_NOTHING = 1e-4  # m


class Standoff:
    def __init__(self, planner: Planner) -> None:
        self._planner, times = planner, planner.problem.times
        self._differences = np.gradient(np.eye(len(times)), times, axis=0)
        self._planes: tuple[Array, Array] | None = None
        self._floor = -np.inf  # m. It is apart from the planes, which are dearer and mostly absent.

    def review(self) -> None:
        """Take the last plan's walls, each with the whole margin."""
        table, around = self._planner.walls.table, self._planner.surroundings
        self._planes, lowest = None, table[-1, FLOOR_FACE].tolist()
        self._floor = lowest[OFFSET] if lowest[OWNER] == FLOOR else -np.inf
        if not self._planner.walls.is_enclosed():
            return
        normals, owners = table[:, :, NORMAL] * (table[:, :, OWNER, None] != FLOOR), table[:, :, OWNER]
        widths = np.minimum(around.fence[1] - around.fence[0], 1e9)
        room = np.where(owners == FENCE, WIDEST_SHARE * np.abs(normals) @ widths, around.room)
        margins = np.minimum(np.sqrt(normals**2 @ around.margins[-1, PLACE] ** 2), room)
        offsets = table[:, :, BOUNDARY] + np.maximum(margins, IN_HAND * SCALE) + table[:, :, STRAYING]
        offsets = np.minimum(offsets, table[:, :, OFFSET] + _FURTHEST)
        self._planes = normals, np.where(owners == FLOOR, -1.0, offsets)

    def keep_clear(self, setpoints: Array) -> None:
        if self._planes:
            self._project(setpoints, *self._planes)
        np.maximum(setpoints[:, 2], self._floor, out=setpoints[:, 2])

    def _project(self, setpoints: Array, normals: Array, offsets: Array) -> None:
        moved = points = setpoints[:, POSITION]
        for _ in range(_PROJECTIONS):
            beyond = offsets - (normals @ moved[:, :, None])[:, :, 0]
            if beyond.max() < _NOTHING:
                break
            worst = np.arange(len(points)), beyond.argmax(axis=1)
            moved = moved + np.maximum(beyond[worst], 0)[:, None] * normals[worst]
        if moved is not points:
            np.maximum(moved[:, 2], self._floor, out=moved[:, 2])
            setpoints[:, VELOCITY] += self._differences @ (moved - points)
            setpoints[:, POSITION] = moved
