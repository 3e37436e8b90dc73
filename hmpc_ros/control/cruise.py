"""Tells a cruise: free, gentle flight along the goal itself, in the open, with nothing in doubt."""

import math

from hmpc_ros.arrays import Array
from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.control.references import Target, Trajectory
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.problem import Problem
from hmpc_ros.sensing.contact import Contact
from hmpc_ros.sensing.freedom import Freedom
from hmpc_ros.systems.goals import ACCELERATION, VELOCITY

_SETTLING = 1.0  # s of such flight, before it counts
_NEAR_LIMIT, _STEEP = 0.75, 60.0  # of cost.max_tilt and cost.max_speed; and deg, at most
_ASTRAY = 0.1  # m of error. Under limits that are tighter than the default ones, less in proportion.


class Cruise:
    """It begins slowly, and ends at the first state that speaks against it."""

    def __init__(self, mission: Mission, freedom: Freedom, problem: Problem) -> None:
        self._mission, self._freedom, cost, usual = mission, freedom, problem.cost, CostSettings()
        self._tilt, self._speed = math.radians(min(_STEEP, _NEAR_LIMIT * cost.max_tilt)), _NEAR_LIMIT * cost.max_speed
        self._gravity = problem.system.airframe.gravity if problem.system.airframe else None
        self._astray = _ASTRAY * min(cost.max_tilt / usual.max_tilt, cost.max_speed / usual.max_speed, 1.0)
        self.end()

    def end(self) -> None:
        self.is_on, self._goal, self._since = False, -1, math.inf  # a `Goal.count`; s

    def survives(self, error: float) -> bool:
        """The quick look at each state. Whatever befalls the vehicle soon shows in its error."""
        mission = self._mission
        is_ours = mission.mode is Mode.FLYING and self._freedom.engaged is not False
        return is_ours and mission.goal.count == self._goal and error < self._astray

    def review(self, time: float, setpoints: Array, contact: Contact | None, is_busy: bool) -> None:
        """The closer look, also along the last plan's `setpoints`.

        `is_busy` says that something else is being followed from state to state.
        """
        goal, freedom = self._mission.goal, self._freedom
        is_direct = isinstance(goal.reference, Target | Trajectory) and self._mission.path is goal.reference
        is_plain = (
            is_direct and self._goal == goal.count and freedom.seems_free and not (is_busy or freedom.wants_probe)
        )
        is_plain = is_plain and not (contact and (contact.crash or contact.tilt > self._tilt))
        self._since, self._goal = min(self._since, time) if is_plain else math.inf, goal.count
        self.is_on = time - self._since >= _SETTLING
        if self.is_on and not self._are_gentle(setpoints):
            self.end()

    def _are_gentle(self, setpoints: Array) -> bool:
        rows = setpoints.tolist()
        if max(math.hypot(*row[VELOCITY]) for row in rows) > self._speed:
            return False
        if (gravity := self._gravity) is None:
            return True
        return all(
            math.atan2(math.hypot(x, y), gravity + z) < self._tilt for x, y, z in (row[ACCELERATION] for row in rows)
        )
