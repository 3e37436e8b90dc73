"""A small, quick wiggle on the commands, which shows whether the vehicle obeys them."""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.response import PROBE_CYCLES, channels
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_AMPLITUDES = (1.5, 2.2)  # of thrust and of roll, in the units of response.py: at 7 Hz, 1 mm and a third of a degree
_MAX_SHARE = 0.08  # of each control's range
_EASING = 1.0  # cycles in which it fades in and out, so that it leaves no drift


class Probe:
    def __init__(self, system: System) -> None:
        state, control = system.symbols()
        slopes = ca.jacobian(channels(system, state) @ system.acceleration(state, control), control)
        (effect,) = Numeric([state, control], [slopes])(system.rest_state((0, 0, 0)), system.rest_control())
        self._low, self._high = system.limits
        shapes = np.linalg.pinv(effect)[:, :2].T * np.array(_AMPLITUDES)[:, None]
        shares = np.abs(shapes / (self._high - self._low)).max(axis=1, keepdims=True)
        self._shapes = shapes / np.maximum(shares / _MAX_SHARE, 1)
        self._phase = self._level = 0.0

    def added_to(self, command: Array, is_wanted: bool, window: float, elapsed: float) -> Array:
        if not (is_wanted or self._level):
            self._phase = 0.0
            return command
        cycles = PROBE_CYCLES * min(elapsed / window, 0.1)
        self._phase += math.tau * cycles
        self._level = min(max(self._level + (cycles if is_wanted else -cycles) / _EASING, 0.0), 1.0)
        # A control at its limit makes room, or it would carry no probe.
        room = self._level * np.hypot(*self._shapes)
        wiggle = self._level * np.array([math.cos(self._phase), math.sin(self._phase)]) @ self._shapes
        return (command.clip(self._low + room, self._high - room) + wiggle).clip(self._low, self._high)
