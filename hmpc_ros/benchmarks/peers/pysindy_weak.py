"""PySINDy's weak form and its ensembles, with a small library that holds the truth and the right left-hand side."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pysindy
from scipy import signal

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.candidates import evaluate
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.systems.identified.products import Product, Values, acceleration_in

Libraries = Sequence[Sequence[Product]]  # for each equation, its left-hand side first
# In samples: a test function's half width, or 0 for the plain form; and a Savitzky-Golay window, or 5 for none.
FILTERS = (
    *((0, window) for window in (11, 21, 41, 81)),
    *((4, 5), (6, 11), (12, 5), (12, 21), (24, 5), (24, 21), (24, 41), (48, 21), (48, 81), (96, 41), (96, 161)),
)
THRESHOLDS = (0.003, 0.01, 0.025, 0.06, 0.15, 0.3)  # on columns of unit length
RAW_THRESHOLDS = (0.2, 0.5, 0.8)  # on a polynomial's coefficients as they are, which suits those that are all near 1
COVER = 4  # test functions over each sample


class SetUp(NamedTuple):
    half_width: int  # 0 for the plain form
    window: int
    threshold: float
    is_scaled: bool
    ensemble: bool


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@_quietly()
def tuned(
    logs: Sequence[Recording], libraries: Libraries, loss: Callable[[int, Equations], float]
) -> tuple[float, SetUp]:
    """The least mean loss, and its set-up. `loss` judges the equations of the log of that index."""
    longest, losses = max(logs[0].lengths), {}
    thresholds = [(each, True) for each in THRESHOLDS]
    if all(acceleration_in(term) is None for terms in libraries for term in terms[1:]):
        thresholds += [(each, False) for each in RAW_THRESHOLDS]

    def attempt(set_ups: Sequence[SetUp]) -> None:
        rows = [_rows(log, libraries, *set_ups[0][:2]) for log in logs]
        for set_up in set_ups:
            found = [_equations(each, libraries, *set_up[2:]) for each in rows]
            losses[set_up] = float(np.mean([loss(*each) for each in enumerate(found)]))

    for half_width, window in FILTERS:
        if max(2 * half_width + 2, window) < 0.6 * longest:
            attempt([SetUp(half_width, window, *each, ensemble=False) for each in thresholds])
    for set_up in sorted(losses, key=losses.__getitem__)[:3]:
        attempt([set_up._replace(ensemble=True)])
    return min((value, set_up) for set_up, value in losses.items())


@_quietly()
def fitted(recording: Recording, libraries: Libraries, set_up: SetUp) -> tuple[Equations, float]:
    """The equations, and the CPU time of this one fit."""
    start = time.process_time()
    found = _equations(_rows(recording, libraries, *set_up[:2]), libraries, *set_up[2:])
    return found, time.process_time() - start


def _rows(recording: Recording, libraries: Libraries, half_width: int, window: int) -> list[Array]:
    """For each equation, its columns as (row, term)."""
    terms, rows, count = (
        list(dict.fromkeys(term for each in libraries for term in each)),
        [],
        len(recording.coordinates),
    )
    np.random.seed(0)  # noqa: NPY002  PySINDy draws its test functions and its ensembles from the global generator.
    for index, length in enumerate(recording.lengths):
        if length <= max(2 * half_width + 2, window):
            continue
        signals = np.array([recording.column(name)[index] for name in recording.variables])
        inputs = np.array([recording.column(name)[index] for name in recording.inputs]).reshape(-1, length)
        inputs[:, 1:] = (inputs[:, 1:] + inputs[:, :-1]) / 2  # They are held, so they lag by half a sample.
        smooth, first, second = (signal.savgol_filter(signals, window, 4, nth, recording.period) for nth in range(3))
        rates = np.vstack([first[:count], smooth[count:]])
        at = Values(
            smooth,
            rates,
            np.vstack([second[:count], first[count:]]),
            signal.savgol_filter(inputs, window, 4) if len(inputs) else inputs,
        )
        columns = evaluate(terms, at).T
        if half_width:
            weak = pysindy.WeakPDELibrary(
                pysindy.IdentityLibrary(),
                spatiotemporal_grid=recording.period * np.arange(length),
                H_xt=half_width * recording.period,
                K=max(COVER * length // (2 * half_width), 2),
            )
            columns = np.array(weak.fit_transform(columns))
            for each, change in zip(libraries, np.asarray(weak.convert_u_dot_integral(rates.T)).T, strict=True):
                columns[:, terms.index(each[0])] = change
        rows.append(columns)
    return [np.vstack(rows)[:, [terms.index(term) for term in each]] for each in libraries]


def _equations(
    rows: Sequence[Array], libraries: Libraries, threshold: float, is_scaled: bool, ensemble: bool
) -> Equations:
    found = []
    for columns, terms in zip(rows, libraries, strict=True):
        norms = np.linalg.norm(columns, axis=0) if is_scaled else np.ones(len(terms))
        optimiser = pysindy.STLSQ(threshold, alpha=1e-8)
        if ensemble:
            optimiser = pysindy.EnsembleOptimizer(optimiser, bagging=True, n_models=20)
        optimiser.fit(columns[:, 1:] / norms[1:], columns[:, :1] / norms[0])
        values = np.append(1, -np.ravel(optimiser.coef_) * norms[0] / norms[1:])
        found.append([(float(value), term) for value, term in zip(values, terms, strict=True) if value])
    return Equations(found)
