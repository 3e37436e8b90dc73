"""The level force of the gusts a moment from now, beyond the steady force that a model already has."""

import math

import numpy as np

from hmpc_ros.arrays import Array

_BANDWIDTHS = np.array([3.0, 6.5, 16.0])  # rad/s, of the trackers
# Which tracker is flown when the model alone, or each tracker, predicts best. The noise of a differenced velocity
# hardly moves the vehicle, and a lag does, so it is the next faster one.
_FLOWN = [0, 2, 3, 3]
_POLES = np.exp(1j * math.pi * np.array([2, 3, 4]) / 3)  # Butterworth's, which are optimal for a rate that drifts
_RECOVERY = 6.0  # 1/s, at which the velocity of the model alone is drawn to the measured one
_MAX_TURN = 0.7  # rad: the highest bandwidth times a sample's duration
_LEAD = 0.03  # s. More suits gusts, but feeds the swing of a slung load.
_MEMORY = 3.0  # s that the trackers are judged on
_LARGEST = 1.0  # m/s². More is for the terms to learn, and this bounds what a wrong forecast can do.
_NOTHING = 1e-3  # m/s²


class GustForecast:
    """Alpha-beta-gamma trackers of the velocity, the force and the force's rate that a model misses.

    The Kalman filter takes its steady force for a random walk, and so trails a gust. With a rate, a smooth gust is
    hardly trailed. The trackers count only as far as they predict better than the model alone, so not in calm air.
    The vertical is left out: there a wrong thrust or delay would close a loop through them, for little gain.
    """

    def __init__(self, axes: int, drift: float) -> None:
        self._bandwidths = _BANDWIDTHS * min(drift, 1.0) ** (1 / 3)
        self._states = np.zeros((3, len(_FLOWN), axes))  # the model alone comes first, and has no force
        self._squares = np.zeros(len(_FLOWN))  # (m/s)², the fading mean of their innovations
        self._filled = 0.0  # the share of that memory
        self._gains: tuple[float, Array] = (0.0, np.zeros(0))  # for which duration

    def update(self, missed: Array, change: Array, duration: float) -> Array | None:
        """From what the model `missed` in a sample, and the `change` of its prediction since: m/s², world frame.

        Returns what to add to its steady force, or None if that is next to nothing.
        """
        velocity, force, rate = states = self._states
        velocity += duration * (force + duration / 2 * rate - missed)
        force += duration * rate
        fading = -math.expm1(-duration / _MEMORY)
        self._squares += fading * ((velocity**2).sum(axis=1) - self._squares)
        self._filled += fading * (1 - self._filled)
        states -= self._gains_for(duration) * velocity
        force[1:] -= change
        squares = self._squares + 1e-12
        likelihoods = (squares.min() / squares) ** (self._filled * _MEMORY / duration)
        added: Array = (likelihoods @ (force + _LEAD * rate)[_FLOWN] / likelihoods.sum()).clip(-_LARGEST, _LARGEST)
        return added if np.abs(added).max() > _NOTHING and self._bandwidths.any() else None

    def _gains_for(self, duration: float) -> Array:
        if abs(duration - self._gains[0]) > 0.05 * duration:
            poles = np.exp(np.outer(self._bandwidths * min(duration, _MAX_TURN / _BANDWIDTHS[-1]), _POLES))
            alpha, gamma = 1 - poles.prod(axis=1).real, (1 - poles).prod(axis=1).real
            beta = 3 - poles.sum(axis=1).real - alpha - gamma / 2
            alone = [-math.expm1(-_RECOVERY * duration), 0.0, 0.0]
            self._gains = duration, np.column_stack([alone, [alpha, beta / duration, gamma / duration**2]])[..., None]
        return self._gains[1]
