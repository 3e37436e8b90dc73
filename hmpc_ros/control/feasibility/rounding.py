"""The shape of a path through points: straight lines, and a parabola round each corner."""

from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array

_ALONG = np.linspace(-1, 1, 7)  # where a parabola has its nodes. The middle one is its point.
_ON_LINE = np.array([0, 0, 0, 0.5, 1, 1, 1])  # a line's nodes are at these shares of it,
_RUN_UPS = np.array([0, 0.4, 1, 0, -1, -0.4, 0])  # and then this many run-ups further on
_ITERATIONS = 3  # each at least halves the distance by which a parabola misses its point
_TINY = 1e-9  # m


class Nodes(NamedTuple):
    """Samples of a curve, in order. Neighbours may coincide."""

    positions: Array  # (n, 3) m
    tangents: Array  # (n, 3), of unit length or none
    curvatures: Array  # (n, 3) 1/m, toward the inside of the turn
    sharpness: Array  # the same; but beside a parabola's point, its whole acceleration for each (m/s)²
    at_points: Array  # the index of each point's node


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def rounded(points: Array, width: float, run_up: float, box: tuple[Array, Array], lead: float = 0.0) -> Nodes:
    """A curve through `points`, which stays in `box` and within `width` m of the lines between them.

    `run_up` is the distance in which the vehicle reaches its top speed: no turn needs more room than twice that.
    With a `lead`, the second point is a corner to cut, from that many m before it.
    """
    corners, outward = points, np.zeros(points.shape)
    for _ in range(_ITERATIONS):
        # A parabola that begins `blend` before its corner passes it at a distance of blend × turn / 4.
        corners = points + outward
        spans = lengths(lines := corners[1:] - corners[:-1])
        ways = lines / np.maximum(spans, _TINY)[:, None]
        turns = ways[1:] - ways[:-1]
        sizes = lengths(turns)
        sines = sizes * np.sqrt(np.maximum(1 - sizes**2 / 4, _TINY))
        rooms = np.where(turns > 0, points[1:-1] - box[0], box[1] - points[1:-1]) / (np.abs(turns) + _TINY)
        shares = spans / 2
        if lead:
            shares[0] = lead
        blends = np.minimum(np.minimum(shares[1:], shares[:-1]), 4 * width / (sines + _TINY))
        blends = np.maximum(np.minimum(np.minimum(blends, 4 * rooms.min(axis=1)), run_up * sizes + _TINY), 0)
        if lead and len(blends):
            blends[0] = min(lead, spans[1] - blends[1:2].sum())
        outward[1:-1] = -blends[:, None] * turns / 4
        outward[1] *= not lead
    return _sampled(corners, spans, ways, np.concatenate([[0.0], blends, [0.0]]), run_up)


def _sampled(corners: Array, spans: Array, ways: Array, blends: Array, run_up: float) -> Nodes:
    before, after = np.vstack([ways[:1], ways])[:, None], np.vstack([ways, ways[-1:]])[:, None]
    along, half_turns, size = _ALONG[:, None], (after - before) / 2, blends[:, None, None]
    slopes = before + (1 + along) * half_turns
    paces = np.maximum(lengths(slopes), _TINY)[..., None]
    nodes = np.zeros((4, len(corners), len(_ALONG) + len(_ON_LINE), 3))
    bends, lines = nodes[:, :, : len(_ALONG)], nodes[:, :-1, len(_ALONG) :]
    bends[0] = corners[:, None] + size * (along * before + (1 + along) ** 2 / 2 * half_turns)
    bends[1] = tangents = slopes / paces
    across = half_turns - np.einsum("...i,...i->...", half_turns, tangents)[..., None] * tangents
    squares = np.maximum(size, _TINY) * paces**2
    bends[2], bends[3] = across / squares, np.where(np.abs(along) < 0.5, half_turns, across) / squares
    # A long line has its nodes near its ends, where the speed changes.
    straight = np.maximum(spans - blends[1:] - blends[:-1], 0)[:, None]
    ends = np.minimum(straight / 2, run_up)
    offsets = blends[:-1, None] + ends * _RUN_UPS + straight * _ON_LINE
    lines[0], lines[1] = corners[:-1, None] + offsets[..., None] * ways[:, None], ways[:, None]
    positions, tangents, curvatures, sharpness = nodes.reshape(4, -1, 3)[:, : -len(_ON_LINE)]
    return Nodes(
        positions, tangents, curvatures, sharpness, np.arange(len(corners)) * nodes.shape[2] + len(_ALONG) // 2
    )
