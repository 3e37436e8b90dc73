"""Giving way to what moves: by a change of pace, a swerve, or both.

Each mover may go straight on, or keep turning as it has lately. The choices are tried against both over the next two
seconds, and against the scenery, so that the vehicle is not driven into a corner that the planner cannot leave.
"""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.route import Route, Swerve
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.routing.work import CALL, Work
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.systems.goals import POSITION

_AHEAD = np.arange(1, 23) / 10  # s
_URGENCY = np.exp(-_AHEAD / 1.2)  # of a lack of clearance, since a late one leaves time to think again
_CLEAR = 0.35 + 0.5 * np.minimum(_AHEAD, 1.2)  # m beyond the radius, which grow with the doubt about a mover's place
_PACES = np.array([1.0, 0.7, 0.45, 0.2, 0.0])  # as shares of the most
_WAYS = np.array(
    [[0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1], [-1, 0, 0], [-0.7, 0.7, 0], [-0.7, -0.7, 0]]
)  # on, left, up
_SIZES, _HOLDS = (0.55, 1.1), (0.2, 1.2)  # m and s of a swerve
_SWING = 4.0  # m; a swerve's time is the root of this over the route's braking
_BETWEEN = 0.25  # s from one swerve to the next, so that their accelerations do not pile up
_SHORTLIST = 24  # choices that are tried against the scenery at once
_DANGER, _SWERVING = 80.0, 0.8  # the cost of a square metre of lacking clearance, and of a metre aside. To stand is 1.
_SOLID = 8.0  # times as much for the scenery, whose place is certain
_SPARED = 0.7  # of the room beside the scenery, that a swerve should leave
_MOVERS = 8  # those that could be met soonest
_LOOKS = 5  # over which a rate of turn is taken
_MAX_TURN, _STALE = 1.5, 0.25  # rad/s; s by which a velocity that comes from positions is late


class Traffic:
    def __init__(self) -> None:
        self._seen: deque[Obstacles] = deque(maxlen=_LOOKS)

    def give_way(
        self, route: Route, time: float, most: float | None, space: Space, movers: Obstacles
    ) -> Work[tuple[float | None, Swerve | None]]:
        """A pace up to `most`, unless that is None, and perhaps a swerve. `movers` are where they are at `time`."""
        self._seen.append(movers)
        times = np.append(time, time + _AHEAD)
        shares = np.ones(1) if most is None else _PACES
        progress = [route.progress(times, None if most is None else most * share)[1:] for share in shares]
        on_route = route.places(np.concatenate(progress)).reshape(len(shares), -1, 3)
        paths = on_route + route.at(times[1:])[:, POSITION] - route.places(route.progress(times[1:]))
        near = self._near(movers, paths[[0, -1]].reshape(-1, 3), space.radius)
        yield 6 * CALL
        if not (len(near) or route.swerves):
            return most, None
        traffic, travels = Space(near, space.box, space.axes, space.radius, space.room), self._travels(near)
        if not (route.swerves or (yield from _danger(traffic, travels, paths[:1]))[0]):
            return most, None

        swerves = [None, *_swerves(route, time, space.axes)]
        profiles = {each.hold: each.shares(times[1:])[0] for each in swerves[-len(_HOLDS) :] if each}
        asides = np.array([np.outer(profiles[each.hold], each.offset) if each else 0 * paths[0] for each in swerves])
        choices = (paths + asides[:, None]).reshape(-1, len(_AHEAD), 3)
        costs = (1 - shares + _SWERVING * np.linalg.norm(asides, axis=2).max(axis=1)[:, None]).ravel()
        yield 5 * CALL
        costs += _DANGER * (yield from _danger(traffic, travels, choices))
        swerve, share = divmod((yield from _best(space, on_route, choices, costs)), len(shares))
        return None if most is None else most * float(shares[share]), swerves[swerve]

    @staticmethod
    def _near(movers: Obstacles, places: Array, radius: float) -> Obstacles:
        """Those that could reach the places, whichever way they turn."""
        gaps = (np.abs(places[:, None] - movers.centres) - movers.extents).max(axis=2, initial=-np.inf)
        ahead = np.tile(_AHEAD, 2)[:, None]
        could = gaps - ahead * np.linalg.norm(movers.velocities, axis=1) < radius + _CLEAR[-1]
        soonest = np.where(could, ahead, np.inf).min(axis=0)
        return movers[np.argsort(soonest, kind="stable")[: min(np.count_nonzero(soonest < np.inf), _MOVERS)]]

    def _travels(self, movers: Obstacles) -> Array:
        """(movers, 2, times, 3) m from where each is: straight on, and in its present turn about the vertical."""
        earlier, travels = self._seen[0], np.repeat(movers.velocities[:, None, None] * _AHEAD[:, None], 2, axis=1)
        for index, (name, (x, y, _)) in enumerate(zip(movers.names, movers.velocities.tolist(), strict=True)):
            if earlier.names.count(name) == 1 and 0.15 < (span := movers.time - earlier.time) < 1:
                before = complex(*earlier.velocities[earlier.names.index(name), :2])
                rate = float(np.clip(np.angle(complex(x, y) * before.conjugate()) / span, -_MAX_TURN, _MAX_TURN))
                chords = complex(x, y) * np.exp(1j * rate * (_STALE + _AHEAD / 2)) * _AHEAD
                chords *= np.sinc(rate * _AHEAD / math.tau)
                travels[index, 1, :, :2] = np.column_stack([chords.real, chords.imag])
        return travels


def _swerves(route: Route, time: float, axes: Array) -> list[Swerve]:
    if route.swerves and 0 <= time - route.swerves[-1].start < _BETWEEN:
        return []
    here, there = route.places(route.progress(time) + np.array([0.0, 1.0]))
    bearing = math.atan2(there[1] - here[1], there[0] - here[0])
    cos, sin = math.cos(bearing), math.sin(bearing)
    ways = _WAYS @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) * axes
    swing = math.sqrt(_SWING / route.braking)
    return [Swerve(size * way, time, swing, hold) for way in ways if way.any() for size in _SIZES for hold in _HOLDS]


def _danger(traffic: Space, travels: Array, paths: Array) -> Work[Array]:
    """For each of (paths, times, 3) places."""
    danger = np.zeros(len(paths))
    for index, both in enumerate(travels):
        bounds = yield from traffic.bounds((paths - both[:, None]).reshape(-1, 3), slice(index, index + 1))
        danger += _lack(traffic.radius + _CLEAR - bounds.reshape(2, len(paths), -1)).mean(axis=0)
    return danger


def _best(space: Space, on_route: Array, choices: Array, costs: Array) -> Work[int]:
    """With the scenery's cost too. That is dearer to find, so it is found only for choices that may still win."""
    order, totals = np.argsort(costs, kind="stable"), np.full(len(costs), np.inf)
    for first in range(0, len(order), _SHORTLIST):
        if costs[order[first]] >= totals.min():
            break
        tried = order[first : first + _SHORTLIST]
        clearances = yield from _clearances(space, np.vstack([on_route, choices[tried]]))
        allowed = np.minimum(clearances[tried % len(on_route)], space.radius + _SPARED * space.room)
        totals[tried] = costs[tried] + _SOLID * _DANGER * _lack(allowed - clearances[len(on_route) :])
    return int(totals.argmin())


def _clearances(space: Space, paths: Array) -> Work[Array]:
    """(paths, times) m from the scenery and the box, which is taken a few times at once."""
    clearances = space.from_faces(paths).min(axis=2, initial=space.wanted)
    for part in np.array_split(np.arange(len(_AHEAD)), 3):
        places = paths[:, part].reshape(-1, 3)
        near = space.around(places, space.wanted, 0)
        for first in range(0, len(near), 64):
            bounds = yield from space.bounds(places, near[first : first + 64])
            clearances[:, part] = np.minimum(clearances[:, part], bounds.min(axis=1).reshape(len(paths), -1))
    return clearances


def _lack(lacks: Array) -> Array:
    """m², at the worst of the times."""
    return (_URGENCY * np.maximum(lacks, 0) ** 2).max(axis=-1)
