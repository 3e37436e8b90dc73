"""From stamps as they were logged to seconds that only increase."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.logs.headers import SECONDS
from hmpc_ros.logs.options import MissingOption, how_to_say

GAP_PERIODS = 4.5  # A longer step is a gap. Up to three lost samples are uneven stamps.
RESTART_PERIODS = 20  # A longer jump back is a restart, and a shorter one is rows out of order.
BUNCHED = 0.2  # of a period. Stamps this close tell when samples arrived, not when they were taken.
RESTART_PAUSE = 1.0  # s, put between the runs on either side of a restart
_UNITS = ("s", "ms", "us", "ns")
_SHUFFLED = 0.05  # If more than this share of the steps go back, the rows are in no order.
_LEAP = 100  # usual steps
_SHORTEST_TRIAL = 5  # rows
_MOST_TRIALS = 0.75  # The others may have lost their first rows.
_REVERSED = 9  # steps back for each one forward, above which the newest row comes first
_GRID_JITTER = 0.05  # of a period. Steps that are usually this close to whole periods lie on a grid.


@dataclass(frozen=True)
class Clock:
    time: Array  # (n,) s, strictly increasing
    rows: Array  # (n,) the row of the table that each stamp belongs to
    period: float  # s
    gaps: Array  # (n - 1,) bool, whether data is missing between two stamps
    shifts: tuple[float, ...]  # s, added to the stamps after each restart

    def without(self, spans: Array) -> "Clock":
        """`spans` is (stretches, 2) s, in order. The rows in them count as lost."""
        kept = np.flatnonzero(
            np.searchsorted(spans[:, 0], self.time, "right") == np.searchsorted(spans[:, 1], self.time)
        )
        earlier_gaps = np.append(0, np.cumsum(self.gaps))[kept]
        gaps = (np.diff(earlier_gaps) > 0) | (np.diff(self.time[kept]) > GAP_PERIODS * self.period)
        return replace(self, time=self.time[kept], rows=self.rows[kept], gaps=gaps)


def time_unit(stamps: Array, column: str, source: str, notes: list[str]) -> str:
    """The unit of stamps that do not state it, where only one is plausible."""
    stamps = _without_garbage(stamps)
    stamps = stamps[np.isfinite(stamps)]
    steps = np.diff(stamps)
    is_shuffled = np.count_nonzero(steps < 0) > _SHUFFLED * len(steps) and not len(_repeated_starts(stamps))
    steps = np.diff(np.sort(stamps)) if is_shuffled else np.abs(steps)
    if not steps.any():
        return "s"
    step, size = float(np.median(steps[steps > 0])), float(np.median(stamps))
    # Seconds since 1970 lie between the years 2001 and 2096, and a log is sampled at about 1 Hz to 100 kHz.
    since_1970 = [unit for unit in _UNITS if 1e9 < size * SECONDS[unit] < 4e9 and 1e-5 < step * SECONDS[unit] < 0.9]
    if 1e-5 < step < 0.099:
        return "s"
    # About 4 Hz to 2 kHz is usual. Steps of exactly one may as well count the samples.
    usual = [unit for unit in _UNITS if 4.9e-4 < step * SECONDS[unit] < 0.26 and step != 1]
    if not (plausible := since_1970 or usual):
        raise MissingOption(
            source,
            f'the unit of "{column}" is ambiguous, with steps of {step:g}. Say s, ms, us or ns with '
            f"{how_to_say('time_unit', 'ms')}, or give --rate HZ if it counts samples.",
        )
    unit = plausible[0]
    notes.append(
        f'"{column}" states no unit and is taken to be in {unit}, which gives {1 / step / SECONDS[unit]:.4g} Hz. '
        "If not, pass --time-unit."
    )
    return unit


def make_clock(stamps: Array, notes: list[str], shifts: tuple[float, ...] | None = None) -> Clock:
    """Order the stamps, and note what that drops. `shifts` are those of another table of the same log."""
    stamps = _without_garbage(stamps)
    rows = np.flatnonzero(np.isfinite(stamps))
    if untimed := len(stamps) - len(rows):
        notes.append(
            f"Dropped {untimed} rows without a readable time, the first being row {np.argmin(np.isfinite(stamps)) + 1}."
        )
    steps = np.diff(stamps[rows])
    if np.count_nonzero(steps < 0) > _REVERSED * np.count_nonzero(steps > 0):
        notes.append("The newest row comes first, so the order is reversed.")
        rows = rows[::-1]
    long_step = RESTART_PERIODS * period_of(np.abs(steps))
    rows = _without_strays(stamps, rows, long_step, notes)
    time, shifts = _without_restarts(stamps[rows], long_step, shifts, notes)
    rows = rows[: len(time)]
    if late := np.count_nonzero(np.diff(time) < 0):
        notes.append(f"Sorted {late} rows that were out of order.")
        order = np.argsort(time, kind="stable")
        time, rows = time[order], rows[order]
    first = np.diff(time, prepend=-np.inf) > 0
    if not first.all():
        notes.append(f"Dropped {np.count_nonzero(~first)} rows that repeat a time, keeping the first of each.")
        time, rows = time[first], rows[first]
    steps = np.diff(time)
    period = period_of(steps[steps < 0.99 * long_step] if shifts else steps)  # without the pauses between runs
    if np.count_nonzero(~first) + np.count_nonzero(steps < BUNCHED * period) > 0.2 * len(first):
        notes.append("The stamps come in bunches. If the samples were taken evenly, give their rate with --rate HZ.")
    after_untimed = np.diff(np.cumsum(~np.isfinite(stamps))[rows]) != 0
    gaps = (steps > GAP_PERIODS * period) | (after_untimed & (steps > 1.5 * period))
    return Clock(time, rows, period, gaps, shifts)


def period_of(steps: Array) -> float:
    """The sampling period, whatever the jitter, the lost samples and the gaps."""
    steps = steps[steps > 0]
    if not len(steps):
        return 1.0
    steps = steps[steps < GAP_PERIODS * np.quantile(steps, 0.9, method="lower")]
    typical = float(np.median(steps))
    periods = np.round(steps / typical)
    on_a_grid = np.median(np.abs(steps / typical - periods)) < _GRID_JITTER and typical > 0.6 * steps.mean()
    return float(steps.sum() / periods.sum() if on_a_grid else steps.mean())


def _without_garbage(stamps: Array) -> Array:
    """NaN for stamps that leap back and forth, in a log whose others step evenly forwards."""
    with np.errstate(all="ignore"):
        steps = np.diff(stamps)
    finite = steps[np.isfinite(steps)]
    if len(finite) < 10 or (finite >= 0).all() or not (usual := np.median(finite)) > 0:
        return stamps
    far = np.abs(steps) > _LEAP * usual
    lone = np.append(True, far) & np.append(far, True)
    is_garbage = (
        lone.sum() > 2 and np.mean(steps[lone[:-1]] < 0) > 0.25 and np.mean(np.abs(finite / usual - 1) < 0.5) > 0.5
    )
    return np.where(lone, np.nan, stamps) if is_garbage else stamps


def _without_strays(stamps: Array, rows: Array, long_step: float, notes: list[str]) -> Array:
    """Drop each lone stamp that is far from both of its neighbours, such as a zero before the clock was set."""
    time = stamps[rows]
    far = np.abs(np.diff(time)) > long_step
    stray = np.append(True, far) & np.append(far, True)
    if len(rows) < 10 or not 0 < stray.sum() < 0.1 * len(rows):
        return rows
    notes.append(f"Dropped {stray.sum()} rows whose time is far from that of their neighbours.")
    return rows[~stray]


def _repeated_starts(time: Array) -> Array:
    """Where time goes back, if it nearly always goes back to the earliest stamp. Such trials may be short, and many."""
    starts = np.flatnonzero(np.diff(time) < 0) + 1
    if len(starts) < 2 or np.diff([0, *starts]).min() < _SHORTEST_TRIAL:
        return starts[:0]
    is_first = time[starts] < time.min() + np.median(np.diff(time))
    return starts if is_first.mean() > _MOST_TRIALS else starts[:0]


def _without_restarts(
    time: Array, long_step: float, shifts: tuple[float, ...] | None, notes: list[str]
) -> tuple[Array, tuple[float, ...]]:
    """Move each run that starts again at an earlier time to after the one before it."""
    starts = np.flatnonzero(np.diff(time) < -long_step) + 1
    if len(again := _repeated_starts(time)):
        starts = again
    elif not len(starts) or len(starts) > _SHUFFLED * len(time):
        return time, ()
    runs = np.split(time, starts)
    if shifts is None:
        pause = max(RESTART_PAUSE, long_step)
        shifts = tuple(np.cumsum([before.max() + pause - run.min() for before, run in pairwise(runs)]))
    if len(shifts) != len(starts):
        notes.append("Time jumps back, but not together with the main topic's. Only the first run is read.")
        return runs[0], ()
    notes.append(f"Time jumps back {len(starts)} times. The runs are put one after another, with gaps between.")
    return np.concatenate([run + shift for run, shift in zip(runs, (0.0, *shifts), strict=True)]), shifts
