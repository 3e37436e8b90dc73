"""Planners by name."""

from typing import Literal

from hmpc_ros.control.compiler import KernelUnavailable
from hmpc_ros.control.planner import Planner
from hmpc_ros.control.problem import Problem
from hmpc_ros.control.rti import CompiledRti
from hmpc_ros.control.rti_numpy import NumpyRti

PlannerName = Literal["casadi", "ipopt", "cem"]


def make_planner(name: PlannerName, problem: Problem, seed: int = 0) -> Planner:
    """The compiled form where that can be had. Otherwise the planner's `slow_path` says why not."""
    try:
        return CompiledRti(problem)
    except KernelUnavailable as reason:
        return NumpyRti(problem, str(reason))
