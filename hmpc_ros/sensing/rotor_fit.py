"""Fits a dead rotor to a moment of flight. No learned model enters, so none can mislead it.

A dead rotor takes its own thrust and torques out of the motion, in step with its command. So each rotor, with each time
of death, is fitted by generalised least squares to the velocities that the nominal model leaves unexplained.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.multirotor.multirotor import Multirotor

UP, TILTING = 2, slice(3, 5)  # among the accelerations
# s in which the thrust fades: a propeller's that is lost at a state, or between two; and a stopped motor's
_SPIN_DOWN = np.array([1e-3, 0.005, 0.08])
_LOYALTY, _NEAR_ONSETS = 6.0, 5  # a squared error; and a count, which keeps the fits of a trial quick
_MOST_THRUST, _MOST_TORQUE = 1.3, 2.5  # that can be lost, of the nominal ones. An inertia is known less well.
_WEIGHING, _PRIOR_LIFT = 0.14, 0.01  # s of flight that the mass is taken from, and that the nominal one counts for
_LEAST_GAIN = 0.3  # of the nominal thrust

# Standard deviations of what else may be wrong. The first three are in units of the acceleration scale.
_BIAS, _WANDER, _LEAST_NOISE = 2.0, 0.06, 0.001  # steady; times √s; times s
_GAIN, _COUPLING, _TIMING = 0.25, 0.5, 0.012  # shares of the controls' effect and of the gyroscopic one; s
_MAD_TO_NOISE = 1 / (0.6745 * math.sqrt(6))  # from the median size of white noise's second difference


class Share(NamedTuple):
    """Of a rotor's effect, that is lost by the end of the window."""

    value: float
    deviation: float


class Loss(NamedTuple):
    rotor: int  # its index
    onset: float  # s
    thrust: Share
    torque: Share
    turned: float  # rad/s that the vehicle has gained since, at most, toward that rotor
    left: float  # of the squared error. Noise alone leaves about 1 for each of `size` values.
    size: int
    runner_up: float  # what is left with any other rotor dead
    unharmed: float  # and with none


@lru_cache(maxsize=16)
def rotor_effects(system: Multirotor) -> Array:
    """(rotors, accelerations), for a unit of command."""
    mixer, constants = system.constants.mixer(), system.constants
    level = np.zeros((2, mixer.shape[1]))
    return np.vstack([level, mixer[0] / constants.mass, np.linalg.solve(constants.inertia, mixer[1:])]).T


class RotorFit:
    """`controls` are what the motors should have delivered between the `states`, so there is one fewer."""

    def __init__(self, system: Multirotor, times: Array, states: Array, controls: Array) -> None:
        self._times, self._spans, self._controls = times, np.diff(times)[:, None], controls
        self._velocities, self._scale = states[:, system.velocity_part], system.error_scale
        passive = system.nominal_acceleration((states[1:] + states[:-1]) / 2, 0 * controls)
        self._coupling = passive * (np.arange(passive.shape[1]) > UP)  # gyroscopic
        seen = self._velocities - self._velocities[0] - self._summed(passive)
        asked = self._summed(controls) @ rotor_effects(system)
        # The thrust at first shows the mass, and the inertia is taken to go with that.
        early = min(len(times) // 2, int(times.searchsorted(times[0] + _WEIGHING)))
        prior = _PRIOR_LIFT * system.constants.gravity
        gain = max((seen[early, UP] + prior) / (max(asked[early, UP], 0.0) + prior), _LEAST_GAIN)
        self._effects = gain * rotor_effects(system)
        self.missed = seen - gain * asked  # (states, accelerations), summed from the first state on

    @cached_property
    def misfit(self) -> float:
        """The squared error if no rotor has died."""
        return float((self._weighted * self.missed.T).sum())

    def missed_turning(self, duration: float) -> float:
        """rad/s² of roll and pitch, over about the last `duration`. It is quick to find."""
        first = min(int(self._times.searchsorted(self._times[-1] - duration - 1e-6)), len(self._times) - 2)
        return math.hypot(*(self.missed[-1] - self.missed[first])[TILTING]) / (self._times[-1] - self._times[first])

    def likeliest(self, last: Loss | None) -> Loss:
        """The rotor of the `last` fit may fit a little worse than another, and the onset stays near that fit's."""
        times, onsets = self._times, self._times[:-1]
        favour = _LOYALTY * (np.arange(len(self._effects)) == (last.rotor if last else -1))
        if last:
            onsets = onsets[np.argsort(np.abs(onsets - last.onset))[:_NEAR_ONSETS]]
        ages = np.maximum((times[1:] + times[:-1]) / 2 - onsets[:, None], 0)
        gone = -np.expm1(-ages / _SPIN_DOWN[:, None, None]).reshape(-1, len(times) - 1, 1)  # (guesses, intervals, 1)
        lost = -self._summed(gone * self._controls).transpose(0, 2, 1)  # (guesses, rotors, states)
        # The normal equations, of the thrust and of the torques: (2, guesses, rotors).
        flat, effects = lost.reshape(-1, len(times)), self._effects[:, UP:]
        each_shared = lost @ self._weighted[UP:].T * effects
        each_power = (flat @ self._weights[UP:] * flat).sum(axis=2).T.reshape(each_shared.shape) * effects**2 + 1e-12
        shared, power = (np.array([each[..., 0], each[..., 1:].sum(axis=2)]) for each in (each_shared, each_power))
        shares = (shared / power).clip(0, np.reshape([_MOST_THRUST, _MOST_TORQUE], (2, 1, 1)))
        removed = (shares * (2 * shared - shares * power)).sum(axis=0)
        guess, rotor = map(int, np.unravel_index((removed + favour).argmax(), removed.shape))
        first, toward = int(times.searchsorted(onsets[guess % len(onsets)])), -self._effects[rotor, TILTING]
        turned = (self._velocities[first:] - self._velocities[first])[:, TILTING] @ toward
        best = shared[:, guess, rotor], power[:, guess, rotor]
        thrust, torque = np.column_stack([best[0] / best[1], best[1] ** -0.5]) * gone[guess, -1]
        return Loss(
            rotor,
            float(times[first]),
            Share(*thrust),
            Share(*torque),
            float(turned.max() / (np.linalg.norm(toward) + 1e-12)),
            self.misfit - float(removed[guess, rotor]),
            self.missed.size,
            self.misfit - float(np.delete(removed, rotor, axis=1).max()),
            self.misfit,
        )

    def _summed(self, rates: Array) -> Array:
        """(..., intervals, n) to (..., states, n)."""
        steps = rates * self._spans
        return np.concatenate([0 * steps[..., :1, :], steps], axis=-2).cumsum(axis=-2)

    @cached_property
    def _weighted(self) -> Array:
        """(accelerations, states)."""
        return (self._weights @ self.missed.T[:, :, None])[:, :, 0]

    @cached_property
    def _weights(self) -> Array:
        """(accelerations, states, states): the inverse covariance of `missed`, if no rotor has died."""
        ages, scale = self._times - self._times[0], self._scale[:, None, None]
        noise = _MAD_TO_NOISE * np.median(np.abs(np.diff(self.missed, 2, axis=0)), axis=0)
        noise = np.maximum(noise, _LEAST_NOISE * self._scale)[:, None, None]
        driven = (self._controls - self._controls[0]) @ self._effects
        late = np.vstack([driven[:1], (driven[1:] + driven[:-1]) / 2, driven[-1:]])
        causes = np.stack([_GAIN * self._summed(driven), _TIMING * late, _COUPLING * self._summed(self._coupling)]).T
        steady = 1 + _BIAS**2 * np.outer(ages, ages) + _WANDER**2 * np.minimum.outer(ages, ages)
        return np.linalg.inv(scale**2 * steady + noise**2 * np.eye(len(ages)) + causes @ causes.transpose(0, 2, 1))
