"""PySINDy's SINDy-PI on a cart with one link, with every advantage that a user who knew the answer could give it."""

import contextlib
import io
import time
import warnings
from collections.abc import Callable

import numpy as np
import pysindy

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.candidates import ONE, Variables, evaluate, ladder, plain, products
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.systems.identified.products import Product, Values

WINDOWS = (11, 21, 41, 61, 81, 121, 161, 201, 261, 341)  # samples, of its Savitzky-Golay smoother
POLYNOMIAL_ORDERS = (3, 5, 7)
SPARSITY = 1e-4  # the weight of the L1 norm, on columns of unit length
NEGLIGIBLE = 1e-4
_CART_AND_LINK = Variables(positions=[0], angles=[1], inputs=[0])


def sindy_pi(
    recording: Recording, judge: Callable[[Equations], float], coupled: bool = False, every_guess: bool = False
) -> tuple[Equations, float]:
    """The equations, and the CPU time of one fit. The smoother is tuned against the truth, and that is not timed.

    By default PySINDy tries every term as the left-hand side. Unless `every_guess`, it is told the right one.
    """
    libraries = [_library(coordinate, coupled) for coordinate in (0, 1)]

    def fitted(smoother: tuple[int, int], explain: Callable[[Array], Array]) -> Equations:
        motion = _differentiated(recording, *smoother)
        return Equations([_row(terms, motion, explain) for terms in libraries])

    smoothers = [(window, order) for window in WINDOWS for order in POLYNOMIAL_ORDERS]
    best = min(smoothers, key=lambda smoother: judge(fitted(smoother, _least_squares)))
    start = time.process_time()
    return fitted(best, lambda columns: _optimised(columns, every_guess)), time.process_time() - start


def _library(coordinate: int, coupled: bool) -> list[Product]:
    """A small library that holds the true equation. The plain acceleration comes first."""
    own = plain("acceleration", [coordinate])
    if coupled:
        return own + ladder(_CART_AND_LINK)[1].for_equation(coordinate)
    factors = [*own, ONE, *plain("input", [0]), *plain("rate", [0, 1]), *plain("rate", [1], 2)]
    return products(factors, [ONE, *_CART_AND_LINK.waves([{1: 1}, {1: 2}])])


def _differentiated(recording: Recording, window: int, order: int) -> Values:
    signals = np.column_stack([recording.column(name)[0] for name in recording.names])
    signals[1:, 2] = (signals[1:, 2] + signals[:-1, 2]) / 2  # The input is held, so it lags by half a sample.
    smoother = pysindy.SmoothedFiniteDifference(smoother_kws={"window_length": window, "polyorder": order})
    rates = smoother(signals, recording.period)
    accelerations = pysindy.FiniteDifference()(rates, recording.period)
    smooth, rates, accelerations = (
        np.asarray(each)[window:-window].T for each in (smoother.smoothed_x_, rates, accelerations)
    )
    return Values(smooth[:2], rates[:2], accelerations[:2], smooth[2:])


def _row(terms: list[Product], motion: Values, explain: Callable[[Array], Array]) -> list[tuple[float, Product]]:
    columns = evaluate(terms, motion).T
    norms = np.linalg.norm(columns, axis=0)
    scaled = np.concatenate([[1.0], -explain(columns / norms)])
    kept = np.flatnonzero(np.abs(scaled) > NEGLIGIBLE)
    return [(float(scaled[index] * norms[0] / norms[index]), terms[index]) for index in kept]


def _least_squares(columns: Array) -> Array:
    gram = columns.T @ columns
    return np.linalg.solve(gram[1:, 1:], gram[1:, 0])


def _optimised(columns: Array, every_guess: bool) -> Array:
    optimiser = pysindy.SINDyPI(SPARSITY, tol=1e-8, max_iter=20_000, model_subset=None if every_guess else [0])
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        optimiser.fit(columns, columns)
    return np.asarray(optimiser.coef_[0, 1:])
