"""One run of a case: episode after episode, each from the same start, with what was learned before."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.experiments.scenario import Case, Procedure
from hmpc_ros.learning.batch.episodic import EpisodicLearner
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.wording import describe
from hmpc_ros.sensing.defects import MAX_VALUE
from hmpc_ros.settings.vehicle import network_inputs
from hmpc_ros.simulation.closed_loop import ClosedLoop, Flight

Status = Literal["finished", "converged", "diverged", "crashed"]
_RUNAWAY = 50.0  # m further from the target than at the start
_EXPLORED_SHARE = 0.25  # of an episode
_PICTURED_STEPS = 400


@dataclass
class Run:
    """What came of one run. It is plain data, so it can be saved as JSON."""

    status: Status = "finished"
    reason: str = ""
    errors: list[list[float]] = field(default_factory=list)  # m from the target, for each episode and step
    # For the first and the last episode of run 1: rows of (time, setpoint, state), thinned for a picture.
    paths: list[list[list[float]]] = field(default_factory=list)
    learned: str = ""  # a sparse residual, in words


def run_seed(seed: int, run: int, episode: int = 0) -> int:
    """Independent for each run and episode, and the same in every case, so that cases meet the same luck."""
    return int(np.random.SeedSequence([seed, run, episode]).generate_state(1)[0])


def fly_episodes(case: Case, number: int) -> Iterator[tuple[Run, Model]]:
    """Yields the run so far, and the model that it has learned, after each episode."""
    procedure, seed, run = case.procedure, case.settings.seed, Run()
    settings = case.settings.model_copy(update={"seed": run_seed(seed, number)})
    if procedure.learning == "episodic":  # an episode is flown with its model alone
        settings = settings.model_copy(update={"learner": settings.learner.model_copy(update={"gusts": False})})
    loop = ClosedLoop(settings)
    if procedure.learning == "episodic":
        model = loop.learner.admitted_model()
        inputs = network_inputs(settings, model)
        loop.learner = EpisodicLearner(model, settings.residual, inputs, settings.learner, settings.seed)
    for episode in range(1, procedure.episodes + 1):
        loop.restart(run_seed(seed, number, episode))
        loop.exploration = _exploration(loop, procedure, np.random.default_rng([settings.seed, episode]))
        with np.errstate(all="ignore"):  # a flight that blows up is reported below
            flight = loop.run(procedure.steps * loop.period)
            _record(run, flight, case, with_path=number == 1)
        if run.status == "finished":
            _learn(loop)
            _judge(run, procedure)
        run.learned = describe(loop.learner.admitted_model()) if settings.residual == "sparse" else ""
        yield run, loop.learner.admitted_model()
        if run.status != "finished":
            return


def _exploration(
    loop: ClosedLoop, procedure: Procedure, random: np.random.Generator
) -> Callable[[float], Array] | None:
    low, high = loop.plant.system.limits
    deviation, end = procedure.exploration * (high - low), _EXPLORED_SHARE * procedure.steps * loop.period
    return (lambda time: random.normal(0, deviation * max(1 - time / end, 0))) if procedure.exploration else None


def _learn(loop: ClosedLoop) -> None:
    if isinstance(loop.learner, EpisodicLearner):
        loop.learner.finish_episode()
    else:
        loop.learner.reset(loop.learner.admitted_model())


def _record(run: Run, flight: Flight, case: Case, with_path: bool) -> None:
    system, setpoints = flight.model.system, flight.setpoints
    if case.settings.reference == "goal":  # even if the supervisor has given up on it, and is landing
        setpoints = np.broadcast_to(system.locate(system.rest_state(case.settings.goal)), setpoints.shape)
    errors = np.linalg.norm(flight.positions - setpoints, axis=1)
    sound = (np.abs(flight.states) < MAX_VALUE).all(axis=1) & np.isfinite(errors)
    steps = len(sound) if sound.all() else int(sound.argmin())
    run.errors.append(errors[:steps].tolist())
    if with_path:
        rows = np.column_stack([flight.times, setpoints, flight.states])[: steps : steps // _PICTURED_STEPS + 1]
        run.paths[1:] = [rows.tolist()]
    if not sound.all():
        run.status, run.reason = "diverged", f"the state blew up at step {steps + 1} of episode {len(run.errors)}"


def _judge(run: Run, procedure: Procedure) -> None:
    """An early episode may run away, since that is what learning is for. The last one may not."""
    *earlier, last = run.errors
    change = abs(np.mean(last) - np.mean(earlier[-1])) if earlier else np.inf
    if last[-1] > last[0] + _RUNAWAY:
        if len(run.errors) == procedure.episodes:
            run.status, run.reason = "diverged", f"its last episode ended {last[-1]:.0f} m from the target"
    elif change < procedure.threshold:
        run.status, run.reason = "converged", f"the mean error changed by {change:.2g} m in episode {len(run.errors)}"
