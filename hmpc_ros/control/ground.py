"""What a mission knows of the ground."""

import math

import numpy as np

from hmpc_ros.control.manoeuvres import Descent
from hmpc_ros.control.situation import Situation
from hmpc_ros.systems.goals import POSITION, VELOCITY

_NEAR = 0.05  # m from the ground last known, within which a vehicle at rest is taken to stand on it
_AT_ONCE, _FALLING = 0.2, 0.25  # s and m/s
_UNSURE, _UNMOVED = 15.0, 0.5  # s after a contact, and m from it, within which a fall shows that it was none
_TUMBLING = math.radians(60)  # of tilt, with which a fall is only the rest of a crash
_STALLED = 0.03  # m by which a vehicle falls short of half its descent, as the first sign of a contact
_SMOOTHING = 0.12  # s, of the low pass through which the heights give a rate of climb
_UNDER_WAY = 1.0  # s after which a descent has reached its speed
_FORGETTING = 1.0  # m/s², slow beside the time in which an impact shows


class Ground:
    """A vehicle that a pilot stops in its descent looks like one that has touched down, until it is let go."""

    def __init__(self, height: float) -> None:
        self.height = height  # m, where the vehicle last stood
        self._assumed: Situation | None = None
        self._unsure: tuple[Situation, float] | None = None  # a contact at a new height, and the height before

    def is_at(self, now: Situation) -> bool:
        return abs(now.position[2] - self.height) < _NEAR

    def assume(self, now: Situation) -> None:
        """The vehicle starts at rest at this height, and the rotors idle."""
        self._assumed = now

    def was_airborne(self, now: Situation) -> bool:
        """Whether it has begun to fall at once."""
        then = self._assumed
        return bool(then and 0 < now.time - then.time < _AT_ONCE and now.velocity[2] < then.velocity[2] - _FALLING)

    def touch(self, now: Situation) -> None:
        x, y, z = now.position
        contact = now._replace(position=(x, y, z - now.rebound))
        self._unsure = None if self.is_at(contact) else (contact, self.height)
        self.height = contact.position[2]

    def settle(self) -> None:
        """No fall will be held against the last contact."""
        self._unsure = None

    def is_disproved(self, now: Situation) -> bool:
        """Call it with each state after a contact."""
        if now.tilt > _TUMBLING:
            self.settle()
        if self._unsure is None:
            return False
        then, height = self._unsure
        if now.is_falling and now.position[2] < then.position[2] - _NEAR:
            self.height, self._unsure = height, None
            return True
        if not 0 <= now.time - then.time < _UNSURE or math.dist(now.position, then.position) > _UNMOVED:
            self._unsure = None
        return False


class Sinking:
    """How a vehicle follows its descent. The first sign of a contact comes a second before the proof."""

    def __init__(self) -> None:
        self.is_stalled = self.is_held_up = False
        self.speed = 0.0  # m/s, the highest of late
        self._shortfall = 0.0  # m
        self._height: float | None = None  # m, smoothed

    def add(self, now: Situation, descent: Descent) -> None:
        """It also keeps `descent` near a vehicle that does not follow."""
        setpoint = descent.at(np.array([now.time]))[0]
        climb, wanted, above = now.velocity[2], setpoint[VELOCITY][2], now.position[2] - setpoint[POSITION][2]
        self.is_held_up = now.is_held_up(descent.stay_below(now.position, above) if now.unfree else above)
        self.speed = max(-climb, self.speed - _FORGETTING * now.elapsed)
        if self._height is None:
            self._height = now.position[2]
        if now.elapsed:  # after a knock, an estimator's velocity may go on sinking for seconds while its height stays
            rise = (now.position[2] - self._height) * -math.expm1(-now.elapsed / _SMOOTHING)
            self._height, climb = self._height + rise, max(climb, rise / now.elapsed)
        self._shortfall = min(max(self._shortfall + (climb - wanted / 2) * now.elapsed, 0.0), 2 * _STALLED)
        if now.is_travelling or now.time - descent.start < _UNDER_WAY:
            self._shortfall = 0.0
        self.is_stalled = self._shortfall > (0.0 if self.is_stalled else _STALLED) or self.is_held_up
