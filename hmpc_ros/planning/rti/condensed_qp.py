"""The QP of one iteration, with the states eliminated. Where limits bind, the DAQP that CasADi bundles solves it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.rti.cuts import Cut, Cutter
from hmpc_ros.planning.rti.expressions import MAX_CHANGE
from hmpc_ros.planning.rti.step_length import StepLength, quaternion_at

_CUTS_AT_ONCE = 32  # DAQP has fixed sizes, so there is a solver for each multiple of this
_SLACK_CURVATURE = 1e-4  # of the price, for a slack of the limit's scale. DAQP needs some.


class _Daqp:
    """Fill `given`, call `solve`, read `found`."""

    def __init__(self, size: int, rows: int) -> None:
        shapes = {"h": ca.Sparsity.dense(size, size), "a": ca.Sparsity.dense(rows, size)}
        self._solver = solver = ca.conic("condensed", "daqp", shapes, {"error_on_fail": False})
        self._buffers, self._solve = solver.buffer()
        self.given = {
            name: np.zeros(solver.size_in(name)[::-1]) for name in ("h", "g", "a", "lbx", "ubx", "lba", "uba")
        }
        self.found = {name: np.zeros(solver.numel_out(name)) for name in ("x", "lam_a")}
        for arrays, bind, index in (
            (self.given, self._buffers.set_arg, solver.index_in),
            (self.found, self._buffers.set_res, solver.index_out),
        ):
            for name, array in arrays.items():
                if array.size:
                    bind(index(name), array.data)

    def solve(self) -> bool:
        if not all(np.isfinite(self.given[name]).all() for name in ("h", "g", "a", "uba")):
            return False
        self._solve()
        return bool(self._buffers.stats()["success"])


class CondensedQp:
    def __init__(self, problem: Problem) -> None:
        from scipy.linalg.lapack import dposv  # it takes 0.3 s to import, which the compiled planner must not spend

        horizon, width = problem.settings.horizon, len(problem.system.controls)
        self._low, self._high = (np.tile(limit, (horizon, 1)) for limit in problem.system.limits)
        size, unknowns = horizon * width, width + problem.system.state_size
        self._response = np.zeros((horizon + 1, unknowns + 1, size + 1))  # each node's w, from (all du, 1)
        self._response[:-1, :width, :-1] = np.eye(size).reshape(horizon, width, size)
        self._response[:, -1, -1] = 1
        steps = np.zeros(
            (horizon, unknowns + 1, unknowns + 1)
        )  # the next node's w from this one's, with its du at zero
        steps[:, -1, -1], self._dynamics = 1, steps[:, width:-1]
        self._to_go = np.zeros((horizon + 1, unknowns, unknowns + 1))  # each node's cost, with that of all later ones
        weighted, later = np.zeros(self._dynamics.shape[1:]), np.zeros(steps.shape[1:])
        self._recursions: list[tuple[Callable[[Array, Array], object], Array, Array]] = []
        for k, dynamics in enumerate(self._dynamics):
            self._recursions.append((dynamics.dot, self._response[k], self._response[k + 1, width:-1]))
        for k in reversed(range(horizon)):
            self._recursions += [
                (self._to_go[k + 1, width:].dot, steps[k], weighted),
                (self._dynamics[k].T.dot, weighted, later),
                (partial(np.add, self._to_go[k]), later[:-1], self._to_go[k]),
            ]
        self._width, self._solve_definite = width, dposv

        self.step_length = StepLength(self._high[0] - self._low[0])
        self._quaternion = quaternion_at(problem.system)
        self._solvers: dict[int, _Daqp] = {}
        self._solution = np.ones(size + 1)
        self._limited = False  # whether a control was at a limit in the last QP

    def step(self, dynamics: Array, cost: Array, states: Array, controls: Array, cutter: Cutter) -> bool:
        """Add the QP's solution to the plan, whose first state stays. Returns whether the plan is sane.

        With w = (du, dx, 1): the next dx is `dynamics[k] @ w`, and a node costs `w @ cost[k] @ w`.
        """
        total = self._condensed(dynamics, cost)
        hessian, gradient = total[:, :-1], total[:, -1]
        solved = not self._limited and self._solve_freely(hessian, gradient, controls)
        multipliers = np.zeros(0) if solved else self._solve_within_limits(total, controls, [])
        while multipliers is not None and cutter.cut(change := self._response @ self._solution):
            solved, multipliers = False, self._solve_within_limits(total, controls, cutter.cuts)
        if multipliers is None:
            return False
        cutter.keep(multipliers)
        is_sane = bool(np.abs(change).max() < MAX_CHANGE)
        is_bound = bool(cutter.cuts and (multipliers > 0).any())
        change *= self.step_length.share(change[:-1, : controls.shape[1]], is_bound)
        states += change[:, controls.shape[1] : -1]
        controls += change[:-1, : controls.shape[1]]
        if is_bound and self._quaternion >= 0:
            quaternions = states[:, self._quaternion : self._quaternion + 4]
            quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
        if not solved:
            self._limited = bool(((controls < self._low + 1e-9) | (controls > self._high - 1e-9)).any())
            np.clip(controls, self._low, self._high, out=controls)
        return is_sane

    def largest_move(self) -> float:
        """Of any control in the last solution, as a share of its range."""
        return float(np.max(np.abs(self._solution[:-1]) / np.maximum(self._high - self._low, 1e-6).ravel()))

    def _condensed(self, dynamics: Array, cost: Array) -> Array:
        """Rows of (Hessian, gradient), by a forward recursion and a backward one. Only the lower triangle counts."""
        self._dynamics[:], self._to_go[:] = dynamics, cost[:, :-1]
        for operation, operand, result in self._recursions:
            operation(operand, result)
        return (self._to_go[:-1, : self._width] @ self._response[:-1]).reshape(-1, self._solution.size)

    def _solve_freely(self, hessian: Array, gradient: Array, controls: Array) -> bool:
        """Whether the solution without limits, which is much cheaper, happens to keep them."""
        with suppress(np.linalg.LinAlgError):
            _, change, is_indefinite = self._solve_definite(hessian.T, -gradient)
            if is_indefinite:  # by rounding
                change = np.linalg.solve(_symmetric(hessian), -gradient)
            self._solution[:-1], moved = change, controls + change.reshape(controls.shape)
            return bool(((self._low <= moved) & (moved <= self._high)).all())
        return False

    def _solve_within_limits(self, total: Array, controls: Array, cuts: list[Cut]) -> Array | None:
        """Each cut has a slack, in units of its scale. Returns the cuts' multipliers, or None on failure."""
        size, count = controls.size, len(cuts)
        rows = -(-count // _CUTS_AT_ONCE) * _CUTS_AT_ONCE
        daqp = self._solvers.get(rows) or self._solvers.setdefault(rows, _Daqp(size + rows, rows))
        given, slacks = daqp.given, np.arange(size, size + rows)
        prices, scales, slopes = np.ones(rows), np.ones(rows), np.zeros((rows, size + 1))
        for i, cut in enumerate(cuts):
            prices[i], scales[i] = cut.price * cut.scale / 2, cut.scale  # the QP's cost is half the problem's
            slopes[i] = cut.slope @ self._response[cut.node] / cut.scale
        given["h"][:size, :size], given["h"][slacks, slacks] = _symmetric(total[:, :-1]), _SLACK_CURVATURE * prices
        given["g"][0, :size], given["g"][0, size:] = total[:, -1], prices
        given["lbx"][0, :size], given["ubx"][0, :size] = (self._low - controls).ravel(), (self._high - controls).ravel()
        given["a"][:size], given["a"][slacks, slacks - size] = slopes[:, :-1].T, -1
        given["ubx"][0, size:], given["lba"][:], given["uba"][:] = np.inf, -np.inf, -slopes[:, -1]
        if not daqp.solve():
            return None
        self._solution[:-1] = daqp.found["x"][:size]
        return (daqp.found["lam_a"] / scales)[:count]


def _symmetric(lower: Array) -> Array:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
