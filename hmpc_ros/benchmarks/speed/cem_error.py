"""How CEM's closed-loop error falls as it is given more samples.

No planner can beat the optimum of the cost, so beside the error stands the distance from a converged planner's flight.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.speed.cem import cem_problem
from hmpc_ros.benchmarks.speed.problem import TimedFlight, benchmark_problem, random_network
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.registry import make_planner

_CONVERGED = 30  # Gauss-Newton iterations for each state


class CemErrorRow(NamedTuple):
    samples: int
    rms_m: float  # from the reference, as a mean over the seeds
    converged_rms_m: float
    departure_m: float  # RMS from the converged flight, as a mean over the seeds
    worst_departure_m: float  # of any seed


def cem_errors(samples: Sequence[int], steps: int, seeds: Sequence[int]) -> list[CemErrorRow]:
    problem = benchmark_problem()
    flight = TimedFlight(problem, random_network(problem), steps)
    settings = problem.settings.model_copy(update={"iterations": _CONVERGED})
    converged, best = _flown(flight, make_planner("casadi", replace(problem, settings=settings)))
    rows = []
    for count in samples:
        sampled = cem_problem(count, problem.settings.horizon)
        errors, paths = zip(*(_flown(flight, make_planner("cem", sampled, seed)) for seed in seeds), strict=True)
        departures = np.sqrt(np.square(np.array(paths) - best).sum(2).mean(1))
        rows.append(CemErrorRow(count, float(np.mean(errors)), converged, departures.mean(), departures.max()))
    return rows


def _flown(flight: TimedFlight, planner: Planner) -> tuple[float, Array]:
    """The RMS error, and the positions."""
    positions: list[Array] = []
    return flight.fly(planner, lambda plan: positions.append(plan.states[0, :3].copy())).rms, np.array(positions)
