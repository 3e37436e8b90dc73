"""Waypoints without times."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.rounding import lengths
from hmpc_ros.control.references import MAX_POINTS, Path, Reference, Target, Trajectory, Waypoints, check_positions
from hmpc_ros.errors import HmpcError
from hmpc_ros.sensing.frames import FrameShift

MAX_CORNERS = 500  # with more, one piece of the timing would take much of a period
_ON_LINE = 0.01  # m, or rad of heading, within which a point adds nothing to the line between its neighbours
_TINY = 1e-12


class Course:
    """Go through these (n, 3) points in order, as quickly as the limits allow, and stay at the last.

    It is timed from the vehicle's own motion, as soon as that flies. `headings` are in rad, one for each point.
    Without them, the vehicle keeps the heading that it has.
    """

    start = 0.0
    _interim: Path | None = None

    def __init__(self, points: ArrayLike, headings: Sequence[float] | Array | None = None) -> None:
        try:
            positions = np.array(points, dtype=float)
            table = np.column_stack([positions, np.zeros(len(positions)) if headings is None else np.unwrap(headings)])
        except (ValueError, TypeError, IndexError):
            table = np.zeros(0)
        if table.shape[1:] != (4,) or not 0 < len(table) <= MAX_POINTS:
            raise HmpcError(
                f"A course takes 1 to {MAX_POINTS} points of (x, y, z), and a heading for each or for none."
            )
        check_positions(table, "course")
        table = _thinned(table)
        if len(table) > MAX_CORNERS:
            raise HmpcError(
                f"These waypoints have {len(table)} corners, and at most {MAX_CORNERS} can be timed at once. "
                "Send them in pieces, or give them times."
            )
        self.points, self.headings = table[:, :3], None if headings is None else table[:, 3]

    @property
    def waypoints(self) -> Waypoints:
        return Waypoints(np.zeros(len(self.points)), self.points, headings=self.headings)

    def at(self, times: Array) -> Array:
        """Until its timing begins, it waits at its first point."""
        if self._interim:
            return self._interim.at(times)
        return Target(self.points[0], 0.0 if self.headings is None else self.headings[0]).at(times)

    def moved(self, shift: FrameShift) -> "Course":
        course = with_interim(self, None)
        course.points = shift.moved(self.points)
        course.headings = None if self.headings is None else self.headings + shift.turn
        return course


def interim_of(course: Course) -> Path | None:
    """What is flown while it is being timed."""
    return course._interim


def with_interim(course: Course, interim: Path | None) -> Course:
    course = copy(course)
    course._interim = interim
    return course


def reference_through(waypoints: Waypoints, start: float = 0.0) -> Reference:
    """Several points whose times are all zero have none."""
    if len(waypoints.times) > 1 and not np.any(waypoints.times):
        return Course(waypoints.positions, waypoints.headings)
    return Trajectory(waypoints, start)


def _thinned(points: Array) -> Array:
    """Without the points that a planner's dense path has along its lines. Each round may drop every second one."""
    errors, idle, first = np.zeros(len(points) - 1), 0, 1  # how far each line may be from the points that it replaces
    while idle < 2 and len(points) > 2:
        inner = np.arange(first, len(points) - 1, 2)
        lines, offsets = points[inner + 1] - points[inner - 1], points[inner] - points[inner - 1]
        shares = (np.einsum("ij,ij->i", lines, offsets) / (lengths(lines) ** 2 + _TINY)).clip(0, 1)
        merged = lengths(offsets - shares[:, None] * lines) + np.maximum(errors[inner - 1], errors[inner])
        dropped, kept = inner[merged < _ON_LINE], np.ones(len(points), bool)
        errors[dropped - 1], kept[dropped] = merged[merged < _ON_LINE], False
        idle, first = idle + 1 if len(dropped) <= len(points) // 50 else 0, 3 - first
        points, errors = points.compress(kept, axis=0), errors[kept[:-1]]
    return points
