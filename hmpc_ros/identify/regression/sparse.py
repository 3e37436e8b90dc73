"""Stage 5: sparse regression, by thresholded least squares and by adding, dropping and swapping single terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hmpc_ros.arrays import Array

# A log is never modelled perfectly. Counting more rows than this would make every imperfection significant.
MAX_EFFECTIVE_ROWS = 600
RESOLUTION = 1.5e-3  # a relative error this small counts as a perfect fit
COLLINEAR = 1e-9  # a column with less of its power left unexplained adds nothing
REGULARISATION = 1e-13  # keeps a Gram matrix invertible
MIN_GAIN = 1e-6  # of the score; a smaller one is rounding
THRESHOLDS = tuple(np.geomspace(0.002, 0.5, 8))

Support = tuple[int, ...]


def row_weights(residual: Array, target: Array) -> Array:
    """One over each row's noise, as (block, bin). The noise is taken as a spectrum times a loudness for each block."""
    power = residual**2 + RESOLUTION**2 * np.mean(target**2)
    loudness = np.ones((len(power), 1))
    for _ in range(2):
        by_bin = np.mean(power / loudness, axis=0)
        padded = np.pad(np.log(by_bin), 1, mode="edge")
        by_bin = np.exp(np.convolve(padded, [0.25, 0.5, 0.25], "valid"))
        loudness = np.mean(power / by_bin, axis=1, keepdims=True)
        # A block's few rows say little about its noise, so no block may count for much more than the usual one.
        loudness = (loudness + np.median(loudness)) / 2
    return np.asarray(1 / np.sqrt(loudness * by_bin))


@dataclass(frozen=True)
class Regression:
    """Column 0 explained by a few of the others. Everything works on the Gram matrix of the scaled columns."""

    gram: Array
    costs: Array  # what each term must gain in twice the log-likelihood
    rows: int
    floor: float  # the squared error of a perfect fit
    norms: Array  # what each column was divided by
    overlaps: Array  # how much of column 0 was taken out of each

    @classmethod
    def of(cls, columns: Array, weights: Array, costs: Array, own_inertia: Array) -> "Regression":
        """`columns` is (block, bin, term). `own_inertia` marks the terms that hold the acceleration in column 0."""
        weighted = (columns * weights[..., None]).reshape(-1, columns.shape[-1])
        target = weighted[:, 0]
        # cos(θ) θ̈ all but equals θ̈ in a small swing. Only the part that differs from θ̈ may explain anything.
        overlaps = own_inertia * (target @ weighted) / (target @ target)
        weighted[:, own_inertia] -= np.outer(target, overlaps[own_inertia])
        floor = RESOLUTION**2 * np.mean(columns[..., 0] ** 2) * np.sum(weights**2) / (target @ target)
        gram = weighted.T @ weighted
        norms = np.sqrt(np.maximum(np.diag(gram), 1e-300))
        rows = min(len(weighted), MAX_EFFECTIVE_ROWS)
        return cls(gram / norms / norms[:, None], costs, rows, float(floor), norms, overlaps)

    def of_only(self, columns: Sequence[int]) -> "Regression":
        kept = list(columns)
        parts = self.costs[kept], self.rows, self.floor, self.norms[kept], self.overlaps[kept]
        return Regression(self.gram[np.ix_(kept, kept)], *parts)

    def unscaled(self, support: Sequence[int]) -> Array:
        """The coefficients with which column 0 and those in `support` add up to zero. The first is 1."""
        values = self.solve(support) * self.norms[0] / self.norms[list(support)]
        return np.concatenate([[1.0], -values / (1 + values @ self.overlaps[list(support)])])

    def solve(self, support: Sequence[int], guess: int = 0) -> Array:
        """Least squares of column `guess` on the columns in `support`."""
        chosen = np.asarray(support, dtype=int)
        return np.linalg.solve(self._square(chosen), self.gram[chosen, guess])

    def score(self, support: Support) -> float:
        """An information criterion: lower is better."""
        return float(self._misfit(self._error(support)) + self.costs[list(support)].sum())

    def left_to_explain(self, support: Support, more: int = 6) -> float:
        """By how much the best few further terms lower the misfit."""
        free = replace(self, costs=np.where(np.isin(np.arange(len(self.gram)), support), -1e9, 0.0))
        wider = free.forward(min(len(support) + more, self.rows // 2))
        return float(self._misfit(self._error(support)) - self._misfit(self._error(wider)))

    def forward(self, size: int) -> Support:
        """Up to `size` terms, each the one that explains most of what the earlier ones left."""
        factor = np.zeros((size, len(self.gram)))
        left, shared = np.diag(self.gram).copy(), self.gram[0].copy()
        chosen: list[int] = []
        for step in range(size):
            scores = self._misfit(shared[0] - shared**2 / np.maximum(left, COLLINEAR)) + self.costs
            scores[left < COLLINEAR] = scores[0] = np.inf
            best = int(np.argmin(scores))
            if np.isinf(scores[best]):
                break
            factor[step] = (self.gram[best] - factor[:step, best] @ factor[:step]) / np.sqrt(left[best])
            left -= factor[step] ** 2
            shared -= factor[step] * factor[step, 0]
            chosen.append(best)
        return tuple(chosen)

    def backward(self, support: Support) -> Support:
        """The best support met while dropping the least useful term, again and again."""
        chosen = np.array(support, dtype=int)
        inverse = np.linalg.inv(self._square(chosen))
        path: list[tuple[float, Support]] = [(self.score(()), ())]
        while len(chosen):
            coefficients = inverse @ self.gram[chosen, 0]
            error = self.gram[0, 0] - coefficients @ self.gram[chosen, 0]
            path.append((self._misfit(error) + self.costs[chosen].sum(), tuple(sorted(chosen.tolist()))))
            worst = np.argmin(self._misfit(error + coefficients**2 / np.diag(inverse)) - self.costs[chosen])
            others = np.arange(len(chosen)) != worst
            inverse = (inverse - np.outer(inverse[worst], inverse[worst]) / inverse[worst, worst])[others][:, others]
            chosen = chosen[others]
        return min(path)[1]

    def polish(self, support: Support) -> Support:
        """Add, drop or swap one term at a time, until no such move improves the score."""
        support = tuple(sorted(support))
        score = self.score(support)
        while True:
            moved = self.best_move(support)
            moved_score = self.score(moved)
            if moved_score > score - MIN_GAIN:
                return support
            support, score = moved, moved_score

    def best_move(self, support: Support) -> Support:
        chosen = np.array(support, dtype=int)
        inverse = np.linalg.inv(self._square(chosen))
        fits = inverse @ self.gram[chosen]
        left = np.diag(self.gram) - np.sum(fits * self.gram[chosen], axis=0)
        shared = self.gram[0] - fits[:, 0] @ self.gram[chosen]
        # Row r is the state with term r dropped, and the last row has none dropped. Column 0 adds nothing.
        freed = np.vstack([fits / np.sqrt(np.abs(np.diag(inverse)))[:, None], np.zeros(len(left))])
        left, shared = left + freed**2, shared + freed * freed[:, :1]
        gains = np.where(left > COLLINEAR, shared**2 / np.maximum(left, COLLINEAR), 0)
        gains[:, 0] = gains[:, chosen] = 0
        added_costs = np.concatenate([[0], self.costs[1:]])
        scores = self._misfit(shared[:, :1] - gains) + added_costs - np.append(self.costs[chosen], 0)[:, None]
        dropped, added = np.unravel_index(np.argmin(scores), scores.shape)
        return tuple(sorted({*support[:dropped], *support[dropped + 1 :], int(added)} - {0}))

    def _error(self, support: Support) -> Array:
        return np.asarray(self.gram[0, 0] - self.solve(support) @ self.gram[list(support), 0])

    def _square(self, chosen: Array) -> Array:
        return self.gram[chosen[:, None], chosen] + REGULARISATION * np.eye(len(chosen))

    def _misfit(self, error: Array) -> Array:
        return np.asarray(self.rows * np.log(np.maximum(error, 0) + self.floor))


@dataclass(frozen=True)
class Solution:
    """One implicit equation that the sweep found."""

    guess: int  # the column that was the left-hand side
    threshold: float
    active: Support  # every column in the equation, the guess among them


def thresholded_least_squares(regression: Regression, guess: int, terms: Iterable[int], threshold: float) -> Support:
    """Sequentially thresholded least squares: fit, drop the scaled coefficients under `threshold`, and fit again."""
    support = np.array([term for term in terms if term != guess], dtype=int)
    while len(support):
        large = np.abs(regression.solve(support.tolist(), guess)) >= threshold
        if large.all():
            break
        support = support[large]
    return tuple(support.tolist())


def sweep(regression: Regression, guesses: Iterable[int], terms: Sequence[int]) -> list[Solution]:
    """The distinct non-zero solutions for each left-hand guess, over the `THRESHOLDS`."""
    solutions: dict[tuple[int, Support], Solution] = {}
    for guess in guesses:
        for threshold in THRESHOLDS:
            if support := thresholded_least_squares(regression, guess, terms, threshold):
                solutions.setdefault((guess, support), Solution(guess, threshold, tuple(sorted((guess, *support)))))
    return list(solutions.values())
