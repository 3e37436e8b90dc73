"""Tells a cruise: free, gentle flight along the goal itself, in the open, with nothing in doubt."""

import math

from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.control.references import Target, Trajectory
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.sensing.contact import Contact
from hmpc_ros.sensing.freedom import Freedom

_SETTLING = 1.0  # s of such flight, before it counts
_STEEP, _ASTRAY = 60.0, 0.5  # deg of tilt; m of error
_NEAR_LIMIT = 0.75  # of cost.max_tilt or cost.max_speed


class Cruise:
    """It begins slowly, and ends at the first state that speaks against it."""

    def __init__(self, mission: Mission, freedom: Freedom, cost: CostSettings) -> None:
        self._mission, self._freedom = mission, freedom
        self._tilt, self._speed = math.radians(min(_STEEP, _NEAR_LIMIT * cost.max_tilt)), _NEAR_LIMIT * cost.max_speed
        self.end()

    def end(self) -> None:
        self.is_on, self._goal, self._since = False, -1, math.inf  # a `Goal.count`; s

    def survives(self, error: float, contact: Contact | None) -> bool:
        """The quick look at each state."""
        return (
            self._mission.mode is Mode.FLYING
            and self._mission.goal.count == self._goal
            and error < _ASTRAY
            and self._freedom.engaged is not False
            and not (
                contact and (contact.crash or contact.tilt > self._tilt or math.hypot(*contact.velocity) > self._speed)
            )
        )

    def review(self, time: float, is_busy: bool) -> None:
        """The closer look. `is_busy` says that something else is being followed from state to state."""
        goal, freedom = self._mission.goal, self._freedom
        is_direct = isinstance(goal.reference, Target | Trajectory) and self._mission.path is goal.reference
        is_plain = is_direct and freedom.seems_free and not (is_busy or freedom.wants_probe)
        self._since = min(self._since, time) if is_plain and self._goal == goal.count else math.inf
        self.is_on, self._goal = time - self._since >= _SETTLING, goal.count
