"""Giving way to what moves: by a change of pace, a swerve, or both.

The choices are tried over the next two seconds against each mover's futures, against the scenery, and against what the
vehicle can fly. A new swerve replaces the old one, so no earlier choice binds the vehicle to a way that has closed.
"""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.rounding import lengths
from hmpc_ros.control.routing.forecast import ODDS, Forecast
from hmpc_ros.control.routing.route import Route
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.routing.swerve import Swerve
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.work import CALL, Work
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.systems.goals import POSITION

_STEP = 0.1  # s
_AHEAD = np.arange(1, 23) * _STEP
_URGENCY = np.exp(-_AHEAD / 1.0)  # of a lack of clearance, since a late one leaves time to think again
_CLEAR = 0.55 + 0.25 * np.minimum(_AHEAD, 1.2)  # m beyond the radius, for what the futures leave out
_ASTRAY = np.exp(-np.append(0, _AHEAD) / 0.6)  # the share that is left of the vehicle's present error
_PACES = np.array([1.0, 0.7, 0.45, 0.2, 0.0])  # as shares of the most
_BEARINGS = np.arange(8) * math.tau / 8
_WAYS = np.array([*zip(np.cos(_BEARINGS), np.sin(_BEARINGS), 0 * _BEARINGS, strict=True), (0, 0, 1), (0, 0, -1)])
_SIZES, _HOLDS = (0.5, 1.2), (0.1, 1.2)  # m from where the present swerve leads; s
_SIDESTEP, _LEISURE = 1.8, 1.3  # m to one side, without which it would back away down a mover's lane; swings for that
_DRIFT, _WIDEST = 0.35, 2.5  # of a swing, for which the present swerve's velocity is kept; m from the route
_SWING, _STRIDE = 4.5, 3.0  # m. A swing's time is the root of the first over the braking, or the second over the speed
_SHORTLIST = 24  # choices that are tried against the scenery at once
_DANGER, _SWERVING = 150.0, 0.8  # the cost of a square metre of lacking clearance, and of a metre aside. To stand is 1.
_FICKLE, _CHANGING = 0.1, 0.4  # the cost of another swerve, and of each metre that it is from the present one
_RETREATING = 1.0  # the cost of ending a metre behind, which only puts off a meeting with what comes along the route
_AGILITY, _STRAIN = 1.7, 10.0  # times the route's braking that can be flown; the cost of the square of an excess
_SPEEDING = 10.0  # times as much, for a speed beyond the limit
_SOLID = 600.0  # as `_DANGER`, for the scenery, whose place is certain
_SPARED = 0.7  # of the room beside the scenery, that a swerve should leave
_MOVERS = 8  # those that could be met soonest


class Choice(NamedTuple):
    pace: float | None  # None leaves it as it is
    swerve: Swerve | None


class Traffic:
    def __init__(self) -> None:
        self._forecast = Forecast()

    def give_way(
        self, route: Route, now: Situation, most: float | None, top_speed: float, space: Space, movers: Obstacles
    ) -> Work[Choice]:
        """A pace up to `most`, unless that is None. `movers` are where they are now."""
        self._forecast.note(movers)
        times, swerve = np.append(now.time, now.time + _AHEAD), route.swerve
        shares = np.ones(1) if most is None else _PACES
        progress = [route.progress(times, None if most is None else most * share) for share in shares]
        on_route = route.places(np.concatenate(progress)).reshape(len(shares), -1, 3)
        aside = swerve.at(times) if swerve else np.zeros((3, len(times), 3))
        errors = np.outer(_ASTRAY, now.position - route.at(times[:1])[0, POSITION])
        paths = on_route + aside[0] + errors
        near = _near(movers, paths[[0, -1], 1:].reshape(-1, 3), space.radius)
        yield 6 * CALL
        if not (len(near) or swerve):
            return Choice(most, None)
        traffic = Space(near, space.box, space.axes, space.radius, space.room)
        travels = self._forecast.travels(near, _AHEAD)
        if not swerve and _DANGER * (yield from _danger(traffic, travels, paths[:1, 1:]))[0] < _FICKLE:
            return Choice(most, None)

        groups = _swerves(route, now.time, aside[:3, 0], space.axes, top_speed)
        asides = np.concatenate([aside[:1], *(group.at(times)[:, 0] for group in groups)])
        choices = (on_route + asides[:, None]).reshape(-1, len(times), 3)
        detours = _SWERVING * lengths(asides).mean(axis=1) + _FICKLE * (np.arange(len(asides)) > 0)
        detours += _CHANGING * lengths(asides - asides[0]).mean(axis=1)
        onward = on_route[0, -1] - on_route[0, 0]
        detours += _RETREATING * np.maximum(-asides[:, -1] @ onward, 0) / max(lengths(onward), _STEP)
        costs = (1 - shares + detours[:, None]).ravel() + _STRAIN * _strain(choices, route.braking, top_speed)
        yield 10 * CALL
        costs += _DANGER * (yield from _danger(traffic, travels, (choices + errors)[:, 1:]))
        index, share = divmod((yield from _best(space, on_route[:, 1:], choices[:, 1:], costs)), len(shares))
        if index:
            group, offset = [(group, offset) for group in groups for offset in group.offset][index - 1]
            swerve = group._replace(offset=offset.ravel())
        return Choice(None if most is None else most * float(shares[share]), swerve)


def _near(movers: Obstacles, places: Array, radius: float) -> Obstacles:
    """Those that could reach the places, whichever way they turn."""
    gaps = (np.abs(places[:, None] - movers.centres) - movers.extents).max(axis=2, initial=-np.inf)
    ahead = np.tile(_AHEAD, 2)[:, None]
    could = gaps - ahead * np.linalg.norm(movers.velocities, axis=1) < radius + _CLEAR[-1]
    soonest = np.where(could, ahead, np.inf).min(axis=0)
    return movers[np.argsort(soonest, kind="stable")[: min(np.count_nonzero(soonest < np.inf), _MOVERS)]]


def _swerves(route: Route, time: float, origin: Array, axes: Array, top_speed: float) -> list[Swerve]:
    """In groups that share their times: back to the route, no further or further each way, and well to one side."""
    here, there = route.places(route.progress(time) + np.array([0.0, 1.0]))
    bearing = math.atan2(there[1] - here[1], there[0] - here[0])
    cos, sin = math.cos(bearing), math.sin(bearing)
    ways = _WAYS @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) * axes
    swing = max(math.sqrt(_SWING / route.braking), _STRIDE / top_speed)
    moves = np.multiply.outer(_SIZES, ways[np.linalg.norm(ways, axis=1) > 0.9]).reshape(-1, 3)
    moves, left = np.vstack([np.zeros(3), moves]), np.array([-sin, cos, 0]) * axes

    def further(moves: Array, swing: float, hold: float) -> Swerve:
        offsets = origin[0] + _DRIFT * swing * origin[1] + moves
        offsets *= _WIDEST / np.maximum(lengths(offsets), _WIDEST)[:, None]
        return Swerve(offsets[:, None, None], time, swing, hold, origin)

    back = Swerve(np.zeros((1, 1, 1, 3)), time, swing, 0.0, origin)
    sidesteps = further(_SIDESTEP * np.array([-left, left]), _LEISURE * swing, _HOLDS[-1])
    return [back, *(further(moves, swing, hold) for hold in _HOLDS), sidesteps]


def _strain(paths: Array, braking: float, top_speed: float) -> Array:
    """A turn, a change of pace and a swerve add up, and a dodge that cannot be flown is none."""
    speeds, accelerations = (lengths(np.diff(paths, order, axis=1)) / _STEP**order for order in (1, 2))
    return _lack(accelerations / braking - _AGILITY) + _SPEEDING * _lack(speeds / top_speed - 1)


def _danger(traffic: Space, travels: Array, paths: Array) -> Work[Array]:
    """For each of (paths, times, 3) places."""
    danger, low, high = np.zeros(len(paths)), paths.min(axis=0), paths.max(axis=0)
    for index, futures in enumerate(travels):
        first, last = traffic.corners[:, index, None, None] + futures
        is_near = np.maximum(first - high, low - last).max(axis=2) < traffic.radius + _CLEAR
        future, time = np.nonzero(is_near)
        if len(time):
            places = (paths[:, time] - futures[future, time]).reshape(-1, 3)
            bounds = yield from traffic.bounds(places, slice(index, index + 1))
            lacks = np.zeros((len(paths), *is_near.shape))
            lacks[:, future, time] = traffic.radius + _CLEAR[time] - bounds.reshape(len(paths), -1)
            danger += _lack(lacks) @ ODDS
        yield CALL / 2
    return danger


def _best(space: Space, on_route: Array, choices: Array, costs: Array) -> Work[int]:
    """With the scenery's cost too. That is dearer to find, so it is found only for choices that may still win.

    The first choices keep the present swerve, at each pace. The planner stays on the side of an obstacle that its plan
    has, so scenery between those and another choice counts as much as scenery on it.
    """
    present = choices[: len(on_route)]
    order, totals = np.argsort(costs, kind="stable"), np.full(len(costs), np.inf)
    for first in range(0, len(order), _SHORTLIST):
        if costs[order[first]] >= totals.min():
            break
        tried = order[first : first + _SHORTLIST]
        paces = tried % len(on_route)
        paths = on_route, present, choices[tried], (present[paces] + choices[tried]) / 2
        clearances = yield from _clearances(space, np.vstack(paths))
        unswerved, kept, swerved, halfway = np.split(clearances, np.cumsum([len(each) for each in paths[:-1]]))
        allowed = np.minimum(unswerved[paces], space.radius + _SPARED * space.room)
        lacks = np.maximum(allowed - swerved, np.minimum(allowed, kept[paces]) - halfway)
        totals[tried] = costs[tried] + _SOLID * _lack(lacks)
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
    """Its square, at the worst of the times."""
    return (_URGENCY[: lacks.shape[-1]] * np.maximum(lacks, 0) ** 2).max(axis=-1)
