"""Penalised splines: a low-pass that is right up to the ends of a stretch, for logs that cannot spare them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg
from scipy.interpolate import BSpline

from hmpc_ros.arrays import Array

DEGREE, PENALISED = 5, 4  # of the spline; and the derivative that is kept small, so a cubic passes as it is
KNOTS_A_CYCLE = 5  # of the cut-off
HALF_GAIN = 1.5  # times the cut-off
FEWEST_CYCLES = 0.05  # of the cut-off in a stretch. That leaves a cubic; less would drown the samples in the penalty.
MAX_VALIDATED = 20_000  # samples


def spline_derivatives(samples: Array, period: float, cutoff: float, orders: Sequence[int]) -> list[Array]:
    """The smoothed `samples` and their derivatives, along the first axis."""
    knots, basis, factor = _smoother(len(samples), max(cutoff * period, FEWEST_CYCLES / len(samples)))
    weights = linalg.cho_solve_banded((factor, True), basis @ samples, check_finite=False)
    spline = BSpline.construct_fast(knots, np.ascontiguousarray(weights), DEGREE)
    return [spline(np.arange(len(samples)), order) / period**order for order in orders]


def cross_validated(segments: Sequence[Array], period: float) -> tuple[float, float]:
    """The cut-off in Hz that predicts left-out samples best, and the deviation of the noise that it leaves."""
    alike: dict[int, list[Array]] = {}
    for segment, total in zip(segments, np.cumsum([0, *map(len, segments)]), strict=False):
        if total < MAX_VALIDATED:
            alike.setdefault(min(len(segment), MAX_VALIDATED), []).append(segment[:MAX_VALIDATED])
    random = np.random.default_rng(0)
    # Random signs beside the samples show how much of any noise the spline follows.
    groups = [np.column_stack([*group, random.choice([-1, 1], (length, 8))]) for length, group in alike.items()]
    tried = []
    for cutoff in 0.25 / math.sqrt(2) ** np.arange(2 * math.log2(max(alike))):
        squares, freedom = 0.0, 0.0
        for group in groups:
            left = group - spline_derivatives(group, 1, cutoff, [0])[0]
            squares += np.sum(left[:, :-8] ** 2)
            freedom += (group.shape[1] - 8) * np.sum((left * group)[:, -8:]) / 8
        tried.append((squares / freedom**2, cutoff / period, math.sqrt(squares / freedom)))
    return min(tried)[1:]


@lru_cache(maxsize=512)
def _smoother(count: int, cutoff: float) -> tuple[Array, Any, Array]:
    """The knots, the basis as (spline, sample), and the banded Cholesky factor of the normal equations."""
    spans = min(math.ceil((count - 1) * KNOTS_A_CYCLE * cutoff), count - 1)
    spacing = (count - 1) / spans
    knots = spacing * np.arange(-DEGREE, spans + DEGREE + 1)
    basis = BSpline.design_matrix(np.arange(count), knots, DEGREE, extrapolate=True).T.tocsr()
    gram, size = basis @ basis.T, spans + DEGREE
    bands = np.array([np.pad(gram.diagonal(-offset), (0, offset)) for offset in range(DEGREE + 1)])
    weight = spacing / (2 * math.sin(math.pi * min(HALF_GAIN * cutoff * spacing, 0.5))) ** (2 * PENALISED)
    stencil = np.diff(np.eye(PENALISED + 1), PENALISED)[:, 0]
    for first, second in zip(*np.triu_indices(PENALISED + 1), strict=True):
        bands[second - first, first : first + size - PENALISED] += weight * stencil[first] * stencil[second]
    return knots, basis, linalg.cholesky_banded(bands, lower=True)
