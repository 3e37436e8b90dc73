"""Gives the planner the fence, and tells the mission of a limit that no plan keeps."""

import math

from hmpc_ros.control.mission import Mission
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.planning.interface import Planner

_PERIOD = 0.1  # s between looks at the plan


class Lookout:
    def __init__(self, planner: Planner, mission: Mission, settings: SafetySettings) -> None:
        self._planner, self._mission = planner, mission
        self._looked = -math.inf
        planner.surroundings.radius = settings.radius
        planner.surroundings.fence[:] = settings.fence_min, settings.fence_max

    def review(self, time: float) -> None:
        mission = self._mission
        is_flying = mission.in_flight and mission.is_airborne
        self._planner.surroundings.fence[:] = mission.navigator.fence
        if self._planner.problem.system.airframe and not is_flying:  # the ground may lie below the fence
            self._planner.surroundings.fence[0, 2] = -math.inf
        if is_flying and abs(time - self._looked) > _PERIOD - 1e-6:
            self._looked = time
            if breach := self._planner.breach():
                mission.fault(str(breach))
