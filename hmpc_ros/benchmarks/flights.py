"""Many in-process flights at once."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from rich.progress import track

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_parallel(fly: Callable[[Task], Result], tasks: Sequence[Task], description: str) -> list[Result]:
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    try:
        return list(track(pool.map(fly, tasks), description, total=len(tasks), transient=True))
    finally:
        pool.shutdown(cancel_futures=True)
