"""A log of any format: columns by name, time in seconds, and notes on what was dropped or assumed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import user_path
from hmpc_ros.logs import resample
from hmpc_ros.logs.clock import Clock, make_clock
from hmpc_ros.logs.formats.contents import MAX_VALUES, Contents, refuse_past
from hmpc_ros.logs.formats.registry import read_contents
from hmpc_ros.logs.headers import TO_RADIANS, TO_SI, find_header, known_unit, matches, split_unit
from hmpc_ros.logs.options import LogOptions, how_to_say
from hmpc_ros.logs.resample import Segment, Signal

_MAX_SPIN = 60.0  # rad/s. An angle that usually moves faster is taken to be in degrees.
_SPEED_WINDOW = 0.02  # s, over which that speed is taken, so that noise does not count


class Log:
    """Angles and their rates come in radians. Every other column keeps the log's own unit, unless asked for in SI.

    Columns are read when they are first asked for, and `notes` grows then: show it last.
    """

    def __init__(self, source: str, contents: Contents, options: LogOptions, notes: list[str]) -> None:
        self.source, self.kind, self.facts, self.options = source, contents.kind, contents.facts, options
        self._notes, self._tables, self._aliases, self._in_si = notes, contents.tables, contents.aliases, contents.in_si
        self._later_facts = contents.later_facts
        self._keeps: Callable[[Array], Array] | None = None
        self._table_of = {header: index for index, table in enumerate(self._tables) for header in table.headers}
        self._clocks: dict[int, Clock] = {}
        self._columns: dict[str, Array] = {}
        self._origin = 0.0
        if not self._tables or len(self.time) < 2:
            limited = " Check --start and --end." if options.start or options.end else " Is it the right file?"
            raise HmpcError(f"{source}: holds fewer than two samples with different times.{limited}")
        self._units: dict[str, str | None] = {}
        self.set_units(options.units)

    @property
    def names(self) -> list[str]:
        return [*self._aliases, *self._table_of]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._notes))

    @property
    def time(self) -> Array:
        """Seconds from the first sample, increasing. Where topics have their own stamps, those of the main one."""
        return self._clock(0).time

    def note(self, text: str) -> None:
        self._notes.append(text)

    def set_units(self, units: Mapping[str, str]) -> None:
        self._units |= {self.find(name): known_unit(unit) for name, unit in units.items()}

    def has(self, *wanted: str) -> bool:
        return all(len(matches(name, self.names)) == 1 for name in wanted)

    def find(self, name: str) -> str:
        """The header that `name` stands for, whatever its letter case or unit."""
        found = name if name in self._table_of else find_header(name, self.names, self.source)
        return self._aliases.get(found, found)

    def unit(self, name: str) -> str:
        """The unit that the column was logged in, or "" where nothing says."""
        header = self.find(name)
        return self._units.get(header) or ("" if self._in_si else split_unit(header)[1])

    def times(self, name: str) -> Array:
        """The times of a column's samples. They are `time` itself in a log of one table."""
        return self._clock(self._table_of[self.find(name)]).time

    def column(self, name: str, si: bool = False) -> Array:
        """The samples at `times(name)`, NaN where one is missing."""
        header, unit = self.find(name), self.unit(name)
        self.load([header])
        factor = (TO_SI if si else TO_RADIANS).get(unit, 1.0)
        if factor != 1:
            if self.options.units or not self._in_si:  # what a format prescribes is no assumption
                self.note(f'"{header}" is converted from {unit} to {"radians" if unit in TO_RADIANS else "SI units"}.')
            return self._columns[header] * factor
        if TO_SI.get(unit, 1.0) != 1 or (unit and unit not in TO_SI):
            self.note(f'"{header}" is not converted: it stays in {unit}, and so does what is computed from it.')
        return self._columns[header]

    def events(self, name: str) -> tuple[Array, Array]:
        """The times and values of a column that is logged when it changes. None is dropped for its time."""
        table = self._tables[self._table_of[header := self.find(name)]]
        order = np.argsort(table.stamps, kind="stable")
        return table.stamps[order] - self._origin, table.load([header])[0][order]

    def facts_in_force(self) -> tuple[dict[str, object], list[str]]:
        """The facts at the first sample, and the names of those that take another value before the last."""
        first, last = self.time[[0, -1]] + self._origin
        facts = {**self.facts, **{name: value for stamp, name, value in self._later_facts if stamp <= first}}
        during = ((name, value) for stamp, name, value in self._later_facts if first < stamp < last)
        return facts, [*dict.fromkeys(name for name, value in during if facts.get(name, value) != value)]

    def narrowed(self, keeps: Callable[[Array], Array]) -> "Log":
        """With only the samples whose times `keeps` marks, so that no other counts towards a period or a check."""
        narrow = copy(self)
        narrow._keeps, narrow._clocks, narrow._columns = keeps, {}, {}
        return narrow if len(narrow.time) > 1 else self

    def load(self, wanted: Sequence[str]) -> None:
        """Read several columns in one pass over the file."""
        headers = [header for header in dict.fromkeys(map(self.find, wanted)) if header not in self._columns]
        count = sum(len(self._tables[self._table_of[header]].stamps) for header in [*self._columns, *headers])
        refuse_past(count, MAX_VALUES, "values in the columns used", self.source)
        for index in {self._table_of[header] for header in headers}:
            chosen = [header for header in headers if self._table_of[header] == index]
            loaded, rows = list(self._tables[index].load(chosen)), _as_slice(self._clock(index).rows)
            for header in chosen:
                with np.errstate(invalid="ignore"):  # damage may leave a signalling NaN
                    values = loaded.pop(0)[rows].astype(float, copy=False)
                self._columns[header] = np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values

    def signal(self, name: str, *, angle: bool = False, held: bool = False, si: bool = False) -> Signal:
        """A column without its missing values, which leave gaps. An angle is unwrapped."""
        header, values = self.find(name), self.column(name, si)
        if missing := np.count_nonzero(np.isnan(values)):
            if missing == len(values):
                raise HmpcError(f'{self.source}: "{header}" holds no numbers. Choose another column.')
            self.note(f'"{header}" is empty or NaN in {missing} of {len(values)} rows, which are left out.')
        signal = replace(self.derived_signal(header, values), held=held)
        return replace(signal, values=self._unwrapped(header, signal.values)) if angle else signal

    def derived_signal(self, name: str, values: Array) -> Signal:
        """`values`, which were computed for `times(name)`, with gaps where they are NaN."""
        clock = self._clock(self._table_of[self.find(name)])
        time, gaps = clock.time, clock.gaps
        present = np.flatnonzero(np.isfinite(values))
        if len(present) < len(values):
            time, values, gaps = time[present], values[present], (np.diff(present) > 1) | gaps[present[:-1]]
        if self.options.max_gap is not None:
            too_long = np.diff(time) > max(self.options.max_gap, 1.5 * clock.period)
            if bridged := np.count_nonzero(gaps & ~too_long):
                self.note(f"Interpolated across {bridged} gaps, as --max-gap allows.")
            gaps = too_long
        return Signal(time, values, gaps)

    def segments(
        self,
        columns: Sequence[str],
        *,
        angles: Collection[str] = (),
        held: Collection[str] = (),
        si: bool = False,
        min_samples: int = 2,
        period: float | None = None,
    ) -> list[Segment]:
        """`columns`, in that order, at `period` or the first one's, wherever none has a gap or a missing value.

        Those of them in `angles` are unwrapped. Those in `held` are commands, which stay in force until the next.
        """
        self.load(columns)
        signals = [self.signal(name, angle=name in angles, held=name in held, si=si) for name in columns]
        return self.resampled(signals, period or self.period(columns[0]), min_samples)

    def period(self, name: str) -> float:
        return self._clock(self._table_of[self.find(name)]).period

    def resampled(self, signals: Sequence[Signal], period: float, min_samples: int = 2) -> list[Segment]:
        found = resample.segments(signals, period, min_samples)
        lead = signals[0]
        if not found:
            raise HmpcError(
                f"{self.source}: has no {min_samples} samples in a row without a gap or a missing value. Record for "
                f"longer, or allow interpolation across short gaps with {how_to_say('max_gap', f'{10 * period:.2g}')}."
            )
        steps = np.diff(lead.time)[~lead.gaps]
        if np.any(np.abs(steps - period) > 2 * resample.ON_GRID * period) and np.median(steps) < 1.5 * period:
            self.note(f"The stamps are uneven, so the samples are interpolated to {1 / period:.5g} Hz.")
        kept, span = sum(len(segment.time) for segment in found) * period, np.ptp(lead.time) + period
        if len(found) > 1 or kept < 0.99 * span:
            self.note(f"Stretches without a gap: {len(found)}, with {kept:.4g} s of the {span:.4g} s.")
        return found

    def _unwrapped(self, header: str, angle: Array) -> Array:
        unstated = not self._in_si and self.unit(header) not in TO_RADIANS
        if unstated and _looks_like_degrees(angle, self.period(header)):
            name = split_unit(header)[0]
            raise HmpcError(
                f'{self.source}: "{header}" reaches {np.abs(angle).max():.4g} and states no unit, so it may be in '
                f"degrees. Say deg or rad with {how_to_say('units', f'{name}=deg')}."
            )
        if not np.any(np.abs(np.diff(angle)) > np.pi):
            return angle
        self.note(f'"{header}" wraps around, and is unwrapped.')
        return np.unwrap(angle)

    def _clock(self, index: int) -> Clock:
        if index not in self._clocks:
            table = self._tables[index]
            notes: list[str] = []
            rows = np.flatnonzero(self._keeps(table.stamps - self._origin)) if self._keeps else slice(None)
            clock = make_clock(table.stamps[rows], notes, self._clock(0).shifts if index else None)
            self._notes += [f"{table.label}: {note}" if table.label else note for note in notes]
            if isinstance(rows, np.ndarray):
                clock = replace(clock, rows=rows[clock.rows])
            elif index == 0 and len(clock.time):
                self._origin = clock.time[0]
            time, end = clock.time - self._origin, self.options.end or np.inf
            first, last = np.searchsorted(time, [self.options.start or -np.inf, end + 1e-9])
            self._clocks[index] = replace(
                clock, time=time[first:last], rows=clock.rows[first:last], gaps=clock.gaps[first : max(last - 1, 0)]
            )
        return self._clocks[index]


def read_log(path: str | Path, options: LogOptions = LogOptions()) -> Log:  # noqa: B008  (it is frozen)
    """Read a table (text, Parquet, Excel or MATLAB), a rosbag2 recording, a flight's folder or an autopilot's log."""
    notes: list[str] = []
    try:
        contents = read_contents(user_path(path), options, notes)
    except OSError as error:
        raise HmpcError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    return Log(str(path), contents, options, notes)


def first_present(log: Log, patterns: Sequence[str], *suffixes: Sequence[str]) -> tuple[str, ...]:
    candidates = (tuple(map(pattern.format, letters)) for letters in suffixes for pattern in patterns)
    return next((names for names in candidates if log.has(*names)), ())


def _as_slice(rows: Array) -> Array | slice:
    """Consecutive rows as a slice, which takes them without a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


def _looks_like_degrees(angle: Array, period: float) -> bool:
    """Radians pass a turn only by spinning there, and at a speed that a mechanism can have."""
    if np.abs(angle).max() < 2 * np.pi + 1:
        return False
    lag = max(1, min(round(_SPEED_WINDOW / period), len(angle) - 1))
    speed = np.quantile(np.abs(angle[lag:] - angle[:-lag]), 0.9) / (lag * period)
    starts_far_out = abs(angle[0]) > 4 * np.pi
    # Whole turns forth and back, every few seconds.
    swings = np.count_nonzero(np.diff(angle[::lag] > np.median(angle))) / (len(angle) * period)
    swings_widely = swings > 0.5 and np.median(np.abs(angle - np.median(angle))) > 2 * np.pi
    return bool(speed > _MAX_SPIN or (np.abs(angle).max() < 370 and (starts_far_out or swings_widely)))
