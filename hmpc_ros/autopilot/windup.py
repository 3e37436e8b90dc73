"""Keeps ArduPilot's attitude target near a vehicle that cannot turn.

It integrates our rates into that target. On the ground the target would run away, push the vehicle over, and keep the
landing from being detected.
"""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.autopilot.estimate import Estimate
from hmpc_ros.systems.rotations import product

_TURNING = 0.15  # rad/s; a free vehicle that is behind its target turns faster than this
_SLACK = math.radians(2)
_STUCK = 0.12  # s for which it must have been behind, and still
_GAIN = 4.0  # 1/s, which is stable with targets that come at 20 Hz
_LIFE = 0.2  # s for which a correction holds


class Windup:
    def __init__(self) -> None:
        self._correction = np.zeros(3)  # rad/s
        self._since, self._told = math.inf, -math.inf

    def take(self, target: Sequence[float], estimate: Estimate, now: float) -> None:
        error = product(np.multiply(estimate.attitude, (1, -1, -1, -1)), np.array(target))
        angles = math.copysign(2, error[0]) * error[1:] * (1, 1, 0)  # rad; a slow yaw loop lags in flight too
        excess = angles - angles.clip(-_SLACK, _SLACK)
        is_stuck = math.isfinite(excess.sum()) and excess.any() and math.hypot(*estimate.rates[:2]) < _TURNING
        self._since = min(self._since, now) if is_stuck else math.inf
        self._told = now if now - self._since >= _STUCK else -math.inf
        self._correction = -_GAIN * excess

    def unwound(self, rates: Sequence[float], now: float) -> Sequence[float]:
        return (rates + self._correction).tolist() if now - self._told < _LIFE else rates
