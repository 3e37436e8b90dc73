"""A fitted model's predictions: with the trim of the recent past, and then under the log's feedback."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.learning.fitting.ahead.feedback import fit_feedback, under_feedback
from hmpc_ros.learning.fitting.ahead.rollout import launches, rolled_out
from hmpc_ros.learning.fitting.ahead.trim import with_trims
from hmpc_ros.learning.fitting.ahead.windows import Windows, as_bodies, at_knots, past_errors, pasts
from hmpc_ros.learning.fitting.scoring import has_diverged
from hmpc_ros.learning.fitting.segments import segment_of
from hmpc_ros.residuals.calibration import CLUES, KNOTS, PRECEDING_SECOND, TRIM_MEMORIES, Forecast
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.multirotor.airframe import Rotorcraft

_NO_FEEDBACK = np.zeros((2, CLUES, 2 * KNOTS))
_PERIODS, _LEAST_PAST = (1e-4, 0.25), 4  # s between rows; and rows


def with_forecast(model: Model, windows: Windows, trim: Array) -> Model:
    assert model.calibration
    system, weights = model.system, _NO_FEEDBACK
    predicted = windows.predicted(model, with_trims(model, windows.past_errors(model), trim))
    if not has_diverged(predicted):
        bodies, truth = as_bodies(system, predicted), as_bodies(system, windows.truth)
        weights = fit_feedback(windows.pasts, bodies, truth, windows.independent)
    forecast = Forecast(trim=trim.tolist(), feedback=weights.tolist())
    return replace(model, calibration=model.calibration.model_copy(update={"forecast": forecast}))


def forecasts(model: Model, windows: Windows) -> tuple[Array, Array]:
    """Each window's poses, as (n, KNOTS, 7): in open loop, and under feedback."""
    predicted = windows.predicted(model, with_trims(model, windows.past_errors(model), _weights(model)[0]))
    return _poses(model, windows.pasts, predicted)


def predict_ahead(
    model: Model,
    states: ArrayLike,
    commands: ArrayLike,
    period: float,
    volts: ArrayLike | None = None,
    feedback: bool = False,
) -> Array:
    """The position and quaternion at each tenth of a second after the last of `states`, for half a second: (5, 7).

    `states` and `volts` are the recent past, `period` apart, and give the trim. `commands` are as logged, from the
    first state until half a second after the last. With `feedback`, a controller like the log's is taken to send them.
    """
    system, past, sent = model.system, np.asarray(states, float), np.asarray(commands, float)
    if not isinstance(system, Rotorcraft):
        raise HmpcError(f"Only a rotorcraft's flight can be predicted, and this is a model of {system.name}.")
    if not _PERIODS[0] <= period <= _PERIODS[1]:
        raise HmpcError(f"The period cannot be {period!r}. Give {_PERIODS[0]:g} to {_PERIODS[1]:g} s.")
    if past.shape[1:] != (system.state_size,) or len(past) < _LEAST_PAST:
        raise HmpcError(f"Give {_LEAST_PAST} or more states of {system.state_size} values, not shape {past.shape}.")
    rows = len(past) - 1 + math.ceil(HORIZON / period - 1e-6)
    if sent.shape[1:] != (len(system.controls),) or len(sent) < rows:
        raise HmpcError(
            f"Give {rows} commands of {len(system.controls)} values, until {HORIZON:g} s after the last state, "
            f"not shape {sent.shape}."
        )
    battery = None if volts is None else np.asarray(volts, float)
    if battery is not None and battery.shape != (len(past),):
        raise HmpcError(f"Give a voltage for each of the {len(past)} states, not shape {battery.shape}.")
    first = max(len(past) - math.ceil(2 * max(TRIM_MEMORIES) / period), 0)
    bodies, sent = as_bodies(system, past[first:]).copy(), sent[first:rows]
    battery = None if battery is None else battery[first:]
    if not all(np.isfinite(part).all() for part in (bodies, sent, battery) if part is not None):
        raise HmpcError("The states, commands and voltages must be finite. Start after the last gap.")
    known = segment_of(system, period, period * np.arange(len(bodies)), bodies, sent[: len(bodies)], battery)
    now = np.array([len(known) - 1])
    coefficients = with_trims(model, past_errors(model, known, now), _weights(model)[0])
    predicted = at_knots(rolled_out(model, launches(model, replace(known, commands=sent), now), coefficients))
    return _poses(model, pasts(system, known, now), predicted)[feedback][0]


def _weights(model: Model) -> tuple[Array, Array]:
    forecast = model.calibration and model.calibration.forecast
    return (np.array(forecast.trim), np.array(forecast.feedback)) if forecast else (PRECEDING_SECOND, _NO_FEEDBACK)


def _poses(model: Model, before: Array, predicted: Array) -> tuple[Array, Array]:
    if has_diverged(predicted):
        return (np.full((*predicted.shape[:2], 7), np.nan),) * 2
    bodies = as_bodies(model.system, predicted)
    return bodies[..., :7], under_feedback(before, bodies, _weights(model)[1])
