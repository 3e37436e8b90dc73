"""The random quadrotor that benchmarks fly. The order of the draws fixes which vehicle a seed gives."""

from typing import Any

import numpy as np

from hmpc_ros.arrays import Array

_NOISE = {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02}  # m, rad, m/s and rad/s


def random_body(random: np.random.Generator, mass: float, strengths: Array, least_drag: float) -> dict[str, Any]:
    """As the setting `actual` takes it."""
    uniform = random.uniform
    return {
        "mass": mass,
        "inertia": mass * uniform(0.75, 1.35, 3) * [0.01, 0.01, 0.02],
        "centre_of_mass": uniform(-0.015, 0.015, 2),
        "rotor_strength": strengths,
        "drag": uniform(least_drag, 0.12),
        "linear_drag": uniform(0, 0.25, 3),
    }


def sensor_noise(scale: float) -> dict[str, float]:
    """As the setting `sim.noise` takes it."""
    return {name: scale * deviation for name, deviation in _NOISE.items()}
