"""How rotors share their load, and what is left of a heading when one of them has died."""

import casadi as ca
import numpy as np

from hmpc_ros.planning.costs.instant import Instant
from hmpc_ros.systems.goals import excess
from hmpc_ros.systems.multirotor.multirotor import Multirotor, with_rotors

# Roots of weights, on a rotor's thrust as the m/s² that it could give.
_IDLE_MIX = 0.3
_DEAD = 100.0
_OVERSPIN = 2.0  # on rad/s


def _thrusts(now: Instant, system: Multirotor) -> tuple[ca.SX, ca.SX]:
    """Each rotor's, in m/s²; and 1 for the dead rotor, among zeros."""
    constants = system.constants
    is_dead = ca.vertcat(*(now.restraint.dead_rotor == rotor + 1 for rotor in range(len(system.controls))))
    return constants.force_constant / constants.mass * now.control, is_dead


def idle_mixes(now: Instant) -> ca.SX | None:
    """More than four rotors have mixes with no effect, which a cost on accelerations would let wander."""
    if (system := with_rotors(now.system)) is None or not len(mixes := system.constants.idle_mixes()):
        return None
    thrusts, is_dead = _thrusts(now, system)
    idle, lost = ca.DM(mixes) @ thrusts, ca.DM(mixes) @ is_dead
    return _IDLE_MIX * (idle - lost * ca.dot(lost, idle) / (ca.sumsqr(lost) + 1e-6))  # less those that need it


def dead_rotor(now: Instant) -> ca.SX | None:
    """Stiff enough to stand for a bound, which every planner then keeps with no code of its own."""
    if (system := with_rotors(now.system)) is None:
        return None
    thrusts, is_dead = _thrusts(now, system)
    least = system.constants.force_constant / system.constants.mass * np.clip(0.0, *system.limits)
    return _DEAD * is_dead * (thrusts - least)


def spin(now: Instant) -> ca.SX | None:
    """Little drag may oppose a spin. A body brakes it by a wobble, whose gyroscopic torque frees an opposite rotor."""
    if with_rotors(now.system) is None:
        return None
    return _OVERSPIN * excess(ca.fabs(now.motion.rates[2]), now.restraint.max_spin)
