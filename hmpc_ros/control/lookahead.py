"""The path, sampled before the states come, so that each of them needs one multiply-add."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Path
from hmpc_ros.systems.goals import POSITION

_EARLY = 2e-3  # s by which a state may come before it was expected; also the one step of a short table
_FINEST, _SPAN = 0.01, 0.12  # s: the least step of a long table, and its length


class Lookahead:
    """A table over the time of a plan's first node, which is read by linear interpolation."""

    def __init__(self, node_times: Array) -> None:
        self._node_times = node_times
        self._path: Path | None = None
        self._first = self._step = self._last = self._behind = 0.0  # s
        self._values = self._rates = np.zeros(0)  # (steps, nodes, setpoint)
        self._aims: list[list[float]] = []

    def covers(self, path: Path, time: float) -> bool:
        """Whether a plan along `path` can begin at `time`."""
        return path is self._path and self._first - _EARLY <= time <= self._last

    def knows_aim(self, time: float, now: float) -> bool:
        return abs(time - now - self._behind) < _EARLY / 10

    def sample(self, path: Path, time: float, now: float, period: float | None = None) -> Array:
        """For a plan that begins at `time`, and with a `period` for those after it too. Returns all the heights."""
        self._step = _EARLY if period is None else max(period, _FINEST)
        offsets = np.arange(2 if period is None else math.ceil(_SPAN / self._step) + 1) * self._step
        times = np.concatenate([time + self._node_times, [now]]) + offsets[:, None]
        values = path.at(times.ravel()).reshape(*times.shape, -1)
        self._path, self._first, self._last, self._behind = path, time, time + float(offsets[-1]), time - now
        self._values, self._aims = values[:-1, :-1], values[:, -1, POSITION].tolist()
        self._rates = (values[1:, :-1] - self._values) / self._step
        return self._values[:, :, 2]

    def setpoints(self, time: float) -> Array:
        """Of a plan that begins then. The array is the caller's."""
        row, beyond = self._place(time)
        return self._values[row] + beyond * self._rates[row]

    def aim(self, time: float) -> list[float]:
        """m: where the path is at the `now` that goes with this `time`."""
        row, beyond = self._place(time)
        (x, y, z), (next_x, next_y, next_z), share = self._aims[row], self._aims[row + 1], beyond / self._step
        return [x + share * (next_x - x), y + share * (next_y - y), z + share * (next_z - z)]

    def _place(self, time: float) -> tuple[int, float]:
        row = min(int((time - self._first) / self._step), len(self._rates) - 1) if time > self._first else 0
        return row, time - self._first - row * self._step
