"""Gathers one table from the other modules of this package. Each has `rows(quick)`, which flies its own scenarios."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

from hmpc_ros.benchmarks import envelope
from hmpc_ros.benchmarks.tables import print_table, write_table


class Row(NamedTuple):
    scenario: str
    figure: str  # what is measured, with its unit
    value: float


def run(out: Path, quick: bool) -> None:
    names = [f"{envelope.__name__}.{module.name}" for module in iter_modules(envelope.__path__)]
    rows = [Row(*row) for name in names if name != __name__ for row in import_module(name).rows(quick)]
    write_table(out / "envelope.csv", rows)
    print_table("At the edge of the envelope", rows)
