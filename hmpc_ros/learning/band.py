"""Gives a model its band, by how far its predictions have erred."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.prediction import Passage, prediction_error
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import COVERAGE, HORIZON, Uncertainty, prior_uncertainty
from hmpc_ros.systems.base import System

LEAST_NOISE = 1e-6  # in units of the acceleration scale, so that no band is zero
_MAX_RELATIVE_ERROR = 1e6  # which a prediction that diverges counts for


def shrunk_prior(system: System, effects: Array, noise: Array) -> Array:
    """The covariance of terms that are not estimated: their prior, shrunk until it would cause no more than `noise`
    where they had these (n, accelerations, terms) effects.
    """
    prior = prior_uncertainty(system).covariance
    caused = np.mean(effects**2 @ prior.diagonal(), axis=0)
    return prior / max((caused / noise**2).max(), 1.0)


def relative_error(model: Model, passage: Passage) -> float:
    """The prediction's error over its band."""
    band = max(float(model.band(*passage.place)), np.finfo(float).eps)
    return prediction_error(model, passage) / band


def calibrated(model: Model, uncertainty: Uncertainty, errors: Sequence[float], spacing: float) -> Model:
    """With `uncertainty`, scaled to hold COVERAGE of these relative errors, which began `spacing` seconds apart.

    The quantile is that of conformal prediction, which is higher for few errors. Those that overlap count as one.
    """
    if errors:
        independent = math.ceil(len(errors) * min(spacing / HORIZON, 1))
        factor = np.quantile(np.minimum(errors, _MAX_RELATIVE_ERROR), min(COVERAGE * (1 + 1 / independent), 1))
        uncertainty = replace(uncertainty, scale=uncertainty.scale * max(float(factor), 1 / _MAX_RELATIVE_ERROR))
    return replace(model, uncertainty=uncertainty)
