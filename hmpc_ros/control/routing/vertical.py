"""Take-offs and landings among obstacles."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.work import Work

_RINGS = 0.5 * 1.3 ** np.arange(15)  # m from the vehicle
FURTHEST_SITE = float(_RINGS[-1])
_BEARINGS = np.arange(16) * math.tau / 16
_LEAST_ROOM = 0.6  # of the room that a route would like


def landing_site(space: Space, position: Array, ground: float) -> Work[Array | None]:
    """The nearest place at this height with nothing under it, by choice one that is in sight."""
    ways = np.column_stack([np.cos(_BEARINGS), np.sin(_BEARINGS), 0 * _BEARINGS])
    ways = ways[(np.abs(ways[:, ~space.axes]) < 1e-9).all(axis=1)]
    hidden = None
    for ring in _RINGS:
        tops = position + ring * ways
        feet = np.column_stack([tops[:, :2], np.full(len(tops), ground)])
        clearances = yield from space.line_clearances(tops, feet)
        is_inside = (np.abs(tops - tops.clip(space.box[0] + space.room, space.box[1] - space.room))[:, :2] == 0).all(1)
        for site in tops[is_inside & (clearances >= space.radius + _LEAST_ROOM * space.room)]:
            if not (yield from space.blockage(position, site)):
                return site
            hidden = site if hidden is None else hidden
    return hidden
