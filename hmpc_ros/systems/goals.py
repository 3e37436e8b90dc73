"""What a system is asked to do: the reference at one instant, and the form of the errors from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import casadi as ca

if TYPE_CHECKING:
    from hmpc_ros.systems.base import System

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


class Errors(NamedTuple):
    """Weighted errors, whose squares add up to the cost at one instant."""

    of_state: ca.SX  # these also count at the end of the horizon, so they may not use the control or the acceleration
    of_effort: ca.SX


class Cost(Protocol):
    """`planning.costs`, as a system sees it."""

    def errors(self, system: "System", state: ca.SX, acceleration: ca.SX, goal: Setpoint) -> Errors: ...


def smooth_norm(vector: ca.SX, rounding: float = 1e-3) -> ca.SX:
    """The length of `vector`, rounded off so that its derivative is finite at zero."""
    return ca.sqrt(ca.sumsqr(vector) + rounding**2)


def excess(value: ca.SX, limit: ca.SX | float) -> ca.SX:
    return ca.fmax(value - limit, 0)


def __getattr__(name: str) -> Any:
    """An override of `System.errors` that was written for release 0.1 imports `CostSettings` from here."""
    if name != "CostSettings":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("hmpc_ros.planning.costs.total").CostSettings
