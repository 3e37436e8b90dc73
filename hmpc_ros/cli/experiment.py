"""Fly a scenario for n steps, m episodes and k runs, and write its errors, its models and a report.

  hmpc experiment planar-ipopt --out runs/planar --runs 1
  hmpc experiment planar-cem --out runs/online learning:=online "sweep.residual:=[bias, mlp]"

The same command resumes an interrupted experiment. See docs/how-to/experiments.md.
"""

import argparse
from collections import Counter
from pathlib import Path

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hmpc_ros.errors import HmpcError, one_line
from hmpc_ros.experiments.episodes import Run
from hmpc_ros.experiments.results import CaseResult
from hmpc_ros.experiments.runner import Progress, run_experiment
from hmpc_ros.experiments.scenario import Scenario, load_scenario, shipped_scenarios
from hmpc_ros.experiments.worker import Job
from hmpc_ros.files import dated_folder, user_path
from hmpc_ros.settings.arguments import parse_assignments

INTERMIXED = True  # name:=value words may follow the options
_OPTIONS = ("runs", "episodes", "steps", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenario", metavar="SCENARIO", help=f"A YAML file, or one of: {', '.join(shipped_scenarios())}")
    add("settings", nargs="*", default=[], metavar="name:=value", help="Any setting or scenario key. It wins")
    add("--out", metavar="DIR", help="Default: a new folder under runs/")
    add("--runs", metavar="K", help="Runs of each case")
    add("--episodes", metavar="M", help="Most episodes in a run")
    add("--steps", metavar="N", help="Steps in an episode")
    add("--seed", metavar="S", help="Each run's seed is derived from this. Default: 0")
    add("--jobs", type=int, metavar="J", help="Local processes. Default: one for each core, up to 16")
    add("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead")
    add("--overwrite", action="store_true", help="Start afresh in a folder that holds files")


def run(arguments: argparse.Namespace) -> int:
    overrides = parse_assignments(arguments.settings)
    for name in _OPTIONS:
        if (value := getattr(arguments, name)) is not None and overrides.setdefault(name, value) != value:
            raise HmpcError(f"--{name} {value} and {name}:={overrides[name]} disagree. Keep one.")
    scenario = load_scenario(arguments.scenario, overrides)
    console = Console(markup=False, highlight=False, emoji=False)
    out = user_path(arguments.out) if arguments.out else dated_folder("experiment")
    display = _Display(console, scenario)
    try:
        results = run_experiment(scenario, out, arguments.jobs, arguments.scheduler, arguments.overwrite, display)
    except KeyboardInterrupt:
        display.say(f"The finished runs are kept. To resume, repeat the command with --out {out} and no --overwrite.")
        raise
    finally:
        display.bar.stop()
    console.print(_summary(results))
    for result in results:
        for number, learned in result.learned[:1]:  # the report has every run's
            display.say(f"{result.case.label}, run {number}, learned: {learned}.")
    failures = [(result.case.label, number, run) for result in results for number, run in result.failures]
    for label, number, failed in failures:
        display.say(f"{label}, run {number}, {failed.status}: {failed.reason}.")
    display.say(f"Wrote {', '.join(_write_pictures(out, scenario, results))}, errors.csv and models/ in {out}")
    return int(any(failed.status == "crashed" for *_, failed in failures))


class _Display(Progress):
    """A bar of episodes on a terminal, and everywhere a line for each run."""

    def __init__(self, console: Console, scenario: Scenario) -> None:
        columns = bars.BarColumn(), bars.MofNCompleteColumn(), "episodes", bars.TimeRemainingColumn()
        self.bar = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._console, self._scenario = console, scenario
        self._task, self._ended = self.bar.add_task(""), 0
        self._episodes: Counter[tuple[int, int]] = Counter()

    def say(self, line: str) -> None:
        self._console.print(Text(one_line(line)), soft_wrap=True)

    def begin(self, jobs: list[Job], kept: int) -> None:
        resuming = f" Resuming: {kept} already done." if kept else ""
        self.say(f"{self._scenario.name}: {len(self._scenario.cases)} case(s), {len(jobs) + kept} run(s).{resuming}")
        self._ended = kept
        self.bar.update(self._task, total=sum(job.case.procedure.episodes for job in jobs))
        self.bar.start()

    def episode_ended(self, job: Job) -> None:
        self._episodes[job.case_index, job.number] += 1
        self.bar.advance(self._task)

    def run_ended(self, job: Job, run: Run) -> None:
        self._ended += 1
        self.bar.advance(self._task, job.case.procedure.episodes - self._episodes[job.case_index, job.number])
        outcome = run.reason or f"it ended {run.errors[-1][-1]:.3g} m from the target"
        count = f"[{self._ended}/{self._scenario.total_runs}]"
        self.say(f"{count} {job.case.label}, run {job.number}, {run.status}: {outcome}")


def _summary(results: list[CaseResult]) -> Table:
    rows, table = [result.summary() for result in results], Table(box=None, pad_edge=False)
    for heading in rows[0]:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row.values()))
    return table


def _write_pictures(out: Path, scenario: Scenario, results: list[CaseResult]) -> list[str]:
    from hmpc_ros.views.experiment_report import write_animation, write_experiment_report  # matplotlib is slow

    write_experiment_report(out / "report.html", scenario, results)
    if scenario.animate and write_animation(out / "animation.gif", scenario.description[:75], results):
        return ["report.html", "animation.gif"]
    return ["report.html"]
