"""Where the vehicle should be: a point to hold, or a trajectory to follow."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Protocol

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control import interpolation
from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.goals import HEADING, POSITION, SETPOINT_SIZE

MAX_DISTANCE = 1e4  # m from the origin
MAX_POINTS = 50_000
_MIN_SPACING = 0.02  # s; closer points add nothing that a planner can see, and their rounding errors add jerk
_BLOCK = 256  # spans whose polynomials are worked out together, when one of them is first needed
_POWERS = np.arange(6)


class Path(Protocol):
    def at(self, times: Array) -> Array:
        """A setpoint for each time: (times, SETPOINT_SIZE), with the columns of systems/goals.py."""


class Reference(Path, Protocol):
    points: Array  # (n, 3) m, which the path goes through
    start: float  # s, from which the times of `waypoints` count

    @property
    def waypoints(self) -> "Waypoints":
        """It, as it is announced and stored."""


def check_positions(positions: Array, what: str) -> None:
    if not np.abs(positions).max() <= MAX_DISTANCE:
        raise HmpcError(f"The {what} holds a NaN, or lies over {MAX_DISTANCE:g} m away. Send finite metres in map.")


class Target:
    """Go here and stay."""

    start = 0.0

    def __init__(self, position: Sequence[float] | Array, heading: float = 0.0) -> None:
        self.points, self.heading = np.array([position], dtype=float), heading
        check_positions(np.append(self.points, heading), "target")

    @property
    def waypoints(self) -> "Waypoints":
        return Waypoints(np.zeros(1), self.points, headings=np.array([self.heading]))

    def at(self, times: Array) -> Array:
        setpoints = np.zeros((len(times), SETPOINT_SIZE))
        setpoints[:, POSITION], setpoints[:, HEADING] = self.points, self.heading
        return setpoints


class Waypoints(NamedTuple):
    """A trajectory as it is given. Each array has a row for each point, in the world frame."""

    times: Array  # s from the start
    positions: Array
    velocities: Array | None = None
    accelerations: Array | None = None
    headings: Array | None = None


class Trajectory:
    """Wait at the first point until its time, follow the rest, and hold the last."""

    def __init__(self, waypoints: Waypoints, start: float = 0.0) -> None:
        times, self._knots = _knots(waypoints)
        self.points, self.start, self.end = self._knots[0, :3].T, start, start + times[-1]
        self.waypoints, self._knot_times = waypoints, times
        # A polynomial for each span, between one that waits at the start and one that holds the end.
        self._origins = np.concatenate([times[:1], times])
        self._pace = np.concatenate([[0.0], 1 / np.diff(times), [0.0]])
        self._table = np.zeros((len(times) + 1, 6, SETPOINT_SIZE))
        ends = self._knots[0][:, [0, -1]]
        self._table[[0, -1], 0, POSITION], self._table[[0, -1], 0, HEADING] = ends[:3].T, ends[3]
        self._unfilled = set(range(len(times) // _BLOCK + 1))

    def at(self, times: Array) -> Array:
        times = times - self.start
        span = self._knot_times.searchsorted(times, "right")
        if self._unfilled:
            for block in self._unfilled.intersection((span // _BLOCK).tolist()):
                self._fill(block)
        along = (times - self._origins[span]) * self._pace[span]
        return (along[:, None, None] ** _POWERS @ self._table[span])[:, 0]

    def starting_at(self, start: float) -> "Trajectory":
        """It shares this one's tables."""
        twin = copy(self)
        twin.start, twin.end = start, start + self._knot_times[-1]
        return twin

    def first_exit(self, low: Array, high: Array) -> float | None:
        """A time from the start at which the path is outside a box that holds all its points, if there is one."""
        return interpolation.first_exit(self._knot_times, self._knots, low, high)

    def _fill(self, block: int) -> None:
        first, last = max(block * _BLOCK, 1), min((block + 1) * _BLOCK, len(self._knot_times))
        rows, knots = self._table[first:last], slice(first - 1, last)
        for order, polynomials in enumerate(
            interpolation.polynomials(self._knot_times[knots], self._knots[..., knots])
        ):
            rows[:, :, 3 * order : 3 * order + 3] = polynomials[:, :, :3]
            if order < 2:
                rows[:, :, HEADING + order] = polynomials[:, :, 3]
        self._unfilled.remove(block)


def check_waypoints(given: Waypoints) -> None:
    if not 0 < len(given.times) <= MAX_POINTS:
        raise HmpcError(f"The trajectory has {len(given.times)} points. Send 1 to {MAX_POINTS}, in pieces if need be.")
    if not (np.isfinite(given.times).all() and (np.diff(given.times) > 0).all()):
        raise HmpcError(
            "The trajectory's times do not increase. Set each point's time_from_start, or leave them all at zero "
            "(a Course, in Python) for the quickest way through the points."
        )
    for part in given[1:]:
        if part is not None:
            check_positions(np.asarray(part), "trajectory")


def _knots(given: Waypoints) -> tuple[Array, Array]:
    """Times; then (x, y, z, heading) and its first three derivatives at those times."""
    check_waypoints(given)
    times = np.asarray(given.times, dtype=float)
    kept = np.flatnonzero(np.diff(np.floor((times - times[-1]) / _MIN_SPACING + 1e-6), prepend=-np.inf))
    times, values = times[kept], np.zeros((4, len(kept)))
    values[:3] = np.take(given.positions, kept, axis=0).T
    if given.headings is not None:
        headings = np.asarray(given.headings, dtype=float)
        values[3] = (headings - math.tau * np.cumsum(np.rint(np.diff(headings, prepend=headings[0]) / math.tau)))[kept]
    # Among samples, rates that are all zero were left unset. Among waypoints, they mean: stop at each.
    is_sparse = np.diff(times).max(initial=0) > interpolation.SPARSE
    velocities, accelerations = (
        np.take(rates, kept, axis=0).T if rates is not None and (is_sparse or np.any(rates)) else None
        for rates in (given.velocities, given.accelerations)
    )
    return times, interpolation.knots(times, values, velocities, accelerations)
