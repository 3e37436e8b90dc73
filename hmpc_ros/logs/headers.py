"""Columns' headers: the units that they state, and which one a user's name for a column means."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hmpc_ros.errors import HmpcError, did_you_mean

_DEGREE = math.pi / 180
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_LENGTHS = {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "in": 0.0254, "ft": 0.3048}
_ANGLES = {"rad": 1.0, "mrad": 1e-3, "deg": _DEGREE, "rev": math.tau}
_RATES = ("", "/s", "/s2")

TO_RADIANS = {unit + rate: factor for unit, factor in _ANGLES.items() for rate in _RATES} | {"rpm": math.tau / 60}
TO_SI = (
    TO_RADIANS
    | dict.fromkeys(SECONDS, 1.0)  # Only a time column is converted: elsewhere, `_ms` often means m/s.
    | {unit + rate: factor for unit, factor in _LENGTHS.items() for rate in _RATES}
    | {"km/h": 1 / 3.6, "g": 9.80665, "n": 1.0, "mn": 1e-3, "nm": 1.0, "v": 1.0, "mv": 1e-3, "%": 0.01, "-": 1.0}
)

_SPELLINGS = {
    "ms": r"milli(sec(ond)?)?s?|msecs?",
    "us": r"micro(sec(ond)?)?s?|[uμ]sec|μs",
    "ns": r"nano(sec(ond)?)?s?|nsecs?",
    "s": r"sec(ond)?s?",
    "s2": r"(s|sec)(\^|\*\*)?2",
    "min": r"minutes?",
    "deg": r"degs?|degrees?|°|o|grad",  # NFKC turns º, which many keyboards give for °, into o.
    "deg/s": r"dps",
    "rad": r"radians?",
    "m": r"met(er|re)s?",
    "m/s": r"mps",
    "mm": r"millimet(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "n": r"newtons?",
    "v": r"volts?",
}
_BRACKETED = re.compile(r"(.+?)[\s_]*[(\[{]\s*(?:in )?([^()\[\]{}]*[^()\[\]{}\d\s][^()\[\]{}]*)[)\]}]")
_SEPARATOR = re.compile(r"\s+in\s+|\s*[,/]\s*|[_\s]+")
_TIME_NAMES = (
    *("t", "time", "timestamp", "timestamps", "stamp", "times", "tout", "elapsed", "elapsedtime", "datetime"),
    *("seconds", "sec", "secs", "millis", "micros", "zeit", "temps", "tiempo", "date"),
)


def known_unit(text: str) -> str | None:
    """The key in `TO_SI` of a unit as somebody wrote it."""
    text = unicodedata.normalize("NFKC", text).lower().strip(" ()[]{}")
    parts = [
        next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, part)), part)
        for part in re.split(r"\s*/\s*|_per_|_", text)
    ]
    unit = "/".join(parts)
    return unit if unit in TO_SI else None


@lru_cache(maxsize=8192)
def split_unit(header: str) -> tuple[str, str]:
    """`Theta [deg]`, `theta (°)` and `theta_deg` as the name and "deg". The unit is "" where there is none."""
    if match := _BRACKETED.fullmatch(header[:200]):
        name, text = match.groups()
        return name, known_unit(text) or known_unit(re.split(r",| since | from ", text)[0]) or text.strip()
    for separator in _SEPARATOR.finditer(header, 1):
        suffix = header[separator.end() :]
        # Without brackets these are more often an index or a word, as in `gyro_g` and `force_in`.
        if suffix.lower() not in ("in", "g", "h", "o", "min", "rev", "grad") and (unit := known_unit(suffix)):
            return header[: separator.start()], unit
    return header, ""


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


def find_header(name: str, headers: Sequence[str], source: str) -> str:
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
