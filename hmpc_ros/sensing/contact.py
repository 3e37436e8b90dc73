"""What a flying body's motion alone says of the ground, at whatever height that is."""

import math
from collections import deque
from collections.abc import Sequence

from hmpc_ros.arrays import Array
from hmpc_ros.systems.multirotor.airframe import Airframe
from hmpc_ros.systems.rotations import to_world, uprightness

_AT_REST, _REST_TIME = 0.12, 0.08  # m/s; s of the low pass that takes the sensors' noise out of that
_WANDERING, _NOT_TURNING = 0.45, 0.05  # m/s that an estimate may show at rest, while the gyro shows under these rad/s
_QUICK_TIME = 0.02  # s, of a low pass that is quick enough to see a lift-off
_LOOK_BACK = 0.06  # s over which an acceleration is taken
_FALLING = 0.6  # of gravity
_OVERTURNED = math.radians(60)  # tilted so, a free body gains over 8 m/s each second
_SLIDING, _LYING = 0.5, 0.3  # m/s; s
_IMPACT = 2.5  # m/s of descent, lost within _LOOK_BACK. No rotor brakes like that, and no landing is so hard


def _blend(old: Sequence[float], new: Sequence[float], kept: float) -> list[float]:
    x, y, z = new
    return [x + kept * (old[0] - x), y + kept * (old[1] - y), z + kept * (old[2] - z)]


class Contact:
    def __init__(self, airframe: Airframe) -> None:
        self._airframe = airframe
        self.tilt = 0.0  # rad
        self.velocity = [0.0, 0.0, 0.0]  # m/s, world frame
        self.resting: float | None = None  # s for which it has been at rest
        self.is_falling = False
        self.crash = ""  # how it has crashed, while the motion shows that
        self._untaken: tuple[str, float] | None = None  # the last crash, and the height of its ground in m
        self._height = self._bottom = 0.0  # m: now, and the least of late
        self._moving = self._turning = self.velocity  # that and the body rates, through a slower low pass
        self._lying = 0.0  # s
        self._recent: deque[tuple[float, float, float]] = deque()  # time, height and climb, over 3 × _LOOK_BACK

    def clear(self) -> None:
        """The next state does not continue the last."""
        self._recent.clear()
        self._untaken = None

    def take_crash(self) -> tuple[str, float]:
        """How it has crashed, now or since the last call; and the m that it has risen again. It shows only briefly."""
        (crash, bottom), self._untaken = self._untaken or (self.crash, self._bottom), None
        return crash, self._height - bottom if crash else 0.0

    def add(self, time: float, state: Array) -> None:
        _, _, height, w, x, y, z, forward, left, upward, *rates = self._airframe.to_rigid_body(state).tolist()
        up, velocity = uprightness(x, y), to_world(w, x, y, z, forward, left, upward)
        elapsed, climb = time - self._recent[-1][0] if self._recent else 0.0, velocity[2]
        slow, quick = (math.exp(-elapsed / _REST_TIME), math.exp(-elapsed / _QUICK_TIME)) if elapsed > 0 else (0.0, 0.0)
        self._moving, self._turning = _blend(self._moving, velocity, slow), _blend(self._turning, rates, slow)
        self.velocity = _blend(self.velocity, velocity, quick)
        self.tilt, speed = math.acos(max(min(up, 1.0), -1.0)), math.hypot(*self._moving)
        is_at_rest = speed < (_WANDERING if math.hypot(*self._turning) < _NOT_TURNING else _AT_REST)
        self.resting = (self.resting or 0.0) + elapsed if is_at_rest else None
        self._lying = self._lying + elapsed if self.tilt > _OVERTURNED and speed < _SLIDING else 0.0

        self._recent.append((time, height, climb))
        while len(self._recent) > 4 and self._recent[1][0] <= time - 3 * _LOOK_BACK:
            self._recent.popleft()
        self.is_falling = self.velocity[2] < -_AT_REST and self._is_falling()
        self.crash = self._impact() or (
            f"it lies tilted by {math.degrees(self.tilt):.0f}°" if self._lying > _LYING else ""
        )
        self._height = height
        if self.crash:
            self._bottom = min(row[1] for row in self._recent)
            self._untaken = self.crash, self._bottom

    def _before(self, time: float) -> tuple[float, float, float]:
        return next((row for row in reversed(self._recent) if row[0] <= time + 1e-6), self._recent[0])

    def _is_falling(self) -> bool:
        """Twice in a row, and by the heights too: a false alarm would start the rotors."""
        time, height, climb = self._recent[-1]
        then, _, before = self._before(time - _LOOK_BACK)
        first, top, earliest = self._before(then - _LOOK_BACK)
        least = _FALLING * self._airframe.gravity
        has_gained = before - climb > least * (time - then) > 0 and earliest - before > least * (then - first) > 0
        return has_gained and top - height > -earliest * (time - first) + least * (time - first) ** 2 / 4

    def _impact(self) -> str:
        """The heights must show it too, since a fault of the velocity alone must not stop the rotors in the air."""
        (first, top, descent), (time, height, _) = self._recent[0], self._recent[-1]
        if descent > -_IMPACT:
            return ""
        stopped, bottom, rebound = self._before(time - _LOOK_BACK)
        hit, above, last = self._before(stopped - _LOOK_BACK)
        fell = top - above > 0.8 * _IMPACT * (hit - first) > 0
        braked = rebound - last > _IMPACT * (stopped - hit) / _LOOK_BACK and rebound > -_SLIDING
        stays = -_SLIDING < (height - bottom) / (time - stopped or 1.0) < -last
        return f"it hit the ground at {-last:.1f} m/s" if fell and braked and stays else ""
