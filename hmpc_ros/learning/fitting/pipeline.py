"""The whole fit: calibrate, learn what is left, and validate on flight that was held out."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Literal, NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.fitting import scoring
from hmpc_ros.learning.fitting.coverage import Coverage, fixed_trials, logged_trials
from hmpc_ros.learning.fitting.rate_loop import fit_rate_loop
from hmpc_ros.learning.fitting.residual import Choices, fit_residual
from hmpc_ros.learning.fitting.scoring import Score
from hmpc_ros.learning.fitting.segments import BAND, FitSegment, between, duration
from hmpc_ros.learning.fitting.start import Start
from hmpc_ros.learning.fitting.vehicle import fit_vehicle
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON

MIN_FLIGHT = 8.0  # s in all
MAX_REPLAY = 120.0  # s of each held-out flight
_HELD_OUT_SHARE = 0.25
_STILL = 0.1  # m/s² and rad/s²


class FitFlight(NamedTuple):
    name: str
    segments: Sequence[FitSegment]
    warnings: Sequence[str] = ()  # of what its log is too slow for


class FitOptions(NamedTuple):
    residual: Literal["mlp", "sparse"]
    learner: LearnerSettings
    replay: bool
    seed: int


class Validation(NamedTuple):
    flight: FitFlight
    scores: dict[str, Score]  # by the name of the model
    traces: dict[str, Array]  # the accelerations that each model predicts for the first segment
    bands: dict[str, Coverage]  # of the learned model, and of the online learner


class FitResult(NamedTuple):
    model: Model
    start: Start
    training: Sequence[FitFlight]
    choices: Choices
    method: str  # what was held out
    validations: Sequence[Validation]
    notes: Sequence[str]
    unknown: Sequence[int]  # the turning axes whose response was not fitted


def fit(start: Start, training: Sequence[FitFlight], held_out: Sequence[FitFlight], options: FitOptions) -> FitResult:
    """Without `held_out`, a first fit leaves some of `training` out to be scored on, and the model is a second."""
    check_length(training)
    notes = [warning for flight in [*training, *held_out] for warning in flight.warnings]
    scored, choices, unknown = _fit_models(start, training, options, notes)
    model = scored["learned"]
    method = "Whole flights that the model was not fitted to."
    if not held_out:
        rest, held_out, method = _hold_out(training)
        try:
            scored, *_ = _fit_models(start, rest, options, notes=[])
        except HmpcError as error:
            raise HmpcError(f"With {held_out[0].name} held out, too little is left. {error}") from None
    validations = [_validate(scored, flight, options) for flight in held_out]
    summary = {
        "method": f"{method} RMS errors: linear in m/s² and angular in rad/s², below {BAND:g} Hz; "
        f"position in m and attitude in rad, after {HORIZON:g} s.",
        "flights": [
            {"log": each.flight.name}
            | {name: asdict(score) for name, score in each.scores.items()}
            | {"band": {name: coverage._asdict() for name, coverage in each.bands.items()}}
            for each in validations
        ],
    }
    notes += _doubts(choices, validations, bool(unknown))
    model = replace(model, validation=summary)
    if start.model.calibration and start.command_kind == "force":  # a fitted vehicle was flown: its curve still holds
        model = replace(model, calibration=start.model.calibration)
    return FitResult(model, start, training, choices, method, validations, notes, unknown)


def check_length(training: Sequence[FitFlight]) -> None:
    if (seconds := sum(duration(flight.segments) for flight in training)) < MIN_FLIGHT:
        raise HmpcError(
            f"There is only {seconds:.1f} s of flight, and a fit needs at least {MIN_FLIGHT:g} s. "
            "Record half a minute or more, with quick changes of direction and height."
        )


def _hold_out(training: Sequence[FitFlight]) -> tuple[Sequence[FitFlight], Sequence[FitFlight], str]:
    again = "The saved model was then fitted to everything."
    if sum(duration(flight.segments) for flight in training[:-1]) >= MIN_FLIGHT:
        return training[:-1], training[-1:], f"The last flight was held out whole. {again}"
    # Fitting to the start and scoring on the end is all that one flight allows.
    *rest, (name, segments, _) = sorted(training, key=lambda flight: duration(flight.segments))
    first, last = between(segments, 0, 1 - _HELD_OUT_SHARE), between(segments, 1 - _HELD_OUT_SHARE, 1)
    if not (first and last):
        raise HmpcError("The flights are too short to hold any part out. Record half a minute or more in one piece.")
    method = f"No whole flight could be spared, so the end of one was held out, which is an easier test. {again}"
    return [*rest, FitFlight(name, first)], [FitFlight(f"the last {duration(last):.0f} s of {name}", last)], method


def _fit_models(
    start: Start, training: Sequence[FitFlight], options: FitOptions, notes: list[str]
) -> tuple[dict[str, Model], Choices, list[int]]:
    flights = [flight.segments for flight in training]
    flown = [segment for segments in flights for segment in segments]
    if start.system.actuator_model.has_rate_loop:
        nominal, unknown = fit_rate_loop(start, flown, notes)
    else:
        nominal, unknown = fit_vehicle(start, flown, notes), []
    inputs = options.learner.inputs or nominal.system.network_inputs
    blank = blank_network(nominal.system, inputs, options.learner.hidden, options.seed)
    return *fit_residual(nominal, flights, options.residual, blank, options.seed, unknown), unknown


def _validate(models: dict[str, Model], flight: FitFlight, options: FitOptions) -> Validation:
    segments, system = flight.segments, models["nominal"].system
    scores = {"none": scoring.score_accelerations(system, segments, [segment.hovering for segment in segments])}
    scores |= {name: scoring.score(model, segments) for name, model in models.items()}
    traces = {name: scoring.predicted(model, segments[0]) for name, model in models.items()}
    bands = {"learned": Coverage.of(fixed_trials(models["learned"], segments))}
    if options.replay and all(each.response_band for each in segments):  # in flight, it never gets so few commands
        inputs = options.learner.inputs or system.network_inputs
        learner = OnlineLearner(models["learned"], options.residual, inputs, options.learner, options.seed)
        start = between(segments, 0, min(MAX_REPLAY / duration(segments), 1))
        predictions, admitted = zip(*(scoring.replayed(learner, segment) for segment in start), strict=True)
        bands["online"] = Coverage.of(logged_trials(start, admitted))
        scores["online"], traces["online"] = scoring.score_accelerations(system, start, predictions), predictions[0]
    return Validation(flight, scores, traces, bands)


def _doubts(choices: Choices, validations: Sequence[Validation], lacks_an_axis: bool) -> list[str]:
    doubts = []
    if choices.turning_share < 1:
        doubts.append(
            f"The trim differs between the training flights, so the residual keeps only {choices.turning_share:.0%} of "
            "the fitted angular accelerations. That predicts a new flight better, but understates the rotors' "
            "authority: fly it with learning on."
        )
    for each in validations:
        learned, none = each.scores["learned"], each.scores["none"]
        if max(none.linear, none.angular) < _STILL:
            doubts.append(f"The vehicle only hovers in {each.flight.name}, which tests little. Pass --validate LOG.")
            continue
        for kind in ("linear",) if lacks_an_axis else ("linear", "angular"):
            if getattr(learned, kind) > getattr(none, kind):
                doubts.append(
                    f"On {each.flight.name}, the model predicts the {kind} acceleration worse than assuming a hover. "
                    "The vehicle or its trim may differ there: fit it to that flight too, or fly with learning on."
                )
    return doubts
