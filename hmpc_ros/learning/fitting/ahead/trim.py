"""The trim: the steady forces and torques that a model lacks just now, as its errors in the recent past show them."""

from functools import lru_cache

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.segments import SETTLING, FitSegment
from hmpc_ros.learning.samples import Samples, sampler_of
from hmpc_ros.residuals.calibration import TRIM_MEMORIES
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.base import System

_UNKNOWN_ROWS = 2  # The last row that is used then shares no state with the present row's central difference.


@lru_cache(maxsize=16)
def bias_terms(system: System) -> Array:
    return np.array([term.is_bias for term in system.terms(*system.symbols())])


def samples_of(model: Model, segment: FitSegment) -> Samples:
    sampler = sampler_of(model.system, model.network.inputs if model.network else ())
    return sampler.at(segment.states, segment.controls(model), segment.measured)


def as_trims(system: System, samples: Samples, accelerations: Array) -> Array:
    """The bias terms' coefficients that give these (n, accelerations, ...). A rotorcraft's are orthonormal."""
    biases = samples.effects[:, :, bias_terms(system)].swapaxes(1, 2)
    return (biases @ accelerations.reshape(*accelerations.shape[:2], -1)).reshape(accelerations.shape)


def past_means(values: Array, period: float, rows: Array) -> Array:
    """(rows, TRIM_MEMORIES, ...): over so long before each row, or since SETTLING. A few rows count for little."""
    sums = np.concatenate([0 * values[:1], np.cumsum(values, axis=0)])
    first = min(round(SETTLING / period), len(values))
    ends = np.maximum(rows[:, None] + 1 - _UNKNOWN_ROWS, first)
    lengths = np.ceil(np.array(TRIM_MEMORIES) / period - 1e-6).astype(int)
    starts = np.maximum(ends - lengths, first)
    return ((sums[ends] - sums[starts]).T / np.maximum(ends - starts, lengths[0]).T).T


def trimmed_accelerations(model: Model, segment: FitSegment) -> Array:
    """As `model` predicts each row, with the trim of the preceding second."""
    samples, system = samples_of(model, segment), model.system
    errors = samples.errors(model)
    trims = past_means(as_trims(system, samples, errors), segment.period, np.arange(len(segment)))
    last_second = trims[:, TRIM_MEMORIES.index(1.0), :, None]
    return segment.measured - errors + (samples.effects[:, :, bias_terms(system)] @ last_second)[..., 0]


def trim_shares(system: System, weights: Array) -> Array:
    """(TRIM_MEMORIES, bias terms), from a `Forecast`'s weights for the forces and for the torques."""
    return np.transpose(weights[is_torque(system).astype(int)])


def is_torque(system: System) -> Array:
    """Of each bias term."""
    return np.char.startswith(np.array(system.term_names)[bias_terms(system)], "torque")


def with_trims(model: Model, means: Array, weights: Array) -> Array:
    """(n, terms): the coefficients for each prediction, from the `past_means` of the model's errors."""
    coefficients = np.tile(model.coefficients, (len(means), 1))
    coefficients[:, bias_terms(model.system)] += (means * trim_shares(model.system, weights)).sum(axis=1)
    return coefficients
