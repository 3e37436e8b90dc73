"""The limits for a planner that takes each node's data as one vector of parameters: `ipopt` and `cem`."""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.instant import GIVEN_SIZE
from hmpc_ros.planning.limits.walls import FLOOR_FACE, FLOOR_PRIORITY, NORMAL, OFFSET, SCALE, Walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.numeric import Numeric

TIGHTEST = 5  # walls for each node, besides the floor: enough for a corner of the fence and two obstacles
_ROUNDING = 1e-3  # of a limit's scale, by which a length is rounded off, for a finite slope at zero


class PackedLimits:
    """Tables have a row for each node, a column for each limit, one for the floor, and one for the other walls.

    `node` is what a node is given, its row of prices, its row of leeways, its floor and its tightest walls. A leeway
    is added to a bound. It depends on the plan's start alone, so it is worked out once, and not in every iteration.
    """

    def __init__(self, problem: Problem) -> None:
        self._limits = limits = problem.limits
        self.state, self.control, self.given, start = limits.inputs.values()
        self.prices, leeways = (ca.SX.sym(name, len(limits.all) + 2) for name in ("prices", "leeways"))
        walls = ca.SX.sym("walls", 4, 1 + TIGHTEST)
        self.node = ca.vertcat(self.given, self.prices, leeways, ca.vec(walls))
        self.price_columns = slice(GIVEN_SIZE, GIVEN_SIZE + leeways.numel())
        self.leeway_columns = slice(self.price_columns.stop, self.price_columns.stop + leeways.numel())
        self.scales = np.append(limits.scales, [SCALE, SCALE])
        self.priorities = np.append(np.ones(len(limits.all)), [FLOOR_PRIORITY, 1.0])  # beyond those of their timing
        self.sizes = [each.size(_ROUNDING) for each in limits.all]
        plain = [size - each.limit.bound for size, each in zip(self.sizes, limits.all, strict=True)]
        beyond = walls[3, :].T - walls[:3, :].T @ limits.point
        self.beyond_limits = ca.vertcat(*plain, beyond[0]) - leeways[:-1, :]  # the floor is the last
        self.beyond_walls = beyond[1:] - leeways[-1]
        self.excess = ca.vertcat(self.beyond_limits, ca.mmax(self.beyond_walls))
        self.leeways = added = ca.vertcat(*(each.bound - each.limit.bound for each in limits.all), 0, 0)
        self._prepare = Numeric([self.state, self.control, self.given, start, problem.tunable], [limits.point, added])
        self._excess = Numeric([self.state, self.control, self.node, problem.tunable], [self.excess])

    def price_table(self, walls: Walls) -> Array:
        return np.column_stack([self._limits.prices, walls.prices, walls.prices]) * self.priorities

    def values(self, states: Array, controls: Array, given: Array, numbers: Array, walls: Walls) -> Array:
        """`node` for each of a plan's nodes. This places the walls around it."""
        points, leeways = self._prepare(states, _held(controls), given, np.append(states[0], given[0]), numbers)
        walls.place(points, given)
        table = walls.table
        with np.errstate(all="ignore"):  # a plan that has diverged is the planner's to report
            room = (table[:, :, NORMAL] @ points[:, :, None])[:, :, 0] - table[:, :, OFFSET]
        room[~table[:, :, NORMAL].any(axis=2)] = np.inf
        room[:, FLOOR_FACE] = -np.inf
        tightest = room.argsort(axis=1, kind="stable")[:, : 1 + TIGHTEST]
        tightest[:, 1:].sort(axis=1)  # in a lasting order
        chosen = table[np.arange(len(table))[:, None], tightest, : OFFSET + 1].reshape(len(table), -1)
        return np.concatenate([given, self.price_table(walls), leeways, chosen], axis=1)

    def excesses(self, states: Array, controls: Array, values: Array, numbers: Array) -> Array:
        """The table of how far a plan is outside, in units of each scale. It is -inf where a limit has no price."""
        (excess,) = self._excess(states, _held(controls), values, numbers)
        return np.where(values[:, self.price_columns] > 0, excess / self.scales, -np.inf)


def _held(controls: Array) -> Array:
    return np.concatenate([controls, controls[-1:]])
