"""CEM's step in NumPy: the slow path, and the twin that kernels/cem.c is tested against.

Offsets from the plan are (horizon, control size, samples): the drawn, their mirror images, the broad and the carried.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.noise_shape import shape_along
from hmpc_ros.planning.cem.planner import Cem
from hmpc_ros.planning.cem.rollouts import Course, Rollouts
from hmpc_ros.planning.cem.sampling import MAX_DEVIATION, MAX_GROWTH, MAX_LEAD, MULTIPLES, UNSETTLED, WINDOWS, Batch
from hmpc_ros.planning.interface import shift_rows
from hmpc_ros.residuals.model import Model


class _Offsets:
    def __init__(self, batch: Batch, pool: Array) -> None:
        self.batch, self.all = batch, np.zeros((*batch.carried.shape[:2], batch.samples), np.float32)
        ends = np.cumsum([batch.pairs, batch.pairs, batch.broad])
        self.drawn, self._mirrored, self._broad, self._carried = np.split(self.all, ends, axis=2)
        self._pools = np.split(sliding_window_view(pool, batch.pairs + batch.broad), [batch.pairs], axis=1)
        self._smoothings = [_smoothing(batch.fading[:, kind]) for kind in range(2)]

    def draw(self, windows: Array, noise: Array) -> None:
        starts = (windows * WINDOWS).astype(int)
        shaped, broad = (
            (smoothing @ pool[starts].reshape(len(starts), -1)).reshape(*starts.shape, -1)
            for smoothing, pool in zip(self._smoothings, self._pools, strict=True)
        )
        np.matmul(noise, shaped, out=self.drawn)
        np.negative(self.drawn, out=self._mirrored)
        np.multiply(self.batch.broad_scales, broad, out=self._broad)
        self._carried[:] = self.batch.carried


class NumpyCem(Cem):
    def __init__(self, rollouts: Rollouts, seed: int = 0) -> None:
        super().__init__(rollouts.expressions, seed)
        self.rollouts, (horizon, width) = rollouts, self.controls.shape
        self._batches = [_Offsets(batch, self.sampling.pool) for batch in self.sampling.batches]
        self.offsets = self._batches[0].all
        self._moves = np.zeros((horizon, width, MULTIPLES.shape[1]), np.float32)
        self._paths = np.zeros((horizon + 1, width + self.states.shape[1], MULTIPLES.shape[1]), np.float32)

    def roll_out(self) -> Array:
        self.rollouts.run(self._moves, paths=self._paths)
        return self.rollouts.run(self.offsets, near=2 * self.sampling.whole.pairs)

    def _tune(self, numbers: Array) -> None:
        self.rollouts.tune(numbers)

    def _load(self, model: Model) -> None:
        self.rollouts.load(model)

    @np.errstate(all="ignore")  # a sample that blows up just loses
    def _search(self, state: Array, given: Array, elapsed: float, iterations: int) -> bool:
        self._shift(elapsed)
        for batch in self.sampling.batches:
            shift_rows(batch.carried.reshape(len(self.controls), -1), self.problem.times, elapsed)
        values = self.penalty.values(np.vstack([state, self.states[1:]]), self.controls, given, self._numbers)
        setpoints, is_unsettled = np.hstack([values, self.pushes]), False
        for iteration, parts in enumerate(self._windows[:iterations]):
            offsets, rounds = (self._batches[-1], parts) if is_unsettled else (self._batches[0], parts[:1])
            for windows in rounds:
                if is_unsettled or not iteration:
                    try:
                        self.shape = shape_along(self.rollouts, self.states, self.controls, setpoints)
                    except np.linalg.LinAlgError:
                        return False
                self.rollouts.follow(Course(state, setpoints, self.states, self.controls, *self.shape[:2]))
                offsets.draw(windows, np.float32(self.deviation) * self.shape.noise)
                unmoved = self._move(offsets, self.rollouts.run(offsets.all, near=2 * offsets.batch.pairs))
                if not np.isfinite(self.cost):
                    return False
                is_unsettled = not self.cost >= UNSETTLED * unmoved
        sampled = self.controls.copy()
        self.penalty.project(state, self.controls[0], values[0], self._numbers)
        self.penalty.update(self.states, sampled, values, self._numbers)
        return True

    def _move(self, offsets: _Offsets, costs: Array) -> float:
        """Take the best of the moves. Staying put is one, so the plan never gets worse; this gives its cost."""
        batch, width = offsets.batch, self.controls.shape[1]
        chosen = np.argpartition(costs, batch.elites - 1)[: batch.elites]  # NaN sorts last
        elites = offsets.all[:, :, chosen[np.argsort(costs[chosen])]]
        ways = self._pairs_step(offsets.drawn, costs), elites.mean(2), elites[:, :, 0]
        np.matmul(np.dstack(ways), MULTIPLES, out=self._moves)
        costs = self.rollouts.run(self._moves, paths=self._paths)
        best = np.argsort(costs, kind="stable")[0]
        self.cost, move = float(costs[best]), self._moves[:, :, best]
        self.states[:] = self._paths[:, width:, best]
        np.clip(self._paths[:-1, :width, best], *self.problem.system.limits, out=self.controls)
        batch.carried[:] = elites[:, :, : batch.carried.shape[2]] - move[:, :, None]
        wanted = (self._squared_length(move) / move.size) ** 0.5
        growth = min(max((wanted / self.deviation) ** 0.5, 1 / MAX_GROWTH), MAX_GROWTH)
        self.deviation = min(max(self.deviation * growth, self._settings.min_spread), MAX_DEVIATION)
        return float(costs[0])

    def _pairs_step(self, drawn: Array, costs: Array) -> Array:
        """To the least cost along their weighted sum, if the cost is as curved as the shape says."""
        pairs = drawn.shape[2]
        leads = costs[pairs : 2 * pairs] - costs[:pairs]
        leads = np.where(np.abs(leads) < MAX_LEAD, leads, 0).astype(np.float32)
        way = drawn @ leads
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
