"""Rows of measurements, as a CSV file and in the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from hmpc_ros.files import write_atomically


def write_table(path: Path, rows: Sequence[Any]) -> None:
    """`rows` are named tuples of one kind."""
    lines = [rows[0]._fields, *([_text(value, 5) for value in row] for row in rows)]
    write_atomically(path, "".join(",".join(line) + "\n" for line in lines))


def print_table(title: str, rows: Sequence[Any], fields: Sequence[str]) -> None:
    """With a last column that gives `median_ms` as a multiple of the first row's."""
    first, *others = fields
    columns = [Column(name, justify="right") for name in [*others, "ratio"]]
    table = Table(Column(first, no_wrap=True), *columns, title=title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows:
        ratio = row.median_ms / rows[0].median_ms
        table.add_row(*(_text(getattr(row, name), 3) for name in fields), f"{ratio:.1f}")
    Console().print(table)


def _text(value: object, digits: int) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
