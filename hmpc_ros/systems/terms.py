"""What a residual is made of: named effects that a model may lack, and the inputs of a network."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import casadi as ca

from hmpc_ros.systems.goals import smooth_norm

if TYPE_CHECKING:
    from hmpc_ros.systems.base import System

STEADY_FORCES = ("force_x", "force_y", "force_z")  # an airframe's terms in the world frame. Its last is the vertical.


@dataclass(frozen=True)
class Term:
    """Model files store coefficients by name, so a released name keeps its effect for ever."""

    name: str
    effect: ca.SX  # the accelerations that a coefficient of 1 adds
    spread: float  # standard deviation of the coefficient before any data
    drift: float = 0.0  # how fast the coefficient may wander, per √s
    is_bias: bool = False  # a constant force or torque: all that a disturbance observer estimates
    local_spread: tuple[float, float] | None = None  # of what the map adds to it: in a jet, and in a layer of height


def along(axis: int, size: int, value: ca.SX | float) -> ca.SX:
    """A vector that is zero but for one entry."""
    vector = ca.SX(size, 1)
    vector[axis] = value
    return vector


def generic_terms(system: "System", state: ca.SX, control: ca.SX) -> list[Term]:
    size = len(system.velocities)
    passive = system.acceleration(state, ca.SX.zeros(control.shape))
    driven = ca.jtimes(system.acceleration(state, control), control, control)
    terms = [Term("control_gain", driven, 0.5, 0.005)]
    for axis, name in enumerate(system.velocities):
        speed = state[system.velocity_part][axis]
        terms += [
            Term(f"bias_{name}", along(axis, size, 1.0), 0.5, 0.2, is_bias=True),
            Term(f"gain_{name}", along(axis, size, driven[axis]), 0.2, 0.005),
            Term(f"passive_{name}", along(axis, size, passive[axis]), 0.2, 0.002),
            Term(f"damping_{name}", along(axis, size, speed), 0.2, 0.002),
            Term(f"drag_{name}", along(axis, size, speed * smooth_norm(speed)), 0.03, 0.001),
        ]
    return [term for term in terms if not term.effect.is_zero()]


def generic_features(system: "System", state: ca.SX, control: ca.SX) -> dict[str, ca.SX]:
    angles = ca.vertcat(ca.SX(0, 1), *(state[system.coordinates.index(name)] for name in system.angles))
    return {
        "position": system.position(state),
        "attitude": ca.vertcat(ca.sin(angles), ca.cos(angles)),
        "velocity": state[system.velocity_part],
        "state": state,
        "controls": control,
    }
