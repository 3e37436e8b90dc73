"""One integration step of a system, with its control and the wind held."""

from functools import lru_cache
from typing import Literal

import casadi as ca

from hmpc_ros.systems.base import System
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric


@lru_cache(maxsize=16)
def make_integrator(system: System, method: Literal["rk4", "euler"]) -> Numeric:
    """(state, control, wind, duration) to (next state, acceleration at the start)."""
    state, control = system.symbols()
    wind, duration = ca.SX.sym("wind", 3), ca.SX.sym("duration")
    acceleration = system.acceleration_in_wind(state, control, wind)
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
