"""Sends a landing to a free place when an obstacle is below it."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.routing.hindrance import Hindrance
from hmpc_ros.control.routing.pilot import Pilot
from hmpc_ros.control.routing.space import Space
from hmpc_ros.control.routing.survey import CLOSE, UNDERFOOT, Survey
from hmpc_ros.control.routing.vertical import FURTHEST_SITE, landing_site
from hmpc_ros.control.work import Work

_BELOW = 2.0  # m that are watched under a landing, once it has passed the known ground
_DIVERSIONS, _LONGEST_DIVERSION = 4, 30.0  # of one landing; s


class Diversion:
    def __init__(self, survey: Survey, pilot: Pilot, hindrance: Hindrance) -> None:
        self._survey, self._pilot, self._hindrance = survey, pilot, hindrance
        self._diversions, self._diverted = 0, -math.inf  # how many; s

    def reset(self) -> None:
        """For another landing."""
        self._diversions = 0
        self._survey.forget_landing()

    def watch(self, space: Space, aim: Array) -> Work[None]:
        survey, pilot = self._survey, self._pilot
        now, journey = survey.now, pilot.journey
        if journey and pilot.site is not None:
            if journey.is_short or abs(now.time - self._diverted) > _LONGEST_DIVERSION:
                pilot.drop()
                self._diversions = _DIVERSIONS
            elif journey.is_over and math.dist(now.position[:2], pilot.site[:2]) < CLOSE / 2 + survey.margin:
                pilot.drop()
            else:
                yield from pilot.watch(journey, space, pilot.site)
            return
        top = np.append(aim[:2], now.position[2])
        ground = survey.ground if top[2] > survey.ground - UNDERFOOT else top[2] - _BELOW
        blockage = yield from space.blockage(top, np.append(top[:2], min(ground, top[2])))
        if blockage is None:
            return
        may_divert = self._diversions < _DIVERSIONS and not survey.lands_on_obstacle
        site = (yield from landing_site(space, top, ground)) if may_divert else None
        if site is None:
            survey.land_on(blockage)
            self._hindrance.words = (
                f'"{blockage.name}" is below, and no free place can be reached within {FURTHEST_SITE:.0f} m, '
                "so the vehicle lands on it"
            )
        else:
            pilot.site, self._diversions, self._diverted = site, self._diversions + 1, now.time
            pilot.seek(space, site, blockage._replace(distance=0.0))
            self._hindrance.words = f'"{blockage.name}" is below, so the vehicle lands beside it'
