"""The cost's weights, and its list of terms."""

import casadi as ca
from pydantic import PrivateAttr

from hmpc_ros.planning.costs import attitude, balance, rotors, tracking, trespass
from hmpc_ros.planning.costs.instant import CostTerm, Following, Instant
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import Errors, Setpoint

# These also count at the end of the horizon, so they may not use an acceleration.
STATE_TERMS: tuple[CostTerm, ...] = (
    tracking.position,
    tracking.velocity,
    trespass.speed,
    trespass.tilt,
    trespass.height,
    attitude.righting,
    attitude.heading,
    attitude.body_rates,
    rotors.spin,
    balance.upright,
    balance.link_rates,
)
# These weigh the model's accelerations and not the control, so that a right model leaves no offset.
EFFORT_TERMS: tuple[CostTerm, ...] = (tracking.acceleration, attitude.angular_acceleration)
# These weigh only such controls as no model needs. `Problem` adds them, since `errors` is not given the control.
CONTROL_TERMS: tuple[CostTerm, ...] = (rotors.idle_mixes, rotors.dead_rotor)


class CostSettings(Section):
    """Weights on squared errors, and limits."""

    position: float = setting(400.0, "Weight on the position error.", "1/m²", gt=0, le=1e6)
    velocity: float = setting(8.0, "Weight on the velocity error.", "s²/m²", ge=0, le=1e6)
    acceleration: float = setting(0.3, "Weight on the acceleration error.", "s⁴/m²", gt=0, le=1e6)
    angle: float = setting(10.0, "Weight on the heading error, or on a pendulum's angles.", "1/rad²", ge=0, le=1e6)
    rates: float = setting(0.6, "Weight on the error of the angular rates.", "s²/rad²", ge=0, le=1e6)
    angular_acceleration: float = setting(
        0.025, "Weight on angular acceleration. More is gentler, and tolerates more delay.", "s⁴/rad²", gt=0, le=1e6
    )
    terminal: float = setting(4.0, "Factor on the state's weights at the end of the horizon.", ge=0, le=1e4)
    max_speed: float = setting(6.0, "Limit on speed.", "m/s", gt=0, le=100)
    max_tilt: float = setting(60.0, "Limit on tilt.", "deg", gt=0, le=180)
    min_height: float = setting(0.15, "Limit on height. It gives way to a lower reference.", "m")
    limit: float = setting(1000.0, "Weight on being outside those three limits. 0 switches them off.", ge=0, le=1e6)
    _restraint: Restraint = PrivateAttr(Restraint())
    _following: Following | None = PrivateAttr(None)

    def at_node(self, restraint: Restraint, following: Following) -> "CostSettings":
        """A copy that carries these through a system's own `errors`."""
        cost = self.model_copy()
        cost._restraint, cost._following = restraint, following
        return cost

    def errors(self, system: System, state: ca.SX, acceleration: ca.SX, goal: Setpoint) -> Errors:
        motion = system.costed_motion(state, acceleration)
        now = Instant(system, state, motion, goal, self, self._restraint, following=self._following or Following())
        rows = ([row for term in terms if (row := term(now)) is not None] for terms in (STATE_TERMS, EFFORT_TERMS))
        return Errors(*(ca.vertcat(*part) for part in rows))
