"""The limits and walls of one iteration, as linear inequalities. kernels/limits.h, its tuned twin, gives the method."""

from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits.state import StateLimits
from hmpc_ros.planning.limits.walls import FLOOR_FACE, FLOOR_PRIORITY, NORMAL, OFFSET, SCALE, WALLS, Walls
from hmpc_ros.planning.rti.expressions import REFINEMENT, REFINING_ROUNDS, TOLERANCE


class Cut(NamedTuple):
    """slope · (du, dx, 1) ≤ 0, at one node."""

    node: int
    source: int  # a limit's index, or a wall's after those
    slope: Array
    price: float
    scale: float


class Cutter:
    def __init__(self, limits: StateLimits, walls: Walls) -> None:
        self._prices, self._scales, self._walls = limits.prices, limits.scales, walls
        self._spans = list(zip(limits.first_rows, limits.first_rows[1:], strict=False))
        self._multipliers = np.zeros(limits.prices.shape)
        self._of_balls, self._of_scalars = np.zeros((2, limits.first_rows[-1], len(self._spans)))
        for limit, (first, end) in enumerate(self._spans):
            (self._of_balls if end - first > 2 else self._of_scalars)[first : end - 1, limit] = 1
            self._of_scalars[end - 1, limit] = -1  # the bound
        self._tolerances = np.where(self._prices > 0, TOLERANCE * self._scales, np.inf)
        self.cuts: list[Cut] = []

    def forget(self) -> None:
        self._multipliers[:] = 0

    def begin(self, rows: Array, cost: Array) -> None:
        """`rows` is (nodes, rows, w + 1). The balls' curvature is added to `cost`."""
        self._rows, self._round, self.cuts = rows, 0, []
        self._is_cut = np.zeros((len(rows), len(self._spans) + WALLS), bool)
        for node, limit in zip(*self._multipliers.nonzero(), strict=True):
            *values, bound = rows[node, slice(*self._spans[limit])]
            if len(values) > 1:
                slopes = np.array(values, float)
                length = np.linalg.norm(slopes[:, -1]) + 1e-9
                across = slopes - np.outer(slopes[:, -1], slopes[:, -1] @ slopes) / length**2
                radius = max(length, bound[-1], 0.1 * self._scales[limit])
                cost[node] += self._multipliers[node, limit] / radius * across.T @ across
        self.forget()

    def cut(self, changes: Array) -> bool:
        """Add cuts for what a solution of (nodes, w + 1) violates, and say whether there were any."""
        moved, known = (self._rows @ changes[:, :, None])[:, :, 0], len(self.cuts)
        table = self._walls.table
        beyond = table[:, :, OFFSET] - (table[:, :, NORMAL] @ moved[:, :3, None])[:, :, 0]
        beyond[0] = 0
        if not known and beyond.max() <= TOLERANCE * SCALE and self._is_inside(moved):
            return False
        covered = np.zeros(self._is_cut.shape)
        for each in self.cuts:
            covered[each.node, each.source] = max(covered[each.node, each.source], each.slope @ changes[each.node])
        for limit, (first, end) in enumerate(self._spans):
            is_ball, scale = end - first > 2, self._scales[limit]
            lengths = np.sqrt((moved[:, first : end - 1] ** 2).sum(1)) if is_ball else moved[:, first]
            again = covered[:, limit] + REFINEMENT * scale if is_ball and self._round < REFINING_ROUNDS else np.inf
            is_out = lengths - moved[:, end - 1] > np.where(self._is_cut[:, limit], again, TOLERANCE * scale)
            for node in np.flatnonzero(is_out & (self._prices[:, limit] > 0)).tolist():
                self._cut_limit(node, limit, moved[node, first : end - 1])
        for node, slot in zip(*((beyond > TOLERANCE * SCALE) & ~self._is_cut[:, -WALLS:]).nonzero(), strict=True):
            slope = -table[node, slot, NORMAL] @ self._rows[node, :3]
            slope[-1] += table[node, slot, OFFSET]
            price = self._walls.prices[node] * (FLOOR_PRIORITY if slot == FLOOR_FACE else 1)
            self._add(Cut(node, len(self._spans) + slot, slope, price, SCALE))
        self._round += 1
        return len(self.cuts) > known

    def keep(self, multipliers: Array) -> None:
        """One for each cut."""
        for each, multiplier in zip(self.cuts, multipliers, strict=True):
            if each.source < len(self._spans):
                self._multipliers[each.node, each.source] += max(multiplier, 0)

    def _is_inside(self, moved: Array) -> bool:
        """Of all limits at once, which is the usual case."""
        if not self._spans:
            return True
        excess = np.sqrt((moved * moved) @ self._of_balls) + moved @ self._of_scalars
        return not (excess > self._tolerances).any()

    def _cut_limit(self, node: int, limit: int, moved: Array) -> None:
        rows = self._rows[node, slice(*self._spans[limit])].astype(float)
        planned = rows[:-1, -1]
        is_along_plan = not self._is_cut[node, limit] and np.linalg.norm(planned) > max(rows[-1, -1] / 2, 1e-9)
        way = np.ones(1) if len(moved) == 1 else planned if is_along_plan else moved
        slope = way @ rows[:-1] / (np.linalg.norm(way) + 1e-12) - rows[-1]
        self._add(Cut(node, limit, slope, self._prices[node, limit], self._scales[limit]))

    def _add(self, cut: Cut) -> None:
        self._is_cut[cut.node, cut.source] = True
        self.cuts.append(cut)
