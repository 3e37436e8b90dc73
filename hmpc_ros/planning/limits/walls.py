"""The fence, the floor and the obstacles, as planes around each node of a plan. kernels/walls.h is the tuned twin.

An obstacle is convex, so a node that stays behind one of its supporting planes is clear of it. The planes are placed
anew along each plan, which lets it slide around.
"""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.trespass import BELOW_REFERENCE
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.planning.limits.surroundings import PLACE, Surroundings
from hmpc_ros.planning.limits.timing import Timing
from hmpc_ros.planning.problem import Problem

FACES, NEAREST = 6, 4  # of the fence, the low one first on each axis; obstacles for each node
WALLS, FLOOR_FACE = FACES + NEAREST, 4
# A wall's columns. It asks that normal · point ≥ offset. Without margin and leeway, that would be the boundary.
# `STRAYING` is the part of the margin for an obstacle that leaves its course.
NORMAL, OFFSET, BOUNDARY, OWNER, STRAYING = slice(0, 3), 3, 4, 5, 6
FENCE, FLOOR = -1, -2  # owners; an obstacle's is its index
UNUSED = (0.0, 0.0, 0.0, -1.0, -1.0, FENCE, 0.0)
SCALE = 1.0  # m
NEAR, FAR = 1.0, 100.0  # m beyond which an obstacle, and a face of the fence, get no wall
WIDEST_SHARE = 0.25  # of the fence's width, that a margin may take
STRAY_SHARE, STRAY_SPEED = 0.25, 2.0  # of its way, by which an obstacle may leave its course; m/s that count at most
OVERHEAD, HEADROOM = -0.95, 0.1  # of a normal's z; m above the floor, below which such a wall presses no node
FLOOR_PRIORITY = 10.0  # a factor on its price: the ground is the surer collision
SKEW = 0.01  # m to one side that obstacles are seen from, so that a head-on meeting has a way out
STEEPEST_DODGE = -0.5  # of a normal's z: there may be no room underneath
_TIMING = Timing(0.3, 0.4)
_RETURN_SHARE = 0.75  # of the speed limit, at which a start outside a wall comes back at most


class Walls:
    def __init__(self, problem: Problem, surroundings: Surroundings) -> None:
        self._surroundings, self._times, times = surroundings, problem.times, ca.DM(problem.times)
        self._free_axes = problem.system.free_axes.astype(float)
        has_floor = problem.system.airframe and problem.has_limit("min_height")
        self._min_height = problem.cost.min_height if has_floor else -math.inf
        self._recovered = _TIMING.recovered(times).full().ravel()
        max_speed = problem.cost.max_speed if problem.has_limit("max_speed") else math.inf
        self._most_recovered = min(_RETURN_SHARE * max_speed * _TIMING.recovery, SCALE)  # m
        self._least_margins = _TIMING.least_margin(times, SCALE).full().ravel()
        self.prices = problem.cost_scale * _TIMING.price(times, SCALE).full().ravel()  # (nodes,) for each metre
        self.table = np.tile(UNUSED, (len(problem.times), WALLS, 1))

    def is_enclosed(self) -> bool:
        """Whether there is any wall but the floor."""
        table = self.table
        is_fence = (table[0, :FACES, OWNER] == FENCE) & table[0, :FACES, NORMAL].any(axis=1)
        return bool(is_fence.any() or table[:, FACES, OWNER].max() >= 0)

    def place(self, points: Array, setpoints: Array) -> None:
        """Fill `table`, around a plan's (nodes, 3) points."""
        self.table[:] = UNUSED
        around = self._surroundings
        lowest = around.lowest_goal if around.lowest_goal > -math.inf else setpoints[:, 2].min()
        self._place_faces(points, lowest - BELOW_REFERENCE)
        if around.avoids and len(around.obstacles) and np.isfinite(points).all():
            reach = around.radius + around.margins[:, PLACE].max() + NEAR
            ends = around.obstacles.centres_at(around.time + self._times[[0, -1], None])
            gaps = np.maximum(ends.min(0) - points.max(0), points.min(0) - ends.max(0)) - around.obstacles.extents
            counts = around.obstacles.centres[:, 2] + around.obstacles.extents[:, 2] > around.ignore_below
            if len(near := np.flatnonzero((gaps.max(axis=1) < reach) & counts)):
                self._place_obstacles(points, near, reach)

    def _place_faces(self, points: Array, below_reference: float) -> None:
        around, first = self._surroundings, points[0].tolist()
        for axis, (low, high) in enumerate(around.fence.T.tolist()):
            for side, (sign, boundary) in enumerate([(1.0, low), (-1.0, -high)]):
                owner, room = FENCE, WIDEST_SHARE * (high - low)
                if 2 * axis + side == FLOOR_FACE and around.has_floor and low < self._min_height <= below_reference:
                    boundary, owner, room = self._min_height, FLOOR, min(room, below_reference - self._min_height)
                if (first_excess := boundary - sign * first[axis]) > -FAR and self._free_axes[axis]:
                    kept = np.minimum(np.maximum(around.margins[:, axis], self._least_margins), room)
                    wall = self.table[:, 2 * axis + side]
                    wall[:, axis], wall[:, BOUNDARY], wall[:, OWNER] = sign, boundary, owner
                    wall[:, OFFSET] = boundary - self._leeway(first_excess, kept[:, None])[:, 0]

    def _place_obstacles(self, points: Array, near: Array, reach: float) -> None:
        around = self._surroundings
        obstacles = around.obstacles[near]
        centres = obstacles.centres_at(around.time + self._times[:, None])
        offsets = points[:, None] - centres
        skew = np.cross([0, 0, 1], offsets[0]) * self._free_axes
        seen = offsets + SKEW * skew / (np.linalg.norm(skew, axis=1, keepdims=True) + 1e-9)
        distances, normals = obstacles.distances_of(seen)
        first_excess = around.radius - (normals[0] * offsets[0]).sum(1) + obstacles.supports(normals[:1])[0]
        distances, normals = _with_closest_approaches(obstacles, seen, distances, normals)
        for i in np.flatnonzero((distances < 0).any(axis=0)):
            self._unblock(obstacles[np.array([i])], seen[:, i], distances[:, i], normals[:, i])
        boundaries = (normals * centres).sum(2) + obstacles.supports(normals) + around.radius
        margins = np.minimum(np.linalg.norm(normals * around.margins[:, None, PLACE], axis=2), around.room)
        speeds = np.minimum(np.linalg.norm(obstacles.velocities, axis=1), STRAY_SPEED)
        straying = STRAY_SHARE * np.outer(self._times, speeds)
        leeway = self._leeway(first_excess, np.maximum(margins, self._least_margins[:, None]) + straying)
        walls = np.dstack([normals, boundaries - leeway, boundaries, np.broadcast_to(near, distances.shape), straying])
        floor = self.table[:, FLOOR_FACE, None]
        lowest = (normals[:, :, :2] * points[:, None, :2]).sum(2) + normals[:, :, 2] * (floor[:, :, OFFSET] + HEADROOM)
        is_overhead = (normals[:, :, 2] < OVERHEAD) & (floor[:, :, 2] > 0)
        np.minimum(walls[:, :, OFFSET], lowest, out=walls[:, :, OFFSET], where=is_overhead)
        walls[distances >= reach] = UNUSED
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEAREST, None]
        self.table[:, FACES : FACES + nearest.shape[1]] = np.take_along_axis(walls, nearest, axis=1)

    def _unblock(self, obstacle: Obstacles, seen: Array, distances: Array, normals: Array) -> None:
        """The plan runs through it. Go to one side, or stay on this one: whichever moves the plan less."""
        radius, entry = self._surroundings.radius, int(np.argmax(distances < 0))
        before, later = max(entry - 1, 0), np.arange(len(seen)) >= entry
        touching, travel = later & (distances < radius), seen[min(entry + 1, len(seen) - 1)] - seen[before]
        across = np.cross(travel, obstacle.rotations[0].T)
        ways = [(normals[before].copy(), later)]
        for side in np.vstack([across, -across, np.cross(np.cross(travel, seen[entry]), travel)]) * self._free_axes:
            if entry and (length := np.linalg.norm(side)) > 1e-12 and side[2] > STEEPEST_DODGE * length:
                ways.append((side / length, touching))
        depths = [obstacle.supports(way[None, None])[0, 0] - seen[nodes] @ way for way, nodes in ways]
        best = int(np.argmin([depth.max() for depth in depths]))
        way, nodes = ways[best]
        normals[nodes], distances[nodes] = way, -depths[best]

    def _leeway(self, first_excess: Array | float, margins: Array) -> Array:
        """As `Timing.leeway`."""
        owed = np.maximum(first_excess + margins, 0)
        return owed - self._recovered[:, None] * np.minimum(owed, self._most_recovered) - margins


def _with_closest_approaches(obstacles: Obstacles, seen: Array, distances: Array, normals: Array) -> list[Array]:
    """Where the plan comes closest between two nodes, both take that point's plane. The line between is then clear."""
    steps = np.diff(seen, axis=0)
    nearing, leaving = -(normals[:-1] * steps).sum(2), (normals[1:] * steps).sum(2)
    turns = (nearing > 1e-6) & (leaving > 1e-6)
    rises = distances[:-1] - distances[1:] + leaving  # the two ends' tangents cross at this share of the way
    shares = np.clip(rises / np.where(turns, nearing + leaving, 1), 0, 1)
    between, planes = obstacles.distances_of(seen[:-1] + shares[:, :, None] * steps)
    distances, normals = distances.copy(), normals.copy()
    for ends in (slice(1, None), slice(None, -1)):
        closer = turns & (between < distances[ends])
        distances[ends][closer], normals[ends][closer] = between[closer], planes[closer]
    return [distances, normals]
