"""Estimates the actuators' delay and lag: as those with which the commands best explain the accelerations.

`explained` is the score. In flight it is kept for a bank of guesses, and for a whole log it is searched.
"""

from collections.abc import Callable
from itertools import product

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.samples import CausalLowPass
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.residuals.model import MAX_DELAY, Model
from hmpc_ros.systems.actuators.direct import Past
from hmpc_ros.systems.numeric import Numeric

USUAL_INTERVAL = 0.01  # s between states, for which the filters' effect on noise is given
_DELAYS = np.array([0, 5, 10, 15, 20, 30, 40, 50, 65, 80, 100, 125, 150, 200]) / 1000
_LAGS = np.array([0, 10, 20, 30, 40, 55, 75, 100]) / 1000
_SMOOTH, _SLOW = 0.015, 0.15  # s: the band runs from about 1 Hz to 8 Hz
_SETTLING = 0.04  # s. The band would ring with the noise of a shorter start, and that passes for excitation.
_INTEGRAL = 1.0  # s; in that band, a low pass this slow is an integral
_MEMORY = 4.0  # s of excited flight
_LISTENING, _RESTING = 0.6, 1.8  # s
_MIN_EXPLAINED = 0.6  # of the measured acceleration's variance
_NOISE_IN_BAND, _LEAST_POWER = 0.15, 1e-4  # the band's share of a differenced white noise; a floor under its square
_EXCITED = 6.0  # times the noise's power
_MIN_EVIDENCE = 0.15  # s of excited flight
_FIRST_REACH = 0.045  # s of delay plus lag that can be believed at once
_REACH_GROWTH = 0.2  # s more for each s of evidence
_SWITCH, _MARGIN = 0.1, 0.002  # at first, a rival must save this share of the error in use, and this of the variance
_USUAL_LAG, _DOUBTED_LAG = 0.04, 0.12  # s, of a multirotor's motors; and s more for which a guess's error counts double
_STARTS = tuple(product((0.0, 0.02, 0.05, 0.1, 0.16), (0.0, 0.03, 0.08)))  # s: the delays and lags that a search tries
_SEARCH_STEP, _DECIMALS = 0.01, 4  # s, of its first simplex; and of its result
_COLLINEAR = 1e-12  # of a cause's power: with less left of its own, it only repeats the earlier ones


def explained(moments: Array, positive: bool = False) -> Array:
    """How much of an effect's power some causes explain, by least squares with a free gain on each.

    `moments` is (causes + 1, causes + 1, ...): the sums of all their products, with the effect last. With `positive`,
    a cause that would need a negative gain counts for nothing, and nor do those after it.
    """
    total, counted = np.zeros(moments.shape[2:]), np.True_
    for whole in np.einsum("ii...->i...", moments)[:-1]:
        own, shared = moments[0, 0], moments[0, 1:]
        gains = shared / np.where(own > _COLLINEAR * whole, own, np.inf)
        counted = counted & (gains[-1] > 0 if positive else True)
        total += counted * gains[-1] * shared[-1]
        moments = moments[1:, 1:] - gains[:, None] * shared  # what this cause leaves of the others
    return total


def search_timing(shares: Callable[[float, float], Array]) -> tuple[float, float]:
    """The best delay and lag, given the share of each acceleration's power that any pair explains."""
    from scipy.optimize import minimize  # it is slow to import, and no node needs it

    def allowed(timing: Array) -> tuple[float, float]:
        return tuple(np.abs(timing).clip(max=MAX_DELAY).tolist())

    def misfit(timing: Array) -> float:
        return float(np.log(1.001 - shares(*allowed(timing))).sum())  # over 1, so that a perfect axis stays finite

    start = min(np.array(_STARTS), key=misfit)
    options = {"initial_simplex": start + _SEARCH_STEP * np.tri(3, 2, -1), "xatol": 5e-5, "fatol": 1e-3}
    return allowed(minimize(misfit, start, method="Nelder-Mead", options=options).x.round(_DECIMALS))


class TimingEstimator:
    """Each guess is scored on how well the commands, timed its way, explain the band-passed accelerations.

    Each has a free gain, so a wrong mass does not matter. Quiet flight is left out: feedback ties the commands to the
    sensor noise there, and that looks like no delay at all. An inner loop may have an integral term, which in smooth
    flight looks like a long lag, so there each guess has a free gain on its integral too.
    """

    def __init__(self, model: Model, settings: LearnerSettings) -> None:
        system = self._system = model.system
        self.delay = model.delay if settings.delay == "auto" else settings.delay
        self.lag = model.lag if settings.lag == "auto" else settings.lag
        delays = np.append(_DELAYS if settings.delay == "auto" else [], self.delay)
        lags = np.append(_LAGS if settings.lag == "auto" else [], self.lag)
        self._grid = np.unique(delays), np.unique(lags)[:, None]
        self._delays, self._lags = (each.ravel() for each in np.broadcast_arrays(*self._grid))
        self._chosen = int(np.argmin(abs(self._delays - self.delay) + abs(self._lags - self.lag)))
        self._first_guess = self.delay + self.lag  # s
        self.estimating = len(self._delays) > 1
        # In a rate loop, a long lag also smooths the gyro's noise, and so seems to fit.
        further_lags = np.maximum(self._lags - max(self.lag, _USUAL_LAG), 0) * system.actuator_model.has_rate_loop
        self._handicaps = 1 + further_lags / _DOUBTED_LAG

        self.is_confirmed = not self.estimating  # whether the timing in use has explained the flight
        self._axes = system.actuator_model.timing_axes
        self._rows = [system.velocity_part.start + axis for axis in self._axes]
        self._scale = system.error_scale[self._axes]
        state, control = system.symbols()
        acceleration = system.acceleration(state, control)[self._axes]
        self._linearise = Numeric([state, control], [acceleration, ca.vec(ca.jacobian(acceleration, control))])
        self.reset_filters()
        signals = 3 if system.actuator_model.has_rate_loop else 2  # the guess, perhaps its integral, and the measured
        self._moments = np.zeros((signals, signals, len(self._delays), len(self._axes)))
        self._evidence = self._unrivalled = 0.0  # s of excited flight: in all, and since a guess came near to winning
        self._shift = 0.0  # s into the present turn of listening and resting

    def reset_filters(self) -> None:
        stages = (_SMOOTH, _SMOOTH), (_SLOW,), (_INTEGRAL,)
        self._smooth, self._slow, self._integral = (CausalLowPass(*each, settling=_SETTLING) for each in stages)

    def update(self, past: Past, times: Array, states: Array, noise: Array) -> bool:
        """Score the intervals between `times`, and return whether the estimate changed.

        `past` is the stamps, states and commands up to the last of them. `noise` is the standard deviation of each
        measured acceleration over one interval.
        """
        if self._rests(float(times[-1] - times[0])):
            return False
        spans, sent = times[1:] - times[:-1], past[2][-len(times) : -1]
        nominal, slopes = self._linearise((states[1:] + states[:-1]) / 2, sent)
        late = self._system.actuator_model.effective(past, times, *self._grid).reshape(-1, *sent.shape) - sent
        guessed = nominal[:, None] + late.transpose(1, 0, 2) @ slopes.reshape(*sent.shape, -1)
        measured = (states[1:] - states[:-1]).take(self._rows, axis=1) / spans[:, None]
        smooth = self._smooth(np.concatenate([guessed, measured[:, None]], axis=1) / self._scale, spans)
        band = smooth - self._slow(smooth, spans)
        integral = [self._integral(band[:, :-1], spans)] if self._system.actuator_model.has_rate_loop else []

        duration = float(times[-1] - times[0])
        power = np.square(band.take([self._chosen, -1], axis=1)).sum(axis=(0, 1)) / (2 * len(spans))
        in_band = (
            noise.take(self._axes) / self._scale * (_NOISE_IN_BAND * (duration / len(spans) / USUAL_INTERVAL) ** 1.5)
        )
        floor = np.square(in_band) + _LEAST_POWER
        excited = power > _EXCITED * floor
        if not excited.any():
            return False
        # The root keeps one violent moment, such as a rotor failing, from outvoting all the others.
        weights = excited * duration / np.sqrt(power + floor)
        signals = np.array(np.broadcast_arrays(band[:, :-1], *integral, band[:, -1:]))
        self._moments *= np.exp(-duration / _MEMORY * excited)
        self._moments += weights * np.einsum("in...,jn...->ij...", signals, signals) / len(spans)
        self._evidence, self._unrivalled = self._evidence + duration, self._unrivalled + duration
        return self._evidence > _MIN_EVIDENCE and self._choose()

    def _rests(self, duration: float) -> bool:
        """A timing that has long had no rival is only checked now and then."""
        was_resting = self._shift > _LISTENING
        self._shift = (self._shift + duration) % (_LISTENING + _RESTING) if self._unrivalled > _MEMORY else 0.0
        if was_resting and self._shift <= _LISTENING:
            self.reset_filters()
        return self._shift > _LISTENING

    def _choose(self) -> bool:
        total = self._moments[-1, -1, 0].sum()
        unexplained = total - explained(self._moments, positive=True).sum(axis=1)
        # Compensating for a delay that is not there is the worse mistake, so a long one needs more evidence.
        believable = self._delays + self._lags < self._first_guess + _FIRST_REACH + _REACH_GROWTH * self._evidence
        scores = unexplained * self._handicaps
        best = int(np.argmin(np.where(believable, scores, np.inf)))
        # An early guess is often a step off, which passes for a wrong authority. A rate loop is too rough to tell.
        sureness = 1.0 if self._system.actuator_model.has_rate_loop else min(max(self._evidence, 1.0), _MEMORY)
        lead, needed = (
            sureness * (scores[self._chosen] - scores[best]),
            _SWITCH * scores[self._chosen] + _MARGIN * total,
        )
        is_changed = bool(lead > needed and unexplained[best] <= (1 - _MIN_EXPLAINED) * total)
        self._unrivalled *= bool(self.is_confirmed and lead < needed / 2)
        if is_changed:
            self._chosen, self.delay, self.lag = best, float(self._delays[best]), float(self._lags[best])
        self.is_confirmed |= bool(unexplained[self._chosen] <= (1 - _MIN_EXPLAINED) * total)
        return is_changed
