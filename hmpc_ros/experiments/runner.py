"""Runs a scenario: every run of every case that its folder does not hold yet."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from hmpc_ros.errors import HmpcError
from hmpc_ros.experiments.episodes import Run
from hmpc_ros.experiments.folder import opened, save_run, saved_run
from hmpc_ros.experiments.pools import connect, on_cluster, on_cores
from hmpc_ros.experiments.results import CaseResult, write_tables
from hmpc_ros.experiments.scenario import Scenario
from hmpc_ros.experiments.worker import Job

MAX_JOBS = 256
_DEFAULT_MAX_JOBS = 16  # each process takes some 400 MB once it has trained a network


class Progress:
    """What an experiment tells whoever is watching. By default, nobody is."""

    def begin(self, jobs: list[Job], kept: int) -> None:
        """These are to be flown, and `kept` others were found in the folder."""

    def episode_ended(self, job: Job) -> None:
        """Called from another thread, and not for runs on a cluster."""

    def run_ended(self, job: Job, run: Run) -> None:
        """It is safe in the folder by now, unless it crashed."""


def run_experiment(
    scenario: Scenario,
    out: str | Path,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[CaseResult]:
    """Write the tables and the models to `out`, and return a result for each case.

    Runs go to `jobs` local processes, or to the Dask cluster at `scheduler`. The numbers are the same either way.
    """
    if jobs is not None and (scheduler or not 1 <= jobs <= MAX_JOBS):
        raise HmpcError(f"--jobs takes 1 to {MAX_JOBS} local processes. Leave it out with --scheduler.")
    progress, cases = progress or Progress(), list(enumerate(scenario.cases))
    every = [Job(index, case, number + 1) for index, case in cases for number in range(case.procedure.runs)]
    with ExitStack() as stack:
        client = scheduler and stack.enter_context(closing(connect(scheduler)))
        folder = stack.enter_context(opened(out, scenario, overwrite))
        runs = {(job.case_index, job.number): run for job in every if (run := saved_run(folder, job))}
        left = [job for job in every if (job.case_index, job.number) not in runs]
        progress.begin(left, len(runs))
        ended = on_cluster(left, client) if client else on_cores(left, jobs or _cores(), progress.episode_ended)
        for job, run, model in stack.enter_context(closing(ended)):
            if run.status != "crashed" and model is not None:  # a crash may be bad luck, so resuming tries again
                save_run(folder, job, run, model)
            runs[job.case_index, job.number] = run
            progress.run_ended(job, run)
        results = [CaseResult(case, tuple(runs[i, n + 1] for n in range(case.procedure.runs))) for i, case in cases]
        write_tables(folder, results)
    return results


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _DEFAULT_MAX_JOBS)
