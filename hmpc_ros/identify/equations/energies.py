"""Stage 7: how much each term contributes, and how sure the log makes us of it."""

from dataclasses import dataclass

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.regression.selection import EquationFit, coefficients, regression_of
from hmpc_ros.systems.identified.products import Product

RESAMPLES = 24
RIVALS = 40  # terms that compete in each resample


@dataclass(frozen=True)
class TermEvidence:
    term: Product
    coefficient: float
    deviation: float  # the coefficient's standard deviation over the resamples
    energy: float  # the term's mean square, as a share of the sum over its equation
    inclusion: float  # the share of resamples that keep the term


def rivals(fit: EquationFit) -> list[int]:
    """The equation's own terms, then those that came nearest to being chosen, as indices of `fit.terms`."""
    return list(dict.fromkeys((0, *fit.support, *fit.regression.forward(RIVALS))))


def energies(row: list[tuple[float, Product]], columns: Array) -> Array:
    """Each term's share of its equation's mean square. `columns` is (block, bin, term)."""
    squares = np.mean((columns * [value for value, _ in row]) ** 2, axis=(0, 1))
    return np.asarray(squares / squares.sum())


def evidence(fit: EquationFit, row: list[tuple[float, Product]], columns: Array, weights: Array) -> list[TermEvidence]:
    """Resample the blocks of `columns`, which are those of `rivals(fit)`, and choose and fit the terms again."""
    random, pool, size = np.random.default_rng(0), rivals(fit), len(row)
    values, kept = [], np.zeros(len(pool))
    for _ in range(RESAMPLES):
        counts = np.bincount(random.integers(len(columns), size=len(columns)), minlength=len(columns))
        resampled = weights * np.sqrt(counts)[:, None]
        values.append(coefficients(columns[..., :size], resampled, fit.chosen))
        regression = regression_of(columns, resampled, [fit.terms[i] for i in pool], fit.regression.costs[pool])
        kept[[0, *regression.polish(tuple(range(1, size)))]] += 1
    figures = np.column_stack([np.std(values, axis=0), energies(row, columns[..., :size]), kept[:size] / RESAMPLES])
    return [TermEvidence(term, value, *numbers) for (value, term), numbers in zip(row, figures.tolist(), strict=True)]
