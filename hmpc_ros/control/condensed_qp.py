"""The QP of one iteration, with the states eliminated, solved by the DAQP that CasADi bundles."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.problem import Problem
from hmpc_ros.control.rti_parts import MAX_CHANGE


class CondensedQp:
    def __init__(self, problem: Problem) -> None:
        self._low, self._high = problem.system.limits
        horizon, width = problem.settings.horizon, len(self._low)
        size = horizon * width
        # Each node's (du, dx, 1) as a linear function of (all du, 1).
        self._response = np.zeros((horizon + 1, width + problem.system.state_size + 1, size + 1))
        self._response[:-1, :width, :-1] = np.eye(size).reshape(horizon, width, size)
        self._response[:, -1, -1] = 1
        self._next_states = list(self._response[1:, width:-1])

        shapes = {"h": ca.Sparsity.dense(size, size), "a": ca.Sparsity(0, size)}
        self._solver = ca.conic("condensed", "daqp", shapes, {"error_on_fail": False})
        self._buffers, self._solve = self._solver.buffer()
        self._given = {"h": np.zeros((size, size)), **{name: np.zeros(size) for name in ("g", "lbx", "ubx")}}
        for name, array in self._given.items():
            self._buffers.set_arg(self._solver.index_in(name), array.data)
        self._solution = np.ones(size + 1)
        self._buffers.set_res(self._solver.index_out("x"), self._solution[:-1].data)

    def step(self, dynamics: Array, cost: Array, states: Array, controls: Array) -> bool:
        """Add the QP's solution to the plan, whose first state stays. Returns whether the plan is sane.

        With w = (du, dx, 1): the next dx is `dynamics[k] @ w`, and a node costs `w @ cost[k] @ w`.
        """
        response, given = self._response, self._given
        for matrix, current, following in zip(dynamics, response, self._next_states, strict=False):
            np.dot(matrix, current, out=following)
        flat = response.reshape(-1, response.shape[2])
        total = flat.T @ (cost @ response).reshape(flat.shape)
        if not np.isfinite(total).all():
            return False
        given["h"][:], given["g"][:] = total[:-1, :-1], total[-1, :-1]
        given["lbx"][:], given["ubx"][:] = (self._low - controls).ravel(), (self._high - controls).ravel()
        self._solution[:-1] = np.nan
        self._solve()
        change, width = response @ self._solution, controls.shape[1]
        states += change[:, width:-1]
        np.clip(controls + change[:-1, :width], self._low, self._high, out=controls)
        return bool(self._buffers.stats()["success"] and np.abs(change).max() < MAX_CHANGE)
