"""What each format's reader gives: tables of columns that share their stamps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.clock import time_unit
from hmpc_ros.logs.headers import SECONDS, find_header, split_unit, time_header
from hmpc_ros.logs.options import LogOptions, MissingOption, how_to_say

MAX_ROWS, MAX_COLUMNS = 10_000_000, 2000
MAX_ARRAY_LENGTH = 32  # Longer arrays are images, scans and covariances.
MAX_BAG_MEGABYTES = 8000
MAX_VALUES = 60_000_000  # held in memory at once, at 8 bytes each
# Columns that a recording's states get from its topics `engaged` and `estimator_reset`.
ENGAGED, RESETS = "state.engaged", "state.estimator_resets"


@dataclass
class LogFile:
    path: Path  # of the bytes to read, which may have been unpacked from the user's file
    name: str  # the user's file
    is_cut: bool = False  # whether its end is known to be missing
    delimiter: str = ""  # where that is known, as in the text of a sheet
    may_lack_results: bool = False  # whether it is a sheet with formulas that were never calculated

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Table:
    stamps: Array  # (rows,) s, in the file's order, NaN where unreadable
    headers: Sequence[str]
    load: Callable[[Sequence[str]], Sequence[Array]]  # some of the columns, each (rows,)
    label: str = ""  # the topic or variable, where a log has several tables


@dataclass(frozen=True)
class Contents:
    kind: str  # the format's name, such as "rosbag2"
    tables: Sequence[Table]  # the one that sets the log's time comes first
    aliases: Mapping[str, str] = field(default_factory=dict)  # short names, and the headers they stand for
    facts: Mapping[str, object] = field(default_factory=dict)  # such as a ULog's parameters
    in_si: bool = False  # whether the format prescribes SI units, so that no header states one
    later_facts: Sequence[tuple[float, str, object]] = ()  # the stamp, name and value of each one that was set again


def table_of(stamps: Array, columns: Mapping[str, Array], label: str = "") -> Table:
    return Table(stamps, list(columns), lambda headers: [columns[header] for header in headers], label)


def timed_table(
    headers: Sequence[str],
    dated: Sequence[str],
    load: Callable[[Sequence[str]], Sequence[Array]],
    count_rows: Callable[[], int],
    options: LogOptions,
    source: str,
    notes: list[str],
) -> Table:
    """Columns of which one is the time. Those that are `dated` load as seconds."""
    if options.rate:
        return Table(np.arange(count_rows()) / options.rate, headers, load)
    header = find_header(options.time, headers, source) if options.time else time_header(headers)
    if header is None and len(dated) == 1:
        header = dated[0]
    if header is None:
        advice = (
            f"no column is called as time usually is. Give --rate HZ, or name it with {how_to_say('time', 'NAME')}."
        )
        raise MissingOption(source, advice, headers)
    fraction = [name for stem in ("nanosec", "nsec") if (name := header.replace("sec", stem)) in headers]
    if "sec" in header and fraction:  # ROS stamps come in two columns.
        seconds, nanoseconds = load([header, fraction[0]])
        return Table(seconds + 1e-9 * nanoseconds, headers, load)
    (stamps,) = load([header])
    return Table(stamps if header in dated else in_seconds(stamps, header, options, source, notes), headers, load)


def in_seconds(stamps: Array, header: str, options: LogOptions, source: str, notes: list[str]) -> Array:
    """A time column by the unit of the options, else of its header, else the only plausible one."""
    stated = split_unit(header)[1]
    unit = options.time_unit or (stated if stated in SECONDS else time_unit(stamps, header, source, notes))
    return np.asarray(stamps, float) * SECONDS[unit]


def refuse_past(amount: float, limit: float, what: str, source: str) -> None:
    if amount > limit:
        raise HmpcError(f"{source}: is over the limit of {limit:,.0f} {what}. Split it, or leave out what is unused.")
