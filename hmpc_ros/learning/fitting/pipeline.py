"""The whole fit: calibrate, learn what is left, and validate on flight that was held out."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Literal, NamedTuple

from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.fitting.rate_loop import fit_rate_loop
from hmpc_ros.learning.fitting.residual import Choices, fit_residual
from hmpc_ros.learning.fitting.segments import BAND, between, duration
from hmpc_ros.learning.fitting.start import Start
from hmpc_ros.learning.fitting.validation import FitFlight, Validation, validated
from hmpc_ros.learning.fitting.vehicle import fit_vehicle
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON

MIN_FLIGHT = 8.0  # s in all
_HELD_OUT_SHARE = 0.25


class FitOptions(NamedTuple):
    residual: Literal["mlp", "sparse"]
    learner: LearnerSettings
    replay: bool
    seed: int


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
    defeats = _defeats(validations)
    notes += _doubts(choices, validations) + defeats
    model = replace(model, validation=summary | {"warnings": defeats})
    if start.model.calibration and start.command_kind == "force":  # a fitted vehicle was flown: its curve still holds
        forecast = model.calibration and model.calibration.forecast
        model = replace(model, calibration=start.model.calibration.model_copy(update={"forecast": forecast}))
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
    learner, model = None, models["learned"]
    if options.replay and all(each.response_band for each in flight.segments):  # no flight has so few commands
        inputs = options.learner.inputs or model.system.network_inputs
        learner = OnlineLearner(model, options.residual, inputs, options.learner, options.seed)
    return validated(models, flight, learner)


def _doubts(choices: Choices, validations: Sequence[Validation]) -> list[str]:
    doubts = []
    if choices.turning_share < 1:
        doubts.append(
            "The trim differs between the training flights, so the residual weakens the fitted angular accelerations. "
            "That suits an unknown trim, but understates the rotors' authority: fly it with learning on."
        )
    return doubts + [
        f"The vehicle only hovers in {each.flight.name}, which tests little. Pass --validate LOG."
        for each in validations
        if each.only_hovers
    ]


def _defeats(validations: Sequence[Validation]) -> list[str]:
    return [
        f"The model loses to a trivial prediction. On {each.flight.name}, it predicts {', and '.join(losses)}. "
        "Do not rely on it to fly. Fit it to longer and livelier flights of the same vehicle, in calm air."
        for each in validations
        if not each.only_hovers and (losses := list(each.losses()))
    ]
