"""Follows an estimate whose position wanders in a way that its velocity does not show."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.multirotor.airframe import Airframe
from hmpc_ros.systems.rotations import to_world

_SMOOTHING = 0.01, 0.04, 0.15, 0.6  # s, of low passes in series, which the prediction weighs
_HORIZON = 0.28  # s over which the drift is predicted: about as long as the vehicle takes to answer
_PERIOD, _ROWS, _MEMORY = 0.04, 6, 5.0  # s between rows; rows between fits of the weights; s that they are fitted to
_RIDGE = 1e-3  # of each low pass's power, which keeps the weights of like ones from growing apart
_SLIGHT = 0.002  # m/s; a slower drift costs under a millimetre, and is left alone
_NOISE_SHARE = 0.1  # of the drift's power, that a fit to noise may seem to explain with a full memory
_USUAL = 3.0  # times the drift's RMS; more is a step of the position, which will not go on
_FASTEST = 1.5  # m/s; more is a jump or a wiring mistake
_MAX_GAP = 0.25  # s between states
_POOLED = np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])  # x and y share their sensors, and so their weights
_Vector = tuple[float, float, float]
_STILL: Sequence[_Vector] = [(0.0, 0.0, 0.0)] * len(_SMOOTHING)


class Wander:
    """An estimator that corrects its position toward GPS or a barometer moves it by up to a metre a second.

    To the vehicle, the reference then drifts the other way. Unless the plan knows that, it trails by half a second.
    Some drifts last, some swing with the manoeuvres and some are noise, so a linear predictor is fitted in flight.
    """

    def __init__(self, airframe: Airframe) -> None:
        self._airframe = airframe
        self.drift: Array | None = None  # (3,) m/s in the world frame, beyond the velocity; None while it is slight
        self._last: tuple[float, _Vector, _Vector] | None = None  # the time, the position and the velocity
        self._stages, self._wandered = _STILL, (0.0, 0.0, 0.0)  # m/s; m
        self._earlier: deque[tuple[float, Sequence[_Vector], _Vector]] = deque()  # the time, and those two
        self._rows: list[list[_Vector]] = []  # of the stages and what followed them, since the last fit
        self._shares: list[float] = []  # of the memory, that each of those has
        self._moments = np.zeros((3, len(_SMOOTHING) + 1, len(_SMOOTHING) + 1))  # of such rows
        self._weights: Array | None = None
        self._limits, self._filled = np.zeros(3), 0.0  # m/s; the share of the memory

    def add(self, time: float, state: Array, is_seamless: bool) -> None:
        x, y, z, *motion = self._airframe.to_rigid_body(state).tolist()
        u, v, w = velocity = to_world(*motion[:7])
        last, self._last = self._last, (time, (x, y, z), velocity)
        if last is None or not 0 < (elapsed := time - last[0]) < _MAX_GAP:
            self._earlier.clear()
            self._stages, self.drift = _STILL, None
            return
        (last_x, last_y, last_z), (last_u, last_v, last_w) = last[1:]
        u = is_seamless * ((x - last_x) / elapsed - (u + last_u) / 2)
        v = is_seamless * ((y - last_y) / elapsed - (v + last_v) / 2)
        w = is_seamless * ((z - last_z) / elapsed - (w + last_w) / 2)
        x, y, z = self._wandered
        self._wandered, stages = (x + elapsed * u, y + elapsed * v, z + elapsed * w), []
        for (last_u, last_v, last_w), smoothing in zip(self._stages, _SMOOTHING, strict=True):
            kept = math.exp(-elapsed / smoothing)
            u, v, w = stage = u + kept * (last_u - u), v + kept * (last_v - v), w + kept * (last_w - w)
            stages.append(stage)
        self._stages = stages
        if not self._earlier or time - self._earlier[-1][0] > _PERIOD - elapsed / 2:
            self._earlier.append((time, stages, self._wandered))
            while len(self._earlier) > 2 and time - self._earlier[1][0] > _HORIZON - _PERIOD / 2:
                self._add_row(time)
        self.drift = None
        if self._weights is not None:
            self.drift = np.minimum(np.maximum((self._weights * stages).sum(axis=0), -self._limits), self._limits)

    def _add_row(self, time: float) -> None:
        """The mean drift, after the stages of just before, which have none of its noise."""
        (before, stages, _), (then, _, (x, y, z)) = self._earlier.popleft(), self._earlier[0]
        (now_x, now_y, now_z), span = self._wandered, time - then
        self._rows.append([*stages, ((now_x - x) / span, (now_y - y) / span, (now_z - z) / span)])
        self._shares.append((then - before) / _MEMORY)
        if len(self._rows) == _ROWS:
            self._fit()

    def _fit(self) -> None:
        """By least squares."""
        rows, shares = np.array(self._rows).clip(-_FASTEST, _FASTEST).T, self._shares
        self._rows, self._shares, kept = [], [], 1 - sum(shares)
        self._filled = 1 - kept * (1 - self._filled)
        products = (rows * shares) @ rows.transpose(0, 2, 1)
        self._moments = moments = kept * self._moments + _POOLED.dot(products.reshape(3, -1)).reshape(products.shape)
        shared, power, self._weights = moments[:, :-1, -1], moments[:, -1, -1], None
        if power.max() < _SLIGHT**2:
            return
        ridge = (_RIDGE * moments[:, :-1, :-1] + (_SLIGHT / 2) ** 2) * np.eye(len(_SMOOTHING))
        weights = np.linalg.solve(moments[:, :-1, :-1] + ridge, shared[..., None])[..., 0]
        by_chance = np.maximum(_NOISE_SHARE / self._filled * power, _SLIGHT**2)
        if (is_real := (weights * shared).sum(axis=1) > by_chance).any():
            self._weights, self._limits = weights.T * is_real, np.minimum(_USUAL * np.sqrt(power), _FASTEST)
