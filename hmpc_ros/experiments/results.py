"""What an experiment found: every run of every case, and the tables made of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.experiments.episodes import Run
from hmpc_ros.experiments.scenario import Case
from hmpc_ros.files import spreadsheet_text, write_csv


@dataclass(frozen=True)
class CaseResult:
    case: Case
    runs: tuple[Run, ...]

    @cached_property
    def errors(self) -> Array:
        """(run, episode, step) m from the target. What was not flown is NaN."""
        episodes = max(len(run.errors) for run in self.runs)
        errors = np.full((len(self.runs), max(episodes, 1), self.case.procedure.steps), np.nan)
        for table, run in zip(errors, self.runs, strict=True):
            for row, flown in zip(table, run.errors, strict=False):
                row[: len(flown)] = flown
        return errors

    @property
    def failures(self) -> list[tuple[int, Run]]:
        """The runs that diverged or crashed, with their numbers."""
        return [(number, run) for number, run in enumerate(self.runs, 1) if run.status in ("diverged", "crashed")]

    @property
    def learned(self) -> list[tuple[int, str]]:
        """What each run with a sparse residual has learned, with its number."""
        return [(number, run.learned) for number, run in enumerate(self.runs, 1) if run.learned]

    def summary(self) -> dict[str, str]:
        """One row of the summary table. A run that failed has not reached the target."""
        tolerance, failed = self.case.procedure.tolerance, dict(self.failures)
        ends = [[flown[-1] for flown in run.errors] for n, run in enumerate(self.runs, 1) if n not in failed]
        reached = [run for run in ends if run[-1] <= tolerance]
        since = max((n + 1 for run in reached for n, end in enumerate(run, 1) if end > tolerance), default=1)
        firsts = [run.errors[0][-1] for run in self.runs if run.errors and run.errors[0]]
        return {
            "case": self.case.label,
            "first episode ends (m)": _median_and_worst(firsts),
            "last episode ends (m)": _median_and_worst([run[-1] for run in ends]),
            "runs on target": f"{len(reached)} of {len(self.runs)}",
            "from episode": str(since) if reached else "-",
            "failed": str(len(failed)),
        }


def _median_and_worst(values: Sequence[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:.3g}" if values else "-"
    return f"{np.median(values):.3g}, worst {max(values):.3g}"


def write_tables(folder: Path, results: Sequence[CaseResult]) -> None:
    labels = [spreadsheet_text(result.case.label) for result in results]
    for name, header, rows in (
        ("errors", "case run episode step error", _error_rows),
        ("mean_errors", "case episode step error runs", _mean_rows),
        ("runs", "case run status episodes reason model", _run_rows),
    ):
        lines = ((labels[index], *row) for index, result in enumerate(results) for row in rows(index, result))
        write_csv(folder / f"{name}.csv", chain([header.split()], lines))


def file_name(case_index: int, number: int) -> str:
    """Of a run's record and of its model. A label is the user's text, so it stays out of paths."""
    return f"case{case_index + 1}-run{number}.json"


def _error_rows(_: int, result: CaseResult) -> Iterator[Iterable[Any]]:
    for number, run in enumerate(result.runs, 1):
        for episode, errors in enumerate(run.errors, 1):
            yield from ((number, episode, step, f"{error:.9g}") for step, error in enumerate(errors, 1))


def _mean_rows(_: int, result: CaseResult) -> Iterator[Iterable[Any]]:
    counts, sums = np.isfinite(result.errors).sum(axis=0), np.nansum(result.errors, axis=0)
    for episode, step in np.argwhere(counts).tolist():
        yield episode + 1, step + 1, f"{sums[episode, step] / counts[episode, step]:.9g}", counts[episode, step]


def _run_rows(index: int, result: CaseResult) -> Iterator[Iterable[Any]]:
    for number, run in enumerate(result.runs, 1):
        model = "" if run.status == "crashed" else f"models/{file_name(index, number)}"
        yield number, run.status, len(run.errors), spreadsheet_text(run.reason), model
