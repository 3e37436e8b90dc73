"""Where the vehicle should be: a point to hold, or a trajectory to follow."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.goals import HEADING, POSITION, SETPOINT_SIZE

MAX_DISTANCE = 1e4  # m from the origin
MAX_POINTS = 50_000
_MIN_SPACING = 0.02  # s; closer points add nothing that a planner can see, and their rounding errors add jerk
_SPARSE = 0.25  # s; points further apart than this are waypoints, not samples
# Coefficients of 1, s, …, s⁵, from the value, rate and acceleration at s = 0 and then at s = 1.
_QUINTIC = np.linalg.inv(
    [
        [math.perm(power, order) * end ** max(power - order, 0) for power in range(6)]
        for end in (0, 1)
        for order in range(3)
    ]
)
_DIFFERENTIATE = np.diag(np.arange(1.0, 6.0), 1)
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


def _check_positions(positions: Array, what: str) -> None:
    if not np.abs(positions).max() <= MAX_DISTANCE:
        raise HmpcError(f"The {what} holds a NaN, or lies over {MAX_DISTANCE:g} m away. Send finite metres in map.")


class Target:
    """Go here and stay."""

    start = 0.0

    def __init__(self, position: Sequence[float] | Array, heading: float = 0.0) -> None:
        self.points, self.heading = np.array([position], dtype=float), heading
        _check_positions(np.append(self.points, heading), "target")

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
        times, knots = _knots(waypoints)
        self.points, self.start, self.end = knots[0][:, :3], start, start + times[-1]
        self.waypoints, self._knot_times = waypoints, times
        # A polynomial for each span, between one that waits at the start and one that holds the end.
        self._origins = np.concatenate([times[:1], times])
        self._pace = np.concatenate([[0.0], 1 / np.diff(times), [0.0]])
        self._table = np.zeros((len(times) + 1, 6, SETPOINT_SIZE))
        self._table[[0, -1], 0, POSITION], self._table[[0, -1], 0, HEADING] = self.points[[0, -1]], knots[0][[0, -1], 3]
        for order, polynomials in enumerate(_polynomials(np.diff(times)[:, None], knots)):
            self._table[1:-1, :, 3 * order : 3 * order + 3] = polynomials[:, :, :3]
            if order < 2:
                self._table[1:-1, :, HEADING + order] = polynomials[:, :, 3]

    def at(self, times: Array) -> Array:
        times = times - self.start
        span = self._knot_times.searchsorted(times, "right")
        along = (times - self._origins[span]) * self._pace[span]
        return (along[:, None, None] ** _POWERS @ self._table[span])[:, 0]


def check_waypoints(given: Waypoints) -> None:
    if not 0 < len(given.times) <= MAX_POINTS:
        raise HmpcError(f"The trajectory has {len(given.times)} points. Send 1 to {MAX_POINTS}, in pieces if need be.")
    if not (np.isfinite(given.times).all() and (np.diff(given.times) > 0).all()):
        raise HmpcError("The trajectory's times do not increase. Set each point's time_from_start.")
    for part in given[1:]:
        if part is not None:
            _check_positions(np.asarray(part), "trajectory")


def _knots(given: Waypoints) -> tuple[Array, list[Array]]:
    """Times; then (x, y, z, heading) and its first three derivatives at those times."""
    check_waypoints(given)
    times = np.asarray(given.times, dtype=float)
    kept = np.flatnonzero(np.diff(np.floor((times - times[-1]) / _MIN_SPACING + 1e-6), prepend=-np.inf))
    times = times[kept]
    headings = np.zeros(len(times)) if given.headings is None else np.unwrap(given.headings)[kept]
    knots = [np.column_stack([np.asarray(given.positions)[kept], headings])]
    for rates in (given.velocities, given.accelerations, None):
        estimate = _slopes(times, knots[-1], rest_at_ends=len(knots) < 3)
        # Among samples, rates that are all zero were left unset. Among waypoints, they mean: stop at each.
        if rates is not None and (np.any(rates) or np.diff(times).max(initial=0) > _SPARSE):
            estimate[:, :3] = np.asarray(rates)[kept]
        knots.append(estimate)
    return times, knots


def _slopes(times: Array, values: Array, rest_at_ends: bool) -> Array:
    if len(times) == 1:
        return np.zeros_like(values)
    slopes = np.gradient(values, times, axis=0, edge_order=2 if len(times) > 2 else 1)
    sparse = np.diff(times) > _SPARSE
    if rest_at_ends:
        # Rest at both ends of a sparse path, and beside a pause, where a slope would overshoot.
        paused = sparse[:, None] & (np.diff(values, axis=0) == 0)
        slopes[np.vstack([np.full(4, sparse[0]), paused]) | np.vstack([paused, np.full(4, sparse[-1])])] = 0
    return slopes


def _polynomials(spans: Array, knots: list[Array]) -> list[Array]:
    """For position, velocity, acceleration and jerk: (spans, 6 powers, 4)."""
    ends = [knots[order][end] * spans**order for end in (slice(-1), slice(1, None)) for order in range(3)]
    derivative = _QUINTIC @ np.stack(ends, axis=1)
    polynomials, dense = [derivative.copy()], spans[:, 0] <= _SPARSE
    for values in knots[1:]:
        derivative = _DIFFERENTIATE @ derivative / spans[:, :, None]
        # Over a short span the quintic's derivatives magnify every rounding error, so the knots' own are joined.
        joined = derivative.copy()
        joined[dense] = 0
        joined[dense, 0], joined[dense, 1] = values[:-1][dense], np.diff(values, axis=0)[dense]
        polynomials.append(joined)
    return polynomials
