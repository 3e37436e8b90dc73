"""The presets of `mismatch`: how the simulated plant differs from the model."""

from typing import Any

import numpy as np

from hmpc_ros.systems.base import System
from hmpc_ros.systems.constants import scaled_masses

_MASS_FACTORS = {"none": 1.0, "fitted": 1.0, "slight": 1.25, "large": 0.25, "gusty": 1.3}
_OFF_CENTRE = np.array([0.05, -0.025])  # of the rotors' reach, in x and y: 1.1 cm on the default quadrotor
_SECOND_ROTOR = 0.85
_DRAG_SPEED = 3.5  # m/s at which drag slows the nominal mass by 1 m/s²


def mismatched_constants(system: System, preset: str) -> dict[str, Any]:
    constants = system.constants.model_dump() | scaled_masses(system, _MASS_FACTORS[preset])
    if preset == "gusty" and (airframe := system.airframe):
        centre, strengths = np.array(constants["centre_of_mass"]), list(constants["rotor_strength"])
        strengths[1] *= _SECOND_ROTOR
        constants |= {
            "centre_of_mass": (centre + airframe.reach * _OFF_CENTRE[: centre.size].reshape(centre.shape)).tolist(),
            "rotor_strength": strengths,
            "drag": constants["drag"] + airframe.mass / _DRAG_SPEED**2,
        }
    return constants
