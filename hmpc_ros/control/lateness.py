"""Notices, from the motion, that a vehicle answers later than its model says."""

import math

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.actuators.direct import Past, from_rest
from hmpc_ros.systems.actuators.timing import settling_time
from hmpc_ros.systems.base import System
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric

_STEP = 0.02  # s, of the grid that the flight is resampled on
_WINDOW, _SHIFTS = 20, 11  # steps that are scored; guesses at the further delay, from none up
_EDGES = _STEP * np.arange(1 - _WINDOW - _SHIFTS, 1)
_SHIFTED = np.arange(_WINDOW) + np.arange(_SHIFTS)[::-1, None]  # for each guess, the steps whose commands then act
_SHORTEST = 3  # steps that can be scored
_PERIOD = 0.1  # s between looks. In the first swing there is one at every step.
_FIRST_SWING = 0.3  # s from the start of lively commands
_LIVELY = 1.0  # in units of the acceleration scale. In quieter flight, noise would pass for an answer.
_HARD = 1.5  # in the same units: more than a hand or a gust turns a vehicle to and fro
_NOISE = 0.1  # of the squared acceleration scale, for each step: a floor under every misfit
_ALIKE = 1.1  # misfits within this factor of the least are as good
_BIAS_WEIGHT = 0.5  # steps. Before any answer has come, a steady misfit is all the evidence there is.
_MIN_GAIN = 0.4  # of the nominal turning. Without a floor, no answer at all would fit every guess.
_SILENT = 0.15  # of the turning that was asked for. With less, no answer has come yet.
_MAX_UNEXPLAINED = 0.25  # of the turning's power, under a guess that is kept
_BETTER = 0.4  # another guess must leave at most this share of the kept one's misfit


class Lateness:
    """Finds the shift in time at which the commands best explain the roll and the pitch, with a free gain.

    It is coarser than the learner's estimate, but sooner: the first swing under a long delay can turn a vehicle over.
    While that swing's commands are still unanswered, the delay is at least their age.
    """

    def __init__(self, system: System) -> None:
        self._actuators, axes = system.actuator_model, system.actuator_model.timing_axes
        self._rows, self._scale = [system.velocity_part.start + axis for axis in axes], system.error_scale[axes]
        self._rest = system.rest_control()
        state, control = system.symbols()
        turning = system.acceleration(state, control)[axes] / self._scale
        slopes = Numeric([state, control], [ca.vec(ca.jacobian(turning, control))])
        self._slopes = slopes(system.rest_state((0, 0, 0)), self._rest)[0].reshape(-1, len(axes))
        self._damping = (self._actuators.feedback @ self._slopes)[self._rows]  # by a rate loop
        self._longer_since = math.inf  # s: since when a longer delay than the kept one has fitted
        self._is_free = True
        self._kept = 0.0  # s of delay plus lag, as last timed, where that was more than the model's
        self._response = 0.0  # the same, or a guess in the first swing
        self._looked, self._lively_since, self._first_timed = -math.inf, math.inf, math.inf  # s

    @property
    def is_guessing(self) -> bool:
        """Whether the first swing is under way, and late."""
        return self._response != self._kept

    @property
    def is_undecided(self) -> bool:
        """Whether the first swing is under way, or a longer delay has begun to fit."""
        is_swinging = self._lively_since < math.inf and self._in_first_swing(self._looked)
        return is_swinging or self._longer_since < math.inf

    def beyond(self, model: Model) -> float:
        """s by which the vehicle is later than `model`."""
        return max(self._response - model.delay - model.lag, 0.0)

    def _interrupt(self) -> None:
        self._response, self._lively_since, self._longer_since = self._kept, math.inf, math.inf

    def update(self, time: float, model: Model, history: History, is_free: bool) -> None:
        # A long delay looks like disobedience at first, so only a vehicle that has been timed is left alone then.
        if not is_free and self._first_timed < time - _FIRST_SWING:
            self._interrupt()
            return
        self._is_free = is_free
        if abs(time - self._looked) < (_STEP if self._in_first_swing(time) else _PERIOD) - 1e-6:
            return
        self._looked = time
        stamps, _, commands = history.since(time - _FIRST_SWING)
        before = commands[0] if stamps[0] <= time - _FIRST_SWING else self._rest
        if np.abs((commands - before) @ self._slopes).max() < _LIVELY:
            self._interrupt()
            return
        self._lively_since = min(self._lively_since, time)
        stamps, states, commands = history.since(time + _EDGES[0] - settling_time(model.delay, model.lag))
        first = int(_EDGES[-_WINDOW - 1 :].searchsorted(stamps[0] - time - 1e-6))
        if _WINDOW - first >= _SHORTEST:
            past = from_rest((stamps - time, states, commands), self._rest)
            self._choose(time, model, self._turning(past, model, first))

    def _in_first_swing(self, time: float) -> bool:
        """Or before it. Swings that could not be timed do not count."""
        began = min(self._lively_since, self._first_timed)
        return began == math.inf or 0 <= time - began < _FIRST_SWING

    def _choose(self, time: float, model: Model, turning: Array) -> None:
        was_guessing, self._response = self.is_guessing, self._kept
        kept = min(round(self.beyond(model) / _STEP), _SHIFTS - 1)
        best, misfits, power = _fit(turning, bias_weight=0.0)
        is_better, is_explained = misfits[best] < _BETTER * misfits[kept], misfits[best] < _MAX_UNEXPLAINED * power
        # The commands that counter one blow can look like its late cause, but not for longer than it is in the window.
        seems_longer = is_better and is_explained and best > kept
        self._longer_since = min(self._longer_since, time) if seems_longer and self._is_free else math.inf
        has_lasted = time - self._longer_since > _WINDOW * _STEP - 1e-6
        is_longer = seems_longer and (was_guessing or has_lasted or _oscillates(turning[-1]))
        if is_better and (is_longer or best < kept):
            self._response = self._kept = model.delay + model.lag + best * _STEP if best else 0.0
        if is_explained and (self._is_free or self._kept):
            self._first_timed = min(self._first_timed, time)
        elif self._in_first_swing(time) and (was_guessing or (self._is_free and _is_unanswered(turning))):
            best, misfits, _ = _fit(turning, _BIAS_WEIGHT)
            if misfits[best] < _BETTER * misfits[kept]:
                self._response = model.delay + model.lag + best * _STEP

    def _turning(self, past: Past, model: Model, first: int) -> Array:
        """Under each guess, and then as measured, from step `first` of the window on: (guesses + 1, steps, axes)."""
        edges = _EDGES[first - _WINDOW - 1 :]
        rates = np.column_stack([np.interp(edges, past[0], past[1][:, row]) for row in self._rows])
        driven = (self._actuators.effective(past, _EDGES, model.delay, model.lag) - self._rest) @ self._slopes
        guessed = driven[_SHIFTED[:, first:]] - (rates[1:] + rates[:-1]) / 2 @ self._damping
        return np.concatenate([guessed, [(rates[1:] - rates[:-1]) / (_STEP * self._scale)]])


def _is_unanswered(turning: Array) -> bool:
    return bool(np.abs(turning[-1]).sum() < _SILENT * np.abs(turning[0]).sum())


def _oscillates(measured: Array) -> bool:
    """Hard one way, the other, and back again."""
    swings = measured[:, measured.var(axis=0).argmax()]
    return bool(np.count_nonzero(np.diff(np.sign(swings[np.abs(swings) > _HARD]))) >= 2)


def _fit(turning: Array, bias_weight: float) -> tuple[int, Array, float]:
    """The shortest of the guesses that fit best, each one's misfit, and the power of the measured turning.

    A steady misfit may be a torque that the model lacks, so it counts for `bias_weight` steps only.
    """
    steps = turning.shape[1]
    signals = turning - (1 - math.sqrt(bias_weight / steps)) * turning.mean(axis=1, keepdims=True)
    signals = signals.reshape(len(signals), -1)
    shared, powers = signals[:-1] @ signals[-1], np.square(signals).sum(axis=1)
    gains = np.maximum(shared / (powers[:-1] + 1e-9), _MIN_GAIN)
    misfits = powers[-1] - gains * (2 * shared - gains * powers[:-1]) + _NOISE * steps
    return int(np.argmax(misfits <= _ALIKE * misfits.min())), misfits, float(powers[-1])
