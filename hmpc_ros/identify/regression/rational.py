"""Rational right-hand sides. Times its denominator, such an equation is a short sum that the implicit sweep finds."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.library.candidates import ONE, plain, price, products
from hmpc_ros.identify.regression.selection import EquationFit, regression_of, select, settled_weights
from hmpc_ros.systems.identified.products import Product, acceleration_in, times
from hmpc_ros.systems.identified.system import MAX_POWER

MAX_FACTORS, MAX_TERMS = 3, 320  # of a denominator; and of the library that goes with it
MANY_STATES = 8  # from which only the first and second powers are tried
OFFERED = 2  # denominators of one factor, since noise can hide which is the better
CHANCE = 45.0  # what a few more terms may gain on noise alone. It is worth the search for one state, but not for many.
HOPELESS = 15.0  # by which a denominator's score may be worse than the polynomial's


def denominators(states: Sequence[int]) -> list[Product]:
    """Each m for which 1 + c m may be a factor of a denominator: saturations, Hill functions and their products."""
    if len(states) >= MANY_STATES:
        return plain("position", states) + plain("position", states, 2)
    pairs = [times(*pair) for pair in combinations(plain("position", states), 2)]
    return [term for power in range(1, 5) for term in plain("position", states, power)] + pairs


def with_factor(terms: Sequence[Product], factor: Product) -> list[Product]:
    """The terms of an equation that has been multiplied by 1 + c `factor`."""
    wider = dict.fromkeys(products([ONE, factor], terms))
    return [term for term in wider if all(each.power <= MAX_POWER for each in term)]


def rational_fits(
    columns: Callable[[list[Product]], Array],
    polynomial: EquationFit,
    numerators: list[Product],
    costs: Mapping[Product, float],
    states: Sequence[int],
) -> list[EquationFit]:
    """Rivals to a `polynomial` fit. A denominator grows by the factor that helps most, for as long as one helps."""
    if len(states) > 1 and polynomial.regression.left_to_explain(polynomial.support) < CHANCE:
        return []
    factors, own = denominators(states), polynomial.terms[0]
    chosen = [term for term in polynomial.chosen if acceleration_in(term) is not None]

    def extended(terms: list[Product], factor: Product) -> dict[Product, float]:
        wider = with_factor(terms, factor)
        rivals = {True: len(factors), False: len(wider)}
        return {term: min(costs.get(term, np.inf), price(term, rivals[own[0] in term])) for term in wider}

    def score(prices: dict[Product, float], weights: Array) -> float:
        regression = regression_of(columns(list(prices)), weights, list(prices), np.array(list(prices.values())))
        support = regression.polish(regression.backward(regression.forward(min(len(prices), weights.size // 3, 30))))
        return regression.score(support) if regression.overlaps[list(support)].any() else np.inf

    fits: list[EquationFit] = []
    terms, best = [*chosen, *numerators], polynomial
    while len(fits) < OFFERED + MAX_FACTORS - 1 and 2 * len(terms) <= MAX_TERMS:
        weights = settled_weights(best.columns, best.chosen, best.weights)
        libraries = [extended(terms, factor) for factor in factors]
        columns([term for library in libraries for term in library])  # in one pass over the log
        scores = [score(library, weights) for library in libraries]
        prices = best.regression.costs[[0, *best.support]]
        so_far = regression_of(best.columns, weights, best.chosen, prices).score(tuple(range(1, len(prices))))
        ranked = np.argsort(scores)[: 1 if fits else OFFERED]
        likely = [libraries[index] for index in ranked if scores[index] < so_far + HOPELESS * (not fits)]
        found = [select(columns(list(each)), list(each), each, weights=weights) for each in likely]
        fits += found
        if not min(scores) < so_far:
            break
        terms, best = found[0].terms, found[0]
    return [fit for fit in fits if any(own[0] in term for term in fit.chosen[1:])]
