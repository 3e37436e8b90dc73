"""Any columns of a log against time, with a cursor that moves along them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.headers import TO_RADIANS, time_header
from hmpc_ros.logs.reader import Log
from hmpc_ros.views.figures import COLOURS, INK, tidy

MAX_COLUMNS = 8


class ColumnScene:
    def __init__(self, figure: Figure, log: Log, columns: Sequence[str] = (), title: str = "") -> None:
        if len(columns) > MAX_COLUMNS:
            raise HmpcError(f"At most {MAX_COLUMNS} columns can be shown at once. Give fewer to --columns.")
        columns = columns or _first_columns(log)
        self.figure = figure
        log.load(columns)
        figure.set_size_inches(figure.get_figwidth(), max(figure.get_figheight(), 0.8 * len(columns) + 1))
        charts = figure.subplots(len(columns), sharex=True, squeeze=False, gridspec_kw={"hspace": 0.5})[:, 0]
        lines = [_broken_at_gaps(log, name) for name in columns]
        self.start, self.end = min(time[0] for time, _ in lines), max(time[-1] for time, _ in lines)
        for chart, name, (time, values) in zip(charts, columns, lines, strict=True):
            chart.plot(time, values, color=COLOURS[0], linewidth=0.9)
            converted = ", in radians" if TO_RADIANS.get(log.unit(name), 1) != 1 else ""
            chart.set_title(name[:80] + converted, loc="left", size=8, pad=2, parse_math=False)
            tidy(chart)
        charts[-1].set_xlabel("time (s)")
        figure.suptitle(title or Path(log.source).stem, x=0.02, ha="left", size=10, weight="bold", parse_math=False)
        self._cursors = [chart.axvline(self.start, color=INK, linewidth=0.8) for chart in charts]

    def draw(self, time: float) -> Sequence[Artist]:
        for cursor in self._cursors:
            cursor.set_xdata([time, time])
            cursor.set_visible(time < self.end)
        return self._cursors


def _first_columns(log: Log) -> list[str]:
    clock = log.find(log.options.time) if log.options.time and log.has(log.options.time) else time_header(log.names)
    by_header = {log.find(name): name for name in reversed(log.names) if name != clock}
    names = [name for name in log.names if name in by_header.values()]
    if len(names) > MAX_COLUMNS:
        log.note(f"Showing the first {MAX_COLUMNS} of {len(names)} columns. Choose others with --columns.")
    shown = [name for name in names[:MAX_COLUMNS] if _holds_numbers(log, name)]
    if not shown:
        raise HmpcError(f"{log.source}: has no column of numbers to show. Choose one with --columns.")
    return shown


def _holds_numbers(log: Log, name: str) -> bool:
    try:
        return bool(np.isfinite(log.column(name)).any())
    except HmpcError:
        log.note(f'"{name}" is text, and is not shown.')
        return False


def _broken_at_gaps(log: Log, name: str) -> tuple[Array, Array]:
    signal = log.signal(name)
    cuts = np.flatnonzero(signal.gaps) + 1
    return np.insert(signal.time, cuts, signal.time[cuts]), np.insert(signal.values, cuts, np.nan)
