"""Keeps a journey going: seeks the way, seeks again when it has closed, plans each leg, and sets the pace."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing import legs, pacing
from hmpc_ros.control.routing.hindrance import Hindrance
from hmpc_ros.control.routing.journey import Journey
from hmpc_ros.control.routing.space import Blockage, Space
from hmpc_ros.control.routing.survey import MOVED, Survey
from hmpc_ros.control.routing.traffic import Traffic
from hmpc_ros.control.work import Work

_RETRY = 1.0  # s between searches that fail
_ELSEWHERE = 0.25  # of its distance. A target that has moved less is first approached as it was.
_LIFT = 0.5  # m that a vehicle climbs after lift-off, to wait for its route


class Pilot:
    """`planning` is work that its owner advances."""

    def __init__(self, survey: Survey, hindrance: Hindrance) -> None:
        self._survey, self._hindrance, self._traffic = survey, hindrance, Traffic()
        self.journey: Journey | None = None
        self.planning: Work[None] | None = None
        self.site: Array | None = None  # m, to which a landing is diverted
        self.is_joining = False  # the vehicle is eased into the path, and no leg may begin

    def drop(self) -> None:
        self.journey = self.planning = self.site = None
        self._traffic = Traffic()  # what it has seen may be of another frame, or another clock

    def pace(self, journey: Journey) -> Work[None]:
        now, route, most = self._survey.now, journey.route, None
        if journey.leg:
            self._survey.surroundings.room = pacing.room(journey.leg, now.time, self._survey.radius)
            most = None if route.is_halted else pacing.pace(journey.leg, now.time, np.array(now.position))
        if route.swerve and route.swerve.end < now.time:
            route.swerve = None
        if route.swerve or self._survey.surroundings.obstacles.velocities.any():
            space, movers = self._survey.parted(journey.target)
            yield self._survey.effort
            top_speed = journey.envelope.speed
            most, route.swerve = yield from self._traffic.give_way(route, now, most, top_speed, space, movers)
        if most is not None and not route.is_halted:
            route.set_pace(most, self._survey.now.time)

    def watch(self, journey: Journey, space: Space, target: Array) -> Work[None]:
        here, moved = np.array(self._survey.now.position), math.dist(target, journey.target)
        is_new, is_over = not journey.knows(space), journey.is_over and not self.planning
        blockage = None
        if moved > MOVED or (is_over and not journey.is_short) or (is_new and journey.is_roundabout):
            blockage = yield from space.blockage(here, target)
            if not blockage and self.site is None:
                self.journey = self.planning = None
                return
        if moved > max(_ELSEWHERE * math.dist(here, target), MOVED) or journey.is_astray:
            self.seek(space, target, blockage)
        elif self.planning:
            return
        elif (free := (yield from journey.check(space))) < math.inf:
            self.seek(space, target, None, free)
        elif journey.needs_leg:
            self.planning = self._leg(journey, space)
        elif is_over and (is_new or blockage) and abs(self._survey.now.time - journey.found_at) > _RETRY:
            self.seek(space, target, blockage, is_retry=journey.is_short)

    def seek(
        self, space: Space, target: Array, blockage: Blockage | None, free: float = math.inf, is_retry: bool = False
    ) -> None:
        now, journey = self._survey.now, self.journey
        if journey is None:
            journey = self.journey = Journey(now, legs.gentled(self._survey.envelope))
            free = blockage.distance / max(math.hypot(*now.velocity), MOVED) if blockage else 0.0
            if self.is_joining and self._survey.is_leaving_ground:
                roof = self._survey.headroom(_LIFT)
                journey.wait_at(np.add(now.position, (0, 0, roof.distance if roof else _LIFT)))
        journey.halt(free)
        journey.obstacle = blockage.name if blockage else journey.obstacle
        self.planning = self._way(journey, space, target, is_retry)

    def _way(self, journey: Journey, space: Space, target: Array, is_retry: bool) -> Work[None]:
        yield from journey.find(space, target, is_retry)
        if journey.is_short and self.site is None:
            self._hindrance.words = ""
        if journey.needs_leg:
            yield from self._leg(journey, space)

    def _leg(self, journey: Journey, space: Space) -> Work[None]:
        while self.is_joining:
            yield math.inf
        yield from journey.plan_leg(space)
