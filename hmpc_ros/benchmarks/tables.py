"""Rows of measurements, as a CSV file and in the terminal. The rows of a table are named tuples of one kind."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from hmpc_ros.files import write_csv


def write_table(path: Path, rows: Sequence[Any]) -> None:
    write_csv(path, [rows[0]._fields, *(_texts(row, ".5g") for row in rows)])


def print_table(title: str, rows: Sequence[Any], headings: Sequence[str] = (), style: str = ".2f") -> None:
    """With `headings`, any rows will do."""
    first, *others = headings or rows[0]._fields
    columns = [Column(first, no_wrap=True), *(Column(name, justify="right") for name in others)]
    table = Table(*columns, title=title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows:
        table.add_row(*_texts(row, style))
    Console().print(table)


def print_timings(title: str, rows: Sequence[Any], fields: Sequence[str] = ()) -> None:
    """With a last column that gives `median_ms` as a multiple of the first row's."""
    fields = fields or rows[0]._fields
    cells = [[*(getattr(row, name) for name in fields), f"{row.median_ms / rows[0].median_ms:.1f}"] for row in rows]
    print_table(title, cells, [*fields, "ratio"], ".3g")


def _texts(row: Iterable[object], style: str) -> list[str]:
    return [format(value, style) if isinstance(value, float) else str(value) for value in row]
