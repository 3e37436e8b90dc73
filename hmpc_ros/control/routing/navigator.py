"""Whether the straight way to the goal is clear, what is flown if it is not, and what the user is told."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.manoeuvres import Descent, Hold
from hmpc_ros.control.references import Path, Reference, Target
from hmpc_ros.control.routing import legs, pacing
from hmpc_ros.control.routing.journey import Journey
from hmpc_ros.control.routing.scenery import parted
from hmpc_ros.control.routing.space import Blockage, Space
from hmpc_ros.control.routing.traffic import Traffic
from hmpc_ros.control.routing.vertical import FURTHEST_SITE, landing_site
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.situation import Situation
from hmpc_ros.control.work import CALL, Work, advance, finished
from hmpc_ros.planning.limits.obstacles import Obstacles
from hmpc_ros.planning.limits.surroundings import PLACE, Surroundings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import POSITION

_SLICE, _LONGEST_PERIOD = 0.2, 0.05  # of each period that routing may take; s
_WATCH, _PACING, _RETRY = 0.2, 0.1, 1.0  # s between looks at the way, changes of pace, and searches that fail
_STREAM = 0.03  # s between looks, for targets that keep coming
_ROOM, _BEYOND_MARGIN = 0.35, 0.15  # m that a route would like beyond the radius; and at least beyond the margin
_MOVED = 0.01  # m
_ELSEWHERE = 0.25  # of its distance. A target that has moved less is first approached as it was.
_STUCK, _HEADWAY, _WARY = 2.0, 0.15, 5.0  # s in which it makes less than so many m; s of caution after that
_CLOSE = 0.3  # m beyond the radius and the margin
_AROUND = 1.5  # m beyond the radius, within which a mover is gone round by a vehicle that is stuck or lands
_HINDERED = 1.0  # s behind an obstacle, before the sender of a trajectory is told
_UNDERFOOT = 0.1  # m above the ground, up to which an obstacle is part of it
_LIFT = 0.5  # m that a vehicle climbs after lift-off, to wait for its route
_BELOW = 2.0  # m that are watched under a landing, once it has passed the known ground
_DIVERSIONS, _LONGEST_DIVERSION = 4, 30.0  # of one landing; s
_SMOOTHING = 0.1  # s, of a velocity that is taken from positions
_NO_POINTS = np.zeros((0, 3))


class Navigator:
    """After each state, call `review` if the vehicle is free to go, and `pause` if not."""

    def __init__(self, system: System, settings: SafetySettings, surroundings: Surroundings) -> None:
        self._system, self._settings, self._surroundings = system, settings, surroundings
        self._now, self._envelope, self._ground = Situation(), Envelope(), settings.ground
        self._journey: Journey | None = None
        self._watching: Work[None] | None = None
        self._planning: Work[None] | None = None
        self._reference: Reference | None = None
        self._pacing: Work[None] | None = None
        self._traffic, self._fence = Traffic(), np.array([settings.fence_min, settings.fence_max])
        self._watched = self._paced = self._wary_until = -math.inf  # s
        self._headway = self._now  # when and where it last made any
        self._hindered = math.inf  # s, since when
        self._hindrance = ""
        self._is_joining = self._is_leaving_ground = self._is_new = False
        self._site: Array | None = None  # m, to which a landing is diverted
        self._diversions, self._diverted, self._onto = 0, -math.inf, -math.inf  # how many; s; m

    @property
    def is_under_way(self) -> bool:
        return self._journey is not None

    @property
    def is_diverting(self) -> bool:
        """Whether a landing is on its way to a free place."""
        return self._site is not None

    @property
    def points(self) -> Array:
        """(n, 3) m along the way round, if there is one."""
        return self._journey.points if self._journey else _NO_POINTS

    @property
    def trouble(self) -> str:
        """Why the vehicle does not do as it was asked."""
        return self._hindrance or (self.news if self._journey and self._journey.is_short else "")

    @property
    def news(self) -> str:
        journey = self._journey
        return self._hindrance or (journey.outcome.value.format(journey.obstacle) if journey else "")

    def path(self, reference: Reference) -> Path:
        """What to fly for this goal."""
        if self._journey and isinstance(reference, Target) and (is_place(reference) or self.is_diverting):
            self._journey.route.heading = reference.heading
            return self._journey.route
        return reference

    def headroom(self, now: Situation, height: float) -> Blockage | None:
        """What stands in the way of a climb by `height`."""
        self._now, start = now, np.array(now.position)
        if not len(self._surroundings.obstacles):
            return None
        return finished(self._space(start).blockage(start, start + np.array([0, 0, height])))

    def pause(self, now: Situation, ground: float | None = None) -> None:
        """`ground` is the height at which the vehicle stands, if it does."""
        self._now = self._headway = now
        self._drop()
        self._reference, self._onto = None, -math.inf
        if ground is not None:
            self._ground, self._is_leaving_ground = ground, True
            self._surroundings.ignore_below = self._underfoot()

    def review(self, now: Situation, reference: Reference, envelope: Envelope, ground: float, is_joining: bool) -> None:
        """While `is_joining`, the vehicle is eased into the path, and no leg may begin."""
        last, self._now, self._ground, self._is_joining = self._now, now, ground, is_joining
        if not (len(self._surroundings.obstacles) or self._journey or self._hindrance):
            return
        if self._system.airframe is None and now.elapsed:
            moved = np.subtract(now.position, last.position) - now.elapsed * np.array(last.velocity)
            self._now = now._replace(velocity=tuple(last.velocity + moved / max(_SMOOTHING, now.elapsed)))
        self._envelope = envelope
        if reference is not self._reference:
            self._take(reference)
        if journey := self._journey:
            journey.now, journey.envelope = self._now, legs.gentled(envelope)
        allowance = _SLICE * min(now.elapsed, last.elapsed, _LONGEST_PERIOD) or CALL
        if self._watching is None and abs(now.time - self._watched) >= (_STREAM if self._is_new else _WATCH):
            self._watched, self._watching, self._is_new = now.time, self._watch(), False
        is_overdue = self._watching and abs(now.time - self._watched) > _WATCH  # a crowd must not crowd it out
        if journey and not (self._pacing or is_overdue) and abs(now.time - self._paced) >= _PACING:
            self._paced, self._pacing = now.time, self._pace(journey)
        if self._pacing:
            self._pacing = self._pacing if advance(self._pacing, allowance) else None
            allowance /= 2
        elif self._watching:
            self._watching = self._watching if advance(self._watching, allowance) else None
            allowance /= 2
        if self._planning and not advance(self._planning, allowance):
            self._planning = None
        if self._journey is None:
            self._surroundings.room = math.inf

    def _pace(self, journey: Journey) -> Work[None]:
        now, route, most = self._now, journey.route, None
        if journey.leg:
            self._surroundings.room = pacing.room(journey.leg, now.time, self._settings.radius)
            most = None if route.is_halted else pacing.pace(journey.leg, now.time, np.array(now.position))
        if route.swerve and route.swerve.end < now.time:
            route.swerve = None
        if route.swerve or self._surroundings.obstacles.velocities.any():
            space, movers = self._parted(journey.target, None)
            yield 2 * CALL + CALL / 200 * len(self._surroundings.obstacles)
            top_speed = journey.envelope.speed
            most, route.swerve = yield from self._traffic.give_way(route, now, most, top_speed, space, movers)
        if most is not None and not route.is_halted:
            route.set_pace(most, self._now.time)

    def _take(self, reference: Reference) -> None:
        old, self._reference = self._reference, reference
        if old is not None and is_place(old) and is_place(reference):
            self._is_new |= math.dist(old.points[0], reference.points[0]) > _MOVED
        elif old is None or type(old) is not type(reference) or isinstance(reference, Descent):
            hindrance = self._hindrance if isinstance(old, Descent) and isinstance(reference, Descent) else ""
            self._drop()
            self._hindrance, self._headway = hindrance, self._now
            if not hindrance:
                self._diversions, self._onto = 0, -math.inf

    def _drop(self) -> None:
        self._journey = self._watching = self._planning = self._pacing = self._site = None
        self._hindrance, self._watched, self._hindered = "", -math.inf, math.inf
        self._surroundings.room = math.inf

    # Where the vehicle may go.

    @property
    def _margin(self) -> float:
        return float(self._surroundings.margins[:, PLACE].max())

    @property
    def _room(self) -> float:
        return max(_ROOM, self._margin + _BEYOND_MARGIN)

    def _space(self, target: Array) -> Space:
        now, settings, obstacles = self._now, self._settings, self._surroundings.obstacles
        is_wary, stopped = now.time < self._wary_until <= now.time + _WARY, None
        if is_wary or isinstance(self._reference, Descent):
            gaps = np.abs(obstacles.centres_at(now.time) - now.position) - obstacles.extents
            stopped = gaps.max(axis=1, initial=-np.inf) < settings.radius + _AROUND
        return self._parted(target, stopped)[0]

    def _parted(self, target: Array, stopped: Array | None) -> tuple[Space, Obstacles]:
        """The space among the scenery; and the movers."""
        now, settings = self._now, self._settings
        self._surroundings.ignore_below = above = self._underfoot()
        scenery, movers = parted(self._surroundings.obstacles, now.time, above, stopped)
        box = self._fence.copy()
        if self._system.airframe:  # the floor gives way to a lower target
            floor = self._envelope.floor if self._envelope.floor > -math.inf else self._ground + _UNDERFOOT
            box[0, 2] = max(box[0, 2], min(floor, target[2], now.position[2]))
        box = np.array([np.minimum(box[0], now.position), np.maximum(box[1], now.position)])
        return Space(scenery, box, self._system.free_axes, settings.radius, self._room), movers

    def _underfoot(self) -> float:
        """The height up to which obstacles are what the vehicle stands on, or is to stand on."""
        height, ground = self._now.position[2], self._ground + _UNDERFOOT
        if not self._system.free_axes[2]:
            return height + _MOVED
        self._is_leaving_ground &= height < ground + self._settings.radius
        is_near = self._is_leaving_ground or (isinstance(self._reference, Descent) and height > ground - 2 * _UNDERFOOT)
        return max(ground if is_near else -math.inf, self._onto)

    # What is looked at, a few times a second.

    def _watch(self) -> Work[None]:
        reference, here = self._reference, np.array(self._now.position)
        assert reference is not None
        aim = reference.at(np.array([self._now.time]))[0, POSITION] if self._site is None else self._site
        aim = np.where(self._system.free_axes, aim, here)
        space = self._space(aim)
        yield 2 * CALL + CALL / 200 * len(self._surroundings.obstacles)
        if isinstance(reference, Descent):
            yield from self._watch_landing(space, aim)
        elif not is_place(reference):
            yield from self._watch_trajectory(space, aim)
        elif (yield from self._is_stuck(aim)):
            self._wary_until = self._now.time + _WARY
            self._seek(self._space(aim), aim, None)
        elif self._journey:
            yield from self._watch_journey(self._journey, space, aim)
        elif blockage := (yield from space.blockage(here, aim)):
            self._seek(space, aim, blockage)

    def _watch_journey(self, journey: Journey, space: Space, target: Array) -> Work[None]:
        here, moved = np.array(self._now.position), math.dist(target, journey.target)
        is_new, is_over = not journey.knows(space), journey.is_over and not self._planning
        blockage = None
        if moved > _MOVED or (is_over and not journey.is_short) or (is_new and journey.is_roundabout):
            blockage = yield from space.blockage(here, target)
            if not (blockage or self.is_diverting):
                self._journey = self._planning = None
                return
        if moved > max(_ELSEWHERE * math.dist(here, target), _MOVED) or journey.is_astray:
            self._seek(space, target, blockage)
        elif self._planning:
            return
        elif (free := (yield from journey.check(space))) < math.inf:
            self._seek(space, target, None, free)
        elif journey.needs_leg:
            self._planning = self._leg(journey, space)
        elif is_over and (is_new or blockage) and abs(self._now.time - journey.found_at) > _RETRY:
            self._seek(space, target, blockage, is_retry=journey.is_short)

    def _watch_trajectory(self, space: Space, aim: Array) -> Work[None]:
        now, blockage = self._now, None
        if math.dist(now.position, aim) > self._margin + _CLOSE / 2:
            blockage = yield from space.blockage(np.array(now.position), aim)
        self._hindered = min(self._hindered, now.time) if blockage else math.inf
        if blockage is None:
            self._hindrance = ""
        elif now.time - self._hindered >= _HINDERED and not self._hindrance:
            self._hindrance = (
                f'"{blockage.name}" keeps the vehicle from its trajectory, which is never rerouted. '
                "Send one that is clear of it, or a target"
            )

    def _watch_landing(self, space: Space, aim: Array) -> Work[None]:
        now, journey = self._now, self._journey
        if journey and self._site is not None:
            if journey.is_short or abs(now.time - self._diverted) > _LONGEST_DIVERSION:
                self._site, self._journey, self._planning, self._diversions = None, None, None, _DIVERSIONS
            elif journey.is_over and math.dist(now.position[:2], self._site[:2]) < _CLOSE / 2 + self._margin:
                self._site = self._journey = self._planning = None
            else:
                yield from self._watch_journey(journey, space, self._site)
            return
        top = np.append(aim[:2], now.position[2])
        ground = self._ground if top[2] > self._ground - _UNDERFOOT else top[2] - _BELOW
        blockage = yield from space.blockage(top, np.append(top[:2], min(ground, top[2])))
        if blockage is None:
            return
        may_divert = self._diversions < _DIVERSIONS and self._onto == -math.inf
        site = (yield from landing_site(space, top, ground)) if may_divert else None
        if site is None:
            self._onto = self._surroundings.ignore_below = blockage.top + _MOVED
            self._hindrance = (
                f'"{blockage.name}" is below, and no free place can be reached within {FURTHEST_SITE:.0f} m, '
                "so the vehicle lands on it"
            )
        else:
            self._site, self._diversions, self._diverted = site, self._diversions + 1, now.time
            self._seek(space, site, blockage._replace(distance=0.0))
            self._hindrance = f'"{blockage.name}" is below, so the vehicle lands beside it'

    def _is_stuck(self, target: Array) -> Work[bool]:
        """Whether it makes no headway beside an obstacle. A mover may have driven it to the wrong side of one."""
        now, journey, obstacles = self._now, self._journey, self._surroundings.obstacles
        is_there = math.dist(now.position, journey.end if journey else target) < self._margin + _CLOSE
        is_waiting = journey and (journey.route.is_halted or (journey.is_short and journey.is_over))
        headway = min(_HEADWAY, self._envelope.speed * _STUCK / 8)
        if math.dist(now.position, self._headway.position) > headway or is_there:
            self._headway, self._hindrance = now, ""
        elif is_waiting or now.time < self._headway.time:
            self._headway = now
        if now.time - self._headway.time < _STUCK or not len(obstacles):
            return False
        distances, self._headway = obstacles.distances(np.array([now.position]), now.time)[0][0], now
        yield 2 * CALL + CALL / 200 * len(obstacles)
        if distances.min() > self._settings.radius + self._margin + (_AROUND if journey else _CLOSE):
            return False
        self._hindrance = f'the vehicle is held up by "{obstacles.names[distances.argmin()]}"'
        return True

    def _seek(
        self, space: Space, target: Array, blockage: Blockage | None, free: float = math.inf, is_retry: bool = False
    ) -> None:
        now, journey = self._now, self._journey
        if journey is None:
            journey = self._journey = Journey(now, legs.gentled(self._envelope))
            free = blockage.distance / max(math.hypot(*now.velocity), _MOVED) if blockage else 0.0
            if self._is_joining and self._is_leaving_ground:
                roof = self.headroom(now, _LIFT)
                journey.wait_at(np.add(now.position, (0, 0, roof.distance if roof else _LIFT)))
        journey.halt(free)
        journey.obstacle = blockage.name if blockage else journey.obstacle
        self._planning = self._way(journey, space, target, is_retry)

    def _way(self, journey: Journey, space: Space, target: Array, is_retry: bool) -> Work[None]:
        yield from journey.find(space, target, is_retry)
        if journey.is_short and not self.is_diverting:
            self._hindrance = ""
        if journey.needs_leg:
            yield from self._leg(journey, space)

    def _leg(self, journey: Journey, space: Space) -> Work[None]:
        while self._is_joining:
            yield math.inf
        yield from journey.plan_leg(space)


def is_place(reference: Reference) -> bool:
    """Whether any way there will do. Not so for a descent, a stream of points, or waypoints."""
    return type(reference) in (Target, Hold)
