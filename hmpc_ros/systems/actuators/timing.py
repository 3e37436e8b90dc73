"""What actuators deliver, given the commands sent to them: a pure delay, then a first-order lag."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array

MEMORY = 0.5  # s after which a command's timing no longer matters


def delivered(stamps: Array, commands: Array, edges: Array, delay: ArrayLike, lag: ArrayLike) -> Array:
    """The mean delivered control between each pair of neighbouring `edges`: (..., intervals, controls).

    Each command holds from its stamp, and the first has held for ever. `delay` and `lag` may be arrays of guesses.
    The cost is edges × stamps, so go through a long log in pieces.
    """
    delay, lag = np.asarray(delay)[..., None, None], np.maximum(lag, 1e-9)[..., None, None]
    age = np.maximum(edges[:, None] - stamps[1:] - delay, 0.0)
    step_integrals = age + lag * (np.exp(-np.minimum(age / lag, 40.0)) - 1)  # expm1 takes four times as long
    shares = (step_integrals[..., 1:, :] - step_integrals[..., :-1, :]) / (edges[1:] - edges[:-1])[:, None]
    return commands[0] + shares @ (commands[1:] - commands[:-1])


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
