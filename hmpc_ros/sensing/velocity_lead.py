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

_BANDWIDTHS = (100.0, 70.0, 50.0, 35.0, 25.0, 18.0, 12.0, 8.0, 6.0)  # rad/s of the alpha-beta filter, to choose from
_MAX_NOISE = 0.012  # m/s that it may add on each axis
_DELAY_PHASE = 0.5  # rad of pure delay at its bandwidth; above that, a lead only feeds the thrust back to itself
_JUMP, _MAX_SWING = 0.15, 60.0  # m/s and m/s²: a velocity that is further from the expected one has jumped
_MIN_UP = 0.5  # the cosine of the largest tilt at which the vehicle is expected to hold its height
_MEMORY = 23  # numbers: the last time and interval, and then seven vectors


class VelocityLead:
    """Adds the velocity's derivatives, as a complementary filter finds them.

    Their quick part comes from the attitude, as the acceleration of level flight at that tilt: the aid. An alpha-beta
    filter on the velocity finds the rest, and can be slow enough to add little noise. No command goes in, so the
    learner is not fed its own model, and no position, which may wander.
    """

    def __init__(self, gravity: float) -> None:
        self._gravity, self._advance = gravity, Numeric(*_advance())
        self._memory = self._earlier = np.full(_MEMORY, -math.inf)
        self._parameters = np.zeros(8)

    def tune(self, error: VelocityError, noise: float, period: float) -> None:
        """`noise` is the reported velocity's, in m/s. Feed it the last states again after this."""
        delay = error.lag - math.sqrt(max(error.lag**2 - 2 * error.curvature, 0.0))
        reach = error.curvature + error.lag * period / 2  # s², the factor on the jerk
        for bandwidth in _BANDWIDTHS:
            kept = math.exp(-bandwidth * period)
            gain = error.lag * (1 - kept**2) / period + reach * ((1 - kept) / period) ** 2
            if gain * noise < _MAX_NOISE and bandwidth * delay < _DELAY_PHASE:
                break
        self._parameters = np.array([*error.vector(), error.in_body, bandwidth, self._gravity])
        self._memory = self._earlier = np.full(_MEMORY, -math.inf)

    def corrected(self, time: float, body: Array, supersedes: bool = False) -> Array:
        """A rigid-body state, with its velocity as it is now."""
        if not supersedes:
            self._earlier = self._memory
        memory = self._earlier
        if not 0 < time - memory[0] < MAX_INTERVAL:
            memory = np.append(time, np.zeros(_MEMORY - 1))  # with no interval, it starts afresh
        body, self._memory = self._advance(body, time, memory, self._parameters)
        return body


@cache
def _advance() -> tuple[list[ca.SX], list[ca.SX]]:
    body, time = ca.SX.sym("body", 13), ca.SX.sym("time")
    memory, parameters = ca.SX.sym("memory", _MEMORY), ca.SX.sym("parameters", 8)
    lag, curvature, bias, in_body, bandwidth, gravity = ca.vertsplit(parameters, [0, 1, 2, 5, 6, 7, 8])
    then, last_interval = memory[0], memory[1]
    before, lead, last_aid, late_aid, late_aid_rate, rest, rest_rate = ca.vertsplit(memory[2:], 3)
    to_world = rotation_matrix(body[3:7])
    to_frame = ca.if_else(in_body, ca.SX.eye(3), to_world)
    velocity, interval = to_frame @ (body[7:10] - to_world.T @ bias), ca.fmax(time - then, 1e-9)

    up = to_world[2, :].T  # in the body frame
    level_flight = gravity * (ca.vertcat(0, 0, 1 / ca.fmax(up[2], _MIN_UP)) - up)
    aid = to_frame @ level_flight - in_body * ca.cross(body[10:], velocity + lead)
    # The aid is made as late as the velocity, by the midpoint rule on  curvature x" + lag x' + x = aid.
    inertia = 2 * curvature / interval
    slope = ((aid + last_aid) / 2 - late_aid + inertia * late_aid_rate) / (inertia + lag + interval / 2)
    # The rest of the acceleration is that of the middle of an interval.
    step, kept = (interval + last_interval) / 2, ca.exp(-bandwidth * interval)
    expected = rest + step * rest_rate
    innovation = (velocity - before) / interval - (late_aid + slope * interval / 2) - expected
    goes_on = (time > then) * (interval * ca.norm_2(innovation) < _JUMP + _MAX_SWING * interval)
    updated = ca.vertcat(
        late_aid + slope * interval,
        2 * slope - late_aid_rate,
        expected + (1 - kept**2) * innovation,
        rest_rate + (1 - kept) ** 2 / step * innovation,
    )
    filters = ca.if_else(goes_on, updated, ca.vertcat(aid, ca.SX.zeros(9)))
    late_aid, late_aid_rate, rest, rest_rate = ca.vertsplit(filters, 3)
    lead = goes_on * (lag * (late_aid + rest + interval / 2 * rest_rate) + curvature * (late_aid_rate + rest_rate))
    corrected = ca.vertcat(body[:7], to_frame.T @ (velocity + lead), body[10:])
    return [body, time, memory, parameters], [corrected, ca.vertcat(time, interval, velocity, lead, aid, filters)]
