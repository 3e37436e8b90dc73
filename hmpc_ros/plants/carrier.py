"""What moves a simulated vehicle while our commands do not: a pilot, or a hand."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.settings import Event
from hmpc_ros.plants.tones import Tones
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import facing, inverse, product, rotated, turned_by

_BRAKING, _LEVELLING = 3.0, 10.0  # 1/s, of the critically damped way in which the motion dies out
# The band in Hz, and the standard deviations in m and rad, of the unsteadiness.
_PILOT, _HAND = ((0.05, 0.4), 0.015, 0.0), ((0.2, 2.0), 0.015, 0.05)
_STEP = 1e-3  # s, for differences


class Carrier:
    """Takes the vehicle over as it moves, brings it to rest, and carries it by `event.moved`.

    A pilot's vehicle tilts the way that it accelerates. One that is left on the ground lies still, and so does a system
    that does not fly.
    """

    def __init__(
        self, system: System, state: Array, time: float, event: Event, is_airborne: bool, random: np.random.Generator
    ) -> None:
        self._system, self._first, self._start, self._moved = system, state, time, np.array(event.moved)
        self.end, self.motors_run = time + max(event.ignored, event.held), not event.ignored
        self._is_hand = bool(event.held)
        self.is_airborne = is_airborne or self._is_hand or any(event.moved)
        band, *deviations = _HAND if self._is_hand else _PILOT
        self._unsteadiness = Tones(random, band, np.repeat(deviations, 3))
        if system.airframe:
            self._body = body = system.airframe.to_rigid_body(state)
            self._velocity, self._heading = rotated(body[3:7], body[7:10]), system.heading(state)
            self._turn = _rotation_vector(product(body[3:7], facing(-self._heading)))
            self._turning = rotated(body[3:7], body[10:])

    def state(self, time: float) -> Array:
        airframe = self._system.airframe
        if airframe is None or not self.is_airborne:
            return np.where(np.arange(len(self._first)) < self._system.velocity_part.start, self._first, 0.0)
        ages = time - self._start + _STEP * np.arange(-2, 3)[:, None]
        along = (ages / (self.end - self._start)).clip(0, 1)
        unsteady = self._unsteadiness.at(ages[:, None])
        unsteady *= np.expm1(-ages) ** 2 * np.tile(self._system.free_axes, 2)[[0, 1, 2, 1, 0, 1]]
        braked = self._velocity * (2 - (2 + _BRAKING * ages) * np.exp(-_BRAKING * ages)) / _BRAKING
        positions = (
            self._body[:3] + braked + self._moved * along**3 * (10 - 15 * along + 6 * along**2) + unsteady[:, :3]
        )
        ages, turns = ages[1:-1], unsteady[1:-1, 3:]
        left = (1 + _LEVELLING * ages) * np.exp(-_LEVELLING * ages)
        turns = turns + self._turn * left + self._turning * ages * np.exp(-_LEVELLING * ages)
        if not self._is_hand:
            x, y, z = np.diff(positions, 2, axis=0).T / _STEP**2
            turns += (1 - left) * np.column_stack(
                [-np.arctan2(y, airframe.gravity), np.arctan2(x, airframe.gravity), 0 * z]
            )
        before, attitude, after = (product(turned_by(turn), facing(self._heading)) for turn in turns)
        to_body = inverse(attitude)
        velocity = rotated(to_body, (positions[3] - positions[1]) / (2 * _STEP))
        return airframe.from_rigid_body(
            np.concatenate([positions[2], attitude, velocity, product(to_body, after - before)[1:] / _STEP])
        )


def _rotation_vector(quaternion: Array) -> Array:
    scalar, vector = abs(quaternion[0]), quaternion[1:] * math.copysign(1, quaternion[0])
    return 2 * vector / np.sinc(math.atan2(math.hypot(*vector), scalar) / math.pi)
