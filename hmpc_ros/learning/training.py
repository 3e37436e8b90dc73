"""Trains a network: Adam on the Huber loss, in NumPy and single precision.

For so small a network, a step takes a fifth of torch's time, and a node does without torch's import and its 200 MB.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.priors import feature_scaling
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.base import System

if TYPE_CHECKING:
    import torch

_BATCH = 128
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 1e-4
_FIRST_MOMENT, _SECOND_MOMENT, _EPSILON = 0.9, 0.99, 1e-8  # Adam's β₁, β₂ and ε
_HUBER = 0.5  # in units of the acceleration scale: a larger error pulls no harder


def torch_network(network: Network) -> "torch.nn.Sequential":
    """The same function as `network`, in double precision. It needs torch, which nothing else here does."""
    import torch

    modules: list[torch.nn.Module] = []
    for weights, biases in network.layers:
        linear = torch.nn.Linear(weights.shape[1], len(biases), device="meta")
        linear.weight, linear.bias = torch.nn.Parameter(torch.tensor(weights)), torch.nn.Parameter(torch.tensor(biases))
        modules += [linear, torch.nn.Tanh()]
    return torch.nn.Sequential(*modules[:-1])


def _rescaled(network: Network, centre: Array, scale: Array, output_scale: Array) -> Network:
    """The network g with  g(z) = output_scale · network(centre + scale · z)."""
    (weights, biases), *rest = network.layers
    return Network.of_layers(network.inputs, [(weights * scale, biases + weights @ centre), *rest]).scaled(output_scale)


class Training:
    """One run of Adam, which can be taken a few steps at a time."""

    def __init__(
        self, system: System, network: Network, features: Array, targets: Array, steps: int, seed: int
    ) -> None:
        self._output_scale = system.error_scale
        self._centre, self._scale = feature_scaling(system, network.inputs)
        scaled = _rescaled(network, self._centre, self._scale, 1 / self._output_scale)
        self._network = replace(scaled, parameters=scaled.parameters.astype(np.float32))
        self._rounding = scaled.parameters - self._network.parameters
        self._gradient = replace(scaled, parameters=np.zeros_like(self._network.parameters))
        self._features = ((features - self._centre) / self._scale).astype(np.float32)
        self._targets = (targets / self._output_scale).astype(np.float32)
        self._random, self._ones = np.random.default_rng(seed), np.ones(_BATCH, np.float32)
        self._steps, self.steps_left = steps, steps
        self._mean, self._mean_square = np.zeros((2, scaled.parameters.size), np.float32)  # of the gradient

    def advance(self, steps: int) -> None:
        for _ in range(min(steps, self.steps_left)):
            rows = self._random.integers(len(self._targets), size=_BATCH)
            self._backpropagate(self._features.take(rows, axis=0), self._targets.take(rows, axis=0))
            self._descend(_LEARNING_RATE * min(2 * self.steps_left / self._steps, 1.0))  # to zero in the second half
            self.steps_left -= 1

    def network(self) -> Network:
        trained = replace(self._network, parameters=self._network.parameters + self._rounding)
        return _rescaled(trained, -self._centre / self._scale, 1 / self._scale, self._output_scale)

    def _backpropagate(self, features: Array, targets: Array) -> None:
        """Fills `_gradient`, with that of the batch's mean loss."""
        layers, inputs = self._network.layers, [features]
        for weights, biases in layers[:-1]:
            inputs.append(np.tanh(inputs[-1].dot(weights.T) + biases))
        errors = inputs[-1].dot(layers[-1][0].T) + layers[-1][1] - targets
        adjoint = np.minimum(np.maximum(errors, -_HUBER), _HUBER) / errors.size
        for index in reversed(range(len(layers))):
            of_weights, of_biases = self._gradient.layers[index]
            adjoint.T.dot(inputs[index], out=of_weights)
            self._ones.dot(adjoint, out=of_biases)
            if index:
                adjoint = adjoint.dot(layers[index][0]) * (1 - inputs[index] * inputs[index])

    def _descend(self, rate: float) -> None:
        parameters, count = self._network.parameters, self._steps - self.steps_left + 1
        gradient = self._gradient.parameters + _WEIGHT_DECAY * parameters
        self._mean += (1 - _FIRST_MOMENT) * (gradient - self._mean)
        self._mean_square += (1 - _SECOND_MOMENT) * (gradient * gradient - self._mean_square)
        deviation = np.sqrt(self._mean_square) / math.sqrt(1 - _SECOND_MOMENT**count) + _EPSILON
        parameters -= rate / (1 - _FIRST_MOMENT**count) * self._mean / deviation
