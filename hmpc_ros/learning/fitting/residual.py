"""Chooses how far to trust the batch fit, by cross-validation over the training flights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from hmpc_ros.arrays import Array
from hmpc_ros.learning.band import calibrated
from hmpc_ros.learning.fitting.ahead.forecast import with_forecast
from hmpc_ros.learning.fitting.ahead.refinement import refined
from hmpc_ros.learning.fitting.ahead.trim import bias_terms
from hmpc_ros.learning.fitting.ahead.windows import Windows
from hmpc_ros.learning.fitting.coverage import fixed_trials
from hmpc_ros.learning.fitting.segments import BAND, FitSegment, angular_axes, between, duration
from hmpc_ros.learning.gate import flyable
from hmpc_ros.learning.regression import fit_network, fit_terms
from hmpc_ros.learning.samples import Samples, sampler_of
from hmpc_ros.residuals.calibration import PRECEDING_SECOND
from hmpc_ros.residuals.model import Model, ResidualKind
from hmpc_ros.residuals.network import Network
from hmpc_ros.systems.actuators.timing import settling_time

_MAX_SAMPLES = 12_000  # evenly over all the flights
_MIN_SPACING = 0.2 / BAND  # s between samples: five to the band's shortest wave
_FOLDS = 3
_REGULARISATIONS, _HELD_BACK = (2.0, 10.0, 50.0, 250.0), 5  # those that are tried, and the factor from one to the next
_MIN_TURNING_SHARE, _NEARLY_ALL = 0.3, 0.9
_MIN_NETWORK_SHARE = 0.1  # an output that is unsafe even at this share is dropped
_AFFORDABLE = 1.1  # factor on the errors ahead
_STEPS = 500
_WORTHWHILE = 0.2  # of the squared error, that an output must remove. A repeated lap lends a useless one a little.
_DRIFT = 2.0  # s, over which a change is slow
_ANOTHER_FLIGHT = 1.5  # factor on a band from one flight, whose thirds share a trim. A Crazyflie needed 1.4 and 1.7.
_OUTLIER = 8.0  # times the noise. Real errors have long tails, which the model is scored on; only glitches are spared.


@dataclass(frozen=True)
class Choices:
    regularisation: float
    turning_share: float  # of the fitted angular acceleration that carries over to another flight
    network_shares: Array  # the same of each of the network's outputs
    is_refined: bool  # whether the terms were fitted to predictions too


def fit_residual(
    nominal: Model,
    flights: Sequence[Sequence[FitSegment]],
    kind: ResidualKind,
    blank: Network,
    seed: int,
    unknown: Sequence[int] = (),
) -> tuple[dict[str, Model], Choices]:
    """The nominal model, one with a constant bias and the learned one; and what cross-validation chose.

    Nothing is learned about the turning axes that are `unknown`.
    """
    system = nominal.system
    groups = _groups(flights)
    spacing = max(_MIN_SPACING, sum(map(duration, groups)) / _MAX_SAMPLES)
    samples, turning, sources = _sampled(nominal, groups, blank.inputs, spacing)
    folds, by_flight = ([_rows_of(part, sources) for part in parts] for parts in (groups, flights))
    by_flight = [rows for rows in by_flight if rows.any()] if len(flights) > 1 else [np.ones(len(samples), bool)]
    samples.targets[:, [axis - 3 for axis in unknown]] = 0.0
    may_hedge = len(flights) > 1 and not system.actuator_model.has_rate_loop  # which takes out the trim itself
    regularisation, share = _cross_validate_terms(nominal, samples, turning, folds, kind, may_hedge)
    hedged = replace(samples, targets=samples.targets - (1 - share) * turning)
    places = [(system.steady_state((0.0, 0.0, 1.0)), system.rest_control())]
    places += [(first.states[len(first) // 2], first.controls(nominal)[len(first) // 2]) for first, *_ in flights]
    # Where the terms would make a control too weak or turn it around, they are held back until they do not.
    while not flyable(model := fit_terms(nominal, hedged, kind, regularisation, _OUTLIER), places):
        regularisation *= _HELD_BACK
    shares: Array = np.zeros(len(system.velocities))
    unaware = [fit_terms(nominal, hedged[~held], kind, regularisation, _OUTLIER) for held in folds]  # each of its fold
    if kind == "mlp":
        networks = [
            fit_network(terms, blank, hedged[~held], _STEPS, seed) for terms, held in zip(unaware, folds, strict=True)
        ]
        shares = _network_shares(unaware, networks, [samples[held] for held in folds], spacing)
        network = fit_network(model, blank, hedged, _STEPS, seed) if shares.any() else blank
        while not flyable(model := replace(model, network=network.scaled(shares)), places):
            shares = np.where(shares > _MIN_NETWORK_SHARE, shares / 2, 0.0)
        unaware = [replace(terms, network=own.scaled(shares)) for terms, own in zip(unaware, networks, strict=True)]
    windows, trim = Windows(system, [segment for flight in flights for segment in flight]), PRECEDING_SECOND
    is_refined = False
    if not {0, 1} & set(unknown):  # or else the predicted tilt is a guess, and with it the position
        free = _free(model, samples, unknown)
        better = refined(model, windows, [hedged[own] for own in by_flight], free)
        if share < 1:  # It is kept only where it costs little once the trim is known.
            whole = refined(model, windows, [samples[own] for own in by_flight], free)
            better, share = (whole, 1.0) if better.error > _AFFORDABLE * whole.error else (better, share)
        if is_refined := flyable(better.model, places):
            change = better.model.coefficients - model.coefficients
            unaware = [replace(each, coefficients=each.coefficients + change) for each in unaware]
            model, trim = better.model, better.trim
    model = _with_band(
        with_forecast(model, windows, trim), unaware, groups, _ANOTHER_FLIGHT if len(flights) == 1 else 1.0
    )
    bias = fit_terms(nominal, samples, "bias", outlier=_OUTLIER)
    return {"nominal": nominal, "bias": bias, "learned": model}, Choices(regularisation, share, shares, is_refined)


def _network_shares(
    terms: Sequence[Model], networks: Sequence[Network], folds: Sequence[Samples], spacing: float
) -> Array:
    """For each output, the factor that makes the network most useful on flight that it has not seen."""

    def beyond_trim(parts: Iterable[Array]) -> Array:
        """It gets no credit for a slow drift, which the trim follows anyway."""
        return np.vstack([part - uniform_filter1d(part, max(round(_DRIFT / spacing), 3), axis=0) for part in parts])

    predicted = beyond_trim(network(held.features) for network, held in zip(networks, folds, strict=True))
    errors = beyond_trim(map(Samples.errors, folds, terms))
    shares = np.clip((predicted * errors).sum(axis=0) / ((predicted**2).sum(axis=0) + 1e-30), 0.0, 1.0)
    return shares * (((errors - shares * predicted) ** 2).sum(axis=0) < (1 - _WORTHWHILE) * (errors**2).sum(axis=0))


def _free(model: Model, samples: Samples, unknown: Sequence[int]) -> Array:
    """The terms that predictions may change. Damping shows little in accelerations, and much in half a second."""
    system = model.system
    kept = (model.coefficients != 0) | (model.residual == "mlp") | np.char.endswith(system.term_names, "_damping")
    return kept & ~bias_terms(system) & ~samples.effects[:, [axis - 3 for axis in unknown]].any(axis=(0, 1))


def _with_band(model: Model, unaware: Sequence[Model], groups: Sequence[Sequence[FitSegment]], factor: float) -> Model:
    """Calibrated on each fold, by the residual that was fitted without it."""
    assert model.uncertainty
    windows = [Windows(model.system, group) for group in groups]
    trials = [trial for pair in zip(unaware, windows, strict=True) for trial in fixed_trials(*pair)]
    errors = [factor * trial.error / trial.band for trial in trials]
    return calibrated(model, model.uncertainty, errors, min(each.spacing for each in windows))


def _groups(flights: Sequence[Sequence[FitSegment]]) -> list[list[FitSegment]]:
    """The folds: groups of whole flights, or the thirds of a single one."""
    if len(flights) == 1:
        groups = [between(flights[0], index / _FOLDS, (index + 1) / _FOLDS) for index in range(_FOLDS)]
    else:
        groups = [[segment for flight in flights[index::_FOLDS] for segment in flight] for index in range(_FOLDS)]
    return [group for group in groups if group]


def _sampled(
    model: Model, groups: Sequence[Sequence[FitSegment]], inputs: tuple[str, ...], spacing: float
) -> tuple[Samples, Array, Array]:
    """The samples; their measured accelerations, with zero for the linear ones; and the id of each one's segment."""
    sampler = sampler_of(model.system, inputs)
    samples, turning, labels = [], [], []
    for group in groups:
        for segment in group:
            first = round(settling_time(model.delay, model.lag) / segment.period)
            rows = np.arange(first, len(segment), max(round(spacing / segment.period), 1))
            raw = sampler.at(segment.states, segment.controls(model), segment.measured)
            samples.append(raw.like(segment.smooth(raw.flat())[rows]))
            turning.append(segment.smooth(segment.measured * angular_axes(model.system))[rows])
            labels += [id(segment)] * len(rows)
    return Samples.joined(samples), np.vstack(turning), np.array(labels)


def _rows_of(segments: Sequence[FitSegment], sources: Array) -> Array:
    return np.isin(sources, [*map(id, segments)])


def _cross_validate_terms(
    nominal: Model, samples: Samples, turning: Array, folds: Sequence[Array], kind: ResidualKind, may_hedge: bool
) -> tuple[float, float]:
    """The regularisation, and the share of the angular prediction that is best kept.

    A battery that sits elsewhere changes the trim from flight to flight, and a model with the rotors' full authority
    takes that for a large acceleration.
    """
    angular, errors, trials = angular_axes(nominal.system), np.empty_like(turning), []
    for regularisation in _REGULARISATIONS:
        for held in folds:
            errors[held] = samples[held].errors(fit_terms(nominal, samples[~held], kind, regularisation, _OUTLIER))
        predicted = (turning - errors) * angular
        share = max(float((predicted * turning).sum() / (predicted**2).sum()), _MIN_TURNING_SHARE)
        share = share if may_hedge and share < _NEARLY_ALL else 1.0
        score = np.mean(errors[:, ~angular] ** 2) * np.mean((turning - share * predicted) ** 2)
        trials.append((score, regularisation, share))
    return min(trials)[1:]
