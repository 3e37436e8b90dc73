"""How far the tracked point is from the reference."""

import casadi as ca

from hmpc_ros.planning.costs.instant import Instant


def position(now: Instant) -> ca.SX:
    return _weighted(now, "position", now.restraint.paces**2 * (now.motion.position - now.goal.position))


def velocity(now: Instant) -> ca.SX:
    return _weighted(now, "velocity", now.restraint.paces * (now.motion.velocity - now.goal.velocity))


def acceleration(now: Instant) -> ca.SX:
    return _weighted(now, "acceleration", now.motion.acceleration - now.motion.frame.T @ now.goal.acceleration)


def _weighted(now: Instant, weight: str, error: ca.SX) -> ca.SX:
    return now.root_weight(weight) * (error[0] if now.system.linkage else error)  # a cart has only its rail
