"""Gives the planner the fence, and tells the mission of a limit that no plan keeps."""

import math

import numpy as np

from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.planning.interface import Planner

_PERIOD = 0.1  # s between looks at the plan
_AROUND_LANDING = 0.6  # m, which is more than any margin


class Lookout:
    """A vehicle on the ground, or in other hands, is not steered by walls: it would tip over, or be thrown about."""

    def __init__(self, planner: Planner, mission: Mission, settings: SafetySettings) -> None:
        self._planner, self._mission, self._flies = planner, mission, planner.problem.system.airframe is not None
        self._fence, self._looked = np.array([settings.fence_min, settings.fence_max]), -math.inf
        self._placed: tuple[object, ...] = ()
        planner.surroundings.radius = settings.radius
        self._place_walls()

    def review(self, time: float) -> None:
        mission = self._mission
        self._place_walls()
        if mission.in_flight and mission.is_airborne and abs(time - self._looked) > _PERIOD - 1e-6:
            self._looked = time
            if breach := self._planner.breach():
                mission.fault(str(breach))

    def _place_walls(self) -> None:
        mission, around = self._mission, self._planner.surroundings
        is_free = mission.is_clear_of_ground or not self._flies
        descent = mission.reference if mission.mode is Mode.LANDING else None
        if (placed := (is_free, mission.in_flight, descent)) == self._placed:
            return
        self._placed, around.avoids = placed, is_free
        around.fence[:] = self._fence if is_free else [[-math.inf], [math.inf]]
        if descent:  # it lands where it is, inside or not
            around.fence[0] = np.minimum(around.fence[0], descent.points[0] - _AROUND_LANDING)
            around.fence[1] = np.maximum(around.fence[1], descent.points[0] + _AROUND_LANDING)
        if self._flies and not mission.in_flight:  # the ground may lie below the fence
            around.fence[0, 2] = -math.inf
