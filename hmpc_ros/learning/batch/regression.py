"""Fits a residual to samples that are all at hand, as between episodes or from logs."""

from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.priors import LinearPart
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.sparse import significant_terms, without_others
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.network import Network

_MIN_NOISE = 0.02  # in units of the acceleration scale
_REWEIGHTINGS = 6


def fit_terms(
    model: Model, samples: Samples, kind: ResidualKind, correlation: float = 1.0, outlier: float = 2.0
) -> Model:
    """Bayesian regression about `model`, with the online learner's priors. Outliers count for less.

    `correlation` is how many neighbouring samples amount to one independent one. An error of `outlier` times the
    noise counts half.
    """
    part = LinearPart(replace(model, residual=kind), with_network=kind == "mlp")
    design, targets = part.regression(samples)
    free = part.is_bias if kind == "bias" else np.ones(len(part.start), dtype=bool)
    left, scaled = targets - design @ part.start, design[:, :, free] * part.spreads[free]
    change, covariance = _robust_regression(scaled, left, _MIN_NOISE * model.system.error_scale, correlation, outlier)
    weights = part.start.copy()
    weights[free] += change * part.spreads[free]
    if kind == "sparse":
        covariance = covariance * np.outer(part.spreads, part.spreads)
        weights = without_others(weights, covariance, significant_terms(weights, covariance, np.zeros_like(free)))
    return part.model_with(weights)


def fit_network(
    model: Model, blank: Network, samples: Samples, steps: int, seed: int, correlation: float = 1.0
) -> Model:
    """Terms first, then hidden layers on what they leave, then terms and the last layer together."""
    from hmpc_ros.learning.training import Training  # torch takes seconds to import

    linear = fit_terms(replace(model, network=None), samples, "mlp", correlation)
    training = Training(model.system, blank, samples.features, samples.errors(linear), steps, seed)
    training.advance(steps)
    (*hidden, (last, biases)) = training.network().layers
    shaped = Network.of_layers(blank.inputs, [*hidden, (np.zeros_like(last), np.zeros_like(biases))])
    return fit_terms(replace(model, network=shaped), samples, "mlp", correlation)


def _robust_regression(
    design: Array, targets: Array, min_noise: Array, correlation: float, outlier: float
) -> tuple[Array, Array]:
    """Mean and covariance of weights with a unit prior. Each output's noise level is estimated along the way."""
    errors, count = targets, design.shape[2]
    for _ in range(_REWEIGHTINGS):
        noise = np.maximum(1.5 * np.median(np.abs(errors), axis=0), min_noise)
        trust = 1 / np.sqrt(correlation * (noise**2 + (errors / outlier) ** 2))  # Student's t
        rows = (design * trust[:, :, None]).reshape(-1, count)
        covariance = np.linalg.inv(np.eye(count) + rows.T @ rows)
        mean = covariance @ (rows.T @ (targets * trust).ravel())
        errors = targets - design @ mean
    return mean, covariance
