"""What is believed before any data: a network that adds nothing, and how far each weight may stray."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.samples import Samples
from hmpc_ros.residuals.force_map import WIDTH, ForceMap, term_columns
from hmpc_ros.residuals.model import Model, numeric_features
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.base import System
from hmpc_ros.systems.terms import STEADY_FORCES

# The typical size of each feature group, in SI units.
_FEATURE_SCALES = {
    "position": 5.0,
    "attitude": 0.8,
    "velocity": 2.5,
    "rates": 3.0,
    "height": 1.0,
    "state": 3.0,
    "thrust": 15.0,
}
_OUTPUT_STD, _OUTPUT_DRIFT = 0.8, 0.005  # of the network's whole output, in units of the acceleration scale
_MAP_DRIFT = 0.02  # of a local coefficient's spread, per √s
_WEIGHT_GAIN, _BIAS_STD = 1.3, 0.4  # of a new hidden layer, so that typical inputs reach the bend of its tanh
MAX_LINEAR_WEIGHTS = 1600  # the filter's time grows with the square of this


@lru_cache(maxsize=16)
def feature_scaling(system: System, inputs: tuple[str, ...]) -> tuple[Array, Array]:
    """The centre and the typical size of each network input."""
    state, control = system.symbols()
    groups = system.features(state, control)
    (centre,) = numeric_features(system, inputs)(system.steady_state((0.0, 0.0, 0.0)), system.rest_control())
    low, high = system.limits
    sizes = [
        (high - low) / 2 + 1e-9 if name == "controls" else np.full(groups[name].numel(), _FEATURE_SCALES.get(name, 1.0))
        for name in inputs
    ]
    return centre, np.concatenate(sizes)


def blank_network(
    system: System,
    inputs: tuple[str, ...],
    hidden: tuple[int, ...],
    seed: int,
    wider: Mapping[str, float] | None = None,
) -> Network:
    """Random hidden layers, and a last layer of zeros. `wider` has factors on the typical sizes of some groups."""
    random = np.random.default_rng(seed)
    centre, scale = feature_scaling(system, inputs)
    if wider:
        groups = system.features(*system.symbols())
        scale = scale * np.concatenate([np.full(groups[name].numel(), wider.get(name, 1.0)) for name in inputs])
    layers = [
        (random.normal(0, _WEIGHT_GAIN / np.sqrt(max(fan_in, 1)), (width, fan_in)), random.normal(0, _BIAS_STD, width))
        for fan_in, width in pairwise((len(centre), *hidden))
    ]
    weights, biases = layers[0]
    layers[0] = weights / scale, biases - weights @ (centre / scale)
    outputs = len(system.velocities)
    return Network.of_layers(inputs, [*layers, (np.zeros((outputs, hidden[-1])), np.zeros(outputs))])


def local_spreads(system: System, patches: ForceMap) -> Array:
    """(patches, terms): the standard deviation of each coefficient, before any data."""
    return _local_spreads(system)[np.isinf(patches.shapes[:, WIDTH]).astype(int)][
        :, term_columns(system, patches.terms)
    ]


@lru_cache(maxsize=16)
def _local_spreads(system: System) -> Array:
    return np.transpose([term.local_spread or (term.spread,) * 2 for term in system.terms(*system.symbols())])


class LinearPart:
    """The weights that a model's prediction is linear in: the terms', the map's, then the network's last layer."""

    def __init__(self, model: Model, with_network: bool) -> None:
        system = model.system
        terms = system.terms(*system.symbols())
        self.model, self.terms = model, len(terms)
        self.is_bias = np.array([term.is_bias for term in terms], dtype=bool)
        names = system.term_names
        self.payload_term = names.index("thrust") if system.airframe and "thrust" in names else None
        self.drag_term = names.index("drag") if system.airframe and "drag" in names else None
        # Their drift goes by `Gustiness`.
        self.gusty_terms = [index for index, name in enumerate(names) if system.airframe and name in STEADY_FORCES]
        self.prior_stds = np.array([term.spread for term in terms])
        if model.calibration:  # A fit's damping is partly its log's feedback, so flight may take all of it back.
            fitted = np.abs(model.coefficients) * np.char.endswith(names, "_damping")
            self.prior_stds = np.maximum(self.prior_stds, fitted)
        self.drifts = np.array([term.drift for term in terms])
        self.start, self._outputs = model.coefficients.copy(), np.eye(len(system.velocities))[:, :, None]
        self._network = model.network if with_network else None
        self._map = model.map if self._network else None
        if self._map:
            self.prior_stds = np.append(self.prior_stds, local_spreads(system, self._map))
            self.drifts = np.append(self.drifts, _MAP_DRIFT * self.prior_stds[self.terms :])
            self.start = np.append(self.start, self._map.coefficients)
        self.of_map, self.of_network = slice(self.terms, len(self.start)), slice(len(self.start), None)
        if self._network:
            last = self._network.layers[-1][0]
            scales = np.repeat(system.error_scale, last.shape[1]) / np.sqrt(last.shape[1])
            self.prior_stds = np.append(self.prior_stds, _OUTPUT_STD * scales)
            self.drifts = np.append(self.drifts, _OUTPUT_DRIFT * scales)
            self.start = np.append(self.start, last)

    def regression(self, samples: Samples) -> tuple[Array, Array]:
        """(design, targets), such that a right model has targets = design @ weights."""
        if self._network is None:
            return samples.effects, samples.errors(self.model) + samples.effects @ self.model.coefficients
        hidden = self._network.hidden(samples.features)
        count, outputs = samples.targets.shape
        by_output = (self._outputs * hidden[:, None, None, :]).reshape(count, outputs, -1)
        local = [samples.map_effects(self.model.system, self._map)] if self._map else []
        design = np.concatenate([samples.effects, *local, by_output], axis=2)
        return design, samples.targets - self._network.layers[-1][1]

    def model_with(self, weights: Array) -> Model:
        network = self.model.network
        if self._network:
            parameters, outputs = self._network.parameters.copy(), self._network.sizes[-1]
            parameters[self.of_network.start - len(weights) - outputs : -outputs] = weights[self.of_network]
            network = Network(self._network.inputs, self._network.sizes, parameters)
        return replace(
            self.model, coefficients=weights[: self.terms].copy(), network=network, map=self.map_with(weights)
        )

    def map_with(self, weights: Array) -> ForceMap | None:
        if not self._map:
            return self.model.map
        return replace(self._map, coefficients=weights[self.of_map].reshape(len(self._map), -1).copy())
