"""A point mass on a cable from the vehicle's centre of mass. Its state is its world position and velocity: (6,)."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.settings import LoadSettings
from hmpc_ros.systems.rotations import rotated

LONGEST_STEP = 0.005  # s, that resolves the cable
_FREQUENCY, _DAMPING_RATIO = 60.0, 0.5  # rad/s, of the taut cable. A load stretches it by a few millimetres


def hanging(load: LoadSettings, body: Array, mass: float, gravity: float) -> Array:
    """Straight under a rigid `body` of this `mass`, and moving with it."""
    stretch = gravity * (1 + load.mass / mass) / _FREQUENCY**2
    return np.concatenate([body[:3] - (0, 0, load.length + stretch), rotated(body[3:7], body[7:10])])


def cable_pull(load: LoadSettings, relative: ca.SX, mass: float) -> ca.SX:
    """(3,) N on a vehicle of this `mass`, world frame. `relative` is the load's state less the vehicle's."""
    distance = ca.sqrt(ca.sumsqr(relative[:3]) + 1e-18)
    direction, stretch = relative[:3] / distance, distance - load.length
    spring = _FREQUENCY**2 * stretch + 2 * _DAMPING_RATIO * _FREQUENCY * ca.dot(direction, relative[3:])
    return direction * (stretch > 0) * ca.fmax(spring, 0) / (1 / mass + 1 / load.mass)


def load_acceleration(load: LoadSettings, pull: ca.SX, airspeed: ca.SX, gravity: float) -> ca.SX:
    return -(pull + load.drag * ca.norm_2(airspeed) * airspeed) / load.mass - ca.DM([0, 0, gravity])
