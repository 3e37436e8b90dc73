"""CEM's step in NumPy: the slow path, and the twin that kernels/cem.c is tested against.

Offsets from the plan are (horizon, control size, samples): the drawn, their mirror images, the broad and the carried.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.noise_shape import shape_along
from hmpc_ros.planning.cem.planner import Cem
from hmpc_ros.planning.cem.rollouts import Course, Rollouts
from hmpc_ros.planning.cem.sampling import MAX_DEVIATION, MAX_GROWTH, MAX_LEAD, MULTIPLES, STALE_SHARE, WINDOWS
from hmpc_ros.planning.interface import shift_rows
from hmpc_ros.residuals.model import Model


class NumpyCem(Cem):
    def __init__(self, rollouts: Rollouts, seed: int = 0) -> None:
        super().__init__(rollouts.expressions, seed)
        self.rollouts, sampling, (horizon, width) = rollouts, self.sampling, self.controls.shape
        self.offsets = np.zeros((horizon, width, self._settings.samples), np.float32)
        self._kinds = np.split(self.offsets, np.cumsum([sampling.pairs, sampling.pairs, sampling.broad]), axis=2)
        self._pool = sliding_window_view(sampling.pool, sampling.pairs + sampling.broad)
        self._smoothings = [_smoothing(sampling.fading[:, kind]) for kind in range(2)]
        self._moves = np.zeros((horizon, width, MULTIPLES.shape[1]), np.float32)
        self._paths = np.zeros((horizon + 1, width + self.states.shape[1], MULTIPLES.shape[1]), np.float32)

    def roll_out(self) -> Array:
        self.rollouts.run(self._moves, paths=self._paths)
        return self.rollouts.run(self.offsets, near=2 * self.sampling.pairs)

    def _tune(self, numbers: Array) -> None:
        self.rollouts.tune(numbers)

    def _load(self, model: Model) -> None:
        self.rollouts.load(model)

    @np.errstate(all="ignore")  # a sample that blows up just loses
    def _search(self, state: Array, given: Array, elapsed: float, rounds: int) -> bool:
        self._shift(elapsed)
        shift_rows(self._carried.reshape(len(self.controls), -1), self.problem.times, elapsed)
        values = self.penalty.values(np.vstack([state, self.states[1:]]), self.controls, given, self._numbers)
        setpoints, is_stale = np.hstack([values, self.pushes]), True
        for windows in self._windows[:rounds]:
            if is_stale:
                try:
                    self.shape = shape_along(self.rollouts, self.states, self.controls, setpoints, self.deviation)
                except np.linalg.LinAlgError:
                    return False
            self.rollouts.follow(Course(state, setpoints, self.states, self.controls, *self.shape[:2]))
            self._draw(windows)
            unmoved = self._move(self.rollouts.run(self.offsets, near=2 * self.sampling.pairs))
            if not np.isfinite(self.cost):
                return False
            is_stale = not self.cost > STALE_SHARE * unmoved
        sampled = self.controls.copy()
        self.penalty.project(state, self.controls[0], values[0], self._numbers)
        self.penalty.update(self.states, sampled, values, self._numbers)
        return True

    def _draw(self, windows: Array) -> None:
        (drawn, mirrored, broad, carried), pairs = self._kinds, self.sampling.pairs
        starts = (windows * WINDOWS).astype(int)
        shaped, wide = (
            (smoothing @ pool[starts].reshape(len(starts), -1)).reshape(*starts.shape, -1)
            for smoothing, pool in zip(self._smoothings, (self._pool[:, :pairs], self._pool[:, pairs:]), strict=True)
        )
        np.matmul(np.float32(self.deviation) * self.shape.noise, shaped, out=drawn)
        np.negative(drawn, out=mirrored)
        np.multiply(self.sampling.broad_scales, wide, out=broad)
        carried[:] = self._carried

    def _move(self, costs: Array) -> float:
        """Take the best of the moves. Staying put is one, so the plan never gets worse; this gives its cost."""
        count, width = self._settings.elites, self.controls.shape[1]
        chosen = np.argpartition(costs, count - 1)[:count]  # NaN sorts last
        elites = self.offsets[:, :, chosen[np.argsort(costs[chosen])]]
        np.matmul(np.dstack([self._pairs_step(costs), elites.mean(2), elites[:, :, 0]]), MULTIPLES, out=self._moves)
        costs = self.rollouts.run(self._moves, paths=self._paths)
        best = np.argsort(costs, kind="stable")[0]
        self.cost, move = float(costs[best]), self._moves[:, :, best]
        self.states[:] = self._paths[:, width:, best]
        np.clip(self._paths[:-1, :width, best], *self.problem.system.limits, out=self.controls)
        self._carried[:] = elites[:, :, : self.sampling.carried] - move[:, :, None]
        wanted = (self._squared_length(move) / move.size) ** 0.5
        growth = min(max((wanted / self.deviation) ** 0.5, 1 / MAX_GROWTH), MAX_GROWTH)
        self.deviation = min(max(self.deviation * growth, self._settings.min_spread), MAX_DEVIATION)
        return float(costs[0])

    def _pairs_step(self, costs: Array) -> Array:
        """To the least cost along their weighted sum, if the cost is as curved as the shape says."""
        pairs = self.sampling.pairs
        leads = costs[pairs : 2 * pairs] - costs[:pairs]
        leads = np.where(np.abs(leads) < MAX_LEAD, leads, 0).astype(np.float32)
        way = self._kinds[0] @ leads
        square = self._squared_length(way)
        return way * np.float32(float(leads @ leads) / (4 * square) if square > 0 else 0)

    def _squared_length(self, offsets: Array) -> float:
        """Of the unit noise that gives them."""
        return float(np.sum(np.square(self.shape.whitening @ offsets[:, :, None])))


def _smoothing(fading: Array) -> Array:
    """The matrix that turns white noise into correlated noise."""
    matrix = np.diag(fading[:, 1])
    for k in range(1, len(matrix)):
        matrix[k] += fading[k, 0] * matrix[k - 1]
    return np.where(matrix > 1e-6, matrix, 0).astype(np.float32)
