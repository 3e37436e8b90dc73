"""How far the tracked point is from the reference."""

import casadi as ca

from hmpc_ros.planning.costs.instant import Instant


def position(now: Instant) -> ca.SX:
    return _weighted(now, "position", now.restraint.paces**2 * (now.motion.position - now.goal.position))


def velocity(now: Instant) -> ca.SX:
    return _weighted(now, "velocity", now.restraint.paces * (now.motion.velocity - now.goal.velocity))


def acceleration(now: Instant) -> ca.SX:
    motion, error = now.motion, now.motion.acceleration - now.motion.frame.T @ now.goal.acceleration
    if motion.thrust_axis is not None:  # in the body's frame, that is z
        axis = motion.thrust_axis if motion.attitude is None else ca.sparsify(ca.DM([0, 0, 1]))
        error -= now.following.more_thrust * axis
    return _weighted(now, "acceleration", error)


def _weighted(now: Instant, weight: str, error: ca.SX) -> ca.SX:
    return now.root_weight(weight) * (error[0] if now.system.linkage else error)  # a cart has only its rail
