"""What actuators deliver, given the commands sent to them: a pure delay, then a first-order lag."""

import numpy as np
from numpy.typing import ArrayLike

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System

MEMORY = 0.5  # s after which a command's timing no longer matters


def delivered(stamps: Array, commands: Array, edges: Array, delay: ArrayLike, lag: ArrayLike) -> Array:
    """The mean delivered control between each pair of neighbouring `edges`: (..., intervals, controls).

    Each command holds from its stamp, and the first has held for ever. `delay` and `lag` may be arrays of guesses.
    The cost is edges × stamps, so go through a long log in pieces.
    """
    delay, lag = np.asarray(delay)[..., None, None], np.maximum(lag, 1e-9)[..., None, None]
    age = np.maximum(edges[:, None] - stamps[1:] - delay, 0.0)
    step_integrals = age + lag * np.expm1(-np.minimum(age / lag, 40.0))
    shares = (step_integrals[..., 1:, :] - step_integrals[..., :-1, :]) / (edges[1:] - edges[:-1])[:, None]
    return commands[0] + shares @ (commands[1:] - commands[:-1])


def lagged_feedback(system: System, stamps: Array, states: Array, edges: Array, lag: ArrayLike) -> Array:
    """What the inner loops have taken off the controls, once it has come through the lag. It has no delay."""
    between = np.vstack([(states[:-1] + states[1:]) / 2, states[-1:]])
    return delivered(stamps, between @ system.feedback, edges, 0.0, lag)


def effective(
    system: System, past: tuple[Array, Array, Array], edges: Array, delay: ArrayLike, lag: ArrayLike
) -> Array:
    """The controls that would have done the same with no delay and no lag. `past` is stamps, states and commands.

    Behind an inner loop, what lags is the loop's error, and not the command alone.
    """
    stamps, states, commands = past
    controls = delivered(stamps, commands, edges, delay, lag)
    if system.inner_loops:
        lags, which = np.unique(lag, return_inverse=True)
        fed_back = lagged_feedback(system, stamps, states, edges, np.append(lags, 0.0))
        controls += fed_back[-1] - fed_back[which.reshape(np.shape(lag))]
    return controls


class History:
    """The latest rows of (time, state, command), as arrays."""

    def __init__(self, state_size: int, control_size: int, capacity: int) -> None:
        self._capacity, self._split = capacity, 1 + state_size
        self._rows = np.zeros((2 * capacity, self._split + control_size))
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    def append(self, time: float, state: Array, command: Array) -> None:
        if self._end == len(self._rows):
            kept = len(self)
            self._rows[:kept] = self._rows[self._start :]
            self._start, self._end = 0, kept
        row = self._rows[self._end]
        row[0], row[1 : self._split], row[self._split :] = time, state, command
        self._end += 1
        self._start = max(self._start, self._end - self._capacity)

    def clear(self) -> None:
        self._start = self._end = 0

    def since(self, time: float) -> tuple[Array, Array, Array]:
        """Times, states and commands, from the last row at or before `time`. They are views, good until `append`."""
        rows = self._rows[self._start : self._end]
        rows = rows[max(int(rows[:, 0].searchsorted(time, "right")) - 1, 0) :]
        return rows[:, 0], rows[:, 1 : self._split], rows[:, self._split :]
