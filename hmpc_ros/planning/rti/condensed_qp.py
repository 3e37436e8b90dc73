"""The QP of one iteration, with the states eliminated. Where limits bind, the DAQP that CasADi bundles solves it."""

from contextlib import suppress

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.rti.expressions import MAX_CHANGE


class CondensedQp:
    def __init__(self, problem: Problem) -> None:
        horizon, width = problem.settings.horizon, len(problem.system.controls)
        self._low, self._high = (np.tile(limit, (horizon, 1)) for limit in problem.system.limits)
        size, unknowns = horizon * width, width + problem.system.state_size
        # For each node, as linear functions of (all du, 1): its (du, dx, 1), then the cost's slope along the next
        # node's (du, dx). Side by side, they make each step of the two recursions a single product.
        work = np.zeros((horizon + 2, 2 * unknowns + 1, size + 1))
        self._response, self._slopes = work[1:, : unknowns + 1], work[:-2, unknowns + 1 :][:, :width]
        self._response[:-1, :width, :-1] = np.eye(size).reshape(horizon, width, size)
        self._response[:, -1, -1] = 1
        self._dynamics = np.zeros((horizon, unknowns - width, unknowns + 1))
        self._pulls = np.zeros((horizon + 1, unknowns, 2 * unknowns + 1))  # rows of (cost, 0, transposed dynamics)
        self._products = [
            *zip(self._dynamics, self._response, self._response[1:, width:-1], strict=False),
            *zip(self._pulls[::-1], work[:0:-1], work[-2::-1, unknowns + 1 :], strict=True),
        ]

        shapes = {"h": ca.Sparsity.dense(size, size), "a": ca.Sparsity(0, size)}
        self._solver = ca.conic("condensed", "daqp", shapes, {"error_on_fail": False})
        self._buffers, self._solve = self._solver.buffer()
        self._given = {"h": np.zeros((size, size)), **{name: np.zeros(size) for name in ("g", "lbx", "ubx")}}
        for name, array in self._given.items():
            self._buffers.set_arg(self._solver.index_in(name), array.data)
        self._solution = np.ones(size + 1)
        self._buffers.set_res(self._solver.index_out("x"), self._solution[:-1].data)
        self._limited = False  # whether a limit bound in the last QP

    def step(self, dynamics: Array, cost: Array, states: Array, controls: Array) -> bool:
        """Add the QP's solution to the plan, whose first state stays. Returns whether the plan is sane.

        With w = (du, dx, 1): the next dx is `dynamics[k] @ w`, and a node costs `w @ cost[k] @ w`.
        """
        total = self._condensed(dynamics, cost)
        hessian, gradient = total[:, :-1], total[:, -1]
        solved = not self._limited and self._solve_freely(hessian, gradient, controls)
        if not (solved or self._solve_within_limits(hessian, gradient, controls)):
            return False
        change = self._response @ self._solution
        states += change[:, controls.shape[1] : -1]
        controls += change[:-1, : controls.shape[1]]
        if not solved:
            self._limited = bool(((controls < self._low + 1e-9) | (controls > self._high - 1e-9)).any())
            np.clip(controls, self._low, self._high, out=controls)
        return bool(np.abs(change).max() < MAX_CHANGE)

    def _condensed(self, dynamics: Array, cost: Array) -> Array:
        """Rows of (Hessian, gradient), by a forward recursion and a backward one."""
        self._dynamics[:] = dynamics
        self._pulls[:, :, : cost.shape[2]] = cost[:, :-1]
        self._pulls[:-1, :, -dynamics.shape[1] :] = dynamics[:, :, :-1].transpose(0, 2, 1)
        for left, right, product in self._products:
            left.dot(right, product)
        return self._slopes.reshape(-1, self._solution.size)

    def _solve_freely(self, hessian: Array, gradient: Array, controls: Array) -> bool:
        """Whether the solution without limits, which is much cheaper, happens to keep them."""
        with suppress(np.linalg.LinAlgError):
            self._solution[:-1] = change = np.linalg.solve(hessian, -gradient)
            moved = controls + change.reshape(controls.shape)
            return bool(((self._low <= moved) & (moved <= self._high)).all())
        return False

    def _solve_within_limits(self, hessian: Array, gradient: Array, controls: Array) -> bool:
        given = self._given
        given["h"][:], given["g"][:] = hessian, gradient
        given["lbx"][:], given["ubx"][:] = (self._low - controls).ravel(), (self._high - controls).ravel()
        self._solution[:-1] = np.nan
        if all(np.isfinite(array).all() for array in given.values()):
            self._solve()
            return bool(self._buffers.stats()["success"])
        return False
