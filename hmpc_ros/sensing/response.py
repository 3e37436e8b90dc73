"""What the commands asked of the motion, beside what it did. No learned model enters, so none can mislead it."""

import math
from functools import lru_cache
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System
from hmpc_ros.systems.history import History
from hmpc_ros.systems.numeric import Numeric

TURNING_UNIT = 5.0  # rad/s² that count as much as 1 m/s²
PROBE_CYCLES = 3.5  # in the quick window
SLOW_WINDOWS = np.array([0.6, 2.4, 9.6])  # s
_QUICK_WINDOW, _LEAST_STATES = 0.5, 22  # s; it is longer where states are too few for its band
_CELLS, _PARTS = 32, 6  # of the quick window, and of each slow one
_BAND = np.arange(3, 9)  # cycles in the quick window: above a hand's or a pilot's motion
_DELAYS = np.linspace(-0.1, 0.5, 31)  # of the quick window
_QUICK_EDGES, _SLOW_EDGES = np.linspace(-1, 0, _CELLS + 1), np.linspace(-1, 0, _PARTS + 1)
# For each of `Swings`: whether it is of what was seen, and its parts. Those that have fewer repeat their last.
_SWUNG, _SWUNG_PARTS = [0, 0, 1], np.minimum(np.arange(_PARTS)[:, None], [_PARTS - 2, _PARTS // 2 - 1, _PARTS - 1])
_FINEST = 0.005  # s between the rows that are kept

_TAPER = np.sin(np.pi * (np.arange(_CELLS) + 0.5) / _CELLS) ** 2
# Scaled so that the squares of a signal's bins add up to its mean square.
_TRANSFORM = np.exp(-2j * np.pi * np.outer(_BAND, np.arange(_CELLS)) / _CELLS) * _TAPER
_TRANSFORM *= np.sqrt(2 / _CELLS / np.square(_TAPER).sum())
_TRANSFORM[:, 0] -= _TRANSFORM.sum(axis=1)  # of the change since the first cell
_ADVANCES = np.exp(2j * np.pi * np.outer(_DELAYS, _BAND))


class Coherence(NamedTuple):
    """Of quick changes. Each has an entry for every group of accelerations: thrust and then turning, if it flies."""

    asked: Array  # RMS
    gain: Array  # at the delay that fits best
    share: Array  # of the motion's power, that the commands explain


class Swings(NamedTuple):
    """The largest change of any acceleration. Each has an entry for every slow window."""

    asked: Array
    overdue: Array  # asked for so long ago that no delay explains the lack of an answer
    seen: Array


def quick_window(interval: float) -> float:
    return max(_QUICK_WINDOW, _LEAST_STATES * interval)


def channels(system: System, state: ca.SX) -> ca.SX:
    """The matrix that takes a system's accelerations to those that its controls drive, in comparable units."""
    count = len(system.velocities)
    if system.airframe is None:
        return ca.SX(np.diag(1 / system.error_scale))
    linear = count - len(system.airframe.turning_axes)
    thrust = (
        system.acceleration(state, ca.SX(system.actuator_model.full_command))
        - system.acceleration(state, ca.SX.zeros(len(system.controls)))
    )[:linear]
    turning = np.eye(count)[system.actuator_model.timing_axes] / TURNING_UNIT
    return ca.vertcat(ca.horzcat(thrust.T / ca.norm_2(thrust), ca.SX(1, count - linear)), ca.SX(turning))


@lru_cache(maxsize=16)
def _increments(system: System) -> tuple[Numeric, int]:
    """What a control asked for between two states, and what was seen; and the number of channels in each."""
    (first, control), last = system.symbols(), system.symbols()[0]
    span, middle = ca.SX.sym("span"), (first + last) / 2
    passive = system.acceleration(middle, ca.DM(system.actuator_model.feedback.T) @ middle)
    asked, seen = (system.acceleration(middle, control) - passive) * span, (last - first)[system.velocity_part]
    weights = channels(system, middle)
    outputs = ca.cse([ca.vertcat(weights @ asked, weights @ (seen - passive * span))])
    return Numeric([first, last, control, span], outputs), weights.size1()


class Response:
    def __init__(self, system: System) -> None:
        self._increments, count = _increments(system)
        self._count = count
        self._groups = np.array(
            [[1] + [0] * (count - 1), [0] + [1] * (count - 1)] if system.airframe else [[1] * count]
        )
        self.steady = np.eye(count)[0] * (system.airframe.gravity if system.airframe else 0)  # of a system at rest
        # The air's slow torques turn a small vehicle far faster than a large one.
        scales = system.error_scale[system.actuator_model.timing_axes]
        self._slow_weights = np.append(1, np.minimum(TURNING_UNIT / scales, 1)) if system.airframe else np.ones(count)
        self._integrals = History(2 * count, 0, round(1.1 * SLOW_WINDOWS[-1] / _FINEST))
        self._total = np.zeros(2 * count)
        self.delay = 0.0  # s that commands are known to take
        self.last_thrust = 0.0  # m/s², the mean that the last `extend` asked of an airframe

    def restart(self, time: float, at_rest: bool) -> None:
        """With `at_rest`, the first commands count as a change from those that would hold the system still."""
        self._integrals.clear()
        self._total[:] = 0
        if at_rest:
            self._integrals.append(time - SLOW_WINDOWS[0], -SLOW_WINDOWS[0] * np.tile(self.steady, 2), np.zeros(0))
        self._integrals.append(time, self._total, np.zeros(0))

    def extend(self, times: Array, states: Array, commands: Array) -> None:
        """The first row is the last of the call before."""
        (increments,) = self._increments(states[:-1], states[1:], commands[:-1], (times[1:] - times[:-1])[:, None])
        totals = self._total + increments.cumsum(axis=0)
        if not math.isfinite(sum(totals[-1].tolist())):
            totals = self._total + np.nan_to_num(increments).cumsum(axis=0)
        span = float(times[-1] - times[0])
        stride = math.ceil(_FINEST * len(totals) / span - 1e-6)
        kept = slice((len(totals) - 1) % stride, None, stride)
        self._integrals.extend(times[1:][kept], totals[kept])
        self._total, self.last_thrust = totals[-1], float(totals[-1, 0] - self._total[0]) / span

    def means(self, edges: Array) -> tuple[Array, Array]:
        """What was asked and what was seen between the `edges` of each row: (..., intervals, channels) each."""
        means = self._means(edges)
        return means[0], means[1]

    def _means(self, edges: Array) -> Array:
        both = np.array([edges - self.delay, edges])
        times, integrals, _ = self._integrals.since(-math.inf)
        after = times[1:-1].searchsorted(both) + 1
        before = after - 1
        start, first = times.take(before), integrals.take(before, axis=0)
        values = first + ((both - start) / (times.take(after) - start))[..., None] * (
            integrals.take(after, axis=0) - first
        )
        values = np.array([values[0, ..., : self._count], values[1, ..., self._count :]])
        return (values[..., 1:, :] - values[..., :-1, :]) / (edges[..., 1:] - edges[..., :-1])[..., None]

    def coherence(self, end: float, window: float) -> Coherence:
        bins = _TRANSFORM @ self._means(end + window * _QUICK_EDGES)  # (asked and seen, bins, channels)
        power, motion = (bins * bins.conj()).real.sum(axis=1).dot(self._groups.T) + 1e-12
        shared = _ADVANCES.dot(bins[1] * bins[0].conj()).real.dot(self._groups.T)
        gain = shared.max(axis=0, initial=0.0) / power
        return Coherence(np.sqrt(power), gain, gain * gain * power / motion)

    def swings(self, end: float, start: float) -> Swings:
        """The slow windows are cut short at `start`, but to no less than the first."""
        windows = np.minimum(SLOW_WINDOWS, max(end - start, SLOW_WINDOWS[0]))
        means = self._means(end + windows[:, None] * _SLOW_EDGES) * self._slow_weights
        parts = means[_SWUNG, :, _SWUNG_PARTS]  # (parts, swings, windows, channels)
        return Swings(*(parts.max(axis=0) - parts.min(axis=0)).max(axis=2))
