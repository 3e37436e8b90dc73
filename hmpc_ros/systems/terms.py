"""Named effects that a model may lack. A residual gives each of them a coefficient."""

from dataclasses import dataclass

import casadi as ca


@dataclass(frozen=True)
class Term:
    """Model files store coefficients by name, so a released name keeps its effect for ever."""

    name: str
    effect: ca.SX  # the accelerations that a coefficient of 1 adds
    spread: float  # standard deviation of the coefficient before any data
    drift: float = 0.0  # how fast the coefficient may wander, per √s
    is_bias: bool = False  # a constant force or torque: all that a disturbance observer estimates


def along(axis: int, size: int, value: ca.SX | float) -> ca.SX:
    """A vector that is zero but for one entry."""
    vector = ca.SX(size, 1)
    vector[axis] = value
    return vector
