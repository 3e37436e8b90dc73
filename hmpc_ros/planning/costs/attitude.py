"""Which way a body faces, and how fast it turns."""

import math

import casadi as ca

from hmpc_ros.planning.costs.instant import Instant

_YAW_EFFORT = 2.0  # times the weight of roll and pitch, since rotors have little yaw authority
_FREE_FALL = 10.0  # m²/s⁴; with less squared specific force than this, its direction means little
_INVERTED = 1e-2  # keeps the heading error finite upside down, where there is no heading


def heading(now: Instant) -> ca.SX | None:
    """Twice the sine of half the error. Its sign follows the quaternion's, and squaring removes that."""
    if now.motion.attitude is None:
        return None
    (w, _, _, z), half = ca.vertsplit(now.motion.attitude), now.goal.heading / 2
    twist = (z * ca.cos(half) - w * ca.sin(half)) / ca.sqrt(w * w + z * z + _INVERTED)
    return math.sqrt(now.cost.angle) * 2 * twist


def body_rates(now: Instant) -> ca.SX | None:
    """Against the rate at which the thrust axis must turn to follow the reference."""
    if (airframe := now.system.airframe) is None:
        return None
    thrust = now.goal.acceleration + ca.DM([0, 0, airframe.gravity])
    turn = ca.cross(thrust, now.goal.jerk) / ca.fmax(ca.sumsqr(thrust), _FREE_FALL)
    wanted = now.motion.frame.T @ turn + ca.vertcat(0, 0, now.goal.heading_rate)
    return now.root_weight("rates") / now.restraint.pace * (now.motion.rates - wanted[list(airframe.turning_axes)])


def angular_acceleration(now: Instant) -> ca.SX:
    factors = ca.DM(1 if now.motion.attitude is None else [1, 1, _YAW_EFFORT])
    return now.root_weight("angular_acceleration") * ca.sqrt(factors) / now.restraint.pace**2 * now.motion.turning
