"""`hmpc bench identify`: pendulums, other systems beside PySINDy, yeast glycolysis, and poor logs."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain, takewhile
from pathlib import Path

import numpy as np

from hmpc_ros.benchmarks.discovery import first_order, pendulums, poor_logs, systems
from hmpc_ros.benchmarks.discovery.systems import CASES, SEEDS, Trial
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table

POOR_SEEDS = range(3000, 3300)  # for reporting. Develop on others
_MOSTLY = 0.9  # of the seeds must pass, for a noise to be tolerated


def run(out: Path, quick: bool) -> None:
    pendulums.run(out, quick)
    compare_systems(out, quick)
    if not quick:
        print(f"Yeast glycolysis, without noise: {yeast_equations(SEEDS[0])} of 7 equations have the true terms.")
    judge_poor_logs(out, quick)


def compare_systems(out: Path, quick: bool) -> None:
    """Writes identify_systems.csv."""
    tasks = [
        (name, noise) for name, case in CASES.items() for noise in ([case.noise] if quick else systems.noises(name))
    ]
    each = partial(_trials, seeds=(0,) if quick else SEEDS, with_peer=not quick and bool(find_spec("pysindy")))
    trials = list(chain(*in_parallel(each, tasks, "Identifying other systems")))
    write_table(out / "identify_systems.csv", trials)
    groups = dict.fromkeys((trial.system, trial.method) for trial in trials)
    rows = [_summary([trial for trial in trials if trial[:2] == group]) for group in groups]
    headings = ("system", "method", "noise", "passed", "judged, median", "rates' error", "CPU s", "noise tolerated")
    print_table("Other systems", rows, headings, ".3g")


def yeast_equations(seed: int) -> int:
    problem = first_order.glycolysis(seed, 0.0)
    equations, _ = systems.ours(problem.recording)
    return sum(error < 0.02 for error in problem.term_errors(equations)) if equations else 0


def judge_poor_logs(out: Path, quick: bool) -> None:
    """Writes identify_poor.csv."""
    outcomes = in_parallel(poor_logs.outcome, range(10) if quick else POOR_SEEDS, "Identifying poor logs")
    write_table(out / "identify_poor.csv", outcomes)
    rows = []
    for verdict in ("refused", "warned", "silent"):
        own = [each for each in outcomes if each.verdict == verdict]
        wrong = (sum(getattr(each, run) > poor_logs.SURPRISE for each in own) for run in ("alike", "lively"))
        rows.append([verdict, len(own), *wrong])
    title = f"Poor logs, and the models that err by over {poor_logs.SURPRISE:g} times their stated error"
    print_table(title, rows, ("verdict", "logs", "on a run like the log", "on a lively run"))


def _trials(task: tuple[str, float], seeds: Sequence[int], with_peer: bool) -> list[Trial]:
    return systems.trials(*task, seeds, with_peer)


def _summary(trials: Sequence[Trial]) -> list[object]:
    """Of one method on one system. The noise tolerated is the highest before the first that is not."""
    levels = {
        noise: [each for each in trials if each.noise == noise] for noise in sorted({each.noise for each in trials})
    }
    tolerated = list(takewhile(lambda noise: np.mean([each.passed for each in levels[noise]]) >= _MOSTLY, levels))
    stated = levels[CASES[trials[0].system].noise]
    medians = np.median([each[-3:] for each in stated], axis=0).tolist()
    passed = f"{sum(each.passed for each in stated)} of {len(stated)}"
    return [*stated[0][:3], passed, *medians, max(tolerated, default=0.0) if len(levels) > 1 else ""]
