"""The `cem` planner: the cross-entropy method, on whole control sequences. This is what its two forms share."""

from abc import abstractmethod

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.expressions import Expressions
from hmpc_ros.planning.cem.penalty import Penalty
from hmpc_ros.planning.cem.sampling import FIRST_DEVIATION, Sampling
from hmpc_ros.planning.interface import Outcome, Planner
from hmpc_ros.planning.native.kernel_walls import quickest_walls

_FIRST_ITERATIONS = 3  # times the usual, for a plan that starts from nothing


class Cem(Planner):
    def __init__(self, expressions: Expressions, seed: int) -> None:
        problem = expressions.problem
        super().__init__(problem)
        self._settings, self._random = problem.settings.cem, np.random.default_rng(seed)
        self.walls = quickest_walls(problem, self.surroundings)
        self.penalty = Penalty(problem, expressions.limits, self.walls)
        self.sampling = Sampling(problem, self._random)
        iterations = _FIRST_ITERATIONS * self._settings.iterations
        self._windows = np.zeros((iterations, self.sampling.parts, *self.controls.shape))  # in [0, 1)
        self.deviation = FIRST_DEVIATION
        self.cost = np.inf  # of the plan

    def _restart(self, state: Array) -> None:
        super()._restart(state)
        for batch in self.sampling.batches:
            batch.carried[:] = 0
        self.penalty.reset()
        self.deviation, self.cost = FIRST_DEVIATION, np.inf

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        iterations = self._settings.iterations if self.cost < np.inf else len(self._windows)
        self._random.random(out=self._windows[:iterations])
        if not self._search(state, self._given(setpoints), elapsed, iterations):
            return Outcome.FAILED
        self.states[0] = state
        return Outcome.SOLVED

    @abstractmethod
    def _search(self, state: Array, given: Array, elapsed: float, iterations: int) -> bool:
        """Shift the plan, improve it, and update the penalty. False if the plan has diverged."""

    @abstractmethod
    def roll_out(self) -> Array:
        """Roll the last whole batch and the last moves out again, about the present plan: the batch's costs."""
