"""Many in-process flights at once, and the table of their results."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

Case = TypeVar("Case")
Result = TypeVar("Result")


def in_parallel(fly: Callable[[Case], Result], cases: Sequence[Case], description: str) -> list[Result]:
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    try:
        return list(track(pool.map(fly, cases), description, total=len(cases), transient=True))
    finally:
        pool.shutdown(cancel_futures=True)


def print_rows(title: str, rows: Sequence[Any]) -> None:
    """`rows` are named tuples of one kind."""
    table = Table(*rows[0]._fields, title=title, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(f"{value:.2f}" if isinstance(value, float) else str(value) for value in row))
    Console().print(table)
