"""Follows an estimate whose position wanders in a way that its velocity does not show."""

import math
from collections import deque

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.multirotor.airframe import Airframe
from hmpc_ros.systems.rotations import to_world

_SMOOTHING = 0.06  # s, of each of two low passes
_PERSISTENCE = 0.3  # s after which noise has nothing in common with what it was, and a drift has much
_MEMORY = 2.0  # s over which that is judged
_SLIGHT = 0.03  # m/s; a slower drift costs about a centimetre, and is left alone
_FASTEST = 1.5  # m/s; more is a jump or a wiring mistake
_MAX_GAP = 0.25  # s between states


class Wander:
    """An estimator that corrects its position toward GPS or a barometer moves it by up to a metre a second.

    To the vehicle, the reference then drifts the other way. Unless the plan knows that, it trails by half a second.
    """

    def __init__(self, airframe: Airframe) -> None:
        self._airframe = airframe
        self.drift: Array | None = None  # (3,) m/s in the world frame, beyond the velocity; None while it is slight
        self._last: tuple[float, Array, Array] | None = None
        self._stages = np.zeros((2, 3))
        self._earlier: deque[tuple[float, Array]] = deque()
        self._power = self._shared = 0.0  # m²/s²: of the drift, and what it has in common with the earlier one

    def add(self, time: float, state: Array, is_seamless: bool) -> None:
        body = self._airframe.to_rigid_body(state)
        position, velocity = body[:3], np.array(to_world(*body[3:10].tolist()))
        last, self._last = self._last, (time, position, velocity)
        if last is None or not 0 < (elapsed := time - last[0]) < _MAX_GAP:
            self._earlier.clear()
            self._stages[:], self.drift = 0, None
            return
        stages, gain = self._stages, -math.expm1(-elapsed / _SMOOTHING)
        unexplained = (position - last[1]) / elapsed - (velocity + last[2]) / 2
        stages[0] += gain * (is_seamless * unexplained - stages[0])
        stages[1] += gain * (stages[0] - stages[1])
        drift = stages[1].clip(-_FASTEST, _FASTEST)
        self._earlier.append((time, drift))
        if time - self._earlier[0][0] >= _PERSISTENCE:
            self._power += elapsed / _MEMORY * (drift @ drift - self._power)
            self._shared += elapsed / _MEMORY * (drift @ self._earlier.popleft()[1] - self._shared)
        lasting = self._shared - _SLIGHT**2
        self.drift = drift * min(lasting / self._power, 1.0) if lasting > 0 else None
