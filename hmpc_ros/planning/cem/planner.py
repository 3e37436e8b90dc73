"""The `cem` planner: the cross-entropy method, on whole control sequences.

A sample is stored as its offsets from the plan, (horizon, control size), with the sample as the last axis.
"""

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.noise_shape import NoiseShape, shape_along
from hmpc_ros.planning.cem.penalty import Penalty
from hmpc_ros.planning.cem.rollouts import Course, Rollouts
from hmpc_ros.planning.interface import Outcome, Planner, shift_rows
from hmpc_ros.planning.native.kernel_walls import quickest_walls
from hmpc_ros.residuals.model import Model

# The moves that are tried after each round, as multiples of the elites' mean and of the best sample.
_ALONG_MEAN = np.array([0, 0.25, 0.5, 1, 1.5, 2.2, 3.3, 5, 8, 13, 25, 60], np.float32)
_ALONG_BEST = np.array([0.25, 0.5, 1, 2], np.float32)
_USUAL_MOVE = 3.0  # the noise's standard deviation adapts until this multiple of the mean is the best
_FIRST_DEVIATION, _MAX_DEVIATION = 0.3, 10.0  # in units of the cost's root
_BROAD_RANGE = (0.01, 0.5)  # of each control's range: the least and the most that a broad sample strays
_CARRIED_SHARE = 0.125  # of the elites


class Cem(Planner):
    def __init__(self, rollouts: Rollouts, seed: int = 0) -> None:
        problem = rollouts.problem
        super().__init__(problem)
        self.rollouts, self._settings = rollouts, problem.settings.cem
        self.walls = quickest_walls(problem, self.surroundings)
        self._penalty = Penalty(problem, rollouts.limits, self.walls)
        self._random = np.random.default_rng(seed)
        settings, (horizon, width) = self._settings, self.controls.shape
        self.offsets = np.zeros((horizon, width, settings.samples), np.float32)
        carried = int(np.ceil(_CARRIED_SHARE * settings.elites))
        pairs = int(settings.samples * (1 - settings.exploration) - carried) // 2
        self._carried, self._drawn, self._mirrored, self._broad = np.split(
            self.offsets, np.cumsum([carried, pairs, pairs]), axis=2
        )
        self._smoothing = 12**0.5 * _smoothing(problem.intervals, settings.correlation)  # for noise in ±0.5
        low, high = problem.system.limits
        self._broad_scales = np.outer(high - low, np.geomspace(*_BROAD_RANGE, self._broad.shape[2])).astype(np.float32)
        moves = len(_ALONG_MEAN) + len(_ALONG_BEST)
        self._paths = np.zeros((horizon + 1, width + self.states.shape[1], moves), np.float32)
        self.deviation = _FIRST_DEVIATION
        self.cost = np.inf  # of the plan

    def _tune(self, numbers: Array) -> None:
        self.rollouts.tune(numbers)

    def _load(self, model: Model) -> None:
        self.rollouts.load(model)

    def _restart(self, state: Array) -> None:
        super()._restart(state)
        self._carried[:] = 0
        self._penalty.reset()
        self.deviation = _FIRST_DEVIATION

    def _shift(self, elapsed: float) -> None:
        super()._shift(elapsed)
        carried = self._carried.reshape(len(self.controls), -1)
        shift_rows(carried, self.problem.times, elapsed)
        self._carried[:] = carried.reshape(self._carried.shape)

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        with np.errstate(all="ignore"):  # a sample that blows up just loses
            self._shift(elapsed)
            path = np.vstack([state, self.states[1:]])
            values = self._penalty.values(path, self.controls, self._given(setpoints), self._numbers)
            setpoints = np.hstack([values, self.pushes])
            try:
                shape = shape_along(self.rollouts, self.states, self.controls, setpoints)
            except np.linalg.LinAlgError:
                return Outcome.FAILED
            for _ in range(self._settings.iterations):
                self.rollouts.follow(Course(state, setpoints, self.states, self.controls, shape.gains))
                self._sample(shape)
                self._move(self._elites())
                if not np.isfinite(self.cost):
                    return Outcome.FAILED
            sampled = self.controls.copy()
            self._penalty.project(state, self.controls[0], values[0], self._numbers)
            self._penalty.update(self.states, sampled, values, self._numbers)
        self.states[0] = state
        return Outcome.SOLVED

    def _sample(self, shape: NoiseShape) -> None:
        """Mirrored pairs, whose curvature cancels in the ranking; and a few that ignore the shape and look far."""
        np.matmul(self.deviation * shape.noise, self._correlated_noise(self._drawn.shape), out=self._drawn)
        np.negative(self._drawn, out=self._mirrored)
        np.multiply(self._broad_scales, self._correlated_noise(self._broad.shape), out=self._broad)

    def _correlated_noise(self, size: tuple[int, ...]) -> Array:
        # Uniform numbers cost a fifth of normal ones, and their sums over time are nearly normal.
        white = self._random.random((size[0], size[1] * size[2]), np.float32)
        white -= 0.5
        return (self._smoothing @ white).reshape(size)

    def _elites(self) -> Array:
        """The best first. NaN sorts last."""
        return self.offsets[:, :, np.argsort(self.rollouts.run(self.offsets))[: self._settings.elites]]

    def _move(self, elites: Array) -> None:
        """Move the plan toward the elites, as far as helps. Staying put is a choice, so the plan never gets worse."""
        moves = np.concatenate([elites.mean(2, keepdims=True) * _ALONG_MEAN, elites[:, :, :1] * _ALONG_BEST], axis=2)
        costs = self.rollouts.run(moves, self._paths)
        best, width = np.argsort(costs, kind="stable")[0], self.controls.shape[1]
        self.cost = float(costs[best])
        self.states[:] = self._paths[:, width:, best]
        np.clip(self._paths[:-1, :width, best], *self.problem.system.limits, out=self.controls)
        self._carried[:] = elites[:, :, : self._carried.shape[2]] - moves[:, :, best, None]
        if best < len(_ALONG_MEAN):
            growth = (max(float(_ALONG_MEAN[best]), float(_ALONG_MEAN[1])) / _USUAL_MOVE) ** 0.5
            self.deviation = min(max(self.deviation * growth, self._settings.min_spread), _MAX_DEVIATION)


def _smoothing(intervals: Array, correlation: float) -> Array:
    """The matrix that turns white noise into unit noise whose correlation decays over `correlation` seconds."""
    matrix = np.eye(len(intervals))
    for k in range(1, len(intervals)):
        kept = np.exp(-intervals[k - 1] / max(correlation, 1e-9))
        matrix[k] = kept * matrix[k - 1] + np.sqrt(1 - kept**2) * matrix[k]
    return np.where(matrix > 1e-6, matrix, 0).astype(np.float32)
