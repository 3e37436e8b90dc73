"""The references that a mission makes for itself."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.easing import eased, smooth_step
from hmpc_ros.control.references import Path, Reference, Target, Waypoints
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.goals import ACCELERATION, HEADING, HEADING_RATE, JERK, POSITION, VELOCITY

_VECTORS = POSITION, VELOCITY, ACCELERATION, JERK
_EASING_IN = 1.0  # s in which a descent reaches its speed
_BRAKING = 3.5  # m/s² on average, before a descent
_LEASH = 0.45  # m that a descent may be below a vehicle which does not follow it: enough to show a contact
_JOINING_ACCELERATION = 2.0  # m/s² at most, which is 12° of tilt
_SHORTEST_JOIN, _LONGEST_JOIN = 0.6, 3.0  # s
_PEAK = 10 / math.sqrt(3)  # the smooth step's largest second derivative


class Hold(Target):
    """Stay where the vehicle is or was, however far from the origin that is."""

    def __init__(self, position: Sequence[float] | Array, heading: float) -> None:
        self.points, self.heading = np.array([position], dtype=float), heading


class Descent(Hold):
    """Brake to `position`, and go straight down without end: only contact ends a landing."""

    def __init__(
        self,
        position: Sequence[float] | Array,
        heading: float,
        speed: float,
        start: float,
        velocity: Sequence[float] = (0.0, 0.0),
    ) -> None:
        super().__init__(position, heading)
        self._speed, self.start, self._velocity = speed, start, np.array(velocity[:2])
        self.top = float(position[2])  # m, where it began

    @staticmethod
    def braking_time(velocity: Sequence[float] | Array) -> float:
        return max(math.hypot(*velocity[:2]) / _BRAKING, 1e-3)

    def stay_below(self, position: Sequence[float], above: float) -> float:
        """Follow a vehicle that is `above` m over the descent. Returns how far that is afterwards.

        On the ground, to correct a level error would tip the vehicle over. In the air, a long way down is a dive.
        """
        self.points[0, :2] = position[:2]
        self.points[0, 2] += max(above - _LEASH, 0.0)
        return min(above, _LEASH)

    def at(self, times: Array) -> Array:
        setpoints, ages, braking = super().at(times), times - self.start, self.braking_time(self._velocity)
        level, downward = eased(braking - ages, braking), eased(ages, _EASING_IN)
        for order, part in enumerate(_VECTORS):
            setpoints[:, part] -= np.column_stack(
                [np.outer((-1) ** order * level[order], self._velocity), self._speed * downward[order]]
            )
        return setpoints


class Join:
    """From rest at `origin`, smoothly into `goal`, which may move and may be replaced.

    The height has its own pace, so that a take-off toward a far goal does not skim the ground.
    """

    def __init__(self, origin: Target, goal: Path, start: float) -> None:
        self.goal, self.origin, self.start = goal, Hold(origin.points[0], origin.heading), start
        self._level, self._upward = self._pace(start, slice(0, 2)), self._pace(start, slice(2, 3))

    def postpone_level(self, place: Array, time: float) -> None:
        """The level motion begins only now, and from `place`."""
        self.origin.points[0, :2] = place[:2]
        self._level = self._pace(time, slice(0, 2))

    def is_over(self, time: float) -> bool:
        return not any(0 <= time - start < duration for start, duration in (self._level, self._upward))

    def _pace(self, start: float, axes: slice) -> tuple[float, float]:
        """The start, and the duration."""
        away = self.goal.at(start + np.array([0, _LONGEST_JOIN / 2]))[:, POSITION] - self.origin.points
        duration = math.sqrt(_PEAK * np.linalg.norm(away[:, axes], axis=1).max() / _JOINING_ACCELERATION)
        return start, min(max(duration, _SHORTEST_JOIN), _LONGEST_JOIN)

    def at(self, times: Array) -> Array:
        setpoints, origin = self.goal.at(times), self.origin
        level, upward = (smooth_step(times - start, duration) for start, duration in (self._level, self._upward))
        shares = np.stack([level, level, upward], axis=2)
        away = np.array([setpoints[:, part] for part in _VECTORS])
        away[0] -= origin.points
        for order, part in enumerate(_VECTORS):  # Leibniz's rule
            setpoints[:, part] = sum(math.comb(order, k) * shares[k] * away[order - k] for k in range(order + 1))
        setpoints[:, POSITION] += origin.points
        turn = setpoints[:, HEADING] - origin.heading
        turn -= math.tau * round(turn[0] / math.tau)
        setpoints[:, HEADING_RATE] = level[0] * setpoints[:, HEADING_RATE] + level[1] * turn
        setpoints[:, HEADING] = origin.heading + level[0] * turn
        return setpoints


class Moved:
    """A trajectory in the estimator's new frame."""

    def __init__(self, reference: Reference, shift: FrameShift) -> None:
        if isinstance(reference, Moved):
            shift, reference = reference._shift.then(shift), reference._reference
        self._reference: Reference = reference
        self._shift: FrameShift = shift
        self.points, self.start = shift.moved(reference.points), getattr(reference, "start", 0.0)

    @property
    def waypoints(self) -> Waypoints:
        times, positions, *rates, headings = self._reference.waypoints
        velocities, accelerations = (None if part is None else self._shift.turned(part) for part in rates)
        headings = self._shift.turn + (np.zeros(len(times)) if headings is None else headings)
        return Waypoints(times, self._shift.moved(positions), velocities, accelerations, headings)

    def at(self, times: Array) -> Array:
        setpoints = self._reference.at(times)
        for part in _VECTORS:
            setpoints[:, part] = self._shift.turned(setpoints[:, part])
        setpoints[:, POSITION] += self._shift.offset
        setpoints[:, HEADING] += self._shift.turn
        return setpoints


def moved(reference: Reference, shift: FrameShift) -> Reference:
    if isinstance(reference, Target):
        return Hold(shift.moved(reference.points[0]), reference.heading + shift.turn)
    return Moved(reference, shift)
