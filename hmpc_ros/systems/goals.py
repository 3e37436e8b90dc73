"""What a system is asked to do: the reference at one instant, and how errors from it are weighed."""

from typing import NamedTuple

import casadi as ca

from hmpc_ros.schema import Section, setting

# The columns of a sampled reference. All are in the world frame.
POSITION, VELOCITY, ACCELERATION, JERK = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 12)
HEADING, HEADING_RATE = 12, 13
SETPOINT_SIZE = 14


class Setpoint(NamedTuple):
    position: ca.SX  # (3,) m
    velocity: ca.SX  # (3,) m/s
    acceleration: ca.SX  # (3,) m/s²
    jerk: ca.SX  # (3,) m/s³
    heading: ca.SX  # rad about z
    heading_rate: ca.SX  # rad/s

    @classmethod
    def of(cls, row: ca.SX) -> "Setpoint":
        return cls(*(row[part] for part in (POSITION, VELOCITY, ACCELERATION, JERK, HEADING, HEADING_RATE)))


class CostSettings(Section):
    """Weights on squared errors, and soft limits."""

    position: float = setting(400.0, "Weight on the position error.", "1/m²", gt=0, le=1e6)
    velocity: float = setting(8.0, "Weight on the velocity error.", "s²/m²", ge=0, le=1e6)
    acceleration: float = setting(0.3, "Weight on the acceleration error.", "s⁴/m²", gt=0, le=1e6)
    angle: float = setting(10.0, "Weight on the heading error, or on a pendulum's angles.", "1/rad²", ge=0, le=1e6)
    rates: float = setting(0.6, "Weight on the error of the angular rates.", "s²/rad²", ge=0, le=1e6)
    angular_acceleration: float = setting(
        0.025, "Weight on angular acceleration. More is gentler, and tolerates more delay.", "s⁴/rad²", gt=0, le=1e6
    )
    terminal: float = setting(4.0, "Factor on the state's weights at the end of the horizon.", ge=0, le=1e4)
    max_speed: float = setting(6.0, "Soft limit on speed.", "m/s", gt=0, le=100)
    max_tilt: float = setting(60.0, "Soft limit on tilt.", "deg", gt=0, le=180)
    min_height: float = setting(0.15, "Soft limit on height. It gives way to a lower reference.", "m")
    limit: float = setting(1000.0, "Weight on passing a soft limit.", ge=0, le=1e6)


class Errors(NamedTuple):
    """Weighted errors, whose squares add up to the cost at one instant."""

    of_state: ca.SX  # these also count at the end of the horizon, so they may not use the control or the acceleration
    of_effort: ca.SX


def smooth_norm(vector: ca.SX, rounding: float = 1e-3) -> ca.SX:
    """The length of `vector`, rounded off so that its derivative is finite at zero."""
    return ca.sqrt(ca.sumsqr(vector) + rounding**2)


def excess(value: ca.SX, limit: ca.SX | float) -> ca.SX:
    return ca.fmax(value - limit, 0)
