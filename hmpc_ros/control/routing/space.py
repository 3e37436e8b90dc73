"""Where the vehicle's centre may be: clear of obstacles that stand still, inside a box, and along its own axes."""

import itertools
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.work import CALL, Work
from hmpc_ros.planning.limits.obstacles import Obstacles, Shape

_BOUND, _PAIR = 4e-8, 3e-7  # s to bound the distance from a point to an obstacle; and to measure it
_PAIRS_AT_ONCE, _POINTS_AT_ONCE = 2500, 24
_SAMPLES = np.linspace(0, 1, 7)[:, None]  # along a line. Two rounds of them place its nearest point within a twentieth.
_OPPOSED = -0.1  # the cosine between two normals, under which to leave one is to near the other
_MIN_SLOPE = 0.2  # of a distance along the vehicle's axes. With less, the obstacle is beside its plane.
_GRAZING = 0.5  # of the room, within which an obstacle is in the way of a straight flight
_SLACK = 0.01  # m
_TINY = 1e-9


class Planes(NamedTuple):
    """Each obstacle near a point lies behind a plane. So does each face of the box, by the radius further out."""

    distances: Array  # (..., planes) m
    normals: Array  # (..., planes, 3), toward the point

    @property
    def clearances(self) -> Array:
        return self.distances.min(axis=-1, initial=np.inf)

    def after(self, moves: Array) -> Array:
        """The distances after (..., 3) moves. The true ones are no less."""
        return self.distances + (self.normals @ moves[..., None])[..., 0]

    def relief(self, wanted: float, rounds: int = 3) -> Array:
        """(..., 3) moves that give each point `wanted` m of clearance, or take it to the middle of a narrower gap."""
        shape, count = self.distances.shape[:-1], self.distances.shape[-1]
        moves = np.zeros((*shape, 3))
        if not count:
            return moves
        normals, rows = self.normals.reshape(-1, count, 3), np.arange(moves.size // 3)
        lacks = wanted - self.distances.reshape(-1, count)
        for _ in range(rounds):
            worst = lacks.argmax(axis=1)
            lack, normal = np.maximum(lacks[rows, worst], 0)[:, None], normals[rows, worst]
            slope = np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), _MIN_SLOPE)
            gains = (normals @ (normal / slope)[:, :, None])[:, :, 0]
            level = np.where(gains < _OPPOSED, (lack - lacks) / np.maximum(slope - gains, _TINY), lack / slope)
            length = level.min(axis=1, keepdims=True)
            moves += (length * normal / slope).reshape(moves.shape)
            lacks = lacks - length * gains
        return moves


class Sweep(NamedTuple):
    """A row for each obstacle that comes near each of some lines."""

    lines: Array
    obstacles: Array
    clearances: Array  # m, never more than the truth
    entries: Array  # the share of the line before it comes near


class Blockage(NamedTuple):
    name: str
    distance: float  # m along the line that are free, with room to spare
    top: float  # m


class Space:
    """The vehicle must keep `radius` from the obstacles, and would like `room` more, from the box's faces too."""

    def __init__(self, obstacles: Obstacles, box: Array, axes: Array, radius: float, room: float) -> None:
        self.obstacles, self.box, self.axes = obstacles, box, axes
        self.radius, self.room, self.wanted = radius, room, radius + room
        self._frames = np.ascontiguousarray(obstacles.rotations.transpose(2, 1, 0))  # (own axis, world axis, n)
        self._origins = np.einsum("ijn,nj->in", self._frames, obstacles.centres)[:, None]
        self._halves = obstacles.half_sizes.T[:, None].copy()
        self._is_round = np.array([obstacles.shapes != Shape.BOX] * 2 + [obstacles.shapes == Shape.SPHERE])[:, None]
        self._radii = (self._halves * self._is_round).max(axis=0)
        self.corners = obstacles.centres + np.multiply.outer((-1, 1), obstacles.extents)  # (2, n, 3) m
        is_face = (np.isfinite(box) & axes).ravel()
        self._inward = np.vstack([np.eye(3), -np.eye(3)])[is_face]
        self._face_offsets = radius - np.append(box[0], -box[1])[is_face]

    @property
    def directions(self) -> Array:
        """To the neighbours in a lattice, over its faces and edges."""
        steps = np.array(list(itertools.product(*([-1.0, 0.0, 1.0] if free else [0.0] for free in self.axes))))
        return steps[np.abs(steps).sum(axis=1) % 3 > 0]

    def from_faces(self, points: Array) -> Array:
        return points @ self._inward.T + self._face_offsets

    def bounds(self, points: Array, chosen: Array | slice = slice(None)) -> Work[Array]:
        """(points, obstacles) distances that are quick to find. They are never too long, and exact for most shapes."""
        local = np.abs(points @ self._frames[..., chosen] - self._origins[..., chosen])
        boxed = np.sqrt((np.maximum(local - self._halves[..., chosen], 0) ** 2).sum(axis=0))
        rounded = np.sqrt((local**2 * self._is_round[..., chosen]).sum(axis=0)) - self._radii[..., chosen]
        yield CALL / 2 + _BOUND * boxed.size
        return np.maximum(boxed, rounded)

    def around(self, points: Array, reach: float, most: int) -> Array:
        """The `most` nearest to a box that holds the points, and all others that are within `reach` of it."""
        gaps = np.maximum(self.corners[0] - points.max(axis=0), points.min(axis=0) - self.corners[1]).max(axis=1)
        return np.argsort(gaps, kind="stable")[: max(np.count_nonzero(gaps < reach), most)]

    def nearest(self, points: Array, reach: float, most: int) -> Work[Array]:
        """(points, at most `most`) indices, which begin with the obstacles within `reach`. The points are in a row."""
        near = np.zeros((len(points), min(most, len(self.obstacles))), int)
        for first in range(0, len(points), _POINTS_AT_ONCE):
            some = points[first : first + _POINTS_AT_ONCE]
            chosen = self.around(some, reach, most)
            bounds = yield from self.bounds(some, chosen)
            near[first : first + _POINTS_AT_ONCE] = chosen[np.argsort(bounds, axis=1)[:, :most]]
            yield CALL / 2 + 2 * _BOUND * (len(self.obstacles) + bounds.size)
        return near

    def planes(self, points: Array, near: Array) -> Work[Planes]:
        """At (groups, m, 3) points. Each of the m has its own row of obstacles in `near`."""
        shape = *points.shape[:2], near.shape[1]
        distances, normals = yield from self._measured(np.repeat(points, near.shape[1], axis=1), near.ravel())
        inward = np.broadcast_to(self._inward, (*shape[:2], *self._inward.shape))
        return Planes(
            np.concatenate([distances.reshape(shape), self.from_faces(points)], axis=2),
            np.concatenate([normals.reshape(*shape, 3) * self.axes, inward], axis=2),
        )

    def clearances(self, points: Array) -> Work[tuple[Array, Array]]:
        """For (m, 3) points in a row: m from the obstacles alone, if that is under `wanted`; and from which."""
        if not len(self.obstacles):
            return np.full(len(points), np.inf), np.zeros(len(points), int)
        near = yield from self.nearest(points, self.wanted, 3)
        distances = (yield from self.planes(points[None], near)).distances[0, :, : near.shape[1]]
        return distances.min(axis=1), near[np.arange(len(points)), distances.argmin(axis=1)]

    def sweep(self, starts: Array, ends: Array) -> Work[Sweep]:
        """What comes within `wanted` of the lines between (m, 3) starts and ends, however long they are."""
        first, steps = starts @ self._frames - self._origins, (ends - starts) @ self._frames
        steps = np.where(np.abs(steps) < _TINY, _TINY, steps)
        middle, half = -first / steps, (self._halves + self.wanted) / np.abs(steps)
        entries, exits = np.maximum((middle - half).max(axis=0), 0), np.minimum((middle + half).min(axis=0), 1)
        lines, chosen = np.nonzero(entries <= exits)
        yield CALL / 2 + _BOUND * entries.size
        low, high = entries[lines, chosen], exits[lines, chosen]
        entries, least, pairs, ways = low, low, np.arange(len(lines)), (ends - starts)[lines]
        for _ in range(2 if len(lines) else 0):  # the distance is convex along a line
            shares = low + _SAMPLES * (high - low)
            distances, normals = yield from self._measured(starts[lines] + shares[..., None] * ways, chosen)
            rises = (normals * ways).sum(axis=2) * (shares[1] - shares[0])
            least = least_between(distances[:-1], rises[:-1], distances[1:], rises[1:]).min(axis=0)
            best = distances.argmin(axis=0)
            low, high = shares[np.maximum(best - 1, 0), pairs], shares[np.minimum(best + 1, len(shares) - 1), pairs]
        return Sweep(lines, chosen, least, entries)

    def line_clearances(self, starts: Array, ends: Array) -> Work[Array]:
        """(m,) m from the obstacles, up to `wanted`."""
        sweep, clearances = (yield from self.sweep(starts, ends)), np.full(len(starts), self.wanted)
        np.minimum.at(clearances, sweep.lines, sweep.clearances)
        return clearances

    def blockage(self, start: Array, end: Array) -> Work[Blockage | None]:
        """The first obstacle in the way of a straight flight. One that the flight only leaves is not."""
        sweep, grazing = (yield from self.sweep(start[None], end[None])), self.radius + _GRAZING * self.room
        if not (sweep.clearances < grazing).any():
            return None
        ends = np.repeat([[start], [end]], len(sweep.obstacles), axis=1)
        at_start, at_end = (yield from self._measured(ends, sweep.obstacles))[0]
        allowed = np.minimum(at_start, at_end.clip(self.radius, grazing)) - _SLACK
        if not (is_blocking := (sweep.clearances < allowed) | (at_end < self.radius - _SLACK)).any():
            return None
        first = np.where(is_blocking, sweep.entries, np.inf).argmin()
        index, length = sweep.obstacles[first], float(np.linalg.norm(end - start))
        return Blockage(self.obstacles.names[index], sweep.entries[first] * length, self.corners[1, index, 2])

    def _measured(self, points: Array, chosen: Array) -> Work[tuple[Array, Array]]:
        """From (groups, pairs, 3) points to the obstacle of each pair."""
        distances, normals = np.empty(points.shape[:2]), np.empty(points.shape)
        for first in range(0, len(chosen), size := max(_PAIRS_AT_ONCE // len(points), 1)):
            part = slice(first, first + size)
            some = self.obstacles[chosen[part]]
            distances[:, part], normals[:, part] = some.distances_of(points[:, part] - some.centres)
            yield 2 * CALL + _PAIR * (len(points) + 1) * len(some)
        return distances, normals


def least_between(first: Array, first_rise: Array, last: Array, last_rise: Array) -> Array:
    """A bound under a convex function on [0, 1], from its values and slopes at the ends: where its tangents cross."""
    crossing = (first - last + last_rise) / np.maximum(last_rise - first_rise, _TINY)
    return np.where((first_rise < 0) & (last_rise > 0), first + first_rise * crossing, np.minimum(first, last))
