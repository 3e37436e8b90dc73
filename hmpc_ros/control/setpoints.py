"""What each plan is to follow: the mission's path, less the estimate's drift, and drawn in to what is gentle."""

from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.gentleness import Gentleness
from hmpc_ros.control.lookahead import Lookahead
from hmpc_ros.control.mission import Mission
from hmpc_ros.control.references import Path, Target, Trajectory
from hmpc_ros.planning.interface import Planner
from hmpc_ros.sensing.screen import StateScreen
from hmpc_ros.systems.goals import POSITION, VELOCITY


class Setpoints:
    def __init__(self, planner: Planner, mission: Mission, screen: StateScreen, gentleness: Gentleness) -> None:
        self._planner, self._mission, self._screen, self._gentleness = planner, mission, screen, gentleness
        self._times, self._lookahead = planner.problem.times, Lookahead(planner.problem.times)
        self._fixed_axes = np.flatnonzero(~planner.problem.system.free_axes).tolist()
        self._cruised: Path | None = None  # a new goal may come between a review and the next state
        self._aim = [0.0, 0.0, 0.0]  # m, where the path is now

    def prepare(self, path: Path, start: float, period: float | None) -> list[float]:
        """For a plan that is expected to begin at `start`; and with a `period`, for some after it.

        Returns where the goal is now, in m.
        """
        lookahead, now, goal = self._lookahead, self._screen.time, self._mission.reference
        period = period if path is goal and isinstance(goal, Target | Trajectory) else None  # any other may change
        self._cruised = None if period is None else path
        if period is None or not (lookahead.covers(path, start + period) and lookahead.knows_aim(start, now)):
            self._sample(path, start, period)
        self._aim = self._on_free_axes(lookahead.aim(start))
        if goal is None or path is goal:
            return self._aim
        return self._on_free_axes(goal.at(np.array([now]))[0, POSITION].tolist())

    def of_plan(self, start: float, velocity: Sequence[float], drift: Array | None, is_cruising: bool) -> Array:
        """`velocity` is the vehicle's, and `drift` its estimate's: both in m/s, in the world frame."""
        path, screen = self._mission.path, self._screen
        assert path is not None
        if not self._lookahead.covers(path, start):
            self._sample(path, start, None)
            self._aim = self._on_free_axes(self._lookahead.aim(start))
        setpoints = self._lookahead.setpoints(start)
        if is_cruising and path is self._cruised:
            return self._gentleness.kept_clear(setpoints)
        if drift is not None and self._mission.is_airborne:
            setpoints[:, POSITION] -= (start - screen.time + self._times)[:, None] * drift
            setpoints[:, VELOCITY] -= drift
        (x, y, z), (aim_x, aim_y, aim_z) = screen.position, self._aim
        return self._gentleness.drawn_in(screen.time, setpoints, [aim_x - x, aim_y - y, aim_z - z], velocity)

    def _sample(self, path: Path, start: float, period: float | None) -> None:
        heights = self._lookahead.sample(path, start, self._screen.time, period)
        self._planner.surroundings.lowest_goal = self._mission.lowest_goal(start + self._times, path, heights.ravel())

    def _on_free_axes(self, place: list[float]) -> list[float]:
        for axis in self._fixed_axes:
            place[axis] = self._screen.position[axis]
        return place
