"""Finding a column by the name that a user typed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.logs.units import split_unit

_TIME_NAMES = (
    *("t", "time", "timestamp", "timestamps", "stamp", "times", "tout", "elapsed", "elapsedtime", "datetime"),
    *("seconds", "sec", "secs", "millis", "micros", "zeit", "temps", "tiempo", "date"),
)


def printable(text: str) -> str:
    """`text` on one line, without the control characters that a terminal would obey."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


@lru_cache(maxsize=8192)
def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def listing(names: Sequence[str], limit: int = 60) -> str:
    shown = ", ".join(name[:60] for name in names[:limit])
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")


def matches(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that `name` matches best: exactly, then without the unit, then whatever the letter case."""
    name = printable(name)
    bare = {header: split_unit(header)[0] for header in headers}
    folded = _folded(name)
    tests = (
        lambda header: header == name,
        lambda header: bare[header] == name,
        lambda header: folded in (_folded(header), _folded(bare[header])),
        lambda header: _folded(bare[header]) == _folded(split_unit(name)[0]) and _same_unit(header, name),
    )
    return next((found for test in tests if (found := [header for header in bare if test(header)])), [])


def _same_unit(header: str, name: str) -> bool:
    return split_unit(header)[1] == split_unit(name)[1] or (not split_unit(header)[1] and name.endswith(("]", ")")))


def find(name: str, headers: Sequence[str], source: str) -> str:
    found = matches(name, headers)
    if not found:
        hint = did_you_mean(name, (split_unit(header)[0] for header in headers))
        raise HmpcError(f'{source}: no column "{printable(name)}". It has: {listing(headers)}.{hint}')
    if len(found) > 1:
        raise HmpcError(f'{source}: "{name}" could be any of: {listing(found)}. Give the one you mean, exactly.')
    return found[0]


def distinct(headers: Sequence[str]) -> list[str]:
    """Headers that can be told apart: an unnamed one is `column3`, and a repeated `x` is `x #1` and `x #2`."""
    names = [printable(header) or f"column{number}" for number, header in enumerate(headers, 1)]

    def numbered(index: int) -> str:
        name, unit = split_unit(names[index])
        return f"{name} #{names[: index + 1].count(names[index])}" + (f" [{unit}]" if unit else "")

    return [numbered(index) if names.count(name) > 1 else name for index, name in enumerate(names)]


def time_header(headers: Sequence[str]) -> str | None:
    """The header that is called as time usually is."""
    bare = {header: _folded(split_unit(header)[0]).strip("%#") for header in headers}
    named = [header for usual in _TIME_NAMES for header in headers if bare[header] == usual]
    containing = [header for header in headers if re.search(r"^time|time$|stamp(\.secs?)?$", bare[header])]
    return named[0] if named else containing[0] if len(containing) == 1 else None
