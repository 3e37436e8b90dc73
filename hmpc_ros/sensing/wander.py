"""Follows an estimate whose position wanders in a way that its velocity does not show."""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.multirotor.airframe import Airframe
from hmpc_ros.systems.rotations import to_world

_SMOOTHING = 0.01, 0.04, 0.15, 0.6  # s, of low passes in series, which the prediction weighs
_HORIZON = 0.28  # s over which the drift is predicted: about as long as the vehicle takes to answer
_PERIOD, _MEMORY = 0.04, 5.0  # s between fits of the weights; and s of flight that they are fitted to
_RIDGE = 1e-3  # of each low pass's power, which keeps the weights of like ones from growing apart
_SLIGHT = 0.002  # m/s; a slower drift costs under a millimetre, and is left alone
_NOISE_SHARE = 0.1  # of the drift's power, that a fit to noise may seem to explain with a full memory
_USUAL = 3.0  # times the drift's RMS; more is a step of the position, which will not go on
_FASTEST = 1.5  # m/s; more is a jump or a wiring mistake
_MAX_GAP = 0.25  # s between states
_POOLED = np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])  # x and y share their sensors, and so their weights


class Wander:
    """An estimator that corrects its position toward GPS or a barometer moves it by up to a metre a second.

    To the vehicle, the reference then drifts the other way. Unless the plan knows that, it trails by half a second.
    Some drifts last, some swing with the manoeuvres and some are noise, so a linear predictor is fitted in flight.
    """

    def __init__(self, airframe: Airframe) -> None:
        self._airframe = airframe
        self.drift: Array | None = None  # (3,) m/s in the world frame, beyond the velocity; None while it is slight
        self._last: tuple[float, Array, Array] | None = None
        self._stages, self._wandered = np.zeros((len(_SMOOTHING), 3)), np.zeros(3)  # m/s; m
        self._earlier: deque[tuple[float, Array, Array]] = deque()  # the time, and those two
        self._moments = np.zeros((3, len(_SMOOTHING) + 1, len(_SMOOTHING) + 1))  # of the stages, and what followed
        self._weights: Array | None = None
        self._limits, self._filled = np.zeros(3), 0.0  # m/s; the share of the memory

    def add(self, time: float, state: Array, is_seamless: bool) -> None:
        body = self._airframe.to_rigid_body(state)
        position, velocity = body[:3], np.array(to_world(*body[3:10].tolist()))
        last, self._last = self._last, (time, position, velocity)
        if last is None or not 0 < (elapsed := time - last[0]) < _MAX_GAP:
            self._earlier.clear()
            self._stages[:], self.drift = 0, None
            return
        drift = is_seamless * ((position - last[1]) / elapsed - (velocity + last[2]) / 2)
        self._wandered = self._wandered + elapsed * drift
        for stage, smoothing in zip(self._stages, _SMOOTHING, strict=True):
            stage -= math.expm1(-elapsed / smoothing) * (drift - stage)
            drift = stage
        if not self._earlier or time - self._earlier[-1][0] > _PERIOD - elapsed / 2:
            self._earlier.append((time, self._stages.copy(), self._wandered))
            while len(self._earlier) > 2 and time - self._earlier[1][0] > _HORIZON - _PERIOD / 2:
                self._fit(time)
        self.drift = None
        if self._weights is not None:
            self.drift = (self._weights * self._stages).sum(axis=0).clip(-self._limits, self._limits)

    def _fit(self, time: float) -> None:
        """By least squares, of the mean drift on the stages of just before, which have none of its noise."""
        (before, stages, _), (then, _, wandered) = self._earlier.popleft(), self._earlier[0]
        rows = np.vstack([stages, (self._wandered - wandered) / (time - then)]).clip(-_FASTEST, _FASTEST)
        share = (then - before) / _MEMORY
        self._filled += share * (1 - self._filled)
        moments = self._moments
        moments += share * (np.einsum("ab,ib,jb->aij", _POOLED, rows, rows) - moments)
        shared, power, self._weights = moments[:, :-1, -1], moments[:, -1, -1], None
        if power.max() < _SLIGHT**2:
            return
        ridge = (_RIDGE * moments[:, :-1, :-1] + (_SLIGHT / 2) ** 2) * np.eye(len(stages))
        weights = np.linalg.solve(moments[:, :-1, :-1] + ridge, shared[..., None])[..., 0]
        by_chance = np.maximum(_NOISE_SHARE / self._filled * power, _SLIGHT**2)
        if (is_real := (weights * shared).sum(axis=1) > by_chance).any():
            self._weights, self._limits = weights.T * is_real, np.minimum(_USUAL * np.sqrt(power), _FASTEST)
