"""Tracking error and command activity in each scenario, beside the tuned rivals."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from hmpc_ros.benchmarks.accuracy.comparison import Comparison, compare_controllers
from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH, SCENARIOS
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table

_SEEDS = range(5000, 5005)  # nothing was developed on these
_QUICK, _QUICK_HALVINGS = ("jet", "gusty"), 3


def compared(name: str, seeds: Sequence[int] = _SEEDS, **search: int) -> list[Comparison]:
    scenario = SCENARIOS[name]
    return compare_controllers(ROUGH | scenario.values, scenario.reference(), scenario.windows, seeds, None, **search)


def run(out: Path, quick: bool) -> None:
    compare = partial(compared, seeds=(0,), halvings=_QUICK_HALVINGS) if quick else compared
    rows = list(chain(*in_parallel(compare, _QUICK if quick else list(SCENARIOS), "Tuning and flying")))
    write_table(out / "accuracy.csv", rows)
    print_comparison(rows)


def print_comparison(rows: Sequence[Comparison]) -> None:
    cells = {(row.window, row.controller): row for row in rows}
    windows, controllers = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    for title, field, style in ("RMS error in cm", "error_cm", ".2f"), ("Command activity in N", "activity", ".3f"):
        table = [[window, *(getattr(cells[window, name], field) for name in controllers)] for window in windows]
        print_table(title, table, ["scenario", *controllers], style)
