"""Says which limit a plan passes. It does so only where it starts outside, or no plan can keep them all."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.limits import walls
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.numeric import Numeric

FLOOR_NAME, FENCE_NAME = "cost.min_height", "the geofence"
_NOTICED = 0.03  # of a limit's scale


class Breach(NamedTuple):
    name: str
    excess: float  # in `unit`
    unit: str
    ahead: float  # s

    def __str__(self) -> str:
        excess = f"{self.excess:.0f}" if self.excess >= 10 else f"{self.excess:.2g}"
        return f"no plan keeps {self.name}: it is passed by {excess} {self.unit}".rstrip()


class Breaches:
    def __init__(self, problem: Problem, surroundings: Surroundings) -> None:
        self._limits, self._times, self._surroundings = problem.limits, problem.times, surroundings
        inputs, limits = problem.limits.inputs, problem.limits.all
        sizes = ca.vertcat(ca.SX(0, 1), *(each.size() for each in limits))
        bounds = ca.vertcat(ca.SX(0, 1), *(each.limit.bound for each in limits))
        symbols = [inputs["state"], inputs["control"], inputs["given"], problem.tunable]
        self._evaluate = Numeric(symbols, [problem.limits.point, sizes, bounds])

    def worst(self, states: Array, controls: Array, given: Array, numbers: Array, table: Array) -> Breach | None:
        points, sizes, bounds = self._evaluate(states, np.vstack([controls, controls[-1]]), given, numbers)
        beyond = table[:, :, walls.BOUNDARY] - (table[:, :, walls.NORMAL] @ points[:, :, None])[:, :, 0]
        shares = np.hstack([beyond / walls.SCALE, (sizes - bounds) / self._limits.scales])
        shares[-1, walls.WALLS :] *= self._limits.prices[-1] > 0
        node, column = divmod(int(shares.argmax()), shares.shape[1])
        if not shares[node, column] > _NOTICED:
            return None
        ahead = float(self._times[node])
        if column < walls.WALLS:
            return Breach(self._owner(int(table[node, column, walls.OWNER])), float(beyond[node, column]), "m", ahead)
        each, place = self._limits.all[column - walls.WALLS], (node, column - walls.WALLS)
        return Breach(each.limit.name, each.told(float(sizes[place]), float(bounds[place])), each.limit.unit, ahead)

    def _owner(self, owner: int) -> str:
        if owner < 0:
            return FLOOR_NAME if owner == walls.FLOOR else FENCE_NAME
        names = self._surroundings.obstacles.names
        return f"safety.radius from {names[owner] if owner < len(names) else 'an obstacle'}"
