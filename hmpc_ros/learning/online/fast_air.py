"""A second estimate for fast flight, where the air's forces may be far larger than the network's prior allows."""

import math
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.online.checkpoints import copied
from hmpc_ros.learning.online.estimators import KalmanFilter
from hmpc_ros.learning.online.two_speed import TwoSpeedNetwork
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.residuals.model import Model

_WIDER = {"velocity": 5.0, "attitude": 20.0}  # factors on the features' typical sizes, which make the layers smoother
_BREADTH = 40.0  # a factor on the last layer's prior standard deviation
_SMOOTHING, _MEMORY = 0.25, 3.0  # s: on the errors, to take out the sensors' noise; and on their squares
_FAST, _SETTLING = 4.0, 2.0  # m/s and s. In slower flight, too little holds the broad one's slopes.
_BETTER = 0.7  # the other estimate takes over when it leaves this share of the squared error


class FastAirNetwork(TwoSpeedNetwork):
    """Also keeps a filter on smooth, fixed layers, with a broad prior. The one that has predicted better is offered.

    On its own, the broad prior would spoil a first lap where the terms suffice. To broaden one later would forget.
    """

    def __init__(self, model: Model, settings: LearnerSettings, seed: int) -> None:
        super().__init__(model, settings, seed)
        assert model.network is not None
        smooth = blank_network(model.system, model.network.inputs, model.network.sizes[1:-1], seed, _WIDER)
        self._broad = KalmanFilter(replace(model, network=smooth, map=None), settings.drift, breadth=_BREADTH)
        self._errors, self._squares = np.zeros((2, len(model.system.velocities))), np.zeros(2)
        self._is_broad, self._speed = False, 0.0  # m/s, of late

    def update(self, sample: Samples, duration: float, noise: Array) -> None:
        super().update(sample, duration, noise)
        if patches := self._filter.map:  # the usual filter learns it for both
            mapped = sample.map_effects(self._broad.part.model.system, patches) @ patches.coefficients.ravel()
            sample = replace(sample, targets=sample.targets - mapped)
        self._broad.update(sample, duration, noise)
        errors = np.array([self._filter.surprise.error, self._broad.surprise.error])
        errors /= self._broad.part.model.system.error_scale
        self._errors = self._errors - np.expm1(-duration / _SMOOTHING) * (errors - self._errors)
        self._squares = self._squares - np.expm1(-duration / _MEMORY) * ((self._errors**2).sum(axis=1) - self._squares)
        usual, broad = self._squares.tolist()
        is_better = usual > _BETTER * broad if self._is_broad else broad < _BETTER * usual
        self._speed -= math.expm1(-duration / _SETTLING) * (self._broad.speed - self._speed)
        self._is_broad = is_better and self._speed > _FAST

    def model(self) -> Model:
        return replace(self._broad.model(), map=self._filter.map) if self._is_broad else super().model()

    def term_covariance(self) -> Array:
        return self._broad.term_covariance() if self._is_broad else super().term_covariance()

    def checkpoint(self) -> "FastAirNetwork":
        twin = super().checkpoint()
        twin._broad = copied(self._broad)
        return twin
