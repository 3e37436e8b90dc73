"""CSV, TSV and other text tables, read a block at a time and only in the columns that are asked for."""

import csv
import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import MAX_ROWS, Contents, LogFile, refuse_past, timed_table
from hmpc_ros.logs.formats.text import cells
from hmpc_ros.logs.formats.text.layout import UNCALCULATED, Layout, find_layout, is_comment, split
from hmpc_ros.logs.headers import printable
from hmpc_ros.logs.options import LogOptions

BLOCK_CHARACTERS = 250_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_CELL_LINES = 100  # that a quoted cell may span
MAX_TEXT_CELLS, MAX_TEXT_SHARE = 3, 0.2  # A column with more text than both is refused.


def read_text_table(file: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    layout = find_layout(file, options, notes)
    text, headers = _TextFile(file, layout, notes), layout.headers
    dated = [headers[column] for column in sorted(layout.dated) if column < len(headers)]
    return Contents("text", [timed_table(headers, dated, text.load, text.count_rows, options, file.name, notes)])


class _TextFile:
    def __init__(self, file: LogFile, layout: Layout, notes: list[str]) -> None:
        self.file, self.layout, self._notes = file, layout, notes
        self._rows: int | None = None
        self._problems: Counter[str | int] = Counter()  # by kind of row, or by the column that holds text
        self._examples: dict[str | int, tuple[int, str]] = {}

    def count_rows(self) -> int:
        return len(self.load(self.layout.headers[:1], strict=False)[0])

    def load(self, headers: Sequence[str], strict: bool = True) -> list[Array]:
        columns = [self.layout.headers.index(header) for header in headers]
        stores = [array("d") for _ in columns]
        self._problems.clear()
        if not self.file.path.is_file():
            raise HmpcError(f"{self.file}: was removed while it was being read. Run again once it is back.")
        for first_line, lines in self._blocks():
            block = self._clean_block(lines, columns)
            if block is None:
                block = self._any_block(lines, columns, first_line)
            for store, values in zip(stores, block.T, strict=True):
                store.frombytes(values.tobytes())
            refuse_past(len(stores[0]), MAX_ROWS, "rows", self.file.name)
        if self._rows is None:
            self._rows = len(stores[0])
        if len(stores[0]) < self._rows:
            raise HmpcError(f"{self.file}: shrank while it was being read. Run again once it is complete.")
        loaded = [np.frombuffer(store)[: self._rows] for store in stores]
        if strict:
            self._report()
        if strict and self.file.may_lack_results:
            for header, values in zip(headers, loaded, strict=True):
                if not np.nan_to_num(values[1:]).any():  # formulas may go on from a first number
                    raise HmpcError(f'{self.file}: "{header}" is empty or zero. {UNCALCULATED}')
        return loaded

    def _blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Whole lines, with the number of the first."""
        with self.file.path.open(encoding=self.layout.encoding, errors="replace") as file:
            for _ in range(self.layout.skip):
                file.readline()
            number = self.layout.skip + 1
            previous: list[str] = []
            while text := file.read(BLOCK_CHARACTERS):
                text += (rest := file.readline(MAX_LINE_CHARACTERS))
                if len(rest) == MAX_LINE_CHARACTERS and rest.strip("\0"):
                    raise HmpcError(f"{self.file}: has an endless line after line {number}. Is it a table?")
                for _ in range(MAX_CELL_LINES):
                    if text.count('"') % 2 == 0:
                        break
                    text += file.readline(MAX_LINE_CHARACTERS)
                *lines, unended = text.split("\n")
                if unended := unended.strip("\0\x1a"):
                    if self.file.is_cut or _looks_cut(unended, (previous + lines)[-20:], self.layout.delimiter):
                        self._notes.append(f"Dropped line {number + len(lines)}, the last: it looks cut off.")
                    else:
                        lines.append(unended)
                yield number, lines
                number, previous = number + len(lines), lines

    def _clean_block(self, lines: list[str], columns: list[int]) -> Array | None:
        """The fast way, for lines that are all whole rows with plain numbers in these columns."""
        delimiter, text = self.layout.delimiter, "\n".join(lines)
        if not text.strip() or any(mark in text for mark in ('"', "#", "%", "//")):
            return None
        if not {line.count(delimiter) + 1 if delimiter else len(line.split()) for line in lines} <= self.layout.widths:
            return None
        if self.layout.decimal == ",":
            lines = text.replace(".", "!").replace(",", "," if delimiter == "," else ".").split("\n")
        try:
            return np.loadtxt(lines, delimiter=delimiter, usecols=columns, comments=None, ndmin=2)
        except ValueError:
            return None

    def _any_block(self, lines: list[str], columns: list[int], first_line: int) -> Array:
        values = []
        for line, row in self._rows_of(lines, first_line):
            while len(row) not in self.layout.widths and row and not row[-1].strip():
                row.pop()
            if len(row) in self.layout.widths:
                values.append([self._value(row, column, line) for column in columns])
            else:
                self._count("rows with too few or too many cells", line, "")
                values.append([math.nan] * len(columns))
        return np.array(values, float).reshape(-1, len(columns))

    def _rows_of(self, lines: list[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
        """The cells of each line that is neither blank nor a comment."""
        delimiter, index = self.layout.delimiter, 0
        while index < len(lines):
            line, number = lines[index], first_line + index
            index += 1
            if not line.strip(' \t,;|"\u00a0') or is_comment(line):
                continue
            row = split(line, delimiter)
            if line.count('"') % 2 and delimiter:
                reader = csv.reader(lines[index - 1 : index + MAX_CELL_LINES], delimiter=delimiter, strict=True)
                with suppress(csv.Error):
                    row = next(reader)
                    index += reader.line_num - 1
            yield number, row

    def _value(self, row: list[str], column: int, line: int) -> float:
        cell = row[column] if column < len(row) else ""
        if self.layout.decimal == "." and "_" not in cell and column not in self.layout.dated:
            try:
                return float(cell)
            except ValueError:
                pass
        value = cells.moment(cell) if column in self.layout.dated else cells.number(cell, self.layout.decimal)
        if value is None and cell.strip().lower() not in cells.MISSING:
            self._count(column, line, cell)
        return math.nan if value is None else value

    def _count(self, problem: str | int, line: int, cell: str) -> None:
        self._problems[problem] += 1
        self._examples.setdefault(problem, (line, printable(cell[:40])))

    def _report(self) -> None:
        for problem, count in self._problems.items():
            line, cell = self._examples[problem]
            if isinstance(problem, str):
                self._notes.append(f"Left out {count} {problem}, the first on line {line}.")
                continue
            header = self.layout.headers[problem]
            if count > max(MAX_TEXT_CELLS, MAX_TEXT_SHARE * (self._rows or 0)):
                raise HmpcError(
                    f'{self.file}, line {line}: "{header}" holds "{cell}", and {count - 1} more cells that are not '
                    "numbers. Keep only numbers in that column, with any unit in the header."
                )
            self._notes.append(f'"{header}" holds text in {count} rows, first "{cell}" on line {line}.')


def _looks_cut(last: str, before: Sequence[str], delimiter: str | None) -> bool:
    """Whether a last line without its newline stops in the middle of a number."""

    def decimals(line: str) -> int:
        cell = (split(line, delimiter) or [""])[-1].strip()
        return len(cell.replace(",", ".").partition(".")[2])

    return bool(before) and decimals(last) < min(map(decimals, before))
