"""Decides which walls and limits the planner holds, and tells the mission of one that cannot be kept."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.limits.breaches import FENCE_NAME, FLOOR_NAME

_PERIOD = 0.1  # s between looks at the plan
_AROUND_LANDING = 0.6  # m, which is more than any margin
_OUTSIDE = 0.3  # m beyond a face of the fence. From there, the mission's goal leads back, round what is in the way.
_LEANING, _BLOWN = 0.7, 1.5  # share of the tilt limit; m by which the error grows meanwhile, before that is reported


class Lookout:
    """A vehicle on the ground, or in other hands, is not steered by walls: it would tip over, or be thrown about.

    Nothing but an obstacle may hold up a landing, which would take that for the ground.
    One that has overturned is held by no wall: to right itself it must thrust toward the floor.
    """

    def __init__(self, planner: Planner, mission: Mission, settings: SafetySettings) -> None:
        problem = planner.problem
        self._planner, self._mission, self._flies = planner, mission, problem.system.airframe is not None
        self._fence, self._looked = np.array([settings.fence_min, settings.fence_max]), -math.inf
        self._is_beyond = np.zeros((2, 3), bool)  # of each face
        self._steep = _LEANING * math.radians(problem.cost.max_tilt) if problem.has_limit("max_tilt") else math.inf
        self._least_error = math.inf  # m, since it began to lean steeply
        self._phase: tuple[object, ...] = ()
        self._is_overturned = False
        planner.surroundings.radius = settings.radius
        self._place_walls()

    def review(self, time: float, position: Sequence[float], tilt: float, error: float) -> None:
        """`error` is the distance from the goal."""
        mission, is_due = self._mission, abs(time - self._looked) > _PERIOD - 1e-6
        if is_due:
            self._looked, beyond = time, (self._fence - position) * [[1], [-1]]
            self._is_beyond = beyond > np.where(self._is_beyond, 0, _OUTSIDE)
        self._is_overturned = tilt > math.pi / 2 and self._planner.is_overturned()
        self._place_walls()
        self._least_error = min(self._least_error, error) if tilt > self._steep else math.inf
        if not (is_due and mission.in_flight and mission.is_airborne):
            return
        breach = self._planner.breach()
        # One that is on its way back inside has said so, or climbs from the ground.
        if breach and (breach.ahead > _PERIOD or breach.name not in (FLOOR_NAME, FENCE_NAME)):
            mission.fault(str(breach))
        elif error > self._least_error + _BLOWN:
            mission.fault("at cost.max_tilt, the vehicle falls ever further from its goal")

    def _place_walls(self) -> None:
        mission, around = self._mission, self._planner.surroundings
        around.has_floor = not self._is_overturned
        is_free = (mission.is_clear_of_ground and not self._is_overturned) or not self._flies
        descent = mission.reference if mission.mode is Mode.LANDING else None
        if (phase := (is_free, mission.in_flight, descent, self._is_beyond.tobytes())) == self._phase:
            return
        self._phase, around.avoids = phase, is_free
        self._planner.lift_task(not is_free or descent is not None)
        around.fence[:] = np.where(self._is_beyond | (not is_free), [[-math.inf], [math.inf]], self._fence)
        if descent:  # it lands where it is, inside or not
            around.fence[0] = np.minimum(around.fence[0], descent.points[0] - _AROUND_LANDING)
            around.fence[1] = np.maximum(around.fence[1], descent.points[0] + _AROUND_LANDING)
        if self._flies and not mission.in_flight:  # the ground may lie below the fence
            around.fence[0, 2] = -math.inf
