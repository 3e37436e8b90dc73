"""Shrinks the setpoints until the speed and the tilt that they ask for are allowed."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.governor.stiffness import Answer
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.limits.surroundings import PLACE, SPEED, TILT
from hmpc_ros.planning.limits.timing import IN_HAND
from hmpc_ros.systems.goals import ACCELERATION, JERK, POSITION, VELOCITY

_FORESIGHT = 0.1, 0.4  # s ahead, where the reference's acceleration and velocity are what the vehicle now prepares
_CLIMB_SHARE = 0.7  # of the speed limit, that the height may take before the level motion gets any
_ANY_ACCELERATION = 85.0  # deg of tilt
_SETTLING, _MAX_OFFSET = 0.5, 0.3  # s and m
_MOTION = slice(POSITION.start, JERK.stop)


class Demand:
    """A wrong model needs a steady offset from its setpoint, just to stay where it is. That part is never shrunk."""

    def __init__(self, planner: Planner, gravity: float, answer: Answer) -> None:
        problem, self._gravity, self.answer = planner.problem, gravity, answer
        cost, self._times, self._margins = problem.cost, problem.times, planner.surroundings.margins[-1]
        self._max_speed = cost.max_speed if problem.has_limit("max_speed") else math.inf
        is_limited = problem.has_limit("max_tilt") and cost.max_tilt < _ANY_ACCELERATION
        self._max_tilt = math.radians(cost.max_tilt) if is_limited else math.inf
        self._soon, self._later = problem.times[:-1].searchsorted(_FORESIGHT).tolist()
        self._speed = self._acceleration = math.inf  # that are allowed: m/s, and m/s² on the level
        self._offset, self._velocity = [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]  # m and m/s
        self._allow()

    def shrink(self, setpoints: Array, position: Sequence[float], velocity: Sequence[float]) -> None:
        """`position` is where the vehicle would be at the first node, if it moved as the reference does."""
        (x, y, z), (dx, dy, dz) = position, self._offset
        centre = [x + dx, y + dy, z + dz]
        self._slow(setpoints, centre)
        self._soften(setpoints, centre, velocity)

    def forget(self) -> None:
        self._offset = [0.0, 0.0, 0.0]

    def review(
        self, setpoints: Array, position: Sequence[float], velocity: Sequence[float], elapsed: float, is_free: bool
    ) -> None:
        """With the setpoints that were planned with."""
        self._allow()
        first, answer, share = setpoints[0].tolist(), self.answer, min(elapsed / _SETTLING, 1.0)
        gains = [(answer.level, answer.level_braking)] * 2 + [(answer.vertical, answer.vertical_braking)]
        # What the limits hold back looks the same, so it is no more than the model's errors can account for.
        largest = [
            min(margin or math.inf, _MAX_OFFSET) * (is_free and elapsed > 0) for margin in self._margins[PLACE].tolist()
        ]
        for i, (closing, braking) in enumerate(gains):
            unmet = share * first[ACCELERATION][i] - (velocity[i] - self._velocity[i]) / _SETTLING
            lacking = (share * (first[VELOCITY][i] - velocity[i]) + unmet / braking) / closing
            offset = self._offset[i] + share * (first[i] - position[i] - self._offset[i]) + lacking
            self._offset[i] = min(max(offset, -largest[i]), largest[i])
        self._velocity = list(velocity)

    def _allow(self) -> None:
        speed, tilt = self._max_speed, self._max_tilt
        self._speed = min(speed - self._margins[SPEED], (1 - IN_HAND) * speed)
        if tilt < math.inf:
            self._acceleration = self._gravity * math.tan(min(tilt - self._margins[TILT], (1 - IN_HAND) * tilt))

    def _slow(self, setpoints: Array, centre: list[float]) -> None:
        (x, y, z), answer = setpoints[self._later, VELOCITY].tolist(), self.answer
        aim = setpoints[0, POSITION].tolist()
        dx, dy, dz = aim[0] - centre[0], aim[1] - centre[1], aim[2] - centre[2]
        level, climb = math.hypot(x + answer.level * dx, y + answer.level * dy), abs(z + answer.vertical * dz)
        if (speed := math.hypot(level, climb)) > self._speed:
            climbing = min(climb, self._speed * max(_CLIMB_SHARE, climb / speed))
            across = min(math.sqrt(max(self._speed**2 - climbing**2, 0)) / max(level, 1e-9), 1.0)
            _draw_toward(
                setpoints, np.vstack([centre, np.zeros((3, 3))]), (across, across, climbing / climb if climb else 1.0)
            )

    def _soften(self, setpoints: Array, centre: list[float], velocity: Sequence[float]) -> None:
        first, soon, answer = setpoints[0].tolist(), setpoints[self._soon, ACCELERATION].tolist(), self.answer
        (x, y, _), (closing, _, braking, _) = first[VELOCITY], answer
        asked = math.hypot(
            soon[0] + braking * (x + closing * (first[0] - centre[0]) - velocity[0]),
            soon[1] + braking * (y + closing * (first[1] - centre[1]) - velocity[1]),
        )
        if asked > (allowed := self._acceleration * (1 + max(soon[2], 0) / self._gravity)):
            coasting = np.zeros((len(setpoints), 4, 3))
            coasting[:, 0], coasting[:, 1] = centre + np.outer(self._times, velocity), velocity
            _draw_toward(setpoints, coasting, (allowed / asked, allowed / asked, 1.0))


def _draw_toward(setpoints: Array, motion: Array, kept: tuple[float, float, float]) -> None:
    """`motion` is a position and its three rates. `kept` is the share of the difference that stays, on each axis."""
    difference = setpoints[:, _MOTION].reshape(-1, 4, 3) - motion
    setpoints[:, _MOTION] -= (difference * np.subtract(1, kept)).reshape(len(setpoints), -1)
