"""Estimates the actuators' delay and lag, with a bank of guesses."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.samples import LowPass
from hmpc_ros.learning.settings import LearnerSettings
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.numeric import Numeric

_DELAYS = np.array([0, 5, 10, 15, 20, 30, 40, 50, 65, 80, 100]) / 1000
_LAGS = np.array([0, 10, 20, 30, 40, 55, 75, 100]) / 1000
_SMOOTH, _SLOW = 0.015, 0.15  # s: the band runs from about 1 Hz to 8 Hz
_INTEGRAL = 1.0  # s; in that band, a low pass this slow is an integral
_MEMORY = 4.0  # s of excited flight
_MIN_EXPLAINED = 0.6  # of the measured acceleration's variance
_FIRST_REACH = 0.045  # s of delay plus lag that can be believed at once
_SWITCH = 0.9  # a rival must leave at most this share of the error of the guess in use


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
        self._delays, self._lags = (grid.ravel() for grid in np.meshgrid(np.unique(delays), np.unique(lags)))
        self._chosen = int(np.argmin(abs(self._delays - self.delay) + abs(self._lags - self.lag)))
        self.estimating = len(self._delays) > 1

        self._axes = system.actuators.timing_axes
        self._rows = [system.velocity_part.start + axis for axis in self._axes]
        self._scale = system.error_scale[self._axes]
        state, control = system.symbols()
        acceleration = system.acceleration(state, control)[self._axes]
        self._linearise = Numeric([state, control], [acceleration, ca.vec(ca.jacobian(acceleration, control))])
        self._smooth, self._slow, self._integral = LowPass(_SMOOTH, _SMOOTH), LowPass(_SLOW), LowPass(_INTEGRAL)
        # Squares, and products with the measured. Then the integral's: with itself, the guess and the measured.
        self._sums = np.zeros((5 if system.actuators.has_rate_loop else 2, len(self._delays) + 1, len(self._axes)))
        self._evidence = 0.0  # s

    def reset_filters(self) -> None:
        self._smooth.reset()
        self._slow.reset()
        self._integral.reset()

    def update(self, past: tuple[Array, Array, Array], times: Array, states: Array, noise: Array) -> bool:
        """Score the intervals between `times`, and return whether the estimate changed.

        `past` is the stamps, states and commands up to the last of them. `noise` is the standard deviation of each
        measured acceleration over one interval.
        """
        spans, sent = np.diff(times), past[2][-len(times) : -1]
        nominal, slopes = self._linearise((states[1:] + states[:-1]) / 2, sent)
        late = self._system.actuators.effective(past, times, self._delays, self._lags) - sent
        guessed = nominal[:, None] + late.transpose(1, 0, 2) @ slopes.reshape(*sent.shape, -1)
        measured = np.diff(states[:, self._rows], axis=0) / spans[:, None]
        smooth = self._smooth(np.concatenate([guessed, measured[:, None]], axis=1) / self._scale, spans)
        band = smooth - self._slow(smooth, spans)
        pairs = [(band, band), (band, band[:, -1:])]
        if self._system.actuators.has_rate_loop:
            integral = self._integral(band, spans)
            pairs += [(integral, integral), (integral, band), (integral, band[:, -1:])]

        power = np.square(band[:, [self._chosen, -1]]).mean(axis=(0, 1))
        # The band keeps about this much of a differenced white noise.
        floor = np.square(noise[self._axes] / self._scale * 0.15 * (spans.mean() / 0.01) ** 1.5) + 1e-4
        excited = power > 6 * floor
        if not excited.any():
            return False
        duration = spans.sum()
        # The root keeps one violent moment, such as a rotor failing, from outvoting all the others.
        weights = excited * duration / np.sqrt(power + floor)
        self._sums *= np.exp(-duration / _MEMORY * excited)
        self._sums += weights * np.array([(first * second).mean(axis=0) for first, second in pairs])
        self._evidence += duration
        return self._evidence > 0.15 and self._choose()

    def _choose(self) -> bool:
        squares, products, *of_integral = self._sums[:, :-1]
        total = self._sums[0, -1].sum()
        unexplained = total - (np.maximum(products, 0) ** 2 / (squares + 1e-12)).sum(axis=1)
        if of_integral:
            own, shared, measured = of_integral
            overlap = shared / (squares + 1e-12)
            gains = np.maximum(measured - overlap * products, 0) ** 2 / (own - overlap * shared + 1e-12)
            unexplained -= (gains * (products > 0)).sum(axis=1)
        # Compensating for a delay that is not there is the worse mistake, so a long one needs more evidence.
        best = int(
            np.argmin(np.where(self._delays + self._lags < _FIRST_REACH + 0.2 * self._evidence, unexplained, np.inf))
        )
        convincing = unexplained[best] < _SWITCH * unexplained[self._chosen] - 0.002 * total
        if not convincing or unexplained[best] > (1 - _MIN_EXPLAINED) * total:
            return False
        self._chosen, self.delay, self.lag = best, float(self._delays[best]), float(self._lags[best])
        return True
