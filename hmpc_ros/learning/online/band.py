"""Calibrates the band in flight, on predictions whose half second has since passed."""

import math
from copy import copy

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.band import LEAST_NOISE, relative_error
from hmpc_ros.learning.stream import SampleStream
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import COVERAGE, GAUSSIAN_SCALE, HORIZON
from hmpc_ros.systems.base import System

_SPACING = 0.11  # s between predictions. Closer ones would err alike.
_SMOOTHING, _NOISE_TIME = 0.1, 0.4  # s: of the low pass on the errors, since quicker ones move nothing; of their RMS
_MEAN_TIME, _DEVIATION_TIME = 2.0, 4.0  # s that the scores are averaged over
_OUTLIER = 3.0  # times the mean score: the most that one counts for
_FURTHEST = 1e3  # factor by which a score may differ from 1, even in an exact simulation or a crash
_FIRST_DEVIATION, _FIRST_WEIGHT = 0.4, 0.5  # as a share of the mean; and the s of flight that this guess is worth
_DEVIATIONS, _FEWEST, _MOST = 2.7, 1.0, 8.0  # above the mean score, at which the band ends: at first; and its range
_ADAPTATION = 0.7  # 1/s, on the logarithm of that number, for a miss


class FadingMean:
    """Exponentially weighted, and unbiased from its first value on."""

    def __init__(self, time_constant: float, first: float = 0.0, weight: float = 0.0) -> None:
        self._time_constant, self.weight = time_constant, weight
        self.value: Array = np.array(first)

    def add(self, value: Array | float, duration: float) -> None:
        self.weight = self.weight * math.exp(-duration / self._time_constant) + duration
        self.value = self.value + (value - self.value) * (duration / self.weight)


class OnlineBand:
    """A score is a prediction's error over its band at a scale of 1. The scale is the scores' mean plus some mean
    deviations. That number grows with each miss and shrinks with each hit, and rests only at COVERAGE.
    """

    def __init__(self, system: System) -> None:
        self._least_noise = LEAST_NOISE * system.error_scale
        self._smoothed: Array = np.zeros(len(system.velocities))
        self._squares, self._mean = FadingMean(_NOISE_TIME), FadingMean(_MEAN_TIME, GAUSSIAN_SCALE / 2)
        self._deviation, self._deviations = FadingMean(_DEVIATION_TIME, _FIRST_DEVIATION, _FIRST_WEIGHT), _DEVIATIONS
        self._pending: list[tuple[float, Model]] = []  # when each prediction starts, and the model of that time

    @property
    def noise(self) -> Array:
        return np.sqrt(self._squares.value) + self._least_noise

    @property
    def scale(self) -> float:
        return float(self._mean.value * (1 + self._deviations * self._deviation.value))

    def checkpoint(self) -> "OnlineBand":
        """It has no predictions under way."""
        twin = copy(self)
        twin._squares, twin._mean, twin._deviation = copy(self._squares), copy(self._mean), copy(self._deviation)
        twin._pending = []
        return twin

    def add_errors(self, errors: Array, duration: float) -> None:
        """Of the admitted model's accelerations, on a sample that it has not seen."""
        self._smoothed = self._smoothed - math.expm1(-duration / _SMOOTHING) * (errors - self._smoothed)
        self._squares.add(self._smoothed**2, duration)

    def predict(self, time: float, model: Model) -> None:
        if model.uncertainty and not (self._pending and abs(time - self._pending[-1][0]) < _SPACING):
            self._pending.append((time, model))

    def score(self, stream: SampleStream) -> None:
        """The predictions that have come due."""
        while self._pending and not 0 <= stream.now - self._pending[0][0] < HORIZON:
            start, model = self._pending.pop(0)
            if model.uncertainty and (passage := stream.passage(start)):
                error = relative_error(model, passage)
                self._add_score(error * model.uncertainty.scale, is_miss=error > 1)

    def _add_score(self, score: float, is_miss: bool) -> None:
        if self._mean.weight:
            share = min(score / float(self._mean.value), _OUTLIER)
            self._deviation.add(abs(share - 1), _SPACING)
            score = share * float(self._mean.value)
        self._mean.add(min(max(score, 1 / _FURTHEST), _FURTHEST), _SPACING)
        factor = math.exp(_ADAPTATION * _SPACING * (is_miss - (1 - COVERAGE)))
        self._deviations = min(max(self._deviations * factor, _FEWEST), _MOST)
