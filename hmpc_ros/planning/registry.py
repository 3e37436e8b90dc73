"""Planners by name."""

from typing import Literal

from hmpc_ros.planning.cem.compiled import CompiledCem
from hmpc_ros.planning.cem.interpreted import NumpyCem
from hmpc_ros.planning.cem.rollouts import ArrayRollouts
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.ipopt.planner import Ipopt
from hmpc_ros.planning.native.compiler import KernelUnavailable
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.rti.compiled import CompiledRti
from hmpc_ros.planning.rti.interpreted import NumpyRti

PlannerName = Literal["casadi", "ipopt", "cem"]


def make_planner(name: PlannerName, problem: Problem, seed: int = 0) -> Planner:
    """The compiled form where that can be had. Otherwise the planner's `slow_path` says why not."""
    if name == "ipopt":
        return Ipopt(problem)
    try:
        return CompiledCem(problem, seed) if name == "cem" else CompiledRti(problem)
    except KernelUnavailable as reason:
        if name != "cem":
            return NumpyRti(problem, str(reason))
        planner = NumpyCem(ArrayRollouts(problem), seed)
        planner.slow_path = f"The planner is on its slow path, about 100 times slower, because {reason}."
        return planner
