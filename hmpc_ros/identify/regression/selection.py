"""Stages 4 to 6 together: one equation for each coordinate, from one library's filtered columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import rounded
from hmpc_ros.identify.regression.consensus import Consensus, consensus
from hmpc_ros.identify.regression.sparse import Regression, Support, row_weights, sweep
from hmpc_ros.systems.identified.products import Product, acceleration_in

SHORTLIST = 45  # terms that the forward search passes on to the sweep
GUESSES = 10  # left-hand guesses, besides the equation's own acceleration
CLUSTERS_POLISHED = 3


@dataclass(frozen=True)
class EquationFit:
    """One equation. `terms[0]` is its own acceleration, and `support` indexes the terms that explain it."""

    terms: list[Product]
    support: Support
    columns: Array  # (block, bin, term), of the acceleration and the support only
    weights: Array  # (block, bin)
    regression: Regression
    shortlist: Support  # the terms that the sweep chooses from

    @cached_property
    def consensus(self) -> Consensus:
        return _swept(self.regression, self.support, self.shortlist)

    @property
    def chosen(self) -> list[Product]:
        return [self.terms[index] for index in (0, *self.support)]

    def row(self) -> list[tuple[float, Product]]:
        values = coefficients(self.columns, self.weights, self.chosen)
        return [(rounded(value), term) for value, term in zip(values, self.chosen, strict=True)]


def regression_of(columns: Array, weights: Array, terms: Sequence[Product], costs: Array | None = None) -> Regression:
    own_inertia = np.array([acceleration_in(term) == acceleration_in(terms[0]) and len(term) > 1 for term in terms])
    return Regression.of(columns, weights, np.zeros(len(terms)) if costs is None else costs, own_inertia)


def coefficients(columns: Array, weights: Array, terms: Sequence[Product]) -> Array:
    """The weighted fit of `columns @ coefficients = 0`, scaled so that the first coefficient is 1."""
    return regression_of(columns, weights, terms).unscaled(range(1, len(terms)))


def settled_weights(columns: Array, terms: Sequence[Product], weights: Array | None = None) -> Array:
    """The weights that the residual of these very terms calls for."""
    weights = np.ones(columns.shape[:2]) if weights is None else weights
    for _ in range(2):
        values = coefficients(columns, weights, terms)
        weights = row_weights(columns @ values, columns[..., 0])
    return weights


def select(
    columns: Array,
    terms: list[Product],
    costs: Mapping[Product, float],
    start: Sequence[Product] = (),
    weights: Array | None = None,
    sweeps: bool = True,
) -> EquationFit:
    """The sparse equation for `terms[0]`. `start` is an earlier answer, which the search begins from and must beat.

    `weights` serve the first pass, in place of those that `start` calls for. Without `sweeps`, the stepwise
    search alone decides.
    """
    prices = np.array([costs[term] for term in terms])
    support = tuple(terms.index(term) for term in start if term in terms[1:])
    rows = columns[..., 0].size

    def reweighted() -> Array:
        used = [0, *support]
        return settled_weights(columns[..., used], [terms[index] for index in used], weights)

    # The weights depend on the residual, and the residual on the terms, so the two are found in turns.
    for turn in range(2):
        weights = reweighted() if turn or weights is None else weights
        regression = regression_of(columns, weights, terms, prices)
        shortlist = regression.forward(min(SHORTLIST, rows // 3))
        starts = [support, regression.backward(shortlist)]
        if len(terms) < rows // 4:
            starts.append(regression.backward(regression.forward(len(terms))))
        support = min(map(regression.polish, starts), key=regression.score)
    weights = reweighted()
    regression = regression_of(columns, weights, terms, prices)
    clusters = _swept(regression, support, shortlist).clusters[:CLUSTERS_POLISHED] if sweeps else []
    support = min(map(regression.polish, [support, *(each.support for each in clusters)]), key=regression.score)
    return EquationFit(terms, support, columns[..., [0, *support]], weights, regression, shortlist)


def _swept(regression: Regression, support: Support, shortlist: Support) -> Consensus:
    pool = list(dict.fromkeys((0, *support, *shortlist)))
    guesses = list(dict.fromkeys((0, *(index for index in shortlist if index in support), *pool)))[: GUESSES + 1]
    return consensus(sweep(regression, guesses, pool), regression)
