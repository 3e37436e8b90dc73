"""Trains a network with torch. Nothing else imports torch, and the controller never imports this."""

import numpy as np
import torch
from torch.nn.functional import huber_loss
from torch.optim.adam import adam

from hmpc_ros.arrays import Array
from hmpc_ros.learning.priors import feature_scaling
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.base import System

_BATCH = 128
_LEARNING_RATE = 5e-3
_ADAM = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": 1e-4, "amsgrad": False, "maximize": False}
_HUBER = 0.5  # in units of the acceleration scale: a larger error pulls no harder

torch.set_num_threads(1)


def torch_network(network: Network) -> torch.nn.Sequential:
    """The same function as `network`, in double precision."""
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
        self._inputs, self._output_scale = network.inputs, system.error_scale
        self._centre, self._scale = feature_scaling(system, network.inputs)
        self._module = torch_network(_rescaled(network, self._centre, self._scale, 1 / self._output_scale))
        self._features = torch.tensor((features - self._centre) / self._scale)
        self._targets = torch.tensor(targets / self._output_scale)
        self._random = np.random.default_rng(seed)
        self._steps, self.steps_left = steps, steps
        self._parameters = list(self._module.parameters())
        # The functional form of Adam: the class imports torch's compiler, which takes seconds.
        self._moments = [[torch.zeros_like(parameter) for parameter in self._parameters] for _ in range(2)]
        self._counts = [torch.tensor(0.0) for _ in self._parameters]

    def advance(self, steps: int) -> None:
        for _ in range(min(steps, self.steps_left)):
            rows = torch.from_numpy(self._random.integers(len(self._targets), size=_BATCH))
            loss = huber_loss(self._module(self._features[rows]), self._targets[rows], delta=_HUBER)
            gradients = list(torch.autograd.grad(loss, self._parameters))
            rate = _LEARNING_RATE * min(2 * self.steps_left / self._steps, 1.0)  # falls to zero in the second half
            with torch.no_grad():
                adam(self._parameters, gradients, *self._moments, [], self._counts, foreach=True, lr=rate, **_ADAM)
            self.steps_left -= 1

    def network(self) -> Network:
        layers = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in self._module[::2]]
        trained = Network.of_layers(self._inputs, layers)
        return _rescaled(trained, -self._centre / self._scale, 1 / self._scale, self._output_scale)
