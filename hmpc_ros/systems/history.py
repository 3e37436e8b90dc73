"""The recent past of a flight."""

import numpy as np

from hmpc_ros.arrays import Array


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
