"""Tries a band on a flight, logged or simulated: each prediction's error, beside the band that was stated for it."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.scoring import rolled_out
from hmpc_ros.learning.fitting.segments import FitSegment
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.actuators.timing import MEMORY

SPACING = 0.2  # s between predictions
_MAX_TRIALS = 300  # in the flights of one call; they are then further apart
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
        ends = system.locate(rolled_out(model, states[rows], controls, _STEP))
        span = slice(rows[0], times.searchsorted(times[rows[-1]] + HORIZON) + 1)
        measured = [np.interp(times[rows] + HORIZON, times[span], axis) for axis in system.locate(states[span]).T]
        errors = np.nan_to_num(np.linalg.norm(ends - np.transpose(measured), axis=1), nan=math.inf)
        trials += map(Trial, times[rows].tolist(), errors.tolist(), model.band(states[rows], commands[rows]).tolist())
    return trials


def logged_trials(segments: Sequence[FitSegment], models: Sequence[Sequence[Model]]) -> list[Trial]:
    """`models` has those of each segment."""
    trials, spacing = [], spacing_for(segments)
    for segment, own in zip(segments, models, strict=True):
        sent = own[0].controls_of(segment.commands, segment.volts)
        trials += trials_of((segment.time, segment.states, sent), own, spacing)
    return trials


def fixed_trials(model: Model, segments: Sequence[FitSegment]) -> list[Trial]:
    return logged_trials(segments, [[model] * len(segment) for segment in segments])


def spacing_for(segments: Sequence[FitSegment]) -> float:
    return max(SPACING, sum(len(segment) * segment.period for segment in segments) / _MAX_TRIALS)


def _controls(model: Model, flight: Past, start: float) -> Array:
    """What the actuators delivered in each step, by the model's delay and lag."""
    first, last = flight[0].searchsorted([start - MEMORY, start + HORIZON])
    times, states, commands = (part[first : last + 1] for part in flight)
    edges = np.linspace(0.0, HORIZON, round(HORIZON / _STEP) + 1)
    return model.system.actuator_model.effective((times - start, states, commands), edges, model.delay, model.lag)
