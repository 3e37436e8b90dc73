"""A timed path that can be slowed, to stop on it or to wait, and left for a moment, to let something pass."""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Trajectory, Waypoints
from hmpc_ros.control.routing.swerve import Swerve
from hmpc_ros.systems.goals import ACCELERATION, HEADING, HEADING_RATE, JERK, POSITION, VELOCITY

_QUICKEST = 0.3  # s in which the pace may go from 0 to 1
_LOOKS = np.linspace(0, 1, 5)  # s ahead, over which the speed is taken that a change of pace must deal with
_RUN_OUT = 1.0  # s of a straight run beyond the braking time, so that it can brake late


class Route:
    """`progress` is the time on the path's own clock, and `pace` is that clock's rate, from 0 to 1."""

    def __init__(self, waypoints: Waypoints, start: float, braking: float) -> None:
        self._trajectory, self.braking = Trajectory(waypoints), braking  # m/s²
        self.duration, self.heading = self._trajectory.end, 0.0
        self.is_halted = False  # for good
        self.swerve: Swerve | None = None
        # The pace goes linearly from the first to the last, from a time and a progress on, and for so long.
        self._time, self._progress, self._first, self._last, self._span = start, 0.0, 1.0, 1.0, _QUICKEST

    @classmethod
    def straight_on(cls, position: Array, velocity: Array, start: float, braking: float) -> "Route":
        """The present motion, for `halt` to end."""
        times = np.array([0.0, np.linalg.norm(velocity) / braking + _RUN_OUT])
        run = Waypoints(times, position + times[:, None] * velocity, np.tile(velocity, (2, 1)), np.zeros((2, 3)))
        return cls(run, start, braking)

    def places(self, progress: Array) -> Array:
        return self._trajectory.at(progress)[:, POSITION]

    def progress(self, times: Array | float, pace: float | None = None) -> Array:
        """With `pace`, as if that had been set at the first of the times."""
        ages = np.asarray(times) - self._time
        if pace is None:
            return self._progress + _covered(ages, self._first, self._last, self._span)
        start = np.ravel(times)[0]
        first = float(self.pace(start))
        return self.progress(start) + _covered(times - start, first, pace, abs(pace - first) * self._swing(start))

    def pace(self, times: Array | float) -> Array:
        return self._first + (self._last - self._first) * np.clip((times - self._time) / self._span, 0, 1)

    def set_pace(self, pace: float, time: float) -> None:
        if pace != self._last or pace == 0 < self._time - time:
            progress, first = float(self.progress(time)), float(self.pace(time))
            span = max(abs(pace - first) * self._swing(time), 1e-6)
            self._time, self._progress, self._first, self._last, self._span = time, progress, first, pace, span

    def halt(self, time: float, free: float, patience: float) -> None:
        """Go on for up to `patience` s, but be at rest within `free` s of progress if that can be done."""
        braking = self.pace(time) ** 2 * self._swing(time) / 2
        self.set_pace(0.0, time + (0.0 if self.is_halted else float(np.clip(free - braking, 0, patience))))
        self.is_halted = True

    @property
    def last_progress(self) -> float:
        """Where it comes to rest."""
        return min(self._progress + self._first * self._span / 2, self.duration) if self.is_halted else self.duration

    def is_over(self, time: float) -> bool:
        return bool(self.progress(time) >= self.last_progress - 1e-9) and not (self.swerve and time <= self.swerve.end)

    def at(self, times: Array) -> Array:
        setpoints, pace = self._trajectory.at(self.progress(times)), self.pace(times)[:, None]
        is_changing = (times >= self._time) & (times < self._time + self._span)
        change = is_changing[:, None] * (self._last - self._first) / self._span
        setpoints[:, JERK] = pace**3 * setpoints[:, JERK] + 3 * pace * change * setpoints[:, ACCELERATION]
        setpoints[:, ACCELERATION] = pace**2 * setpoints[:, ACCELERATION] + change * setpoints[:, VELOCITY]
        setpoints[:, VELOCITY] *= pace
        if self.swerve:
            setpoints[:, : JERK.stop] += np.hstack(list(self.swerve.at(times)))
        setpoints[:, HEADING], setpoints[:, HEADING_RATE] = self.heading, 0.0
        return setpoints

    def _swing(self, time: float) -> float:
        """s in which the pace may change by 1."""
        velocities = self._trajectory.at(self.progress(time) + _LOOKS)[:, VELOCITY]
        return max(float(np.linalg.norm(velocities, axis=1).max()) / self.braking, _QUICKEST)


def _covered(ages: Array, first: float, last: float, span: float) -> Array:
    changing = np.clip(ages, 0, span)
    return first * ages + (last - first) * (changing**2 / (2 * max(span, 1e-6)) + np.maximum(ages - span, 0))
