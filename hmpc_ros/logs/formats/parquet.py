"""Parquet files, read only in the columns that are asked for. A list gives `q[0]`, and a struct `pose.x`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import (
    MAX_ARRAY_LENGTH,
    MAX_COLUMNS,
    MAX_ROWS,
    MAX_VALUES,
    Contents,
    LogFile,
    refuse_past,
    timed_table,
)
from hmpc_ros.logs.formats.text import cells
from hmpc_ros.logs.headers import SECONDS, distinct, printable
from hmpc_ros.logs.options import LogOptions

MAX_UNPACKED_MEGABYTES = 2000  # of the columns that are read at once
_BATCH = 65_536  # rows
_GLIMPSE = 1024  # rows at a time, until one shows how long a list is or what a text holds


class _Column(NamedTuple):
    field: str
    steps: tuple[str | int, ...]  # into its structs and lists
    is_dated: bool = False


def read_parquet(file: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    with _explained(file):
        table = _ParquetFile(file, options, notes)
    dated = [header for header, column in table.columns.items() if column.is_dated]
    headers = [*table.ranges, *table.columns]
    return Contents("parquet", [timed_table(headers, dated, table.load, lambda: table.rows, options, file.name, notes)])


@contextmanager
def _explained(file: LogFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise HmpcError(
            f"{file}: is a damaged or cut-off Parquet file ({printable(str(error))[:80]}). Its index is at its end, so "
            "close its writer, or copy it again."
        ) from None


class _ParquetFile:
    def __init__(self, file: LogFile, options: LogOptions, notes: list[str]) -> None:
        self._file, self._options, self._notes = file, options, notes
        metadata = pq.read_metadata(file.path)
        self.rows = metadata.num_rows
        refuse_past(self.rows, MAX_ROWS, "rows", file.name)
        refuse_past(metadata.num_columns, MAX_COLUMNS, "columns", file.name)
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        # As a dictionary, a long text that every row repeats takes its room only once.
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        self._parquet = pq.ParquetFile(file.path, metadata=metadata, read_dictionary=texts)
        self._sizes = {leaf.path: np.zeros(2) for leaf in leaves}  # values, and bytes when unpacked
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(len(leaves))):
                self._sizes[chunk.path_in_schema] += chunk.num_values, chunk.total_uncompressed_size
        schema = self._parquet.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise HmpcError(f"{file}: has two columns of one name. Rename one.")
        found = [column for field in schema for column in self._columns_of(_Column(field.name, ()), field.type)]
        refuse_past(len(found), MAX_COLUMNS, "columns", file.name)
        self.columns = dict(zip(distinct([*map(_header, found)]), found, strict=True))
        # pandas stores an index of evenly spaced integers only as its description.
        indices = (schema.pandas_metadata or {}).get("index_columns", [])
        self.ranges = {
            printable(str(index["name"])): float(index["start"]) + float(index["step"]) * np.arange(self.rows)
            for index in indices
            if isinstance(index, dict) and index["name"] and index["name"] not in schema.names
        }

    def load(self, headers: Sequence[str]) -> list[Array]:
        stored = {header: self.columns[header] for header in headers if header not in self.ranges}
        values = {header: np.full(self.rows, np.nan) for header in stored}
        with _explained(self._file):
            start = 0
            for batch in self._batches([*{column.field for column in stored.values()}], _BATCH):
                for header, column in stored.items():
                    values[header][start : start + len(batch)] = self._numbers(header, _within(batch, column))
                start += len(batch)
        values |= self.ranges
        return [values[header] for header in headers]

    def _size(self, field: str) -> Array:
        """(leaves, 2)"""
        return np.array([size for path, size in self._sizes.items() if f"{path}.".startswith(f"{field}.")])

    def _batches(self, fields: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        count, size = sum((self._size(field).sum(axis=0) for field in fields), np.zeros(2))
        refuse_past(count, MAX_VALUES, "values in the columns used", self._file.name)
        refuse_past(size / 1e6, MAX_UNPACKED_MEGABYTES, "MB when unpacked", self._file.name)
        return self._parquet.iter_batches(rows, columns=fields, use_threads=False)

    def _first(self, column: _Column) -> pa.Array:
        """Some of a column's first values that are not null."""
        found = (_within(batch, column).drop_null() for batch in self._batches([column.field], _GLIMPSE))
        return next(filter(len, found), pa.array([]))

    def _columns_of(self, column: _Column, kind: pa.DataType) -> Iterator[_Column]:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if pa.types.is_struct(kind):
            for member in kind:
                yield from self._columns_of(column._replace(steps=(*column.steps, member.name)), member.type)
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            if self._size(column.field)[:, 0].min() <= MAX_ARRAY_LENGTH * self.rows and len(column.steps) < 8:
                length = max(map(len, self._first(column).to_pylist()), default=0)
                for index in range(length if length <= MAX_ARRAY_LENGTH else 0):
                    yield from self._columns_of(column._replace(steps=(*column.steps, index)), kind.value_type)
        elif _is_text(kind):
            first = self._first(column)[:5].to_pylist()
            yield column._replace(is_dated=any(cells.moment(cell) is not None for cell in first))
        elif pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
            yield column._replace(is_dated=True)
        elif not pa.types.is_temporal(kind) and (
            pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
        ):
            yield column

    def _numbers(self, header: str, array: pa.Array) -> Array:
        """NaN for a null, and seconds for a time."""
        if _is_text(array.type):
            array = array.dictionary_encode()
        if pa.types.is_dictionary(array.type):
            entries = array.dictionary
            used, rows = np.unique(array.indices.fill_null(-1).to_numpy(), return_inverse=True)
            entries = entries.take(pa.array(used, mask=used < 0))
            if _is_text(entries.type):
                return self._parsed(header, entries.to_pylist())[rows]
            return self._numbers(header, entries)[rows]
        if pa.types.is_temporal(array.type):
            ticks = array.cast(pa.int64() if array.type.bit_width == 64 else pa.int32())
            return self._numbers(header, ticks) * SECONDS[array.type.unit]
        return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def _parsed(self, header: str, texts: list[str | None]) -> Array:
        filled = [text for text in texts if text and text.strip().lower() not in cells.MISSING]
        decimal = self._options.decimal or cells.decimal_mark(filled[:_GLIMPSE])
        if decimal is None:
            raise HmpcError(
                f'{self._file}: "{header}" holds text such as "{filled[0][:40]}", which is ambiguous. '
                + cells.DECIMAL_ADVICE
            )
        is_dated = self.columns[header].is_dated
        values = {text: cells.moment(text) if is_dated else cells.number(text, decimal) for text in filled}
        if words := [text for text, value in values.items() if value is None]:
            problem = f'"{header}" holds text that is no number, such as "{words[0][:40]}"'
            if len(words) > len(filled) / 2:
                raise HmpcError(f"{self._file}: {problem}. Keep only numbers in it, with any unit in its name.")
            self._notes.append(f"{problem}.")
        return np.array([values.get(text or "") for text in texts], float)


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _header(column: _Column) -> str:
    return column.field + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in column.steps)


def _within(batch: pa.RecordBatch, column: _Column) -> pa.Array:
    array = batch.column(column.field)
    for step in column.steps:
        if isinstance(step, str):
            array = array.flatten()[array.type.get_field_index(step)]
        else:
            lengths = array.value_lengths().fill_null(0).to_numpy()
            array = array.flatten().take(pa.array(np.cumsum(lengths) - lengths + step, mask=lengths <= step))
    return array
