"""Swinging links up, and keeping them there."""

import math

import casadi as ca

from hmpc_ros.planning.costs.instant import Instant

_SKEW = 0.1  # makes one way round cheaper, or a pendulum that hangs still would have no side to choose


def upright(now: Instant) -> ca.SX | None:
    """How far each tip is from where it should be, on a unit circle. Unlike an angle, that has no seam."""
    if (linkage := now.system.linkage) is None:
        return None
    tilts = now.state[linkage.angle_part] - ca.DM(linkage.upright) - ca.DM(linkage.lean) * now.goal.acceleration[0]
    drops = 1 - ca.cos(tilts)
    return math.sqrt(now.cost.angle) * ca.vertcat(ca.sin(tilts) + _SKEW * drops, drops)


def link_rates(now: Instant) -> ca.SX | None:
    return math.sqrt(now.cost.rates) * now.motion.rates if now.system.linkage else None
