"""Chooses a few terms out of many, given a Gaussian belief about their coefficients."""

import numpy as np

from hmpc_ros.arrays import Array

_THRESHOLD = 4.0  # standard deviations from zero


def significant_terms(mean: Array, covariance: Array, always: Array, least: Array | None = None) -> Array:
    """Sequential thresholding: drop the least certain term, refit the rest, and repeat.

    Dropping one at a time lets one of two collinear terms take over the other's work. A coefficient under `least` is
    dropped however certain it seems.
    """
    kept = np.ones(len(mean), dtype=bool)
    floor = np.full(len(mean), 1e-30) if least is None else (least / _THRESHOLD) ** 2
    while (candidates := np.flatnonzero(kept & ~always)).size:
        scores = mean[candidates] ** 2 / np.maximum(covariance[candidates, candidates], floor[candidates])
        if scores.min() > _THRESHOLD**2:
            break
        weakest = candidates[scores.argmin()]
        gain = covariance[weakest] / max(covariance[weakest, weakest], 1e-30)
        mean, covariance = mean - gain * mean[weakest], covariance - np.outer(gain, covariance[weakest])
        kept[weakest] = False
    return kept


def without_others(mean: Array, covariance: Array, kept: Array) -> Array:
    """The most likely coefficients, given that those not `kept` are zero."""
    dropped = ~kept
    shift = covariance[:, dropped] @ np.linalg.solve(covariance[np.ix_(dropped, dropped)], mean[dropped])
    return np.where(kept, mean - shift, 0.0)


def given_the_rest(covariance: Array, count: int) -> Array:
    """That of the first `count` weights, if the others are known. A network can undo what a term does, so the terms'
    own block would be wide even where their sum is certain.
    """
    own, shared, rest = covariance[:count, :count], covariance[count:, :count], covariance[count:, count:]
    left = own - shared.T @ np.linalg.solve(rest, shared)
    return (left + left.T) / 2 - np.diag(np.minimum(left.diagonal(), 0.0))  # rounding may leave a variance below zero
