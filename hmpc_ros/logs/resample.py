"""Cutting signals at their gaps, and putting what is left on one uniform grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.logs.clock import BUNCHED

ON_GRID = 0.01  # of a period. Samples this close to the grid are taken as they are.


@dataclass(frozen=True)
class Segment:
    time: Array  # (n,) s, uniform
    values: Array  # (n, columns), all finite
    period: float  # s


@dataclass(frozen=True)
class Signal:
    time: Array  # (n,) s, strictly increasing
    values: Array  # (n,), all finite
    gaps: Array  # (n - 1,) bool
    held: bool = False  # whether a value stays in force until the next, as a command does

    def spans(self) -> Array:
        """(stretches, 2): the first and last time of each stretch without a gap."""
        if not len(self.time):
            return np.empty((0, 2))
        cuts = np.flatnonzero(self.gaps)
        return np.column_stack([self.time[np.append(0, cuts + 1)], self.time[np.append(cuts, -1)]])


def runs(mask: Array) -> list[slice]:
    """Each stretch in which `mask` is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def segments(signals: Sequence[Signal], period: float, min_samples: int) -> list[Segment]:
    """Wherever all the signals have data. Each grid starts on a stamp of the first."""
    slack, lead = ON_GRID * period, signals[0].time
    found = []
    for start, end in _common_spans(signals, slack):
        first, last = np.searchsorted(lead, start), np.searchsorted(lead, end, "right")
        if first == last:
            continue
        count = int((end - lead[first]) / period) + 1
        if count >= min_samples:
            grid = lead[first] + period * np.arange(count)
            values = np.empty((count, len(signals)))
            for column, signal in enumerate(signals):
                values[:, column] = _on_grid(signal, grid, period)
            found.append(Segment(grid, values, period))
    return found


def _common_spans(signals: Sequence[Signal], slack: float) -> Array:
    edges = np.concatenate([signal.spans() + np.array([-slack, slack]) for signal in signals]).ravel()
    order = np.argsort(edges, kind="stable")
    covering = np.cumsum(np.where(order % 2, -1, 1))
    opens = np.flatnonzero(covering == len(signals))
    return np.column_stack([edges[order[opens]], edges[order[opens + 1]]])


def _on_grid(signal: Signal, grid: Array, period: float) -> Array:
    slack = ON_GRID * period
    first = max(int(np.searchsorted(signal.time, grid[0] + 2 * slack, "right")) - 1, 0)
    last = int(np.searchsorted(signal.time, grid[-1] - 2 * slack)) + 1
    time, values = signal.time[first:last], signal.values[first:last]
    if len(time) == len(grid) and np.abs(time - grid).max() <= slack:
        return values
    if signal.held:
        return _mean_in_force(time, values, grid, period)
    steps = np.diff(time)
    if len(time) < 5 or steps.min() < BUNCHED * steps.mean():  # A cubic would overshoot there.
        return np.interp(grid, time, values)
    from scipy.interpolate import Akima1DInterpolator  # Unlike a spline, it does not ring after a step.

    return Akima1DInterpolator(time, values)(np.clip(grid, time[0], time[-1]))


def _mean_in_force(time: Array, values: Array, grid: Array, period: float) -> Array:
    """The mean of a held signal over the step that starts at each point of the grid."""
    edges = np.append(grid, grid[-1] + period)
    knots = np.concatenate([[min(time[0], edges[0])], time[1:], [max(time[-1], edges[-1]) + period]])
    integral = np.append(0, np.cumsum(values * np.diff(knots)))
    return np.diff(np.interp(edges, knots, integral)) / np.diff(edges)
