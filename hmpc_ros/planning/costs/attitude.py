"""Which way a body faces, and how fast it turns. Tilt and heading are apart, and both are regular upside down."""

import math

import casadi as ca

from hmpc_ros.planning.costs.instant import Instant
from hmpc_ros.systems.goals import excess, smooth_norm

_YAW_EFFORT = 2.0  # times the weight of roll and pitch, since rotors have little yaw authority
FREE_FALL = 3.0  # m²/s⁴; with less squared specific force than this, its direction means little
_HEADING_FADES = 0.5, 0.0  # cosines of the reference's tilt, between which the heading is given up
_LEAST_LOADING = 0.3  # in free fall
_RIGHTING = 7.0  # m of error in position. With less, a plan would rather fall than thrust downward to turn over.
_SKEW = (0.03, 0.02, 0.0)  # rad, or a body that is exactly upside down would have no side to choose


def _specific_force(now: Instant) -> ca.SX:
    """That the reference asks of the rotors: m/s², world frame."""
    assert now.system.airframe
    return now.goal.acceleration + ca.DM([0, 0, now.system.airframe.gravity]) - now.following.air


def _loading(now: Instant) -> ca.SX:
    """A factor on the errors of turning. With little thrust, a tilt does little, and so it must be cheaper."""
    assert now.system.airframe
    return ca.fmin(ca.sqrt(ca.sumsqr(_specific_force(now)) / now.system.airframe.gravity**2 + _LEAST_LOADING**2), 1)


def righting(now: Instant) -> ca.SX | None:
    """How far the thrust axis is beyond a right angle from the reference's; or from upright, if the limit says so.

    There the best thrust is none, and without thrust no other term has a slope in the attitude. The cosine of half the
    angle keeps its slope all the way to upside down.
    """
    if now.system.airframe is None or now.motion.thrust_axis is None:
        return None
    may_overturn = now.cost.max_tilt > 90 or not now.cost.limit
    force = _specific_force(now) if may_overturn else ca.DM([0, 0, now.system.airframe.gravity])
    halfway = (now.motion.thrust_axis + force / smooth_norm(force) + ca.DM(_SKEW)) / 2
    sureness = ca.sumsqr(force) / (ca.sumsqr(force) + FREE_FALL)
    return _RIGHTING * now.root_weight("position") * sureness**2 * excess(math.sqrt(0.5), smooth_norm(halfway))


def heading(now: Instant) -> ca.SX | None:
    """Twice the sine of half the error. Its sign follows the quaternion's, and squaring removes that.

    No heading can be defined for all attitudes. Near upside down, holding this one takes yaw rates without bound. So it
    fades as the reference tilts, and as the body overturns.
    """
    if now.motion.attitude is None:
        return None
    (w, x, y, z), half = ca.vertsplit(now.motion.attitude), now.goal.heading / 2
    twist = (z * ca.cos(half) - w * ca.sin(half)) / ca.sqrt(w * w + z * z + (x * x + y * y) ** 4)
    force, (whole, none) = _specific_force(now), _HEADING_FADES
    share = ca.fmin(excess(force[2] / ca.sqrt(ca.fmax(ca.sumsqr(force), FREE_FALL)), none) / (whole - none), 1)
    return math.sqrt(now.cost.angle) * now.restraint.heading * share * 2 * twist


def body_rates(now: Instant) -> ca.SX | None:
    """Against the rate at which the thrust axis must turn to follow the reference."""
    if (airframe := now.system.airframe) is None:
        return None
    thrust = _specific_force(now)
    turn = ca.cross(thrust, now.goal.jerk - now.following.air_rate) / ca.fmax(ca.sumsqr(thrust), FREE_FALL)
    wanted = now.motion.frame.T @ turn + ca.vertcat(0, 0, now.goal.heading_rate)
    axes, factors = list(airframe.turning_axes), ca.vertcat(1, 1, now.restraint.heading)
    return (
        _loading(now)
        * now.root_weight("rates")
        / now.restraint.pace
        * factors[axes]
        * (now.motion.rates - wanted[axes])
    )


def angular_acceleration(now: Instant) -> ca.SX:
    """Against that which following the reference takes."""
    factors, error = 1, now.motion.turning
    if now.motion.attitude is not None:
        factors = ca.vertcat(1, 1, math.sqrt(_YAW_EFFORT) * now.restraint.heading)
        error = _loading(now) * (error - now.motion.frame.T @ now.following.turning)
    elif now.motion.thrust_axis is not None:  # θ turns in the negative sense about y
        error = _loading(now) * (error + now.following.turning[1])
    return now.root_weight("angular_acceleration") * factors / now.restraint.pace**2 * error
