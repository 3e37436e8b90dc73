"""The recent past of a flight."""

import numpy as np

from hmpc_ros.arrays import Array


class History:
    """The latest rows of (time, state, command), as arrays."""

    def __init__(self, state_size: int, control_size: int, capacity: int) -> None:
        self._capacity = capacity
        # Each is contiguous, or NumPy would copy all the times for every search.
        self._times = np.zeros(2 * capacity)
        self._states, self._commands = np.zeros((2 * capacity, state_size)), np.zeros((2 * capacity, control_size))
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    def append(self, time: float, state: Array, command: Array) -> None:
        end = self._end if self._end < 2 * self._capacity else self._make_room()
        self._times[end], self._states[end], self._commands[end] = time, state, command
        self._end = end + 1
        if end - self._start == self._capacity:
            self._start += 1

    def extend(self, times: Array, states: Array) -> None:
        """Up to `capacity` rows, of a history that has no commands."""
        end = self._end if self._end + len(times) <= 2 * self._capacity else self._make_room()
        self._end = end + len(times)
        self._times[end : self._end], self._states[end : self._end] = times, states
        self._start = max(self._start, self._end - self._capacity)

    def clear(self) -> None:
        self._start = self._end = 0

    def since(self, time: float) -> tuple[Array, Array, Array]:
        """Times, states and commands, from the last row at or before `time`. They are views, good until `append`."""
        start, end = self._start, self._end
        rows = slice(max(start + int(self._times[start:end].searchsorted(time, "right")) - 1, start), end)
        return self._times[rows], self._states[rows], self._commands[rows]

    def _make_room(self) -> int:
        kept = len(self)
        for column in (self._times, self._states, self._commands):
            column[:kept] = column[self._start : self._end]
        self._start, self._end = 0, kept
        return kept
