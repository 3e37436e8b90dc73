"""How a text table is laid out, judged from its beginning: encoding, delimiter, header and decimal mark."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import MAX_COLUMNS, LogFile, refuse_past
from hmpc_ros.logs.formats.text import cells
from hmpc_ros.logs.headers import distinct, known_unit, time_header
from hmpc_ros.logs.options import LogOptions, how_to_say

HEAD_BYTES = 1_000_000
HEAD_LINES = 500
UNCALCULATED = "The workbook's formulas were never calculated: open it in Excel or LibreOffice, and save it."
_JUDGED_CELLS = 50  # of a row, which is enough to tell numbers from names
_FORMATS = "Give a CSV, Parquet, Excel or MATLAB file, a rosbag2 recording, a PX4 .ulg or an ArduPilot .BIN."
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a]|\0+")
_BINARY = 0.04  # the share of control characters above which a file is no text. Random bytes have 9%.
COMMENT_MARKS = ("#", "%", "//")
_DELIMITERS = ("\t", ";", ",", "|", None)  # None is any run of white space.


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str | None
    decimal: str
    headers: list[str]
    skip: int  # lines above the data
    widths: frozenset[int]  # how many cells a whole row has
    dated: frozenset[int]  # the columns of dates or times of day


def split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return line.rstrip("\n").split(delimiter)
    try:
        return next(csv.reader([line.strip("\n ")], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:
        return [line]


def is_comment(line: str) -> bool:
    line = line.lstrip(' \t"')
    return line.startswith(COMMENT_MARKS) and not line.startswith(("#N/A", "#VALUE", "#DIV", "#NUM"))


def find_layout(file: LogFile, options: LogOptions, notes: list[str]) -> Layout:
    encoding, lines = _head(file)
    sample = [line for line in lines if line.strip(" \t,;") and not is_comment(line)][-30:]
    delimiter = file.delimiter or max(_DELIMITERS, key=lambda candidate: _share_of_numbers(sample, candidate))
    rows = [split(line, delimiter) for line in lines]
    data = [index for index, row in enumerate(rows) if _is_data(row) and not is_comment(lines[index])]
    if not data:  # The measurements may stay empty for a while, beside a clock that runs.
        data = [index for index, row in enumerate(rows) if row and _is_value(row[0])]
    if not data:
        where = f" in its first {HEAD_LINES} lines" if len(lines) == HEAD_LINES else ""
        raise HmpcError(f"{file}: has no rows of numbers{where}. {UNCALCULATED if file.may_lack_results else _FORMATS}")
    width = Counter(len(rows[index]) for index in data).most_common(1)[0][0]
    refuse_past(width, MAX_COLUMNS, "columns", file.name)
    data = [index for index in data if len(rows[index]) == width]
    used = max(_used_width(rows[index]) for index in data)
    numeric = sum(map(_is_value, rows[data[len(data) // 2]]))
    headers, skip = _header(lines, data[len(data) // 2], delimiter, numeric, used)
    headers = _named(headers, options, used, file)
    skip = skip or data[0]
    body = [rows[index] for index in data if index >= skip]
    decimal = options.decimal or _decimal(body, skip, file)
    dated = frozenset(column for row in body[:5] for column, cell in enumerate(row) if cells.moment(cell) is not None)
    if above := sum(_is_data(row) for row in rows[:skip]):
        notes.append(f"Skipped {above} lines with numbers above the header.")
    return Layout(encoding, delimiter, decimal, distinct(headers), skip, frozenset({width, len(headers)}), dated)


def _head(file: LogFile) -> tuple[str, list[str]]:
    with file.path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif head[:200].count(0) > len(head[:200]) / 3:
        encoding = "utf-16-le" if head[0] else "utf-16-be"
    else:
        try:
            codecs.getincrementaldecoder("utf-8")().decode(head)
            encoding = "utf-8-sig"
        except UnicodeDecodeError:
            encoding = "cp1252"
    text = head.decode(encoding, errors="replace")
    if len(_CONTROL.findall(start := text[:4000].rstrip("\0"))) > max(_BINARY * len(start), 8):
        raise HmpcError(f"{file}: is a binary file of an unknown format. {_FORMATS}")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=HEAD_LINES)
    return encoding, lines[:-1] if len(lines) > HEAD_LINES or len(head) == HEAD_BYTES else lines


def _is_value(cell: str) -> bool:
    if not any(map(str.isdigit, cell)):
        return False
    return any(cells.number(cell, mark) is not None for mark in ".,") or cells.moment(cell) is not None


def _is_data(row: Sequence[str]) -> bool:
    return sum(map(_is_value, row[:_JUDGED_CELLS])) >= min(2, max(len(row), 1))


def _used_width(row: Sequence[str]) -> int:
    return max((index for index, cell in enumerate(row, 1) if cell.strip()), default=0)


def _share_of_numbers(lines: Sequence[str], delimiter: str | None) -> float:
    rows = [row[:_JUDGED_CELLS] for line in lines if len(row := split(line, delimiter)) > 1]
    filled = [cell for row in rows for cell in row if cell.strip()]
    # A rare character in a title must not win over the one that splits every row.
    return sum(map(_is_value, filled)) / max(len(filled), 1) * len(rows) / max(len(lines), 1)


def _header(
    lines: Sequence[str], inside_data: int, delimiter: str | None, numeric: int, used: int
) -> tuple[list[str], int]:
    """The names, with the units of a row beneath them, and how many lines they and all above them take."""
    rows = {}
    for index, line in enumerate(lines[:inside_data]):
        row = [cell.strip() for cell in split(re.sub(r"^\s*(#+|%+|//)\s*", "", line), delimiter)]
        if delimiter is None:  # "x [m]" is one name.
            row = re.findall(r"\S+(?: [(\[]\S*[)\]])?", " ".join(row))
        words = sum(cells.number(cell, ".") is None and not _is_value(cell) for cell in row)
        if words and sum(map(_is_value, row)) < words / 2 and (words >= numeric / 2 or _is_units(row)):
            rows[index] = row
    named = [index for index, row in rows.items() if not _is_units(row)] or list(rows)[:1]
    if not named:
        return [], 0
    first_data = next(
        i for i in range(named[0], inside_data + 1) if i == inside_data or _whole(lines[i], delimiter, used)
    )

    def likeness(index: int) -> tuple[int, ...]:
        width, timed = _used_width(rows[index]), time_header(rows[index]) is not None
        return width >= used, index < first_data, not is_comment(lines[index]), width == used, timed, index

    best = max(named, key=likeness)
    units = rows.get(best + 1, [])
    if not _is_units(units):
        return rows[best], best + 1
    units = [unit.strip("()[] ") for unit in units] + [""] * len(rows[best])
    headers = [f"{name} [{unit}]" if name and unit else name for name, unit in zip(rows[best], units, strict=False)]
    return headers, best + 2


def _whole(line: str, delimiter: str | None, used: int) -> bool:
    row = split(line, delimiter)
    return _is_data(row) and _used_width(row) == used and not is_comment(line) and any(map(_is_value, row[:1]))


def _is_units(row: Sequence[str]) -> bool:
    filled = [cell for cell in row if cell]
    units = [cell for cell in filled if known_unit(cell) or re.fullmatch(r"[(\[].*[)\]]|units?", cell)]
    return len(units) > 0.6 * len(filled)


def _named(headers: list[str], options: LogOptions, used: int, file: LogFile) -> list[str]:
    if options.names:
        if len(options.names) != used:
            raise HmpcError(f"{file}: has {used} columns, but --names gives {len(options.names)}. Name each one.")
        return list(options.names)
    if not headers:
        raise HmpcError(f"{file}: has no header line. Name its {used} columns with {how_to_say('names', 't,x,theta')}.")
    if len(headers) < used:
        raise HmpcError(
            f"{file}: the header names {len(headers)} columns, but the rows have {used}. Complete the header, or if "
            "commas are also the decimal mark, save the file with semicolons between the columns."
        )
    return headers[: max(used, _used_width(headers))]


def _decimal(body: Sequence[Sequence[str]], skip: int, file: LogFile) -> str:
    values = [cell for row in body for cell in row[:_JUDGED_CELLS]]
    if mark := cells.decimal_mark(values):
        return mark
    example = next(cell for cell in values if "," in cell and _is_value(cell))
    raise HmpcError(f'{file}: numbers such as "{example}" after line {skip} are ambiguous. {cells.DECIMAL_ADVICE}')
