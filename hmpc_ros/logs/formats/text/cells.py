"""Numbers and dates as text files spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timezone
from functools import lru_cache

from dateutil import parser as dates

DECIMAL_ADVICE = "If the comma is the decimal mark, pass --decimal , and if it separates thousands, --decimal ."
MISSING = frozenset(
    ["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—", "?", "#value!", "#div/0!", "#num!"]
)
_PLAIN = str.maketrans({"−": "-", "–": "-", " ": None, "'": None, "’": None})
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_ACCOUNTING = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")  # negative numbers
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MOMENT = re.compile(r"(.{0,32}?)(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)\s*([ap]m)?\s*(z|utc|[-+]\d\d(?::?\d\d)?)?", re.I)
_MINUTES = re.compile(r"(\d{1,3}):(\d\d[.,]\d+)")


def number(cell: str, decimal: str) -> float | None:
    """The value, NaN for a cell that marks a missing one, or None for other text."""
    cell = cell.strip().removeprefix("=").strip('"')
    if cell.lower() in MISSING:
        return math.nan
    cell = unicodedata.normalize("NFKC", cell).translate(_PLAIN)
    if cell.endswith((")", "-")) and (negative := _ACCOUNTING.fullmatch(cell)):
        cell = f"-{negative[1] or negative[2]}"
    if _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace("," if decimal == "." else ".", "")
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(cell.lower())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove, or None where commas could as well be separating thousands."""
    votes, doubtful_commas = {".": 0, ",": 0}, False
    for cell in ("".join(cell.split()).translate(_PLAIN) for cell in cells):
        marks = re.findall(r"[.,]", cell)
        if _AMBIGUOUS.fullmatch(cell):
            doubtful_commas |= marks == [","]
        elif marks and marks.count(marks[-1]) == 1 and number(cell, marks[-1]) is not None:
            votes[marks[-1]] += 1
    if doubtful_commas and not any(votes.values()):
        return None
    return max(votes, key=votes.__getitem__)


def moment(cell: str) -> float | None:
    """A date with a time of day as seconds since 1970, or a time of day alone as seconds since midnight."""
    cell = cell.strip()
    if match := _MINUTES.fullmatch(cell):
        return 60 * int(match[1]) + float(match[2].replace(",", "."))
    if not (match := _MOMENT.fullmatch(cell)):
        return None
    date, hour, minute, second, half, zone = match.groups()
    if (midnight := _midnight(date, zone or "")) is None:
        return None
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return midnight + 3600 * hours + 60 * int(minute) + float(second.replace(",", "."))


@lru_cache(maxsize=64)
def _midnight(date: str, zone: str) -> float | None:
    # Only differences of time are used, so taking the day for the month can at worst show as a gap at midnight.
    try:
        day = dates.parse(f"{date.rstrip('Tt ,_')} 00:00 {zone.upper()}", default=datetime(1970, 1, 1))
        return day.replace(tzinfo=day.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None
