"""A quintic between each two points of a trajectory. Arrays have a row for each of x, y, z and the heading."""

import math

import numpy as np

from hmpc_ros.arrays import Array

SPARSE = 0.25  # s; points further apart than this are waypoints, not samples
_COARSE = 0.51  # s up to which they are samples after all, where the velocity changes by less than itself
_STEEPEST = 2.0  # times the mean velocity of either span, up to which a quintic does not turn back
# Coefficients of 1, s, …, s⁵, from the value, rate and acceleration at s = 0 and then at s = 1.
_QUINTIC = np.linalg.inv(
    [
        [math.perm(power, order) * end ** max(power - order, 0) for power in range(6)]
        for end in (0, 1)
        for order in range(3)
    ]
)
_DIFFERENTIATE = np.diag(np.arange(1.0, 6.0), 1)
_PROBES = np.linspace(0, 1, 41)  # of a span, at which it is searched for its extremes
_AT_PROBES = _PROBES[:, None] ** np.arange(6) @ _QUINTIC
_BATCH = 1024  # spans that are probed at once


def knots(times: Array, values: Array, velocities: Array | None, accelerations: Array | None) -> Array:
    """(4, 4, n): `values` and their first three derivatives. Those of x, y and z may be given, as (3, n).

    Between waypoints that come without velocities, no coordinate leaves the range between its two ends.
    """
    result, spans = np.zeros((4, *values.shape)), np.diff(times)
    result[0] = values
    for order, given in enumerate((velocities, accelerations, None), start=1):
        if len(spans):
            secants = np.diff(result[order - 1]) / spans
            result[order] = _slopes(secants, spans, rest_at_ends=order < 3)
            if order == 1:
                corners = _corners(secants, spans)
                sides = secants[:, corners - 1], secants[:, corners]
            if order < 3:
                rows = slice(None) if velocities is None else slice(3, None)
                result[order][rows, corners] = _limited(result[1 : order + 1, :, corners], sides, spans, corners)[rows]
        if given is not None:
            result[order, :3] = given
    return result


def _slopes(secants: Array, spans: Array, rest_at_ends: bool) -> Array:
    """Of the parabola through each point and its neighbours."""
    slopes, sparse = secants[:, [0]].repeat(len(spans) + 1, axis=1), spans > SPARSE
    if len(spans) > 1:
        slopes[:, 1:-1] = secants[:, :-1] + np.diff(secants) * (spans[:-1] / (spans[:-1] + spans[1:]))
        slopes[:, [0, -1]] = 2 * secants[:, [0, -1]] - slopes[:, [1, -2]]
    if rest_at_ends and sparse.any():
        # Rest at both ends of a sparse path, and beside a pause, where a slope would overshoot.
        moving = ~sparse | (secants != 0)
        slopes[:, 1:] *= moving
        slopes[:, :-1] *= moving
        slopes[:, [0, -1]] *= ~sparse[[0, -1]]
    return slopes


def _corners(secants: Array, spans: Array) -> Array:
    """The indices of the inner points that are no samples of a smooth curve."""
    longest = np.maximum(spans[:-1], spans[1:])
    if not (longest > SPARSE).any():
        return np.zeros(0, int)
    speeds, changes = (secants[:3] ** 2).sum(axis=0), (np.diff(secants[:3]) ** 2).sum(axis=0)
    is_abrupt = changes > np.minimum(speeds[:-1], speeds[1:])
    return 1 + np.flatnonzero(longest > np.where(is_abrupt, SPARSE, _COARSE))


def _limited(rates: Array, secants: tuple[Array, Array], spans: Array, corners: Array) -> Array:
    """The last of `rates`, such that the Bézier points on both sides of each corner lie between their span's ends."""
    if len(rates) == 1:
        low, high = np.minimum(np.maximum(*secants), 0), np.maximum(np.minimum(*secants), 0)
        return np.clip(rates[0], _STEEPEST * low, _STEEPEST * high)
    velocities, accelerations = rates
    for secant, span in zip(secants, (-spans[corners - 1], spans[corners]), strict=True):
        ends = -8 * velocities / span, (20 * secant - 8 * velocities) / span
        accelerations = np.clip(accelerations, np.minimum(*ends), np.maximum(*ends))
    return accelerations


def _ends(first: Array, second: Array, spans: Array) -> Array:
    """(6, rows, spans): what `_QUINTIC` takes, from the knots at both ends of each span."""
    return np.stack([knot[order] * spans**order for knot in (first, second) for order in range(3)])


def polynomials(times: Array, knots: Array) -> list[Array]:
    """For position, velocity, acceleration and jerk: (spans, 6 powers, 4)."""
    spans = np.diff(times)
    derivative = _QUINTIC @ _ends(knots[..., :-1], knots[..., 1:], spans).transpose(2, 0, 1)
    result, dense = [derivative], spans <= SPARSE
    for values in knots[1:].swapaxes(1, 2):
        derivative = _DIFFERENTIATE @ derivative / spans[:, None, None]
        # Over a short span the quintic's derivatives magnify every rounding error, so the knots' own are joined.
        joined = derivative.copy()
        joined[dense] = 0
        joined[dense, 0], joined[dense, 1] = values[:-1][dense], np.diff(values, axis=0)[dense]
        result.append(joined)
    return result


def first_exit(times: Array, knots: Array, low: Array, high: Array) -> float | None:
    """When the path is furthest outside a box, within the first span that leaves it. All its points are inside."""
    spans, (positions, velocities, accelerations) = np.diff(times), knots[:3, :3]
    # A span lies within the hull of its Bézier points, so only a few need a closer look.
    low, high, doubtful = low[:, None], high[:, None], np.zeros(len(spans), bool)
    for end, span in ((slice(-1), spans), (slice(1, None), -spans)):
        step = velocities[:, end] * (span / 5)
        second = positions[:, end] + step
        for point in (second, second + step + accelerations[:, end] * (span**2 / 20)):
            doubtful |= ((point < low) | (point > high)).any(axis=0)
    indices = np.flatnonzero(doubtful)
    for first in range(0, len(indices), _BATCH):
        batch = indices[first : first + _BATCH]
        places = np.tensordot(_AT_PROBES, _ends(knots[:3, :3, batch], knots[:3, :3, batch + 1], spans[batch]), 1)
        beyond = np.maximum(low - places, places - high).max(axis=1)
        if len(leaving := np.flatnonzero(beyond.max(axis=0) > 0)):
            index = batch[leaving[0]]
            return float(times[index] + spans[index] * _PROBES[beyond[:, leaving[0]].argmax()])
    return None
