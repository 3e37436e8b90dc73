"""The whole fit: calibrate, learn what is left, and validate on flight that was held out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.fitting import scoring
from hmpc_ros.learning.fitting.legs import BAND, Leg, between, duration
from hmpc_ros.learning.fitting.residual import Choices, fit_residual
from hmpc_ros.learning.fitting.scoring import Score
from hmpc_ros.learning.fitting.start import Start
from hmpc_ros.learning.fitting.vehicle import fit_vehicle
from hmpc_ros.learning.online.learner import OnlineLearner
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.residuals.model import Model

MIN_FLIGHT = 8.0  # s in all
MAX_REPLAY = 120.0  # s of each held-out flight
_HELD_OUT_SHARE = 0.25
_STILL = 0.1  # m/s² and rad/s²


class Flown(NamedTuple):
    name: str
    legs: Sequence[Leg]


@dataclass(frozen=True)
class Options:
    residual: Literal["mlp", "sparse"] = "mlp"
    learner: LearnerSettings = LearnerSettings()  # noqa: RUF009  (it is frozen)
    replay: bool = True
    seed: int = 0


@dataclass(frozen=True)
class Validation:
    flown: Flown
    scores: dict[str, Score]  # by the name of the model
    traces: dict[str, Array]  # the accelerations that each model predicts for the first leg


@dataclass(frozen=True)
class Fit:
    model: Model
    start: Start
    training: Sequence[Flown]
    choices: Choices
    method: str  # what was held out
    validations: Sequence[Validation]
    notes: Sequence[str]


class _Models(NamedTuple):
    nominal: Model
    bias: Model
    learned: Model
    choices: Choices
    notes: list[str]


def fit(start: Start, training: Sequence[Flown], held_out: Sequence[Flown], options: Options) -> Fit:
    """Without `held_out`, a first fit leaves some of `training` out to be scored on, and the model is a second."""
    if (seconds := sum(duration(flown.legs) for flown in training)) < MIN_FLIGHT:
        raise HmpcError(
            f"There is only {seconds:.1f} s of flight, and a fit needs at least {MIN_FLIGHT:g} s. "
            "Record half a minute or more, with quick changes of direction and height."
        )
    final = scored = _fit_models(start, training, options)
    method = "Whole flights that the model was not fitted to."
    if not held_out:
        rest, held_out, method = _hold_out(training)
        try:
            scored = _fit_models(start, rest, options)
        except HmpcError as error:
            raise HmpcError(f"With {held_out[0].name} held out, too little is left. {error}") from None
    validations = [_validate(scored, flown, options) for flown in held_out]
    summary = {
        "method": f"{method} RMS errors: linear in m/s² and angular in rad/s², below {BAND:g} Hz; "
        f"position in m and attitude in rad, after {scoring.HORIZON:g} s.",
        "flights": [
            {"log": each.flown.name} | {name: asdict(score) for name, score in each.scores.items()}
            for each in validations
        ],
    }
    notes = [*final.notes, *_doubts(final.choices, validations)]
    model = replace(final.learned, validation=summary)
    if start.model.calibration and start.command_kind == "force":  # a fitted vehicle was flown: its curve still holds
        model = replace(model, calibration=start.model.calibration)
    return Fit(model, start, training, final.choices, method, validations, notes)


def _hold_out(training: Sequence[Flown]) -> tuple[Sequence[Flown], Sequence[Flown], str]:
    *rest, (name, legs) = training
    again = "The saved model was then fitted to everything."
    if sum(duration(flown.legs) for flown in rest) >= MIN_FLIGHT:
        return rest, training[-1:], f"The last flight was held out whole. {again}"
    # Fitting to the start and scoring on the end is all that one flight allows.
    *rest, (name, legs) = sorted(training, key=lambda flown: duration(flown.legs))
    first, last = between(legs, 0, 1 - _HELD_OUT_SHARE), between(legs, 1 - _HELD_OUT_SHARE, 1)
    if not (first and last):
        raise HmpcError("The flights are too short to hold any part out. Record half a minute or more in one piece.")
    method = f"No whole flight could be spared, so the end of one was held out, which is an easier test. {again}"
    return [*rest, Flown(name, first)], [Flown(f"the last {duration(last):.0f} s of {name}", last)], method


def _fit_models(start: Start, training: Sequence[Flown], options: Options) -> _Models:
    notes: list[str] = []
    flights = [flown.legs for flown in training]
    nominal = fit_vehicle(start, [leg for legs in flights for leg in legs], notes)
    blank = blank_network(nominal.system, _inputs(nominal, options), options.learner.hidden, options.seed)
    learned, bias, choices = fit_residual(nominal, flights, options.residual, blank, options.seed)
    return _Models(nominal, bias, learned, choices, notes)


def _inputs(model: Model, options: Options) -> tuple[str, ...]:
    return options.learner.inputs or model.system.network_inputs


def _validate(models: _Models, flown: Flown, options: Options) -> Validation:
    legs, system = flown.legs, models.nominal.system
    frozen = {"nominal": models.nominal, "bias": models.bias, "learned": models.learned}
    scores = {
        "none": Score(*scoring.acceleration_errors(system, legs, [scoring.hovering(system, leg) for leg in legs]))
    }
    scores |= {name: scoring.score(model, legs) for name, model in frozen.items()}
    traces = {name: scoring.predicted(model, legs[0]) for name, model in frozen.items()}
    if options.replay:
        inputs = _inputs(models.learned, options)
        learner = OnlineLearner(models.learned, options.residual, inputs, options.learner, options.seed)
        start = between(legs, 0, min(MAX_REPLAY / duration(legs), 1))
        predictions = [scoring.replayed(learner, leg) for leg in start]
        scores["online"] = Score(*scoring.acceleration_errors(system, start, predictions))
        traces["online"] = predictions[0]
    return Validation(flown, scores, traces)


def _doubts(choices: Choices, validations: Sequence[Validation]) -> list[str]:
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
            doubts.append(f"The vehicle only hovers in {each.flown.name}, which tests little. Pass --validate LOG.")
            continue
        for kind in ("linear", "angular"):
            if getattr(learned, kind) > getattr(none, kind):
                doubts.append(
                    f"On {each.flown.name}, the model predicts the {kind} acceleration worse than assuming a hover. "
                    "The vehicle or its trim may differ there: fit it to that flight too, or fly with learning on."
                )
    return doubts
