"""Flies runs in a process of its own, with one thread.

So the numbers are the same wherever a run is started from, and a run that crashes takes no other with it.

The libraries' process pools do not fit. That of concurrent.futures breaks in a script without a `__main__` guard.
That of loky 3.7 cannot start inside a Dask worker, and outlives a parent that is killed. A process is used again
because its imports take 0.7 s of CPU time.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from hmpc_ros.experiments.episodes import Run, fly_episodes
from hmpc_ros.experiments.scenario import Case
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.registry import system_class
from hmpc_ros.threads import ONE_THREAD


class Job(NamedTuple):
    case_index: int
    case: Case
    number: int  # of the run, from 1


class Worker:
    """The process starts with the first job, and again after a crash. Pickles pass only through its own pipes."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def fly(self, job: Job, on_episode: Callable[[], None] = lambda: None) -> tuple[Run, Model | None]:
        run, model = Run(), None
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            system_class(job.case.settings.system)  # its module is needed to unpickle the model
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            while not self._closed and (message := pickle.load(process.stdout)) is not None:
                if isinstance(message, str):
                    run.status, run.reason = "crashed", message
                    break
                run, model = message
                on_episode()
        except (EOFError, OSError, pickle.UnpicklingError):
            run.status, run.reason = "crashed", f"its process died, with exit code {self._end()}"
        return run, model

    def interrupt(self) -> None:
        """Make `fly` return, from another thread."""
        self._closed = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        self.interrupt()
        self._end()

    def _end(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(OSError), process:  # closes the pipes, and waits
            pass
        return process.wait()

    @staticmethod
    def _start() -> "subprocess.Popen[bytes]":
        path = os.pathsep.join([*filter(None, sys.path), str(Path(__file__).parents[2])])
        return subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )


def fly_once(job: Job) -> tuple[Run, Model | None]:
    with closing(Worker()) as worker:
        return worker.fly(job)


def serve() -> None:
    """The child's side. If the parent is killed, this ends with the episode that it is flying."""
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # a user's system may print

        def answer(message: object) -> None:
            answers.write(pickle.dumps(message))
            answers.flush()

        while job := pickle.load(sys.stdin.buffer):
            try:
                for progress in fly_episodes(job.case, job.number):
                    answer(progress)
                answer(None)
            except Exception as error:  # a user's system may raise anything
                answer(" ".join(f"{type(error).__name__}: {error}".split())[:300])
