"""Takes a known lag and bias out of the reported velocity."""

import math
from functools import cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.sensing.odometer import MAX_INTERVAL
from hmpc_ros.sensing.velocity_fit import VelocityError
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import rotation_matrix

_BANDWIDTHS = (150.0, 100.0, 70.0, 50.0, 35.0, 25.0, 18.0)  # rad/s of the differentiator, to choose from
_MAX_NOISE = 0.04  # m/s that it may add on each axis
_DELAY_PHASE = 1.0  # rad of pure delay at its bandwidth; above that, a lead only feeds the thrust back to itself
_JUMP, _MAX_SWING = 0.15, 60.0  # m/s and m/s²: a velocity that is further from the expected one has jumped
_TIME = 0  # in the memory, before the last interval, velocity, acceleration and jerk


class VelocityLead:
    """An alpha-beta filter finds the reported velocity's derivatives. It knows no dynamics and no commands, so the
    learner is not fed its own model, and it does not use the position, which may wander.
    """

    def __init__(self) -> None:
        self._advance = Numeric(*_advance())
        self._memory = self._earlier = np.full(11, -math.inf)
        self._parameters = np.zeros(7)

    def tune(self, error: VelocityError, noise: float, period: float) -> None:
        """`noise` is the reported velocity's, in m/s. Feed it the last states again after this."""
        delay = error.lag - math.sqrt(max(error.lag**2 - 2 * error.curvature, 0.0))
        reach = error.curvature + error.lag * period / 2  # s², the factor on the jerk
        for bandwidth in _BANDWIDTHS:
            kept = math.exp(-bandwidth * period)
            gain = error.lag * (1 - kept**2) / period + reach * ((1 - kept) / period) ** 2
            if gain * noise < _MAX_NOISE and bandwidth * delay < _DELAY_PHASE:
                break
        self._parameters = np.array([*error.vector(), error.in_body, bandwidth])
        self._memory = self._earlier = np.full(11, -math.inf)

    def corrected(self, time: float, body: Array, supersedes: bool = False) -> Array:
        """A rigid-body state, with its velocity as it is now."""
        if not supersedes:
            self._earlier = self._memory
        memory = self._earlier
        if not 0 < time - memory[_TIME] < MAX_INTERVAL:
            memory = np.full(11, time)  # with no interval, it starts afresh
        body, self._memory = self._advance(body, time, memory, self._parameters)
        return body


@cache
def _advance() -> tuple[list[ca.SX], list[ca.SX]]:
    body, time, memory, parameters = ca.SX.sym("body", 13), ca.SX.sym("t"), ca.SX.sym("m", 11), ca.SX.sym("p", 7)
    lag, curvature, bias, in_body, bandwidth = ca.vertsplit(parameters, [0, 1, 2, 5, 6, 7])
    then, last_interval, before, acceleration, jerk = ca.vertsplit(memory, [0, 1, 2, 5, 8, 11])
    to_world = rotation_matrix(body[3:7])
    to_frame = ca.if_else(in_body, ca.SX.eye(3), to_world)
    velocity, interval = to_frame @ (body[7:10] - to_world.T @ bias), ca.fmax(time - then, 1e-9)
    # The acceleration is that of the middle of an interval.
    step, kept = (interval + last_interval) / 2, ca.exp(-bandwidth * interval)
    expected = acceleration + step * jerk
    innovation = (velocity - before) / interval - expected
    goes_on = (time > then) * (interval * ca.norm_2(innovation) < _JUMP + _MAX_SWING * interval)
    acceleration = ca.if_else(goes_on, expected + (1 - kept**2) * innovation, ca.SX.zeros(3))
    jerk = ca.if_else(goes_on, jerk + (1 - kept) ** 2 / step * innovation, ca.SX.zeros(3))
    now = velocity + lag * (acceleration + interval / 2 * jerk) + curvature * jerk
    outputs = [
        ca.vertcat(body[:7], to_frame.T @ now, body[10:]),
        ca.vertcat(time, interval, velocity, acceleration, jerk),
    ]
    return [body, time, memory, parameters], outputs
