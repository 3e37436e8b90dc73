"""A small, quick wiggle on the commands, which shows whether the vehicle obeys them."""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.freedom import Freedom
from hmpc_ros.sensing.response import PROBE_CYCLES, channels
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

# Of thrust and of roll. The amplitudes are in the units of response.py: at 7 Hz, 1 mm and a third of a degree.
_AMPLITUDES = np.array([[1.5], [2.2]])
_MAX_SHARES = np.array([[0.04], [0.08]])  # of each control's range
_STRONGEST = 2.5  # times that roll, while the answer is unclear
_EASING = 1.0  # cycles in which it gains one amplitude, so that it leaves no drift
_RELAXING = 4.0  # cycles in which it loses one, while it is still wanted
_FIRST_LOOK = math.tau * PROBE_CYCLES * 0.7  # rad, before which any answer is unclear


class Probe:
    def __init__(self, system: System) -> None:
        state, control = system.symbols()
        slopes = ca.jacobian(channels(system, state) @ system.acceleration(state, control), control)
        (effect,) = Numeric([state, control], [slopes])(system.rest_state((0, 0, 0)), system.rest_control())
        self._low, self._high = system.limits
        shapes = np.linalg.pinv(effect)[:, :2].T * _AMPLITUDES
        shares = np.abs(shapes / (self._high - self._low)).max(axis=1, keepdims=True)
        self._shapes = shapes / np.maximum(shares / _MAX_SHARES, 1)
        self._phase = self._level = 0.0

    def added_to(self, command: Array, freedom: Freedom, elapsed: float) -> Array:
        if not (freedom.wants_probe or self._level):
            self._phase = 0.0
            return command
        cycles = PROBE_CYCLES * min(abs(elapsed) / freedom.window, 1 / PROBE_CYCLES)
        wanted = freedom.wants_probe * (_STRONGEST if freedom.is_unclear and self._phase > _FIRST_LOOK else 1.0)
        self._phase += math.tau * cycles
        self._level += min(max(wanted - self._level, -cycles / (_RELAXING if wanted else _EASING)), cycles / _EASING)
        weights = min(self._level, 1.0) * math.cos(self._phase), self._level * math.sin(self._phase)
        return (command + weights @ self._shapes).clip(self._low, self._high)
