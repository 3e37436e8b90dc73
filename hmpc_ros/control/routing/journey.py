"""The way to one target: found while the vehicle brakes, and then flown leg by leg."""

import math
from enum import Enum

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.routing import legs
from hmpc_ros.control.routing.route import Route
from hmpc_ros.control.routing.scenery import is_same
from hmpc_ros.control.routing.search import nearest_free, search
from hmpc_ros.control.routing.shaping import along, shortened, smoothed
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.work import Work
from hmpc_ros.planning.limits.obstacles import NO_OBSTACLES
from hmpc_ros.systems.goals import POSITION, SETPOINT_SIZE, VELOCITY

_PATIENCE = 0.5  # s for which the vehicle goes on while a way is sought, if there is the space
_WATCHED, _NEXT_LEG = 5.0, 4.0  # s of progress that are checked; and that are left when the next leg is planned
_NEAR, _ASTRAY = 0.6, 1.6  # m from its route, within which a vehicle is on it, and beyond which it needs another
_INTRUSION = 0.04  # m of clearance that a route may lose
_PREFIX_STEP = 0.25  # s of progress between the points that are kept of the old route
_ROUNDABOUT = 1.3  # times the straight distance
_SAME_PLACE = 0.2  # m


class Outcome(Enum):
    """Each value is what the user is told, with the obstacle's name."""

    SOUGHT = 'looking for a way round "{}"'
    FOUND = 'going round "{}"'
    OCCUPIED = 'the target is inside "{}", or within safety.radius of it, so the vehicle stops at a free place nearby'
    NO_WAY = 'there is no way round "{}" within the fence and safety.radius, so the vehicle stops short'
    GAVE_UP = 'a long search has found no way round "{}", so the vehicle stops short. Send a target on the way'


class Journey:
    """Keep `now` and `envelope` up to date: its work goes on over many steps."""

    def __init__(self, now: Situation, envelope: Envelope) -> None:
        self.now, self.envelope = now, envelope
        self.route = self._as_it_moves()
        self.leg: legs.Leg | None = None
        self.outcome, self.obstacle = Outcome.SOUGHT, ""
        self.target = self.end = np.array(now.position)  # m; what was asked for, and where the way ends
        self.points = np.zeros((0, 3))  # m, of the whole way
        self.found_at = -math.inf  # s
        self._searched = NO_OBSTACLES
        self._ahead = np.zeros((0, 3))  # m: corners that have no leg yet
        self._joint = 0.0  # s of the route's progress, from where they go on

    @property
    def is_short(self) -> bool:
        return self.outcome not in (Outcome.SOUGHT, Outcome.FOUND)

    @property
    def is_over(self) -> bool:
        return self.outcome is not Outcome.SOUGHT and not len(self._ahead) and self.route.is_over(self.now.time)

    @property
    def is_roundabout(self) -> bool:
        """Whether a straight flight would be much better, if there were one."""
        if self.leg is None or self.outcome is not Outcome.FOUND:
            return True
        left = self.leg.points[self.leg.progress >= self.route.progress(self.now.time)]
        way = np.vstack([self.now.position, left, self._ahead])
        return along(way)[-1] > _ROUNDABOUT * math.dist(self.now.position, self.target) + 1

    @property
    def is_astray(self) -> bool:
        return math.dist(self._setpoint()[POSITION], self.now.position) > _ASTRAY

    @property
    def needs_leg(self) -> bool:
        is_due = self.route.is_halted or self._joint - self.route.progress(self.now.time) < _NEXT_LEG
        return bool(len(self._ahead) and is_due)

    def knows(self, space: Space) -> bool:
        """Whether the last search was among the same obstacles."""
        return is_same(space.obstacles, self._searched)

    def halt(self, free: float = math.inf) -> None:
        """Come to rest on the route, which is clear for `free` s of progress."""
        time = self.now.time
        if self.is_astray:
            self.route, self.leg, free = self._as_it_moves(), None, 0.0
        self.route.halt(time, free, _PATIENCE)
        self._joint = min(self.route.last_progress, float(self.route.progress(time)) + free)
        self._ahead = self._ahead[:0]

    def wait_at(self, place: Array) -> None:
        self.route = Route.straight_on(place, np.zeros(3), self.now.time, legs.braking(self.envelope))
        self.halt(0.0)

    def find(self, space: Space, target: Array, is_retry: bool = False) -> Work[None]:
        """From where the route halts. A retry that ends at the same place changes nothing."""
        self.target, self._searched = target, space.obstacles
        self.outcome = self.outcome if is_retry else Outcome.SOUGHT
        stop = self.route.places(np.array([self._joint]))[0]
        stop, target = np.where(space.axes, stop, self.now.position), np.where(space.axes, target, self.now.position)
        start = yield from nearest_free(space, stop, np.array(self.now.position))
        start = stop if start is None else start
        end = yield from nearest_free(space, target, start)
        corners, outcome = None, Outcome.NO_WAY
        if end is not None:
            corners, is_certain = yield from search(space, start, end)
            outcome = Outcome.NO_WAY if is_certain else Outcome.GAVE_UP
        if blockage := (yield from space.blockage(start, target)):
            self.obstacle = blockage.name
        if corners is None:
            share = blockage.distance / max(math.dist(start, target), 1e-9) if blockage else 0.0
            corners = np.array([start, start + share * (target - start)])
        else:
            corners, outcome = (yield from shortened(space, corners)), Outcome.FOUND
            clearance, index = yield from space.clearances(target[None])
            if clearance[0] < space.radius:
                outcome, self.obstacle = Outcome.OCCUPIED, space.obstacles.names[index[0]]
        if not (is_retry and math.dist(corners[-1], self.end) < _SAME_PLACE):
            self._ahead, self.end, self.points = corners, corners[-1], corners
        self.outcome, self.found_at = outcome, self.now.time

    def plan_leg(self, space: Space) -> Work[None]:
        """One that the vehicle is too fast for is not taken, so the old route goes on braking."""
        prefix = self._prefix()
        corners, left = legs.split(np.vstack([prefix, self._ahead]), self.envelope)
        if self.route.is_halted and along(prefix)[-1] > _SAME_PLACE:
            first = len(prefix) + 2
            corners = np.vstack([(yield from shortened(space, corners[:first])), corners[first:]])
        curve = yield from smoothed(space, corners)
        was_at_rest = self.route.is_over(self.now.time)
        leg = yield from legs.timed(space, curve, self._origin(), self.now.time, self.envelope)
        is_clear = leg.clearances.min() > min(space.radius, leg.clearances[0]) - _INTRUSION
        if is_clear or (was_at_rest and self.knows(space)):
            self.route, self.leg, self._ahead, self._joint = leg.route, leg, left, leg.route.duration
            self.points = np.vstack([leg.points, left])
        elif was_at_rest:
            self.halt()
            yield from self.find(space, self.target)

    def check(self, space: Space) -> Work[float]:
        """For how many seconds of progress the leg is still clear."""
        if (leg := self.leg) is None or self.route.is_halted or self.knows(space):
            return math.inf
        progress = float(self.route.progress(self.now.time))
        part = slice(*leg.progress.searchsorted([progress, progress + _WATCHED]))
        clearances, indices = yield from space.clearances(leg.points[part])
        if not (is_blocked := clearances < np.minimum(leg.clearances[part], space.radius) - _INTRUSION).any():
            return math.inf
        self.obstacle = space.obstacles.names[indices[is_blocked.argmax()]]
        roomy = np.flatnonzero(clearances[: is_blocked.argmax()] >= space.wanted - _INTRUSION)
        return max(leg.progress[part][roomy.max(initial=0)] - float(self.route.progress(self.now.time)), 0.0)

    def _as_it_moves(self) -> Route:
        now = self.now
        return Route.straight_on(np.array(now.position), np.array(now.velocity), now.time, legs.braking(self.envelope))

    def _setpoint(self) -> Array:
        return self.route.at(np.array([self.now.time]))[0]

    def _origin(self) -> Array:
        """The setpoint from which a new leg starts: the route's, unless the vehicle is elsewhere."""
        setpoint, now = self._setpoint(), self.now
        has_overrun = (
            self.route.progress(now.time) > self._joint and math.dist(setpoint[POSITION], now.position) > _NEAR / 2
        )
        if has_overrun or (self.route.is_halted and math.dist(setpoint[POSITION], now.position) > _NEAR):
            setpoint = np.zeros(SETPOINT_SIZE)
            setpoint[POSITION], setpoint[VELOCITY] = now.position, now.velocity
        return setpoint

    def _prefix(self) -> Array:
        """The old route, from here to where the corners go on."""
        progress = float(self.route.progress(self.now.time))
        rest = np.arange(self._joint, progress + _PREFIX_STEP / 2, -_PREFIX_STEP)[::-1]
        return np.vstack([self._origin()[POSITION], self.route.places(rest)])
