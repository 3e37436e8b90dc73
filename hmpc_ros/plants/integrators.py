"""One integration step of a system and what hangs from it, with its control and the wind held."""

from functools import lru_cache, partial

import casadi as ca
import numpy as np

from hmpc_ros.plants.air import local_wind
from hmpc_ros.plants.load import cable_pull, load_acceleration
from hmpc_ros.plants.rotors import rotor_wrench
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.rotations import rotation_matrix


@lru_cache(maxsize=16)
def make_integrator(system: System, settings: SimSettings) -> Numeric:
    """(state, load, control, wind, duration) to (next state, next load, acceleration at the start).

    With no load, its state is empty.
    """
    state, control = system.symbols()
    load, wind, duration = ca.SX.sym("load", 6 * bool(settings.load.mass)), ca.SX.sym("wind", 3), ca.SX.sym("duration")
    acceleration, swing = _accelerations(system, settings, state, load, control, wind)
    if settings.integrator == "rk4":
        both = ca.vertcat(state, load)
        rates = ca.vertcat(system.kinematics(state), acceleration, load[swing.numel() :], swing)
        rate = ca.Function("rate", [both, control, wind], [rates])
        stepped = rk4_step(lambda point: rate(point, control, wind), both, duration)
        following, swung = ca.vertsplit(stepped, [0, state.numel(), both.numel()])
    else:
        coordinates = state[: len(system.coordinates)]
        velocities = state[system.velocity_part] + duration * acceleration
        following = ca.vertcat(
            coordinates + duration * system.kinematics(ca.vertcat(coordinates, velocities)), velocities
        )
        load_velocity = load[swing.numel() :] + duration * swing
        swung = ca.vertcat(load[: swing.numel()] + duration * load_velocity, load_velocity)
    return Numeric([state, load, control, wind, duration], [system.normalised(following), swung, acceleration])


def is_multirotor(system: System) -> bool:
    """Whether it is a rigid body in three dimensions whose constants list its rotors."""
    return bool(system.airframe and len(system.airframe.turning_axes) == 3 and hasattr(system.constants, "mixer"))


def feels_wind(system: System, settings: SimSettings) -> bool:
    wind = ca.SX.sym("wind", 3)
    has_drag = ca.depends_on(system.acceleration_in_wind(*system.symbols(), wind), wind)
    return bool(has_drag or settings.rotor_aerodynamics or (settings.load.mass and settings.load.drag))


def _accelerations(
    system: System, settings: SimSettings, state: ca.SX, load: ca.SX, control: ca.SX, wind: ca.SX
) -> tuple[ca.SX, ca.SX]:
    """Of the system, and of its load."""
    wind_at, constants = partial(local_wind, wind, settings.jets), system.constants
    acceleration, swing = system.acceleration_in_wind(state, control, wind_at(system.position(state))), ca.SX(0, 1)
    if settings.rotor_aerodynamics:
        wrench = settings.rotor_aerodynamics * rotor_wrench(system, state, control, wind_at, settings.rotor_radius)
        acceleration += ca.vertcat(wrench[:3] / constants.mass, ca.DM(np.linalg.inv(constants.inertia)) @ wrench[3:])
    if settings.load.mass:
        to_world = rotation_matrix(state[3:7])
        pull = cable_pull(settings.load, load - ca.vertcat(state[:3], to_world @ state[7:10]), constants.mass)
        acceleration += ca.vertcat(to_world.T @ pull / constants.mass, 0, 0, 0)
        swing = load_acceleration(settings.load, pull, load[3:] - wind_at(load[:3]), constants.gravity)
    return acceleration, swing
