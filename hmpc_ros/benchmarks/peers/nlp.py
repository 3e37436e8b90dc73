"""The benchmark problem as a nonlinear program, for the IPOPT and the fatrop that CasADi bundles."""

from collections.abc import Sequence
from typing import Any, Literal

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.peers.base import TOLERANCE, Peer, compiled, shifted
from hmpc_ros.learning.online.checkpoints import copied
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.ipopt.planner import BANDED
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.goals import SETPOINT_SIZE

# A warm start only pays if the solver neither pushes it off the limits nor restarts its barrier.
_WARM = {"mu_init": 1e-5, "tol": TOLERANCE, "print_level": 0, "max_iter": 100}
WARM_IPOPT = {
    **_WARM,
    "sb": "yes",
    "warm_start_init_point": "yes",
    "warm_start_bound_push": 1e-6,
    "warm_start_mult_bound_push": 1e-6,
    **BANDED,
}
NO_EXTRAS = dict.fromkeys(["print_time", "calc_f", "calc_g", "calc_lam_x", "calc_lam_p"], False)
_OPTIONS: dict[str, dict[str, Any]] = {
    "ipopt": {"ipopt": WARM_IPOPT},
    "fatrop": {"fatrop": _WARM, "structure_detection": "auto"},
}


class NlpPeer(Peer):
    """Multiple shooting. The unknowns are ordered x₀, u₀, x₁, …, as fatrop needs.

    Derivatives are taken and compiled for one interval, then mapped along the horizon. Left to differentiate the whole
    program, CasADi compiles for minutes and runs ten times slower.
    """

    def __init__(
        self, problem: Problem, sizes: Sequence[int], solver: Literal["ipopt", "fatrop"], exact_hessian: bool
    ) -> None:
        super().__init__(problem, sizes)
        program, derivatives = self._program(exact_hessian, for_fatrop=solver == "fatrop")
        options = {**NO_EXTRAS, "equality": [True] * program["g"].numel(), **_OPTIONS[solver], "cache": derivatives}
        self._make_solver = lambda **changes: ca.nlpsol(
            solver, solver, program, options | {solver: options[solver] | changes}
        )
        self._solver = self._make_solver()
        free = np.full(self.states.shape, np.inf)
        low, high = (np.broadcast_to(limit, self.controls.shape) for limit in problem.system.limits)
        self._low, self._high = _interleaved(-free, low), _interleaved(free, high)
        self._multipliers: dict[str, Array] = {}

    def with_options(self, **changes: object) -> "NlpPeer":
        """The same compiled functions, under other options of the solver."""
        other = copied(self)
        other._solver = self._make_solver(**changes)
        return other

    def _program(self, exact_hessian: bool, for_fatrop: bool) -> tuple[dict[str, ca.MX], dict[str, ca.Function]]:
        (horizon, width), size = self.controls.shape, self.states.shape[1]
        unknowns = ca.MX.sym("unknowns", horizon * (size + width) + size)
        points, end = ca.reshape(unknowns[:-size], size + width, horizon), unknowns[-size:]
        setpoints = ca.MX.sym("setpoints", SETPOINT_SIZE, horizon + 1)
        weights = ca.MX.sym("weights", self._weights.size)
        given, reached = ca.vertcat(ca.vec(setpoints), weights), ca.vec(ca.horzcat(points[:size, 1:], end))
        errors = ca.vertcat(
            ca.vec(self._stage_errors.map(horizon)(points[:size, :], points[size:, :], setpoints[:, :-1])),
            self._end_errors(end, setpoints[:, -1]),
        )
        cost, scale, multipliers = ca.sumsqr(errors), ca.MX.sym("scale"), ca.MX.sym("multipliers", reached.shape)
        # The errors are linear, so their slope is a constant.
        slope, reached_slope = ca.Function(
            "slopes", [unknowns, given], [ca.jacobian(part, unknowns) for part in (errors, reached)]
        )(0, 0)
        step, linearised, curvature = self._interval_functions(exact_hessian)

        predicted, blocks = linearised(points, weights)
        jacobian = reached_slope - ca.horzcat(_block_diagonal(blocks, horizon), ca.MX(horizon * size, size))
        hessian = scale * (2 * slope.T @ slope)
        if curvature:
            blocks = curvature(points, weights, ca.reshape(multipliers, size, horizon))
            hessian -= ca.diagcat(_block_diagonal(blocks, horizon), ca.MX(size, size))
        second_order = [ca.triu(hessian)]
        if for_fatrop:  # it takes the Lagrangian's gradient from the same call
            second_order = [2 * scale * slope.T @ errors + jacobian.T @ multipliers, hessian]
        gaps = reached - ca.vec(step(points, weights))
        no_gradients = [ca.MX(*unknowns.shape), ca.MX(*given.shape)]  # fatrop asks this function for values only
        derivatives = (
            ca.Function("nlp_grad", [unknowns, given, scale, multipliers], [cost, gaps, *no_gradients]),
            ca.Function("nlp_jac_g", [unknowns, given], [reached - ca.vec(predicted), jacobian]),
            ca.Function("nlp_hess_l", [unknowns, given, scale, multipliers], second_order),
        )
        program = {"x": unknowns, "p": given, "f": cost, "g": gaps}
        return program, {function.name(): function for function in derivatives}

    def _interval_functions(self, exact_hessian: bool) -> tuple[ca.Function, ca.Function, ca.Function | None]:
        """The next state; the same with its Jacobian; and the Hessian of its product with the multipliers."""
        (horizon, width), size = self.controls.shape, self.states.shape[1]
        point, weights = ca.MX.sym("point", size + width), ca.MX.sym("weights", self._weights.size)
        end, multipliers = self._next_state(point, weights, first_order=True), ca.MX.sym("multipliers", size)

        def mapped(name: str, inputs: list[ca.MX], outputs: list[ca.MX]) -> ca.Function:
            return compiled(ca.Function(name, inputs, outputs))[0].map(f"all_{name}", "serial", horizon, [1], [])

        curvature = None
        if exact_hessian:
            hessian, _ = ca.hessian(ca.dot(multipliers, self._next_state(point, weights, first_order=False)), point)
            curvature = mapped("curvature", [point, weights, multipliers], [hessian])
        linearised = mapped("linearised", [point, weights], [end, ca.jacobian(end, point)])
        return mapped("step", [point, weights], [end]), linearised, curvature

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        size, width = self.states.shape[1], self.controls.shape[1]
        guess = _interleaved(shifted(self.states), shifted(self.controls))
        guess[:size] = self._low[:size] = self._high[:size] = state
        given = np.concatenate([setpoints.ravel(), self._weights])
        multipliers = self._multipliers if elapsed else {}
        found = self._solver(x0=guess, p=given, lbx=self._low, ubx=self._high, lbg=0, ubg=0, **multipliers)
        self._multipliers = {
            "lam_x0": shifted(found["lam_x"].full(), size + width),
            "lam_g0": shifted(found["lam_g"].full(), size),
        }
        nodes = np.append(found["x"].full(), np.zeros(width)).reshape(-1, size + width)
        self.states[:], self.controls[:] = nodes[:, :size], nodes[:-1, size:].clip(*self.problem.system.limits)
        return Outcome.SOLVED if np.isfinite(nodes).all() else Outcome.FAILED


def _interleaved(states: Array, controls: Array) -> Array:
    return np.append(np.hstack([states[:-1], controls]), states[-1])


def _block_diagonal(side_by_side: ca.MX, count: int) -> ca.MX:
    block = side_by_side[:, : side_by_side.size2() // count].sparsity()
    return ca.sparsity_cast(side_by_side, ca.diagcat(*[block] * count))
