"""The batch fit, between episodes or from logs: the terms first, and then a network on what they leave."""

from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.band import LEAST_NOISE, shrunk_prior
from hmpc_ros.learning.priors import LinearPart
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.sparse import given_the_rest, significant_terms, without_others
from hmpc_ros.learning.training import Training
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.network import Network
from hmpc_ros.residuals.uncertainty import Uncertainty

_MIN_NOISE = 0.02  # in units of the acceleration scale
_REWEIGHTINGS = 6
_MEDIAN_TO_DEVIATION = 1.5  # a Gaussian's standard deviation is about so many times its median size


def fit_terms(
    model: Model, samples: Samples, kind: ResidualKind, regularisation: float = 1.0, outlier: float = 2.0
) -> Model:
    """Bayesian regression about `model`, with the online learner's priors. Outliers count for less.

    `regularisation` is how many samples count as one independent one, so more keeps the weights nearer to the prior.
    The scale of its uncertainty is not yet calibrated.
    """
    part = LinearPart(replace(model, residual=kind), with_network=kind == "mlp")
    design, targets = part.regression(samples)
    free = part.is_bias if kind == "bias" else np.ones(len(part.start), dtype=bool)
    # In units of its prior standard deviation, each weight has a unit prior.
    scaled = design[:, :, free] * part.prior_stds[free]
    left: Array = targets - design @ part.start
    errors, min_noise, count = left, _MIN_NOISE * model.system.error_scale, free.sum()
    for _ in range(_REWEIGHTINGS):
        trust = 1 / np.sqrt(regularisation * robust_variances(errors, min_noise, outlier))
        rows = (scaled * trust[:, :, None]).reshape(-1, count)
        covariance = np.linalg.inv(np.eye(count) + rows.T @ rows)
        change = covariance @ (rows.T @ (left * trust).ravel())
        errors = left - scaled @ change
    weights = part.start.copy()
    weights[free] += change * part.prior_stds[free]
    covariance = covariance * np.outer(part.prior_stds[free], part.prior_stds[free])
    if kind == "sparse":
        weights = without_others(weights, covariance, significant_terms(weights, covariance, np.zeros_like(free)))
    noise = np.sqrt(np.mean((targets - design @ weights) ** 2, axis=0)) + LEAST_NOISE * model.system.error_scale
    if kind == "bias":
        covariance = shrunk_prior(model.system, samples.effects, noise)
    return replace(part.model_with(weights), uncertainty=Uncertainty(given_the_rest(covariance, part.terms), noise))


def fit_network(terms: Model, blank: Network, samples: Samples, steps: int, seed: int) -> Network:
    """`blank`, trained on what `terms` leaves unexplained."""
    training = Training(terms.system, blank, samples.features, samples.errors(terms), steps, seed)
    training.advance(steps)
    return training.network()


def robust_variances(errors: Array, min_noise: Array, outlier: float) -> Array:
    """Student's t, with each column's noise read from its errors. One of `outlier` times the noise counts half."""
    noise = np.maximum(_MEDIAN_TO_DEVIATION * np.median(np.abs(errors), axis=0), min_noise)
    return noise**2 + errors**2 / outlier**2
