"""The flown problem as acados's real-time iteration: the terms, the whole cost, the limits and growing intervals."""

from collections.abc import Sequence
from typing import Any

import casadi as ca
import numpy as np
from acados_template import ACADOS_INFTY

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.peers.acados import SOLVER_OPTIONS, LinearisedAcadosPeer, discretise, least_squares
from hmpc_ros.benchmarks.peers.base import shifted
from hmpc_ros.planning.interface import shift_rows
from hmpc_ros.planning.limits.packed import PackedLimits
from hmpc_ros.planning.native.kernel_walls import quickest_walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model, numeric_features

# The fastest of those tried: ERK or a generated step, each condensing, soft or hard limits, and a cold start.
_FASTEST = {"integrator_type": "DISCRETE"}


class FlownAcadosPeer(LinearisedAcadosPeer):
    """Our own code linearises the network, and works out the limits' leeways and the floor, outside acados's clock."""

    _name, _options = "flown", SOLVER_OPTIONS | _FASTEST

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        self._options = self._options | {"qp_solver_cond_N": problem.settings.horizon}  # no condensing
        self._limits, self._features = PackedLimits(problem), numeric_features(problem.system, problem.inputs)
        super().__init__(problem, sizes)
        self.walls = quickest_walls(problem, self.surroundings)
        scales = np.sqrt([problem.state_weights, problem.effort_weights])
        self._fixed = np.column_stack([*scales, np.append(problem.intervals, 0.0)])
        self._shifts = np.eye(len(self.states)), np.eye(len(self.controls))
        for shift in self._shifts:
            shift_rows(shift, problem.times, problem.period)

    def _describe_dynamics(self, ocp: Any) -> Any:
        model, problem, limits, (inputs, *_, outputs) = ocp.model, self.problem, self._limits, self._sizes
        model.x, model.u = limits.state, limits.control
        scales, coefficients = ca.SX.sym("scales", 2), ca.SX.sym("coefficients", len(problem.system.term_names))
        offset, slope = ca.SX.sym("offset", outputs), ca.SX.sym("slope", inputs, outputs)
        duration = ca.SX.sym("duration")
        model.p = ca.vertcat(limits.node, scales, duration, coefficients, offset, ca.vec(slope))
        network = offset + slope.T @ problem.features(model.x, model.u)
        model.f_expl_expr = ca.cse(problem.state_rate(model.x, model.u, coefficients, network))
        discretise(model, duration)
        return scales

    def _describe_cost(self, ocp: Any, scales: Any) -> None:
        model, problem = ocp.model, self.problem
        errors = problem.errors(model.x, model.u, model.f_expl_expr[problem.system.velocity_part], self._limits.given)
        # The rows for a dead rotor are zero here, and acados would multiply them all the same.
        of_state, of_effort = (ca.vertcat(*(row for row in ca.vertsplit(part) if not row.is_zero())) for part in errors)
        least_squares(ocp, ca.cse(ca.vertcat(scales[0] * of_state, scales[1] * of_effort)), scales[0] * of_state)
        excess = ca.substitute(self._limits.beyond_limits, problem.tunable, ca.SX(problem.first_numbers))
        for ending in ("", "_e"):
            setattr(model, f"con_h_expr{ending}", excess)
            setattr(ocp.constraints, f"lh{ending}", np.full(excess.numel(), -ACADOS_INFTY))
            setattr(ocp.constraints, f"uh{ending}", np.zeros(excess.numel()))

    def _load(self, model: Model) -> None:
        super()._load(model)
        self._coefficients = np.tile(model.coefficients, (len(self.states), 1))

    def _shift(self, elapsed: float) -> None:
        if elapsed:
            self.states, self.controls = self._shifts[0] @ self.states, self._shifts[1] @ self.controls

    def _parameters(self, setpoints: Array) -> Array:
        nodes = self._limits.values(self.states, self.controls, self._given(setpoints), self._numbers, self.walls)
        midpoints = (self.states + shifted(self.states)) / 2
        (features,) = self._features(midpoints, np.concatenate([self.controls, self.controls[-1:]]))
        return np.concatenate([nodes, self._fixed, self._coefficients, *self._tangent(features)], axis=1)
