"""One integration step of a system, with its control and the wind held."""

from functools import lru_cache
from typing import Literal

import casadi as ca

from hmpc_ros.plants.air import local_wind
from hmpc_ros.plants.settings import Jet
from hmpc_ros.systems.base import System
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric


@lru_cache(maxsize=16)
def make_integrator(system: System, method: Literal["rk4", "euler"], jets: tuple[Jet, ...] = ()) -> Numeric:
    """(state, control, wind, duration) to (next state, acceleration at the start)."""
    state, control = system.symbols()
    wind, duration = ca.SX.sym("wind", 3), ca.SX.sym("duration")
    acceleration = system.acceleration_in_wind(state, control, local_wind(wind, jets, system.position(state)))
    if method == "rk4":
        rate = ca.Function("rate", [state, control, wind], [ca.vertcat(system.kinematics(state), acceleration)])
        following = rk4_step(lambda point: rate(point, control, wind), state, duration)
    else:
        coordinates = state[: len(system.coordinates)]
        velocities = state[system.velocity_part] + duration * acceleration
        following = ca.vertcat(
            coordinates + duration * system.kinematics(ca.vertcat(coordinates, velocities)), velocities
        )
    return Numeric([state, control, wind, duration], [system.normalised(following), acceleration])


def feels_wind(system: System) -> bool:
    wind = ca.SX.sym("wind", 3)
    return bool(ca.depends_on(system.acceleration_in_wind(*system.symbols(), wind), wind))
