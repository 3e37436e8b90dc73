"""A* through free space, with steps that follow the local feature size.

One convex obstacle can be passed in strides. Only between two can there be a narrow way, so a step is no longer than
the distance to the second nearest. Each new point is moved off the obstacles, or to the middle of its gap, which finds
a door that is narrower than a step.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.space import Space, least_between
from hmpc_ros.control.work import CALL, Work

MAX_PLACES = 30_000  # that one search looks at
_GREED = 1.6  # the weight on the distance to go, and so the most by which a way can be longer than the best
_CRAMPED, _SQUEEZED = 1.0, 40.0  # further metres that each counts for with no room: by the lack, and its fourth power
_KEEP_RIGHT = 0.02  # of the way off the straight line. Two vehicles that meet then choose opposite sides.
_STRIDE = 0.9  # of the local feature size
_MIN_STEP = 0.1  # m
_END_SIZE = 1.2  # m, the feature size at the start and at the goal
_LONGEST = 1.5  # steps: a diagonal one, and a little more
_BATCHES = 2, 8  # places that are looked at together: while the search gains ground, and while it floods
_HEAD_START = 200  # places that gain no ground, after which a search counts as held up
_COARSE = 0.4  # of the distance from the nearer end: the least feature size of a coarse search
_CHILD = 2e-6  # s to file a new place
_RINGS = 1.5 ** np.arange(-5.0, 14.0)  # m from a place that is not free, out to 200 m
_HOMEWARD = 0.3  # the weight on the distance from the vehicle, among free places near a target

Cell = tuple[int, ...]


class Found(NamedTuple):
    corners: Array | None  # (n, 3) m, from the start to the goal
    is_certain: bool = True  # without corners: all that can be reached was searched


def search(space: Space, start: Array, goal: Array) -> Work[Found]:
    """Both ends are free.

    When the search is held up, two more join it. One sets out from the goal, in case that is shut in. The other
    takes long strides far from both ends, so it misses doors there, but soon gets round a long wall.
    """
    forward, backward = _Tree(space, start, goal), _Tree(space, goal, start)
    coarse = _Tree(space, start, goal, _COARSE)
    while forward.places + backward.places + coarse.places < MAX_PLACES:
        tree, lead = forward, forward.places_in_vain - _HEAD_START
        if coarse.places < lead and not coarse.is_exhausted:
            tree = coarse
        elif 2 * backward.places < lead:
            tree = backward
        if (corners := (yield from tree.grow())) is not None:
            return Found(corners[::-1] if tree is backward else corners)
        if forward.is_exhausted or backward.is_exhausted:
            return Found(None)
    return Found(None, is_certain=False)


def nearest_free(space: Space, point: Array, toward: Array) -> Work[Array | None]:
    """`point`, or a free place near it, by choice on the side of `toward`."""
    way = toward - point
    directions = np.vstack([way, space.directions])
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-9)
    best, least = None, math.inf
    for ring in (0.0, *_RINGS):
        if ring * (1 - _HOMEWARD) + _HOMEWARD * np.linalg.norm(way) > least + space.room:
            break
        places = point + ring * directions if ring else point[None]
        near = yield from space.nearest(places, space.wanted + space.room, 8)
        planes = yield from space.planes(places[None], near)
        if not ring and planes.clearances[0, 0] >= space.radius:
            return point
        places = places + planes.relief(space.wanted)[0]
        clearances = np.minimum((yield from space.clearances(places))[0], space.wanted)
        costs = np.linalg.norm(places - point, axis=1) + _HOMEWARD * np.linalg.norm(places - toward, axis=1)
        costs += _CRAMPED * (space.wanted - clearances)
        costs[(clearances < space.radius) | (space.from_faces(places) < space.radius).any(axis=1)] = math.inf
        if costs.min() < least:
            best, least = places[costs.argmin()], costs.min()
    return best


class _Tree:
    def __init__(self, space: Space, start: Array, goal: Array, coarseness: float = 0.0) -> None:
        self._coarseness = coarseness
        self._space, self._ends, self._directions = space, np.array([start, goal]), space.directions
        self._least_step = 2.0 ** math.floor(math.log2(max(space.radius, _MIN_STEP)))
        held = np.vstack([*space.corners, start, goal])
        spare = 2 * space.wanted + np.ptp(held, axis=0).max() / 4
        self._region = held.min(axis=0) - spare, held.max(axis=0) + spare  # no way needs to leave it
        across = np.cross((0.0, 0.0, 1.0), goal - start)
        self._left = _KEEP_RIGHT * across / max(float(np.linalg.norm(across)), 1e-9)
        self._coordinates: list[float] = start.tolist()  # flat, so that the garbage collector has little to visit
        self._parents, self._costs = [-1], [0.0]
        self._open: list[tuple[float, int, Cell]] = [(0.0, 0, ())]
        self._cheapest: dict[Cell, float] = {}  # -inf once a cell is closed
        self._nearest, self._gained = math.inf, 0  # m from the goal; and at which count of places
        self._goal_clearance: float | None = None
        self.places = self.places_in_vain = 0

    @property
    def is_exhausted(self) -> bool:
        return not self._open

    def grow(self) -> Work[Array | None]:
        """Look at the best few places. Returns the corners of a way, once one of them sees the goal."""
        space, goal = self._space, self._ends[1]
        if not (batch := self._batch()):
            return None
        points = np.array([self._point(index) for index in batch])
        to_ends = np.linalg.norm(points[:, None] - self._ends, axis=2)
        bounds = yield from space.bounds(points)
        features = np.hstack([bounds, space.from_faces(points), np.maximum(to_ends, _END_SIZE)])
        sizes = np.minimum(np.partition(features, 1, axis=1)[:, 1], np.maximum(to_ends.min(axis=1), _END_SIZE))
        sizes = np.maximum(sizes, self._coarseness * to_ends.min(axis=1))
        levels = np.floor(np.log2(np.maximum(_STRIDE * sizes, self._least_step)))
        steps = 2.0**levels
        reaches = _LONGEST * steps + space.room
        count = (bounds < (reaches + space.radius)[:, None]).sum(axis=1).max()
        near = np.argpartition(bounds, count - 1, axis=1)[:, :count] if count else np.zeros((len(batch), 0), int)
        yield CALL

        homing = (goal - points) / np.maximum(to_ends[:, 1:], steps[:, None])
        ways = np.concatenate([np.repeat(self._directions[:, None], len(batch), axis=1), homing[None]])
        children = points + steps[:, None] * ways
        children += (yield from space.planes(children, near)).relief(space.wanted)
        distances, normals = yield from space.planes(np.concatenate([points[None], children]), near)
        moves = children - points
        rises = (normals[:1] @ moves[..., None])[..., 0], (normals[1:] @ moves[..., None])[..., 0]
        clearances = least_between(distances[:1], rises[0], distances[1:], rises[1]).min(axis=2, initial=space.wanted)
        own = distances[0].min(axis=1, initial=space.wanted)
        yield 2 * CALL

        if (seer := (yield from self._sees_goal(points, to_ends[:, 1], steps, own))) is not None:
            return self._corners(batch[seer])
        lengths = np.linalg.norm(moves, axis=2)
        is_good = (clearances >= np.minimum(own, space.radius) - 1e-6) & (lengths <= reaches)
        is_good &= ((children > self._region[0]) & (children < self._region[1])).all(axis=2)
        way, parent = np.nonzero(is_good)
        lacks = np.minimum((space.wanted - clearances[is_good]) / space.room, 1)
        cramped = 1 + _CRAMPED * lacks + _SQUEEZED * lacks**4
        costs = np.array([self._costs[index] for index in batch])[parent] + cramped * lengths[is_good]
        sides = _sides(distances[1:][way, parent], normals[1:][way, parent], steps[parent])
        cells = np.column_stack([np.rint(children[is_good] / steps[parent, None]), levels[parent], sides])
        self._file(children[is_good], np.array(batch)[parent], costs, cells.astype(int))
        yield CALL + _CHILD * len(costs)
        return None

    def _batch(self) -> list[int]:
        is_flooding = self.places - self._gained > 2 * _BATCHES[1]
        batch: list[int] = []
        while self._open and len(batch) < _BATCHES[is_flooding]:
            _, index, cell = heapq.heappop(self._open)
            if self._cheapest.get(cell) != -math.inf:
                self._cheapest[cell] = -math.inf
                batch.append(index)
        self.places += len(batch)
        self.places_in_vain += is_flooding * len(batch)
        return batch

    def _sees_goal(self, points: Array, distances: Array, steps: Array, clearances: Array) -> Work[int | None]:
        """Which of the points has a line to the goal that is no narrower than its ends are."""
        space, goal = self._space, self._ends[1]
        if self._goal_clearance is None:
            self._goal_clearance = float((yield from space.clearances(goal[None]))[0][0])
        is_tried = is_close = distances < _LONGEST * steps
        if distances.min() < self._nearest:
            self._nearest, self._gained = distances.min(), self.places
            is_tried = is_close | (distances == distances.min())
        if not len(tried := np.flatnonzero(is_tried)):
            return None
        lines = yield from space.line_clearances(points[tried], np.tile(goal, (len(tried), 1)))
        ends = np.minimum(clearances[tried], self._goal_clearance)
        needed = np.where(is_close[tried], np.minimum(ends, space.radius) - 0.01, (ends + space.radius) / 2)
        return int(tried[(lines >= needed).argmax()]) if (lines >= needed).any() else None

    def _file(self, points: Array, parents: Array, costs: Array, cells: Array) -> None:
        ranks = costs + _GREED * np.linalg.norm(points - self._ends[1], axis=1) + (points - self._ends[0]) @ self._left
        rows = points.tolist(), parents.tolist(), costs.tolist(), ranks.tolist(), map(tuple, cells.tolist())
        for point, parent, cost, rank, cell in zip(*rows, strict=True):
            if cost < self._cheapest.get(cell, math.inf):
                self._cheapest[cell] = cost
                heapq.heappush(self._open, (rank, len(self._costs), cell))
                self._coordinates += point
                self._parents.append(parent)
                self._costs.append(cost)

    def _point(self, index: int) -> list[float]:
        return self._coordinates[3 * index : 3 * index + 3]

    def _corners(self, index: int) -> Array:
        corners = [self._ends[1].tolist()]
        while index >= 0:
            corners.append(self._point(index))
            index = self._parents[index]
        return np.array(corners[::-1])


def _sides(distances: Array, normals: Array, steps: Array) -> Array:
    """A thin wall may cut a cell in two, so a cell is kept apart by the way in which its nearest obstacle faces."""
    if not distances.size:
        return np.zeros(len(steps))
    normal = normals[np.arange(len(steps)), distances.argmin(axis=1)]
    return np.where(distances.min(axis=1) < steps, np.hstack([normal, -normal]).argmax(axis=1), -1)
