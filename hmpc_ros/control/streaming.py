"""A path that comes one point at a time, as trajectory samplers and joysticks send it."""

from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Target, Waypoints, check_waypoints
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.systems.goals import ACCELERATION, JERK, POSITION, VELOCITY

MAX_GAP = 0.3  # s between two points of one stream
_MISSED, _MIN_LIFE = 3, 0.08  # a stream ends once so many points are overdue, and so many s have passed
_BASELINE = 0.035  # s; over less, the jitter of the stamps would swamp a difference of velocities
_MARGIN = 0.4  # m
_SLOW = 0.3  # m/s, under which a velocity's direction means little


class MovingPoint(Target):
    """A streamed point, carried on over the planner's horizon in a coordinated turn.

    At a constant acceleration instead, a circle of 1 m at 1.5 m/s is missed by 8 cm. The sender may stop at any
    moment, so the point is never carried nearer to the fence or the ground than _MARGIN.
    """

    def __init__(self, point: Waypoints, time: float, safety: SafetySettings, expires: float = np.inf) -> None:
        assert point.velocities is not None and point.accelerations is not None
        super().__init__(point.positions[0], 0.0 if point.headings is None else point.headings[0])
        self.waypoint, self.time, self._expires = point, time, expires
        lowest = np.maximum(safety.fence_min, (-np.inf, -np.inf, safety.ground))
        self._low = np.minimum(lowest + _MARGIN, self.points[0])
        self._high = np.maximum(np.subtract(safety.fence_max, _MARGIN), self.points[0])
        velocity, acceleration = point.velocities[0], point.accelerations[0]
        turn, along = _turn(velocity, acceleration)
        self._rate = max(float(np.linalg.norm(turn)), 1e-3)  # rad/s
        self._basis = np.array([velocity, (acceleration - along) / self._rate, along])

    def at(self, times: Array) -> Array:
        setpoints, ahead, rate = super().at(times), times - self.time, self._rate
        sin, cos, one = np.sin(rate * ahead), np.cos(rate * ahead), np.ones(len(times))
        for columns, weights in (
            (POSITION, (sin / rate, (1 - cos) / rate, ahead**2 / 2)),
            (VELOCITY, (cos, sin, ahead)),
            (ACCELERATION, (-rate * sin, rate * cos, one)),
            (JERK, (-(rate**2) * cos, -(rate**2) * sin, 0 * one)),
        ):
            setpoints[:, columns] += np.array(weights).T @ self._basis
        positions = setpoints[:, POSITION]
        setpoints[:, VELOCITY.start : JERK.stop] *= np.tile((self._low <= positions) & (positions <= self._high), 3)
        positions.clip(self._low, self._high, out=positions)
        return setpoints

    def has_expired(self, now: float) -> bool:
        return not self._expires - MAX_GAP - 1e-9 <= now <= self._expires


def _turn(velocity: Array, acceleration: Array) -> tuple[Array, Array]:
    """The rate at which the velocity turns, in rad/s, and the acceleration that this leaves. For one or for rows."""
    turn = np.cross(velocity, acceleration) / np.maximum((velocity**2).sum(axis=-1, keepdims=True), _SLOW**2)
    return turn, acceleration - np.cross(turn, velocity)


class PointStream:
    """Tells a stream from a lone point, which is a place to stop at. Times are those of the states."""

    def __init__(self, safety: SafetySettings) -> None:
        self._safety, self._heard = safety, -np.inf
        self._last: Array = np.full(6, np.nan)  # position and velocity
        self._moving: MovingPoint | None = None
        self._velocities: deque[tuple[float, Array]] = deque(maxlen=4)

    def add(self, point: Waypoints, start: float, now: float) -> MovingPoint | None:
        """`point` is a trajectory of one point, with a velocity. It moves if it continues a stream."""
        assert point.velocities is not None
        check_waypoints(point)
        sample, gap = np.append(point.positions, point.velocities), now - self._heard
        if (sample == self._last).all():  # a sender may publish faster than it updates
            return None if self._moving is None or self._moving.has_expired(now) else self._moving
        # Samplers count time_from_start from the start of their whole path, and stamp each message anew.
        time = next((time for time in (start + point.times[0], start) if abs(time - now) < MAX_GAP), now)
        if not 0 <= gap <= MAX_GAP:
            self._velocities.clear()
        moves = bool(self._velocities) and (sample[:3] != self._last[:3]).any()
        self._heard, self._last, self._moving = now, sample, None
        if not self._velocities or time - self._velocities[-1][0] > _BASELINE:
            self._velocities.append((time, sample[3:]))
        if moves:
            if point.accelerations is None or not point.accelerations.any():
                point = point._replace(accelerations=self._acceleration(sample[3:])[None])
            expires = now + min(max(_MISSED * gap, _MIN_LIFE), MAX_GAP)
            self._moving = MovingPoint(point._replace(times=np.zeros(1)), time, self._safety, expires)
        return self._moving

    def _acceleration(self, velocity: Array) -> Array:
        """The median of three differences, so that a step in the velocity is not taken for a lasting push."""
        if len(self._velocities) < 4:
            return np.zeros(3)
        times, velocities = map(np.array, zip(*self._velocities, strict=True))
        differences = np.diff(velocities, axis=0) / np.diff(times)[:, None]
        # A turn's rate is still true now, where its acceleration has turned on since.
        turn, along = np.sort(_turn((velocities[1:] + velocities[:-1]) / 2, differences), axis=1)[:, 1]
        return np.cross(turn, velocity) + along
