"""Tries a band on a flight, logged or simulated: each prediction's error, beside the band that was stated for it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.ahead.rollout import Launches, rolled_out
from hmpc_ros.learning.fitting.ahead.windows import Windows
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.actuators.timing import MEMORY

SPACING = 0.2  # s between predictions
_SETTLING = 0.25  # s at a flight's start, in which unknown earlier commands still act
_STEP = 0.01  # s, of the integration


class Trial(NamedTuple):
    time: float  # s of its start
    error: float  # m
    band: float  # m


class Coverage(NamedTuple):
    share: float  # of the errors, that lay within their band
    band: float  # m, the median

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Coverage":
        _, errors, bands = np.transpose(trials)
        return cls(float(np.mean(errors <= bands)), float(np.median(bands)))


def trials_of(flight: Past, models: Sequence[Model], spacing: float = SPACING) -> list[Trial]:
    """`models` has the one to predict with from each state. It stays as it is for that whole prediction."""
    times, states, commands = flight
    firsts = np.unique(times.searchsorted(np.arange(times[0] + _SETTLING, times[-1] - HORIZON, spacing) - 1e-6))
    trials: list[Trial] = []
    for model, group in groupby(firsts[times[firsts] + HORIZON <= times[-1]], key=models.__getitem__):
        rows, system = list(group), model.system
        controls = np.array([_controls(model, flight, times[row]) for row in rows])
        # These controls hold a rate loop's lag already, as the online learner's own trials do.
        start = Launches(states[rows], controls, states[rows] @ system.actuator_model.feedback)
        ends = system.locate(rolled_out(replace(model, lag=0.0), start)[:, -1])
        span = slice(rows[0], times.searchsorted(times[rows[-1]] + HORIZON) + 1)
        measured = [np.interp(times[rows] + HORIZON, times[span], axis) for axis in system.locate(states[span]).T]
        errors = np.nan_to_num(np.linalg.norm(ends - np.transpose(measured), axis=1), nan=math.inf)
        trials += map(Trial, times[rows].tolist(), errors.tolist(), model.band(states[rows], commands[rows]).tolist())
    return trials


def logged_trials(windows: Windows, models: Sequence[Model], predicted: Array) -> list[Trial]:
    """Each window has its model, and the states that it `predicted`."""
    system = windows.system
    errors = np.linalg.norm(system.locate(predicted[:, -1]) - system.locate(windows.truth[:, -1]), axis=1)
    trials = []
    for (segment, row), model, error in zip(windows.places, models, np.nan_to_num(errors, nan=math.inf), strict=True):
        sent = model.controls_of(segment.commands[row], None if segment.volts is None else segment.volts[row])
        trials.append(Trial(float(segment.time[row]), float(error), float(model.band(segment.states[row], sent))))
    return trials


def fixed_trials(model: Model, windows: Windows) -> list[Trial]:
    return logged_trials(windows, [model] * len(windows), windows.predicted(model))


def _controls(model: Model, flight: Past, start: float) -> Array:
    """What the actuators delivered in each step, by the model's delay and lag."""
    first, last = flight[0].searchsorted([start - MEMORY, start + HORIZON])
    times, states, commands = (part[first : last + 1] for part in flight)
    edges = np.linspace(0.0, HORIZON, round(HORIZON / _STEP) + 1)
    return model.system.actuator_model.effective((times - start, states, commands), edges, model.delay, model.lag)
