"""All the obstacles that a controller knows of, which it hands to its planner."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import TIME, VELOCITY, Bodies, shift_frame
from hmpc_ros.control.obstacles.tracks import Sightings, Tracks
from hmpc_ros.planning.limits.obstacles import MAX_OBSTACLES, NO_OBSTACLES
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.sensing.frames import FrameShift

_OTHER_CLOCK = 3600.0  # s; states that come so much later are on another clock, and were not merely missed
_LATE = 0.5  # s by which time may step back on the same clock


class KnownObstacles:
    """Times are on the states' clock. What has changed reaches the planner at the next `advance`."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings, surroundings.obstacles = surroundings, NO_OBSTACLES
        self.given = self.bodies = Bodies.of(())  # those of the settings; all that the planner has
        self.sighted, self._neighbours = Tracks(), Tracks()
        self.time, self.has_begun = 0.0, False
        self._valid_until = math.inf

    def __len__(self) -> int:
        return len(self.given.names) + len(self.sighted) + len(self._neighbours)

    def give(self, given: Bodies) -> None:
        """In place of those of the settings. They stand still until the flight begins."""
        self.given, self._valid_until = Bodies(given.names, given.rows.copy()), -math.inf
        self.advance(self.time)

    def begin(self, time: float) -> None:
        self.advance(time)
        self.has_begun = True
        self._hand_over()

    def sight(self, seen: Sightings) -> int:
        """Returns how many of them there was no room for."""
        self._valid_until = -math.inf
        return self.sighted.sight(seen, self.time, MAX_OBSTACLES - len(self.given.names))

    def sight_neighbours(self, seen: Sightings) -> None:
        self._valid_until = -math.inf
        self._neighbours.sight(seen, self.time, MAX_OBSTACLES)

    def forget(self, names: set[str]) -> None:
        if names:
            self.sighted.keep(np.array([name not in names for name in self.sighted.names], dtype=bool))
            self._valid_until = -math.inf

    def shift(self, shift: FrameShift) -> None:
        """The estimator's frame has changed. They stay where they physically are."""
        shift_frame(self.given.rows, shift)
        self.sighted.shift(shift)
        self._neighbours.shift(shift)
        self._hand_over()

    def advance(self, time: float) -> None:
        step, self.time = time - self.time, time
        if is_new_clock := not -_LATE < step < _OTHER_CLOCK:
            self.sighted.shift_clock(step)
            self._neighbours.shift_clock(step)
        if is_new_clock or not self.has_begun:
            self.given.rows[:, TIME] += step
            if is_new_clock or self.given.rows[:, VELOCITY].any():
                self._valid_until = -math.inf
        if time >= self._valid_until:
            self._hand_over()

    def clearance(self, position: Array) -> float:
        """m from `position` to the nearest one's surface, now."""
        return self.bodies.clearance(position, self.time)

    def _hand_over(self) -> None:
        self.sighted.expire(self.time)
        (sighted, first), (vehicles, second) = self.sighted.at(self.time), self._neighbours.at(self.time)
        self._valid_until, names = min(first, second), [*vehicles.names, *self.given.names, *sighted.names]
        rows = np.vstack([vehicles.rows, self.given.rows, sighted.rows])
        self.bodies = Bodies(names, rows)
        self._surroundings.obstacles = self.bodies.as_obstacles(self.time) if names else NO_OBSTACLES
