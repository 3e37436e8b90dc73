"""Evaluates a learned model once before the flight. The first time builds its expressions, which takes periods."""

from functools import lru_cache

import numpy as np

from hmpc_ros.residuals.model import Model, feature_count, numeric_features
from hmpc_ros.residuals.network import Network, parameter_count
from hmpc_ros.residuals.plausibility import implausibility
from hmpc_ros.systems.base import System


@lru_cache(maxsize=32)
def rehearse(system: System, inputs: tuple[str, ...]) -> None:
    """`inputs` are those of the network, if one is to come."""
    sizes = feature_count(system, inputs), 1, len(system.velocities)
    place = system.steady_state((0.0, 0.0, 1.0)), system.rest_control()
    with np.errstate(all="ignore"):
        for network in (None, Network(inputs, sizes, np.zeros(parameter_count(sizes)))):
            implausibility(Model(system, network=network), *place)
        Model(system).band(*place)
        system.nominal_acceleration(*place)
        numeric_features(system, inputs)
