"""Limits and walls for a planner that only compares costs: an augmented Lagrangian.

A penalty stiff enough to hold a limit alone would decide the ranking of the samples, and leave the rest of the cost to
chance. So it is mild, and begins further inside wherever plans have been passing the limit.
"""

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.packed import PackedLimits
from hmpc_ros.planning.limits.walls import Walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.numeric import Numeric

_STIFFNESS = 3.0  # the cost of passing a limit by its scale at one node, in multiples of the cost's own scale
PACE = 0.3  # of a plan's excess, by which the penalty moves inward
MAX_SHIFT = 0.3  # of a limit's scale; one that cannot be kept must not wind up
_PROJECTIONS = 6
_KEPT = 1e-4  # of a limit's scale


class Penalty:
    def __init__(self, problem: Problem, limits: PackedLimits, walls: Walls) -> None:
        self._limits, self._walls = limits, walls
        prices = limits.price_table(walls)
        stiffest = _STIFFNESS * problem.cost_scale * limits.priorities
        self.roots = np.sqrt(np.minimum(stiffest, prices * limits.scales)) / limits.scales
        self.shifts = np.zeros(prices.shape)  # the multipliers, in units of each scale
        self._range = problem.system.limits
        self._on_control = [i for i, each in enumerate(problem.limits.all) if each.is_on_control]
        beyond = ca.vertcat(ca.SX(0, 1), *(limits.beyond_limits[i] / limits.scales[i] for i in self._on_control))
        symbols = [limits.state, limits.control, limits.node, problem.tunable]
        self._beyond = Numeric(symbols, [beyond, ca.jacobian(beyond, limits.control)])

    def reset(self) -> None:
        self.shifts[:] = 0

    def values(self, states: Array, controls: Array, given: Array, numbers: Array) -> Array:
        """As `PackedLimits.values`, with the root of each weight in place of the price."""
        limits = self._limits
        values = limits.values(states, controls, given, numbers, self._walls)
        values[:, limits.price_columns] = self.roots
        values[:, limits.leeway_columns] -= self.shifts * limits.scales
        return values

    def update(self, states: Array, controls: Array, values: Array, numbers: Array) -> None:
        """With the plan that was found under `values`."""
        excesses = self._limits.excesses(states, controls, values, numbers) - self.shifts
        self.shifts[:] = np.fmin(np.fmax(self.shifts + PACE * excesses, 0), MAX_SHIFT)

    def project(self, state: Array, control: Array, node: Array, numbers: Array) -> None:
        """Move the first `control` inside the limits on the control, since no later plan can mend a command."""
        low, high = self._range
        for _ in range(_PROJECTIONS if self._on_control else 0):
            beyond, slopes = self._beyond(state, control, node, numbers)
            beyond -= self.shifts[0, self._on_control]
            excess, slope = beyond.max(), slopes.reshape(len(beyond), -1)[beyond.argmax()]
            direction = slope * (high - low) ** 2 * np.where(slope > 0, control > low, control < high)
            if not (excess > _KEPT and 0 < slope @ direction < np.inf):
                return
            np.clip(control - excess / (slope @ direction) * direction, low, high, out=control)
