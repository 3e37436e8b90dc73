"""What actuators deliver, given the commands sent to them: a pure delay, then a first-order lag."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array

MEMORY = 0.5  # s after which a command's timing no longer matters
_NO_LAG = 1e-9  # s
_MAX_EXPONENT = 600.0  # in double precision. Among guesses, a lag under this share of the edges' reach is inexact.


def delivered(stamps: Array, commands: Array, edges: Array, delay: ArrayLike, lag: ArrayLike) -> Array:
    """The mean delivered control between each pair of neighbouring `edges`: (..., intervals, controls).

    Each command holds from its stamp, and the first has held for ever. `delay` and `lag` may be arrays of guesses.
    Go through a long log in pieces: the cost is edges × stamps.
    """
    changes, spans = commands[1:] - commands[:-1], (edges[1:] - edges[:-1])[:, None]
    if not (isinstance(delay, float) and isinstance(lag, float)):
        integrals = _integrals_by_sums(stamps, changes, edges - np.asarray(delay)[..., None], np.asarray(lag, float))
        return commands[0] + (integrals[..., 1:, :] - integrals[..., :-1, :]) / spans
    ramps = np.maximum((edges - delay)[:, None] - stamps[1:], 0.0)
    if lag > _NO_LAG:  # the integral of a lag's answer to each step, but for a constant
        ramps += lag * np.exp(np.maximum(ramps / -lag, -40.0))
    return commands[0] + (ramps[1:] - ramps[:-1]).dot(changes) / spans


def _integrals_by_sums(stamps: Array, changes: Array, ends: Array, lags: Array) -> Array:
    """Of what the steps deliver, up to each of (..., edges) ends. Running sums serve all the guesses at once."""
    latest = ends.max()
    stamps, ends = np.minimum(stamps - latest, 0.0), ends - latest
    rows, steps = stamps[1:].searchsorted(ends, "right"), np.concatenate([np.zeros((1, changes.shape[1])), changes])
    levels = steps.cumsum(axis=0).take(rows, axis=0)
    ramps = ends[..., None] * levels - (stamps[:, None] * steps).cumsum(axis=0).take(rows, axis=0)
    rates = 1 / np.maximum(lags, _NO_LAG - ends.min() / _MAX_EXPONENT)[..., None]
    grown = (np.exp(np.maximum(rates * stamps, -40.0 - _MAX_EXPONENT))[..., None] * steps).cumsum(axis=-2)
    firsts = np.arange(lags.size).reshape(rates.shape) * len(stamps)
    pending = grown.reshape(-1, steps.shape[1]).take(firsts + rows, axis=0) * np.exp(-rates * ends)[..., None]
    return ramps + lags[..., None, None] * (pending - levels)


def delivered_evenly(commands: Array, period: float, delay: float, lag: float) -> Array:
    """`delivered` for commands that are `period` apart, in linear time: one row for each."""
    from scipy.signal import lfilter  # it takes 0.5 s to import, which a node must not spend

    output = commands
    if lag > 0:
        settled, change = -math.expm1(-period / lag), commands - commands[0]
        at_start = lfilter([0, settled], [1, settled - 1], change, axis=0)
        output = commands - (change - at_start) * settled * lag / period
    steps, share = divmod(delay / period, 1)
    rows = np.arange(len(commands)) - int(steps)
    return (1 - share) * output[rows.clip(0)] + share * output[(rows - 1).clip(0)]


def delivered_around(commands: Array, period: float, delay: float, lag: float) -> Array:
    """`delivered_evenly`, averaged over the two intervals that a central difference at each row spans."""
    output = delivered_evenly(commands, period, delay, lag)
    return (output + np.vstack([output[:1], output[:-1]])) / 2


def settling_time(delay: float, lag: float) -> float:
    """s after which most of a step has been delivered, so that earlier commands matter little."""
    return delay + 2 * lag


def through_lag(output: Array, command: Array, duration: float, lag: float) -> tuple[Array, Array]:
    """One step of a lag that starts at `output`: its output at the end, and its mean."""
    if not lag:
        return command, command
    settled, gap = -math.expm1(-duration / lag), command - output
    return output + settled * gap, command - gap * settled * lag / duration


def mean_decay(time_constants: float) -> float:
    """The mean of exp(−t) from 0 to `time_constants`."""
    return -math.expm1(-time_constants) / time_constants if time_constants > 0 else 1.0
