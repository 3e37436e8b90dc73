"""Refits the terms to predictions half a second long, beside the accelerations, by Gauss-Newton steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.ahead.rollout import rolled_out
from hmpc_ros.learning.fitting.ahead.trim import (
    as_trims,
    bias_terms,
    is_torque,
    past_means,
    samples_of,
    trim_shares,
    with_trims,
)
from hmpc_ros.learning.fitting.ahead.windows import Windows
from hmpc_ros.learning.fitting.segments import FitSegment, angular_axes
from hmpc_ros.learning.samples import Samples
from hmpc_ros.learning.sparse import significant_terms, without_others
from hmpc_ros.residuals.calibration import PRECEDING_SECOND
from hmpc_ros.residuals.model import Model, rate_of, term_effects
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

_ROUNDS, _CONVERGED = 6, 0.01  # and the change of the cost's logarithm, for each independent error, that ends them
_LEAST_NOISE, _LEAST_ERROR = 0.02, 1e-3  # of the acceleration scale; in m and rad
# Factors on the priors. Predictions show much of the air, and little of an imbalance, which the trim hides.
_WIDTHS = {"_damping": 50.0, "flapping_": 10.0, "rotor": 0.1, "_from_thrust": 0.1}
_RELINEARISED = 5  # steps
_TRIM_SPREAD = 0.5  # of a memory's weight
_MOVES = np.array([[1.0, -1, 0], [0, -1, 1]])  # of the memories' weights, which keep their sum


class Refined(NamedTuple):
    model: Model
    trim: Array  # the weights of its memories
    error: float  # the geometric mean of the position's and the attitude's


def refined(model: Model, windows: Windows, flights: Sequence[Samples], free: Array) -> Refined:
    """With the `free` terms refitted. Each of `flights` has its own trim."""
    problem = _Problem(model, windows, flights, free)
    best, covariance = problem.at(np.zeros(free.sum() + 2 * len(_MOVES))), None
    for _ in range(_ROUNDS if np.isfinite(best.cost) else 0):
        step, covariance = problem.step(best)
        trials = (problem.at(best.change + share * step) for share in (1.0, 0.3))
        last, best = best, next((trial for trial in trials if trial.cost < best.cost), best)
        if last.cost - best.cost < _CONVERGED * problem.independent:
            break
    if model.residual == "sparse" and covariance is not None:  # a new term has to be insisted on
        always = np.append(model.coefficients[free] != 0, np.ones(2 * len(_MOVES), bool))
        best = problem.at(without_others(best.change, covariance, significant_terms(best.change, covariance, always)))
    return Refined(problem.centred(best.model), best.trim, float(np.sqrt(best.sizes.prod())))


class _Point(NamedTuple):
    change: Array  # of the unknowns, in prior standard deviations
    model: Model
    trim: Array
    means: Array  # of the past errors
    paths: Array
    errors: Array  # (windows, coordinates), at the end
    sizes: Array  # RMS, of the position's errors and of the attitude's
    cost: float


class _Problem:
    """Errors count relative to their own size, and those that are HORIZON apart as independent."""

    def __init__(self, model: Model, windows: Windows, flights: Sequence[Samples], free: Array) -> None:
        system = self._system = model.system
        self._model, self._windows, self._flights, self._free = model, windows, flights, free
        self.independent = windows.independent
        self._start, self._past_errors = windows.launches(model), windows.past_errors(model)
        self._past_effects = np.vstack([self._past_effects_in(*part) for part in windows.parts])
        widths = [next((by for part, by in _WIDTHS.items() if part in name), 1.0) for name in system.term_names]
        self._spreads = (np.array([term.spread for term in system.terms(*system.symbols())]) * widths)[free]
        self._is_attitude = np.arange(len(system.coordinates)) >= (~angular_axes(system)).sum()
        rows = np.vstack([self._beyond_trim(flight) for flight in flights])
        self._errors, self._effects = rows[..., 0], rows[..., 1:] * self._spreads

    def _past_effects_in(self, segment: FitSegment, rows: Array) -> Array:
        samples = samples_of(self._model, segment)
        return past_means(as_trims(self._system, samples, samples.effects[..., self._free]), segment.period, rows)

    def _beyond_trim(self, flight: Samples) -> Array:
        """The errors and the free terms' effects, less what a steady trim explains of them."""
        both = np.dstack([flight.errors(self._model), flight.effects[..., self._free]])
        return both - flight.effects[..., bias_terms(self._system)] @ as_trims(self._system, flight, both).mean(axis=0)

    def centred(self, model: Model) -> Model:
        """With the flights' mean trim."""
        samples, coefficients = Samples.joined(self._flights), model.coefficients.copy()
        shift = samples.effects @ (self._model.coefficients - coefficients)
        coefficients[bias_terms(self._system)] += as_trims(self._system, samples, shift).mean(axis=0)
        return replace(model, coefficients=coefficients)

    def at(self, change: Array) -> _Point:
        of_terms, of_trim = np.split(change, [len(self._spreads)])
        coefficients = self._model.coefficients.copy()
        coefficients[self._free] += self._spreads * of_terms
        model = replace(self._model, coefficients=coefficients)
        trim = PRECEDING_SECOND + _TRIM_SPREAD * of_trim.reshape(2, -1) @ _MOVES
        means = self._past_errors - self._past_effects @ (self._spreads * of_terms)
        paths = rolled_out(model, self._start, with_trims(model, means, trim))
        errors = (paths[:, -1] - self._windows.truth[:, -1])[:, : len(self._is_attitude)]
        with np.errstate(all="ignore"):
            last = np.square(errors).mean(axis=0)
            sizes = np.sqrt([last[~self._is_attitude].sum(), last[self._is_attitude].sum()])
            misfit = np.log(np.mean((self._errors - self._effects @ of_terms) ** 2, axis=0) + self._least_noise**2)
            ahead = 3 * np.log(sizes**2 + _LEAST_ERROR**2).sum()
        cost = self.independent * (misfit.sum() + ahead) + change @ change
        return _Point(
            change, model, trim, means, paths, errors, sizes, float(np.nan_to_num(cost, nan=np.inf, posinf=np.inf))
        )

    @property
    def _least_noise(self) -> Array:
        return _LEAST_NOISE * self._system.error_scale

    def step(self, point: _Point) -> tuple[Array, Array]:
        """And the covariance of the unknowns."""
        count = len(self._spreads)
        left = self._errors - self._effects @ point.change[:count]
        trust = np.sqrt(self.independent / len(left) / (np.mean(left**2, axis=0) + self._least_noise**2))
        rows = np.pad((self._effects * trust[:, None]).reshape(-1, count), [(0, 0), (0, len(point.change) - count)])
        variances = (point.sizes**2 + _LEAST_ERROR**2) / 3
        weights = np.sqrt(self.independent / len(point.errors) / variances[self._is_attitude.astype(int)])
        slopes = (self._slopes(point) * weights[:, None]).reshape(-1, len(point.change))
        design = np.vstack([-rows, slopes, np.eye(len(point.change))])
        misfit = np.concatenate([(left * trust).ravel(), (point.errors * weights).ravel(), point.change])
        covariance = np.linalg.inv(design.T @ design)
        return -covariance @ (design.T @ misfit), covariance

    def _slopes(self, point: _Point) -> Array:
        """(windows, coordinates, unknowns). They leave out the network's slope, and a rate loop's lag."""
        system, biases = self._system, bias_terms(self._system)
        by_term = _sensitivities(point.model, point.paths, self._start.delivered)[:, : len(self._is_attitude)]
        by_trim = by_term[..., biases]
        trims = (self._past_effects * trim_shares(system, point.trim)[..., None]).sum(axis=1)
        moved = np.einsum("nmb,km->nbk", point.means, _MOVES)
        moves = np.concatenate([moved * (is_torque(system) == kind)[:, None] for kind in (False, True)], axis=-1)
        of_terms = (by_term[..., self._free] - by_trim @ trims) * self._spreads
        return np.concatenate([of_terms, _TRIM_SPREAD * by_trim @ moves], axis=-1)


def _sensitivities(model: Model, paths: Array, delivered: Array) -> Array:
    """(n, state size, terms): of the last state to each coefficient."""
    system, steps = model.system, delivered.shape[1]
    span, eye = HORIZON / steps, np.eye(system.state_size)
    slopes = np.zeros((len(paths), system.state_size, len(system.term_names)))
    for step in range(steps):
        if step % _RELINEARISED == 0:
            middle = step + _RELINEARISED // 2
            (change,) = _jacobian(system)(paths[:, middle], delivered[:, middle], model.coefficients)
            mean = eye + span / 2 * change
            onward, inward = eye + span * change @ mean, span * mean[:, :, system.velocity_part]
        states = (paths[:, step] + paths[:, step + 1]) / 2
        slopes = onward @ slopes + inward @ term_effects(system, states, delivered[:, step])
    return slopes


@lru_cache(maxsize=16)
def _jacobian(system: System) -> Numeric:
    state, control = system.symbols()
    coefficients = ca.SX.sym("coefficients", len(system.term_names))
    return Numeric([state, control, coefficients], [ca.jacobian(rate_of(system, state, control, coefficients), state)])
