"""The imperfect parts around a simulated body: its command link and its sensors."""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.settings import NoiseSettings, SimSettings
from hmpc_ros.systems.base import System


class CommandLink:
    """Delays commands, loses some, and switches off when they stop."""

    def __init__(self, settings: SimSettings, random: np.random.Generator, first: Array, idle: Array) -> None:
        self._settings, self._random, self._idle = settings, random, idle
        self._pending: deque[tuple[float, Array]] = deque()
        self._in_force, self._expires = first, settings.timeout + settings.delay
        self.timed_out = False

    def send(self, time: float, command: Array) -> None:
        settings = self._settings
        if settings.command_loss and self._random.random() < settings.command_loss:
            return
        arrival = time + settings.delay + (settings.jitter and self._random.uniform(0, settings.jitter))
        self._pending.append((max(arrival, self._pending[-1][0]) if self._pending else arrival, command))

    def in_force(self, time: float) -> tuple[Array, float]:
        """The command at `time`, and the time at which the next one arrives."""
        while self._pending and self._pending[0][0] <= time + 1e-9:
            arrival, self._in_force = self._pending.popleft()
            self._expires = arrival + self._settings.timeout
        self.timed_out = time > self._expires
        return self._idle if self.timed_out else self._in_force, self._pending[0][0] if self._pending else math.inf


def noise_deviations(system: System, noise: NoiseSettings) -> Array:
    """The standard deviation of each measured value of the state."""
    turning = [name in system.angles for name in system.coordinates]
    coordinates = [noise.attitude if angle else noise.position for angle in turning]
    if system.airframe and not system.angles:  # a quaternion holds half the angle
        return np.repeat([noise.position, noise.attitude / 2, noise.velocity, noise.rates], [3, 4, 3, 3])
    if len(system.velocities) != len(turning):
        turning = [False] * len(system.velocities)
    return np.array(coordinates + [noise.rates if angle else noise.velocity for angle in turning])
