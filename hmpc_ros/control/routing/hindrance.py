"""Notices that an obstacle keeps the vehicle from where it should be."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.journey import Journey
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.routing.survey import AROUND, CLOSE, Survey
from hmpc_ros.control.work import Work

_STUCK, _HEADWAY = 2.0, 0.15  # s in which it makes less than so many m
_HINDERED = 1.0  # s behind an obstacle, before the sender of a trajectory is told


class Hindrance:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.words = ""  # for the user
        self._headway = survey.now  # when and where it last made any
        self._hindered = math.inf  # s, since when

    def clear(self) -> None:
        self.words, self._hindered, self._headway = "", math.inf, self._survey.now

    def watch_trajectory(self, space: Space, aim: Array) -> Work[None]:
        now, blockage = self._survey.now, None
        if math.dist(now.position, aim) > self._survey.margin + CLOSE / 2:
            blockage = yield from space.blockage(np.array(now.position), aim)
        self._hindered = min(self._hindered, now.time) if blockage else math.inf
        if blockage is None:
            self.words = ""
        elif now.time - self._hindered >= _HINDERED and not self.words:
            self.words = (
                f'"{blockage.name}" keeps the vehicle from its trajectory, which is never rerouted. '
                "Send one that is clear of it, or a target"
            )

    def is_stuck(self, journey: Journey | None, target: Array) -> Work[bool]:
        """Whether it makes no headway beside an obstacle. A mover may have driven it to the wrong side of one."""
        now, obstacles = self._survey.now, self._survey.surroundings.obstacles
        is_there = math.dist(now.position, journey.end if journey else target) < self._survey.margin + CLOSE
        is_waiting = journey and (journey.route.is_halted or (journey.is_short and journey.is_over))
        headway = min(_HEADWAY, self._survey.envelope.speed * _STUCK / 8)
        if math.dist(now.position, self._headway.position) > headway or is_there:
            self._headway, self.words = now, ""
        elif is_waiting or now.time < self._headway.time:
            self._headway = now
        if now.time - self._headway.time < _STUCK or not len(obstacles):
            return False
        distances, self._headway = obstacles.distances(np.array([now.position]), now.time)[0][0], now
        yield self._survey.effort
        if distances.min() > self._survey.radius + self._survey.margin + (AROUND if journey else CLOSE):
            return False
        self.words = f'the vehicle is held up by "{obstacles.names[distances.argmin()]}"'
        return True
