"""From the corners that a search finds to a short curve that bends little."""

import numpy as np
from numpy import fft

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.space import Planes, Space
from hmpc_ros.control.work import CALL, Work

SPACING = 0.25  # m between a curve's points
_SKIPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 40])  # corners ahead, to which a short cut is tried
_PIECES = 4  # into which each line is cut, so that a second pass can cut its corners
_CONCESSION = 0.25  # of the room, that a short cut may give up. Smoothing wins it back.
_BENDING = 4.0  # m: a wave that is this long in radians is as stiff in bending as in tension
_REACH = 0.8  # m over which one iteration spreads a push
_ROUNDS, _ITERATIONS = 3, 10  # of measuring the obstacles; and of smoothing between two of them
_PLANES = 4  # obstacles for each point
_LEASH = 0.5  # m that a point may move in a round, so that it meets no obstacle that was not measured
_POINT = 6e-7  # s for each point in an iteration


def along(points: Array) -> Array:
    """(n,) m from the first point."""
    return np.append(0.0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))


def at_distances(points: Array, distances: Array) -> Array:
    known = along(points)
    return np.column_stack([np.interp(distances, known, column) for column in points.T])


def shortened(space: Space, corners: Array) -> Work[Array]:
    """Without the corners that can be cut."""
    corners = yield from _cut(space, corners)
    pieces = corners[:-1, None] + np.arange(_PIECES)[:, None] / _PIECES * np.diff(corners, axis=0)[:, None]
    return (yield from _cut(space, np.vstack([*pieces, corners[-1]])[::-1]))[::-1]


def _cut(space: Space, corners: Array) -> Work[Array]:
    last, kept, own = len(corners) - 1, [0], np.zeros(0)
    for first in range(0, last, len(_SKIPS)):
        some = corners[first : first + len(_SKIPS) + 1]
        own = np.append(own, (yield from space.line_clearances(some[:-1], some[1:])))
    own = np.minimum(own, space.wanted - _CONCESSION * space.room)
    while (here := kept[-1]) < last:
        ahead = np.append(here + _SKIPS[here + _SKIPS < last], last)
        clearances = yield from space.line_clearances(np.tile(corners[here], (len(ahead), 1)), corners[ahead])
        is_good = clearances >= np.minimum.accumulate(own[here:])[ahead - here - 1] - 1e-6
        kept.append(ahead[is_good].max(initial=here + 1))
    return corners[kept]


def smoothed(space: Space, corners: Array) -> Work[Array]:
    """An elastic band with the same ends, which has all the room that it wants wherever there is that much.

    This is ADMM: a low pass minimises the tension and the bending, and a projection keeps each point free.
    """
    length = along(corners)[-1]
    count = max(round(length / SPACING), 2)
    free = at_distances(corners, np.linspace(0, length, count + 1))
    line, pushes = np.linspace(free[0], free[-1], count + 1), np.zeros_like(free)
    waves = (2 * np.sin(np.arange(count + 1) * np.pi / (2 * count)) / SPACING)[:, None] ** 2  # rad²/m²
    gains = 1 / (1 + _REACH**4 * waves * (waves + 1 / _BENDING**2))
    for _ in range(_ROUNDS):
        near = yield from space.nearest(free, space.wanted + _LEASH, _PLANES)
        distances, normals = yield from space.planes(free[None], near)
        planes, origin = Planes(distances[0], normals[0]), free
        relief = planes.relief(space.wanted)
        # No plane asks for more than can be had, so the planes of a point leave it somewhere to be.
        slack = Planes(planes.distances - np.minimum(planes.after(relief), space.wanted), planes.normals)
        for _ in range(_ITERATIONS):
            bulge = free - pushes - line
            odd = fft.irfft(gains * fft.rfft(np.vstack([bulge[:-1], -bulge[:0:-1]]), axis=0), axis=0)
            wanted = line + odd[: count + 1] + pushes
            free = origin + _projected(wanted - origin, slack, relief)
            free[[0, -1]] = corners[[0, -1]]
            pushes = wanted - free
            yield CALL + _POINT * count
    return free


def _projected(moves: Array, slack: Planes, relief: Array) -> Array:
    """Onto the worst plane, twice, and then as far toward `relief` as it takes to satisfy all."""
    rows, away = np.arange(len(moves)), moves - relief
    moves = relief + away * _LEASH / np.maximum(np.linalg.norm(away, axis=1, keepdims=True), _LEASH)
    if not slack.distances.size:
        return moves
    for _ in range(2):
        gaps = slack.after(moves)
        moves = moves - np.minimum(gaps.min(axis=1, keepdims=True), 0) * slack.normals[rows, gaps.argmin(axis=1)]
    lacks = np.maximum(-slack.after(moves) - 0.01, 0)
    shares = (lacks / (lacks + slack.after(relief) + 0.01)).max(axis=1, keepdims=True)
    return moves + shares * (relief - moves)
