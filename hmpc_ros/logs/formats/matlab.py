"""MATLAB files: vectors, matrices, structs, and cell arrays that hold a recording in pieces."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatlabOpaque, varmats_from_mat

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import MAX_VALUES, Contents, LogFile, Table, in_seconds, refuse_past, table_of
from hmpc_ros.logs.headers import distinct, find_header, listing, matches, printable, time_header
from hmpc_ros.logs.options import LogOptions, MissingOption, how_to_say

MAX_SIGNALS = 2000
_OBJECTS = (
    "holds a MATLAB object, such as a table or a timeseries, which only MATLAB can read. Save plain arrays, as in "
    "t = ts.Time; x = ts.Data; save('log.mat', 't', 'x'), or use writetable(T, 'log.csv')."
)
_BY_NAME = {"dt": "period", "ts": "period", "fs": "rate"}


def read_matlab(source: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    loaded, has_objects = _load(source)
    variables = dict(_numeric("", loaded))
    series = {name: value for name, value in variables.items() if len(value) > 1 and value.shape[1] <= MAX_SIGNALS}
    file = _MatFile(source.name, variables, series, options, notes)
    signals = [name for name in series if not file.is_time(name)]
    if has_objects and not signals:
        raise HmpcError(f"{source}: {_OBJECTS}")
    if has_objects:
        notes.append(f"It also {_OBJECTS}")
    if options.variable or options.names:
        return Contents("matlab", [file.chosen(signals)])
    lengths = sorted({len(series[name]) for name in signals}, reverse=True)
    groups = [[name for name in signals if len(series[name]) == length] for length in lengths]
    timed = [group for group in groups if file.time_of(group[0]) or file.period()] or groups[:1]
    return Contents("matlab", [file.table(group) for group in timed])


def _load(file: LogFile) -> tuple[dict[str, Any], bool]:
    """The variables, and whether the file holds objects too, whose contents only MATLAB can decode."""
    try:
        with warnings.catch_warnings(), file.path.open("rb") as stream:
            warnings.simplefilter("ignore")
            try:
                parts, listed = [stream], whosmat(stream)
            except TypeError:  # An object has no shape, and SciPy gives it no name.
                parts = [part for name, part in varmats_from_mat(stream) if name not in ("None", "")]
                listed = [entry for part in parts for entry in whosmat(part)]
            refuse_past(sum(np.prod(shape, dtype=float) for _, shape, _ in listed), MAX_VALUES, "values", file.name)
            variables = {name: value for part in parts for name, value in loadmat(part, simplify_cells=True).items()}
            return variables, parts != [stream] or "__function_workspace__" in variables
    except NotImplementedError:
        raise HmpcError(f"{file}: is in MATLAB's v7.3 format. Save it again with: save(name, '-v7')") from None
    except HmpcError:
        raise
    except Exception as error:  # SciPy raises many kinds on a damaged file.
        reason = printable(str(error))[:80]
        raise HmpcError(f"{file}: is a damaged or cut-off MATLAB file ({reason}). Save or copy it again.") from None


def _numeric(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Each real array under `value`, as (samples, signals). Samples lie along the longer side."""
    if isinstance(value, MatlabOpaque):
        return
    if isinstance(value, dict):
        for key, member in value.items():
            if not key.startswith("__"):
                yield from _numeric(f"{name}.{key}" if name else key, member)
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        pieces = [piece for cell in np.ravel(value) for found, piece in _numeric(name, cell) if found == name]
        if len({piece.shape[1] for piece in pieces}) == 1:
            yield name, np.concatenate(pieces)
    elif (array := np.asarray(value)).dtype.kind in "fiub" and array.size and array.ndim <= 2:
        array = np.atleast_2d(array)
        yield printable(name), array.T if array.shape[0] < array.shape[1] else array


@dataclass
class _MatFile:
    source: str
    variables: dict[str, Array]
    series: dict[str, Array]  # those of them that have several samples
    options: LogOptions
    notes: list[str]

    def is_time(self, name: str) -> bool:
        if self.series[name].shape[1] > 1:
            return False
        if self.options.time:
            return bool(matches(self.options.time, [name]))
        return bool(re.match(r"t_", name, re.I) or time_header([name.rpartition(".")[2]]))

    def time_of(self, name: str) -> str | None:
        """The time vector of the same length. Of several, the one whose name ends as this one's does."""
        clocks = [other for other, value in self.series.items() if self.is_time(other)]
        clocks = [other for other in clocks if len(self.series[other]) == len(self.series[name])]
        alike = [other for other in clocks if other.rpartition("_")[2] == name.rpartition("_")[2]]
        return next(iter(alike or clocks), None)

    def period(self) -> float | None:
        if self.options.rate:
            return 1 / self.options.rate
        for name, value in self.variables.items():
            if (kind := _BY_NAME.get(name.rpartition(".")[2].lower())) and value.size == 1 and value.item() > 0:
                return float(value.item() if kind == "period" else 1 / value.item())
        return None

    def stamps(self, name: str, columns: dict[str, Array]) -> Array:
        if not self.options.rate:
            headers = list(columns)
            inside = matches(self.options.time, headers) if self.options.time else [time_header(headers)]
            if inside and inside[0]:
                return in_seconds(columns[inside[0]].astype(float), inside[0], self.options, self.source, self.notes)
            if clock := self.time_of(name):
                return in_seconds(self.series[clock][:, 0].astype(float), clock, self.options, self.source, self.notes)
        if period := self.period():
            self.notes.append(f'"{name}" has no time vector, and is taken to be sampled at {1 / period:g} Hz.')
            return np.arange(len(self.series[name])) * period
        advice = f'has no time for "{name}". Give --rate HZ, or name it with {how_to_say("time", "NAME")}.'
        raise MissingOption(self.source, advice, [*self.variables])

    def table(self, group: list[str]) -> Table:
        columns = {
            name if self.series[name].shape[1] == 1 else f"{name}.{number}": column
            for name in group
            for number, column in enumerate(self.series[name].T, 1)
        }
        return table_of(self.stamps(group[0], columns), columns, group[0])

    def chosen(self, signals: list[str]) -> Table:
        """The variables of the options one after another, under the names of the options."""
        if not self.options.variable and len(signals) != 1:
            choice = how_to_say("variable", signals[0] if signals else "NAME")
            raise HmpcError(f"{self.source}: holds {listing(signals)}. Say which has those names with {choice}.")
        chosen = [find_header(name, signals, self.source) for name in self.options.variable] or signals
        headers = distinct(self.options.names or self.table(chosen[:1]).headers)
        stamps = []
        for name in chosen:
            if (count := self.series[name].shape[1]) != len(headers):
                raise HmpcError(f'{self.source}: "{name}" has {count} signals, not {len(headers)}. Name each one.')
            stamps.append(self.stamps(name, dict(zip(headers, self.series[name].T, strict=True))))
        values = np.concatenate([self.series[name] for name in chosen])
        return table_of(np.concatenate(stamps), dict(zip(headers, values.T, strict=True)))
