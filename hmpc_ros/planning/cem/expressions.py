"""What a rollout evaluates at a node, shared by the compiled planner and its NumPy twin."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.planning.limits.packed import PackedLimits
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.goals import excess


class Part(NamedTuple):
    inputs: dict[str, ca.SX]
    output: ca.SX


class Expressions:
    """A node's `setpoint` is its row of `Penalty.values`, and then of `Planner.pushes`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, system = problem, problem.system
        self.limits = limits = PackedLimits(problem)
        state, control = limits.state, limits.control
        output, acceleration, push = (ca.SX.sym(name, len(system.velocities)) for name in ("out", "rate", "push"))
        self.setpoint = ca.vertcat(limits.node, push)
        coefficients = ca.SX.sym("coefficients", len(system.term_names))
        of_state, of_effort = problem.errors(state, control, acceleration, limits.given, problem.tunable)
        errors = ca.vertcat(limits.prices * excess(limits.excess, 0), of_state), of_effort
        node = {"state": state, "control": control}
        self.features = Part(node, problem.features(state, control))
        self.state_rate = Part(
            node | {"coefficients": coefficients, "output": output},
            problem.state_rate(state, control, coefficients, output),
        )
        self.errors = Part(node | {"acceleration": acceleration, "setpoint": self.setpoint}, ca.vertcat(*errors))
        self.error_counts = [ca.SX(part).numel() for part in errors]
        self.durations = np.append(problem.intervals, 0.0)
        self.node_weights = np.column_stack([problem.state_weights, problem.effort_weights])
        self.error_weights = np.repeat(self.node_weights, self.error_counts, axis=1)  # (horizon + 1, errors)
