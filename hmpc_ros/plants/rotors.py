"""What moving air does to rigid, fixed-pitch rotors: blade-element theory, with a uniform inflow from momentum theory.

A command still means a rotor speed, namely the one that gives its thrust in still air. That speed appears here as the
velocity that the rotor then induces, so the only constant of the vehicle that is needed is the rotors' radius.
"""

from collections.abc import Callable

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import rotation_matrix

AIR_DENSITY = 1.2  # kg/m³
_RADIUS = 0.4  # of the distance between neighbouring hubs
_INFLOW_RATIO = 0.1  # the still-air induced velocity over the tip speed, for a thrust coefficient of 0.02
_PITCH_SPEED = 2.5  # the climb at which thrust vanishes, over the still-air induced velocity
_WAKE_MIXING = 0.13  # above 1/8, momentum theory has one solution in a descent too
_ROTOR_DRAG = 0.2  # gives a hovering vehicle the usual 0.25 to 0.35 m/s² for each m/s
# The centre of thrust moves upwind, and to the advancing side, by these times the radius and the advance ratio.
_FLAPPING, _ADVANCING_LIFT = 0.5, 1.5
_NEWTON_STEPS = 5
_TINY = 1e-9  # m/s, which keeps a stopped rotor in still air from dividing by zero


def usual_radius(hubs: Array) -> float:
    """m, of rotors that clear their neighbours. Those of a coaxial pair are no neighbours."""
    gaps = np.linalg.norm(hubs[:, None, :2] - hubs[:, :2], axis=2)
    return _RADIUS * float(gaps[gaps > 0.1 * gaps.max()].min())


def rotor_wrench(
    system: System, state: ca.SX, control: ca.SX, wind_at: Callable[[ca.SX], ca.SX], radius: float | None
) -> ca.SX:
    """What the air adds to the rotors' still-air effect: force in N and torque in N m, (6,), body frame."""
    hubs, mixer = system.constants.hubs(), system.constants.mixer()
    radius = radius or usual_radius(hubs)
    disc = 2 * AIR_DENSITY * np.pi * radius**2  # kg/m: thrust over the square of the induced velocity
    to_world, up, wrench = rotation_matrix(state[3:7]), ca.DM([0, 0, 1]), ca.SX.zeros(6)
    for rotor, hub in enumerate(map(ca.DM, hubs)):
        airspeed = state[7:10] + ca.cross(state[10:], hub) - to_world.T @ wind_at(state[:3] + to_world @ hub)
        edgewise = ca.vertcat(airspeed[:2], 0)
        still = ca.sqrt(ca.fmax(mixer[0, rotor] * control[rotor], 0) / disc)
        lift = _squared_induced(still, airspeed[2], ca.sumsqr(edgewise)) - still**2
        force = disc * (lift * up - _ROTOR_DRAG * still * edgewise)
        shift = _FLAPPING * ca.cross(edgewise, up) + _ADVANCING_LIFT * np.sign(mixer[3, rotor]) * edgewise
        wrench += ca.vertcat(force, ca.cross(hub, force) + disc * still * _INFLOW_RATIO * radius * shift)
    return wrench


def _squared_induced(still: ca.SX, climb: ca.SX, squared_edgewise: ca.SX) -> ca.SX:
    """The thrust on which the blades and the wake agree, as the square of what it would induce in still air."""
    # The square of the advance ratio. It levels off where the retreating blade meets the air backward.
    advance = squared_edgewise / ((still / _INFLOW_RATIO) ** 2 + squared_edgewise + _TINY)
    slope = still / (_PITCH_SPEED - 1)  # of the blades' thrust, against the flow through the disc
    unloaded = slope * (_PITCH_SPEED * still * (1 + 1.5 * advance) - climb)  # their thrust if they induced nothing
    across = squared_edgewise + _WAKE_MIXING * climb**2 + _TINY**2
    induced = unloaded / (ca.sqrt(squared_edgewise + climb**2 + still**2 + _TINY**2) + slope)
    for _ in range(_NEWTON_STEPS):
        flow = ca.sqrt(across + (climb + induced) ** 2)
        induced -= (induced * (flow + slope) - unloaded) / (flow + slope + induced * (climb + induced) / flow)
    return unloaded - slope * induced
