"""The multi-layer perceptron, as data: in NumPy and as a CasADi expression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.systems.base import System

MAX_WIDTH = 512
MAX_HIDDEN_LAYERS = 6


@dataclass(frozen=True, eq=False)
class Network:
    """tanh layers, then a linear one. Any scaling of inputs and outputs is folded into the weights."""

    inputs: tuple[str, ...]  # names of the system's feature groups
    sizes: tuple[int, ...]  # inputs, hidden widths, outputs
    parameters: Array  # for each layer in turn: its (outputs, inputs) weights row by row, then its biases

    @classmethod
    def of_layers(cls, inputs: Sequence[str], layers: Sequence[tuple[Array, Array]]) -> "Network":
        sizes = (layers[0][0].shape[1], *(len(biases) for _, biases in layers))
        return cls(tuple(inputs), sizes, np.concatenate([np.ravel(part) for layer in layers for part in layer]))

    @cached_property
    def layers(self) -> list[tuple[Array, Array]]:
        """(weights, biases) of each layer, as views of `parameters`."""
        return [(weights.reshape(len(biases), -1), biases) for weights, biases in _split(self.parameters, self.sizes)]

    def scaled(self, factors: Array | float) -> "Network":
        """With its outputs multiplied by `factors`."""
        *hidden, (weights, biases) = self.layers
        return Network.of_layers(self.inputs, [*hidden, ((weights.T * factors).T, biases * factors)])

    def ignoring(self, group: str, size: int) -> "Network":
        """The same function, with one more group of inputs."""
        (weights, biases), *rest = self.layers
        return Network.of_layers((*self.inputs, group), [(np.pad(weights, ((0, 0), (0, size))), biases), *rest])

    def hidden(self, features: Array) -> Array:
        """What the last layer sees."""
        for weights, biases in self.layers[:-1]:
            features = features.dot(weights.T)
            features += biases
            np.tanh(features, out=features)
        return features

    def __call__(self, features: Array) -> Array:
        weights, biases = self.layers[-1]
        return self.hidden(features).dot(weights.T) + biases

    def linearised(self, features: Array) -> tuple[Array, Array]:
        """Values (n, outputs) and Jacobians (n, outputs, inputs) for a batch."""
        slopes = []
        for weights, biases in self.layers[:-1]:
            features = np.tanh(features @ weights.T + biases)
            slopes.append(1 - features * features)
        jacobian, biases = self.layers[-1]
        value = features @ jacobian.T + biases
        for (weights, _), slope in zip(self.layers[-2::-1], slopes[::-1], strict=True):
            scaled = jacobian * slope[:, None, :]
            jacobian = (scaled.reshape(-1, len(weights)) @ weights).reshape(*value.shape, -1)
        return value, jacobian


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def _split(parameters: Any, sizes: Sequence[int]) -> list[tuple[Any, Any]]:
    parts, start = [], 0
    for inputs, outputs in pairwise(sizes):
        middle = start + inputs * outputs
        parts.append((parameters[start:middle], parameters[middle : middle + outputs]))
        start = middle + outputs
    return parts


def symbolic_network(features: ca.SX | ca.MX, parameters: ca.SX | ca.MX | ca.DM, sizes: Sequence[int]) -> ca.SX | ca.MX:
    """The network as a CasADi expression. `parameters` is laid out as `Network.parameters`, and may be a symbol."""
    value = features
    for index, (weights, biases) in enumerate(_split(parameters, sizes)):
        value = ca.reshape(weights, sizes[index], sizes[index + 1]).T @ (ca.tanh(value) if index else value) + biases
    return value


def network_features(system: System, inputs: Sequence[str], state: ca.SX, control: ca.SX) -> ca.SX:
    """The chosen groups of the system's features, as one vector."""
    groups = system.features(state, control)
    for name in inputs:
        if name not in groups:
            raise HmpcError(
                f'The system {system.name} has no network input "{name}". It has: {", ".join(groups)}.'
                f"{did_you_mean(name, groups)}"
            )
    return ca.vertcat(ca.SX(0, 1), *(groups[name] for name in inputs))
