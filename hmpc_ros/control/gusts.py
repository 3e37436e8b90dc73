"""Follows the level force of the gusts, beyond the steady force that a learned model already has."""

import math
from collections import deque
from dataclasses import replace
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.model import Model, acceleration_parts, term_matrix
from hmpc_ros.systems.actuators.timing import MEMORY
from hmpc_ros.systems.base import System
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric
from hmpc_ros.systems.terms import STEADY_FORCES

_BANDWIDTHS = np.array([3.0, 6.5, 16.0])  # rad/s, of the trackers
# Which tracker is flown when the model alone, or each tracker, predicts best. The noise of a differenced velocity
# hardly moves the vehicle, and a lag does, so it is the next faster one.
_FLOWN = [0, 2, 3, 3]
_POLES = np.exp(1j * math.pi * np.array([2, 3, 4]) / 3)  # Butterworth's, which are optimal for a rate that drifts
_RECOVERY = 6.0  # 1/s, at which the velocity of the model alone is drawn to the measured one
_MAX_TURN = 0.7  # rad: the highest bandwidth times a sample's duration
_LEAD = 0.02  # s. More suits gusts, but feeds the swing of a slung load.
_JUDGED = 3.0  # s that the trackers are compared on
_LARGEST = 1.0  # m/s². More is for the learner to find, and this bounds what a wrong estimate can do.
_NOTHING = 1e-3  # m/s²
_PERIOD, _MAX_GAP = 0.04, 0.25  # s between updates; and at most
_WAIT = 1.0  # s of free flight, before which the errors are the model's own and not the air's
_SURPRISE = 1.5  # in units of the acceleration scale. A larger error is a hand or lost commands, and will not last.
_WATCHED, _LOOK = 125, 12  # updates that a swing is looked for in, which is 5 s; and between looks
_HALF_SWINGS = np.arange(6, 41)  # updates: those of cables from about 0.1 to 3 m
_REGULAR = 0.7  # the correlation of a swing with itself, half a period and a whole one later
_SETTLING = 250  # updates without a swing, before the trackers count again


class Trackers:
    """Alpha-beta-gamma filters on the velocity, the force and the force's rate that a model misses.

    They count only as far as they predict better than the model alone.
    """

    def __init__(self, axes: int) -> None:
        self._axes = axes
        # A level vector is a complex number, x + iy. The model alone comes first, and has no force.
        self._states = [(0j, 0j, 0j)] * len(_FLOWN)
        self._squares = [0.0] * len(_FLOWN)  # (m/s)², the fading mean of their innovations
        self._filled = 0.0  # the share of that memory
        self._gains: tuple[float, list[list[float]]] = (0.0, [])  # for which duration

    def hand_over(self, change: Array) -> None:
        """The model now predicts so much more, in m/s²."""
        more = complex(*change.tolist())
        self._states[1:] = [(velocity, force - more, rate) for velocity, force, rate in self._states[1:]]

    def update(self, missed: Array, duration: float) -> Array:
        """From the m/s that the model has missed in that time, to the m/s² that it should have more."""
        lacking, fading = complex(*missed.tolist()), -math.expm1(-duration / _JUDGED)
        for index, (alpha, beta, gamma) in enumerate(self._gains_for(duration)):
            velocity, force, rate = self._states[index]
            velocity += duration * (force + duration / 2 * rate) - lacking
            self._squares[index] += fading * ((velocity * velocity.conjugate()).real - self._squares[index])
            force += duration * rate - beta * velocity
            self._states[index] = (1 - alpha) * velocity, force, rate - gamma * velocity
        self._filled += fading * (1 - self._filled)
        least, total, added = min(self._squares) + 1e-12, 0.0, 0j
        for square, flown in zip(self._squares, _FLOWN, strict=True):
            likelihood, (_, force, rate) = (
                (least / (square + 1e-12)) ** (self._filled * _JUDGED / duration),
                self._states[flown],
            )
            total, added = total + likelihood, added + likelihood * (force + _LEAD * rate)
        return np.array(
            [min(max(part / total, -_LARGEST), _LARGEST) for part in (added.real, added.imag)[: self._axes]]
        )

    def _gains_for(self, duration: float) -> list[list[float]]:
        if abs(duration - self._gains[0]) > 0.05 * duration:
            poles = np.exp(np.outer(_BANDWIDTHS * min(duration, _MAX_TURN / _BANDWIDTHS[-1]), _POLES))
            alpha, gamma = 1 - poles.prod(axis=1).real, (1 - poles).prod(axis=1).real
            beta = 3 - poles.sum(axis=1).real - alpha - gamma / 2
            alone = [-math.expm1(-_RECOVERY * duration), 0.0, 0.0]
            self._gains = duration, [alone, *np.transpose([alpha, beta / duration, gamma / duration**2]).tolist()]
        return self._gains[1]


class Swing:
    """Tells a slung load's swing from gusts. A vehicle damps a swing only by giving way to it."""

    def __init__(self) -> None:
        self._forces: deque[Array] = deque(maxlen=_WATCHED)
        self._updates, self._until = 0, 0

    def goes_on(self, force: Array) -> bool:
        self._forces.append(force)
        self._updates += 1
        if self._updates >= _WATCHED and self._updates % _LOOK == 0 and self._is_regular():
            self._until = self._updates + _SETTLING
        return self._updates < self._until

    def _is_regular(self) -> bool:
        forces = np.array(self._forces)
        forces -= forces.mean(axis=0)
        shared = sum(np.correlate(axis, axis, "full")[_WATCHED - 1 :] for axis in forces.T)
        power = (forces**2).sum(axis=1)
        likeness = shared / (np.sqrt(power.cumsum() * power[::-1].cumsum())[::-1] + _WATCHED * _NOTHING**2)
        return bool(np.minimum(-likeness[_HALF_SWINGS], likeness[2 * _HALF_SWINGS]).max() > _REGULAR)


class Gusts:
    """The learner takes its steady force for a random walk, and so trails a gust. With a rate, that is hardly trailed.

    The estimate is too noisy to predict half a second with, so it goes into the plan alone, and into no model that is
    kept. The vertical is left out: there a wrong thrust or delay would close a loop through it, for little gain.
    """

    def __init__(self, system: System, history: History) -> None:
        self._system, self._history = system, history
        self._terms, self._level = _level_forces(system)
        self._trackers: Trackers | None = None
        self._swing = Swing()
        self._updated = -math.inf  # s
        self._compared: tuple[Array, Array, Array] | None = None  # a state, a control, and the residual there
        self._carried = np.zeros(len(self._terms))  # m/s missed by then, beyond the mean that the trackers were given
        self._added: Array | None = None
        self._doubted = -math.inf  # s
        self._planned: tuple[Model, Model] | None = None

    def added_to(self, model: Model) -> Model:
        if self._added is None:
            return model
        if self._planned is None or self._planned[0] is not model:
            coefficients = model.coefficients.copy()
            coefficients[self._terms] += self._added
            self._planned = model, replace(model, coefficients=coefficients)
        return self._planned[1]

    def reset(self) -> None:
        self._trackers, self._added, self._updated = None, None, -math.inf

    def review(self, time: float, model: Model, error: float, sound_since: float) -> None:
        """After a state has been added to the history. From `sound_since` on, the states are of a free vehicle.

        `error` is the model's of late, in units of the acceleration scale.
        """
        self._doubted = min(time, max(self._doubted, sound_since if error < _SURPRISE else time))
        if not self._terms or model.residual == "none" or time - self._doubted < _WAIT:
            self.reset()
            return
        if 0 <= time - (then := self._updated) < _PERIOD - 1e-3:
            return
        self._updated, self._planned = time, None
        stamps, states, commands = self._history.since(then - MEMORY / 2 - model.delay)
        first = int(stamps.searchsorted(then))
        if not (self._trackers and 0 < time - then < _MAX_GAP and 0 < first < len(stamps) - 1):
            self._trackers, self._added, self._carried[:] = Trackers(len(self._terms)), None, 0.0
            self._compared = None
            return
        past, times, states = (stamps - time, states, commands), stamps[first:] - time, states[first:]
        controls = self._system.actuator_model.effective(past, times, model.delay, model.lag)
        spans, middles = times[1:] - times[:-1], (states[1:] + states[:-1]) / 2
        # The last place of the update before comes first, where the model of that time is known.
        place, control, before = self._compared or (middles[:1], controls[:1], None)
        middles, controls = np.concatenate([place, middles]), np.concatenate([control, controls])
        nominal, residual = acceleration_parts(model, middles, controls)
        self._compared = middles[-1:], controls[-1:], residual[-1]
        steps = (states[1:] - states[:-1])[:, self._system.velocity_part] - (nominal + residual)[1:] * spans[:, None]
        change = residual[:1] - (residual[0] if before is None else before)
        (level,) = self._level(middles, np.concatenate([change, steps]))
        self._trackers.hand_over(level[0])
        missed = level[1:].cumsum(axis=0)
        mean = spans.dot(missed) / (time - then)  # which has less noise than the last
        added, self._carried = self._trackers.update(self._carried + mean, time - then), missed[-1] - mean
        self._added = None if self._swing.goes_on(added) or not max(map(abs, added.tolist())) > _NOTHING else added
        if not math.isfinite(sum(added.tolist())):
            self._trackers = None


@lru_cache(maxsize=16)
def _level_forces(system: System) -> tuple[list[int], Numeric]:
    """An airframe's level steady forces, in the world frame; and at a state, a vector's part along each."""
    state, control = system.symbols()
    terms = [index for index, name in enumerate(system.term_names) if name in STEADY_FORCES][:-1]
    effects = ca.substitute(term_matrix(system, state, control)[:, terms], control, 0 * control)
    vector = ca.SX.sym("vector", len(system.velocities))
    return terms, Numeric([state, vector], [effects.T @ vector])
