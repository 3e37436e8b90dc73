"""A log of any format: columns by name, time in seconds, and notes on what was dropped or assumed."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import user_path
from hmpc_ros.logs import resample
from hmpc_ros.logs.clock import GAP_PERIODS, Clock, make_clock, period_of
from hmpc_ros.logs.formats.contents import MAX_VALUES, Contents, refuse_past
from hmpc_ros.logs.formats.registry import read_contents
from hmpc_ros.logs.headers import TO_RADIANS, TO_SI, find_header, known_unit, matches, split_unit
from hmpc_ros.logs.options import LogOptions, how_to_say
from hmpc_ros.logs.resample import Segment, Signal

_MAX_SPIN = 60.0  # rad/s. An angle that usually moves faster is taken to be in degrees.
_SPEED_WINDOW = 0.02  # s, over which that speed is taken, so that noise does not count
_PAUSE = 0.25  # s without a row, after which a command may have changed unseen
_MOST_INVENTED = 10  # times the logged samples, and this many more, that --max-gap may make:
_SPARE_SAMPLES = 100_000


class Log:
    """Angles and their rates come in radians. Every other column keeps the log's own unit, unless asked for in SI.

    Columns are read when they are first asked for, and `notes` grows then: show it last.
    """

    def __init__(self, source: str, contents: Contents, options: LogOptions, notes: list[str]) -> None:
        self.source, self.kind, self.facts, self.options = source, contents.kind, contents.facts, options
        self._notes, self._tables, self._aliases, self.in_si = notes, contents.tables, contents.aliases, contents.in_si
        self._later_facts = contents.later_facts
        self._keeps: Callable[[Array], Array] | None = None
        self._left_out = np.empty((0, 2))  # s: the first and last time of each stretch
        self._bad_cells: dict[str, Array] = {}  # s, by header
        self._is_quiet = False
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
        if not self._is_quiet:
            self._notes.append(text)

    @contextmanager
    def without_notes(self) -> Iterator[None]:
        """For a look at columns that may not be used. What is wrong with the file itself is still noted."""
        units, self._is_quiet = dict(self._units), True
        try:
            yield
        finally:
            self._units, self._is_quiet = units, False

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
        return self._units.get(header) or ("" if self.in_si else split_unit(header)[1])

    def times(self, name: str) -> Array:
        """The times of a column's samples. They are `time` itself in a log of one table."""
        return self._clock(self._table_of[self.find(name)]).time

    def column(self, name: str, si: bool = False) -> Array:
        """The samples at `times(name)`, NaN where one is missing."""
        header, unit = self.find(name), self.unit(name)
        self.load([header])
        factor = (TO_SI if si else TO_RADIANS).get(unit, 1.0)
        if factor != 1:
            if self.options.units or not self.in_si:  # what a format prescribes is no assumption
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

    def without(self, spans: Array, cells: Mapping[str, Array]) -> "Log | None":
        """Without the rows in `spans`, and without some columns' values at some times. None, if too little is left."""
        rest = copy(self)
        rest._left_out, rest._clocks, rest._columns = spans, {}, {}
        rest._bad_cells = {self.find(name): times for name, times in cells.items()}
        return rest if len(rest.time) > 1 else None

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
                is_bad = np.isinf(values) | self._is_bad_cell(header)
                self._columns[header] = np.where(is_bad, np.nan, values) if is_bad.any() else values

    def signal(self, name: str, *, angle: bool = False, held: bool = False, si: bool = False) -> Signal:
        """A column without its missing values, which leave gaps. An angle is unwrapped."""
        header, values = self.find(name), self.column(name, si)
        if self._is_sparse(values):
            between = "held until the next" if held else "interpolated"
            self.note(f'"{header}" has a value in only {np.isfinite(values).sum()} rows, and is {between}.')
            if held:
                return self._held(header, values)
        elif missing := np.count_nonzero(np.isnan(values) & ~self._is_bad_cell(header)):
            if missing == len(values):
                raise HmpcError(f'{self.source}: "{header}" holds no numbers. Choose another column.')
            self.note(f'"{header}" is empty or NaN in {missing} of {len(values)} rows, which are left out.')
        signal = replace(self.derived_signal(header, values), held=held)
        return replace(signal, values=self._unwrapped(header, signal.values)) if angle else signal

    def derived_signal(self, name: str, values: Array) -> Signal:
        """`values`, which were computed for `times(name)`, with gaps where they are NaN."""
        clock = self._clock(self._table_of[self.find(name)])
        time, gaps, period = clock.time, clock.gaps, clock.period
        present = np.flatnonzero(np.isfinite(values))
        if len(present) < len(values):
            gaps, is_sparse = (np.diff(present) > 1) | gaps[present[:-1]], self._is_sparse(values)
            time, values = time[present], values[present]
            if is_sparse:
                period = period_of(np.diff(time))
                gaps = np.diff(time) > GAP_PERIODS * period
        if self.options.max_gap is not None:
            too_long = np.diff(time) > max(self.options.max_gap, 1.5 * period)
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
        clock = self._clock(self._table_of[header := self.find(name)])
        if not self.in_si:
            self.load([header])
            if self._is_sparse(values := self._columns[header]):
                return period_of(np.diff(clock.time[np.isfinite(values)]))
        return clock.period

    def resampled(self, signals: Sequence[Signal], period: float, min_samples: int = 2) -> list[Segment]:
        if self.options.max_gap is not None:
            self._refuse_inventing(signals, period)
        found = resample.segments(signals, period, min_samples)
        lead = signals[0]
        if not found:
            gaps = [np.median(np.diff(each.time)[each.gaps]) for each in signals if each.gaps.any()]
            fix = f", or allow interpolation with {how_to_say('max_gap', f'{1.1 * max(gaps):.2g}')}" if gaps else ""
            raise HmpcError(
                f"{self.source}: has no {min_samples} samples in a row without a gap or a missing value. "
                f"Record for longer{fix}."
            )
        steps = np.diff(lead.time)[~lead.gaps]
        if np.any(np.abs(steps - period) > 2 * resample.ON_GRID * period) and np.median(steps) < 1.5 * period:
            self.note(f"The stamps are uneven, so the samples are interpolated to {1 / period:.5g} Hz.")
        kept, span = sum(len(segment.time) for segment in found) * period, np.ptp(lead.time) + period
        if len(found) > 1 or kept < 0.99 * span:
            self.note(f"Stretches without a gap: {len(found)}, with {kept:.4g} s of the {span:.4g} s.")
        return found

    def _is_bad_cell(self, header: str) -> Array:
        return np.isin(self.times(header), self._bad_cells.get(header, []))

    def _is_sparse(self, values: Array) -> bool:
        """Whether most values are followed by an empty cell, as where each row holds one topic's message."""
        present = np.isfinite(values)
        return not self.in_si and present.sum() > 1 and (present[:-1] & ~present[1:]).sum() >= max(present.sum() / 2, 2)

    def _held(self, header: str, values: Array) -> Signal:
        """A sparse command at every row. The last holds for as long as any other did, and none across a pause."""
        clock, present = self._clock(self._table_of[header]), np.isfinite(values)
        longest = np.diff(clock.time[present]).max()
        pauses = np.diff(clock.time) > max(self.options.max_gap or 0, _PAUSE, GAP_PERIODS * clock.period)
        latest = np.maximum.accumulate(np.where(present | np.append(False, pauses), np.arange(len(values)), 0))
        rows = np.flatnonzero(present[latest] & (clock.time - clock.time[latest] <= longest + clock.period))
        return Signal(clock.time[rows], values[latest[rows]], (np.diff(rows) > 1) | pauses[rows[:-1]], held=True)

    def _refuse_inventing(self, signals: Sequence[Signal], period: float) -> None:
        count = min(np.diff(signal.spans()).sum() for signal in signals) / period
        if count > _MOST_INVENTED * max(len(signal.time) for signal in signals) + _SPARE_SAMPLES:
            longest = np.diff(signals[0].time)[~signals[0].gaps].max()
            raise HmpcError(
                f"{self.source}: --max-gap would make {count:.3g} samples of {len(signals[0].time)}, across gaps of up "
                f"to {longest:.3g} s. Give a shorter one."
            )

    def _unwrapped(self, header: str, angle: Array) -> Array:
        unstated = not self.in_si and self.unit(header) not in TO_RADIANS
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
            clock = replace(
                clock, time=time[first:last], rows=clock.rows[first:last], gaps=clock.gaps[first : max(last - 1, 0)]
            )
            self._clocks[index] = clock.without(self._left_out) if len(self._left_out) else clock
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
