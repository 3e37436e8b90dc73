"""Brings an autopilot's low-passed body rates level with its attitude, which it integrates from the raw gyro."""

import math

import numpy as np

from hmpc_ros.autopilot.estimate import Estimate

_SMOOTHING = 0.05  # s, of the rates' slope. At ArduPilot's default filter, their noise grows by a fifth.
_MAX_DELAY = 0.025  # s; to make up for more would undo the filter
_MAX_GAP = 0.1  # s between states


class GyroLead:
    def __init__(self) -> None:
        self._stamp, self._smooth = -math.inf, np.zeros(3)  # ns, rad/s

    def corrected(self, estimate: Estimate, delay: float) -> Estimate:
        """`delay` is the seconds by which the rates are late."""
        elapsed, self._stamp = (estimate.stamp - self._stamp) * 1e-9, estimate.stamp
        rates = np.array(estimate.rates)
        if not (delay and 0 < elapsed < _MAX_GAP):
            self._smooth = rates
            return estimate
        slope = (rates - self._smooth) / (_SMOOTHING + elapsed)
        self._smooth += elapsed * slope
        return estimate._replace(rates=(rates + min(delay, _MAX_DELAY) * slope).tolist())
