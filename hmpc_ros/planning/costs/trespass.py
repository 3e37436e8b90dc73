"""Costs on being outside a limit. They bring a vehicle back that starts there, and leave it alone inside."""

import math

import casadi as ca

from hmpc_ros.planning.costs.instant import Instant
from hmpc_ros.systems.goals import excess, smooth_norm

_BRAKING = 10.0  # a flying body brakes by tilting, so its speed limit weighs this many times less than its tilt limit
_SPINNING_TILT = math.radians(90)
BELOW_REFERENCE = 0.05  # m


def speed(now: Instant) -> ca.SX:
    weight = now.cost.limit / _BRAKING if now.system.airframe else now.cost.limit
    return math.sqrt(weight) * now.restraint.pace * excess(smooth_norm(now.motion.velocity), now.cost.max_speed)


def tilt(now: Instant) -> ca.SX | None:
    """As the chord between two up-vectors, which keeps a useful slope until the vehicle is upside down."""
    if now.motion.up is None:
        return None
    chord = ca.sqrt(2.0001 - 2 * now.motion.up)  # a little over 2, for a finite slope when level
    limit = ca.fmin(math.radians(now.cost.max_tilt), now.restraint.max_tilt)
    limit = ca.fmax(limit, _SPINNING_TILT * now.restraint.may_spin)
    return math.sqrt(now.cost.limit) * excess(chord, 2 * ca.sin(limit / 2))


def height(now: Instant) -> ca.SX | None:
    """The floor gives way to a lower reference, or the vehicle could never land."""
    if now.system.airframe is None:
        return None
    floor = ca.fmin(now.cost.min_height, now.goal.position[2] - BELOW_REFERENCE)
    return math.sqrt(now.cost.limit) * excess(floor, now.motion.position[2])
