"""Stage 3: terms that explain each other whatever the system does, and so must not be in a library together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.library.candidates import evaluate
from hmpc_ros.systems.identified.products import Product, Values

TOLERANCE = 1e-9  # the share of a column's power that may be left unexplained


@dataclass(frozen=True)
class Collinearity:
    kept: list[Product]
    pairs: list[tuple[Product, Product]]  # a dropped term, and the earlier one that it is a multiple of
    identities: list[Product]  # dropped for being a sum of several earlier terms


def correlation(columns: Array) -> Array:
    """The cosines between rows of (term, sample). Means stay in, so that the constant term takes part."""
    gram = columns @ columns.T
    norms = np.sqrt(np.maximum(np.diag(gram), np.finfo(float).tiny))
    return np.asarray(gram / norms / norms[:, None])


def remove_collinear(terms: Sequence[Product], coordinates: int, inputs: int) -> Collinearity:
    """Keep the first of any terms that are linearly dependent.

    The test runs on independent random signals. On the log itself, the equations of motion are identities too.
    """
    random = np.random.default_rng(0)
    samples = len(terms) + 100
    at = Values(*(random.uniform(-np.pi, np.pi, (count, samples)) for count in (*[coordinates] * 3, inputs)))
    cosines = correlation(evaluate(terms, at))
    first_alike = np.argmax(np.abs(cosines) > 1 - TOLERANCE, axis=0)
    single = np.flatnonzero(first_alike == np.arange(len(terms)))
    independent = _independent(cosines[np.ix_(single, single)])
    return Collinearity(
        kept=[terms[index] for index in single[independent]],
        pairs=[(terms[index], terms[first]) for index, first in enumerate(first_alike) if first != index],
        identities=[terms[index] for index in single[~independent]],
    )


def _independent(cosines: Array) -> Array:
    """Cholesky's factorisation in the given order, which skips each column that the earlier ones explain."""
    factor = np.zeros_like(cosines)
    for index in range(len(cosines)):
        left = cosines[index, index:] - factor[:index, index] @ factor[:index, index:]
        if left[0] > TOLERANCE:
            factor[index, index:] = left / np.sqrt(left[0])
    return np.asarray(np.diag(factor) > 0)
