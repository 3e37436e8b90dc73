"""The gentle way to the goal, after a take-off, a handover or a restart."""

import math

import numpy as np

from hmpc_ros.control.manoeuvres import Hold, Join
from hmpc_ros.control.references import Path, Target
from hmpc_ros.control.situation import Situation

_LEASH = 0.25  # m that a vehicle which does not answer may be from its anchor
_YIELDING = np.array([0.4, 0.4, 2.0])  # s in which the anchor follows it, along x, y and z
_BRAKING = 0.15  # s of its velocity that a point lies ahead, at which the planner brakes gently
_JUST_BEGUN = 0.1  # s
_SAG = 0.05  # m
_FIRST_MODEL = 1.0  # s after a handover, within which the learner's first model comes


class Approach:
    def __init__(self) -> None:
        self.anchor: Hold | None = None  # where a vehicle that is not free is told to stay
        self._join: Join | None = None
        self._taken_over = -math.inf

    def path(self, goal: Path) -> Path:
        if self._join:
            self._join.goal = goal
        return self.anchor or self._join or goal

    def is_over(self, time: float) -> bool:
        if self._join and self._join.is_over(time):
            self._join = None
        return not (self.anchor or self._join)

    def is_held_under(self, floor: float) -> bool:
        """Whether the vehicle is not free, or is being eased up from below this height."""
        return bool(self.anchor or (self._join and self._join.origin.points[0, 2] < floor))

    def wait_at(self, anchor: Hold | None) -> None:
        self.anchor, self._join = anchor, None

    def stand_by(self, now: Situation) -> None:
        """Ask for little, so that the vehicle is not thrown about when it begins to obey.

        It is still a hold, in case the vehicle obeys after all.
        """
        away = np.zeros(3) if self.anchor is None or now.is_disengaged else self.anchor.points[0] - now.position
        away = (away * np.exp(-now.elapsed / _YIELDING)).clip(-_LEASH, _LEASH)
        self.wait_at(Hold(now.position + away, now.heading))

    def stay_with(self, now: Situation) -> None:
        """On the ground, only the estimate moves. The height follows slowly, so that being carried off shows."""
        assert self.anchor is not None
        below = (now.position[2] - self.anchor.points[0, 2]) * math.exp(-now.elapsed / _YIELDING[2])
        self.wait_at(Hold(np.subtract(now.position, (0, 0, below)), now.heading))

    def set_out(self, origin: Target, goal: Path, time: float) -> None:
        self._taken_over = time if origin is self.anchor else -math.inf
        self.anchor, self._join = None, Join(origin, goal, time)

    def divert(self, path: Path, time: float) -> None:
        """The way to the goal is blocked. `path` starts from the present motion, so only a lift-off is still eased."""
        if self._join and 0 <= time - self._join.start < _JUST_BEGUN:
            self._join = Join(self._join.origin, path, time)
        else:
            self._join = None

    def let_slide(self, now: Situation) -> None:
        """Until it is clear of the ground, a vehicle cannot correct a level error, and would only store up a swing."""
        if self._join:
            self._join.postpone_level(np.add(now.position, _BRAKING * np.array(now.velocity)), now.time)

    def begin_again(self, now: Situation) -> None:
        """From where the vehicle is."""
        if self._join:
            self.set_out(now.here, self._join.goal, now.time)
        elif self.anchor:
            self.anchor = now.here

    def note_new_model(self, now: Situation) -> None:
        """The first one after a handover would undo the vehicle's sag at a stroke."""
        if self._join and 0 <= now.time - self._taken_over < _FIRST_MODEL:
            if math.dist(self._join.at(np.array([now.time]))[0, :3], now.position) > _SAG:
                self.begin_again(now)
            self._taken_over = -math.inf
