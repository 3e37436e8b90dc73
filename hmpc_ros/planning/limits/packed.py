"""The limits for a planner that takes each node's data as one vector of parameters: `ipopt` and `cem`."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.instant import GIVEN_SIZE
from hmpc_ros.planning.limits.walls import NORMAL, OFFSET, SCALE, Walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.numeric import Numeric

TIGHTEST = 5  # walls for each node: enough for a corner of the fence and two obstacles


class PackedLimits:
    """`node` is what a node is given, the start, the price of each limit and of the walls, and the tightest walls."""

    def __init__(self, problem: Problem) -> None:
        self._limits = limits = problem.limits
        self.state, self.control, given, start = limits.inputs.values()
        self.prices, walls = ca.SX.sym("prices", len(limits.all) + 1), ca.SX.sym("walls", 4, TIGHTEST)
        self.node = ca.vertcat(given, start, self.prices, ca.vec(walls))
        self.given, self.scales = self.node[:GIVEN_SIZE], np.append(limits.scales, SCALE)
        self.beyond_walls = walls[3, :].T - walls[:3, :].T @ limits.point
        self._point = Numeric([self.state, given, problem.tunable], [limits.point])

    def excesses(self, rounding: float) -> ca.SX:
        """One for each limit. Lengths are rounded off by this share of its scale, for a finite slope at zero."""
        return ca.vertcat(ca.SX(0, 1), *(each.size(rounding) - each.bound for each in self._limits.all))

    def price_table(self, walls: Walls) -> Array:
        return np.column_stack([self._limits.prices, walls.prices])

    def values(self, states: Array, given: Array, numbers: Array, walls: Walls) -> Array:
        """`node` for each of a plan's nodes. This places the walls around it."""
        (points,) = self._point(states, given, numbers)
        walls.place(points, given)
        table = walls.table
        with np.errstate(all="ignore"):  # a plan that has diverged is the planner's to report
            room = (table[:, :, NORMAL] @ points[:, :, None])[:, :, 0] - table[:, :, OFFSET]
        room[~table[:, :, NORMAL].any(axis=2)] = np.inf
        tightest = np.sort(room.argsort(axis=1, kind="stable")[:, :TIGHTEST], axis=1)  # in a lasting order
        chosen = table[np.arange(len(table))[:, None], tightest, : OFFSET + 1].reshape(len(table), -1)
        start = np.broadcast_to(np.append(states[0], given[0]), (len(table), states.shape[1] + GIVEN_SIZE))
        return np.hstack([given, start, self.price_table(walls), chosen])
