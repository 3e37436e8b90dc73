"""Stage 6: a true equation turns up under several left-hand guesses, so solutions are clustered and compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import distance

from hmpc_ros.arrays import Array
from hmpc_ros.identify.regression.sparse import Regression, Solution, Support

SAME_CLUSTER = 2  # terms by which the solutions of one cluster may differ


@dataclass(frozen=True)
class Cluster:
    members: list[int]  # indices of solutions
    support: Support  # the terms that most members use, without column 0
    guesses: int  # how many different left-hand guesses led here
    score: float  # lower is better


@dataclass(frozen=True)
class Consensus:
    solutions: list[Solution]
    activations: Array  # (solution, column): 1 where the term is used
    distances: Array  # (solution, solution), L1
    clusters: list[Cluster]  # the best first


def consensus(solutions: Sequence[Solution], regression: Regression) -> Consensus:
    """Cluster the solutions by the terms they use, and rank the clusters by their fit and size."""
    activations = np.zeros((len(solutions), len(regression.gram)))
    for row, solution in zip(activations, solutions, strict=True):
        row[list(solution.active)] = 1
    condensed = distance.pdist(activations[:, activations.any(axis=0)], "cityblock") if len(solutions) > 1 else []
    labels = np.ones(len(solutions))
    if len(condensed):
        labels = hierarchy.fcluster(hierarchy.linkage(condensed, "complete"), SAME_CLUSTER, "distance")
    clusters = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label).tolist()
        support = tuple((1 + np.flatnonzero(activations[members, 1:].mean(axis=0) >= 0.5)).tolist())
        guesses = len({solutions[member].guess for member in members})
        clusters.append(Cluster(members, support, guesses, regression.score(support)))
    clusters.sort(key=lambda cluster: (cluster.score, -cluster.guesses))
    return Consensus(list(solutions), activations, distance.squareform(condensed), clusters)


def normalised(coefficients: Array) -> Array:
    """An implicit equation scaled so that its smallest coefficient is ±1."""
    return np.asarray(coefficients / np.abs(coefficients[coefficients != 0]).min())


def by_guess(agreed: Consensus, regression: Regression) -> list[tuple[Solution, dict[int, float], float]]:
    """Each left-hand guess's best solution, its coefficients by column, and the share of the guess that it misses."""

    def solved(solution: Solution) -> tuple[float, Solution, dict[int, float], float]:
        guess, others = solution.guess, [index for index in solution.active if index != solution.guess]
        scaled = regression.solve(others, guess)
        left = max(1 - float(scaled @ regression.gram[others, guess]), 0.0)
        columns = [guess, *others]
        values = np.append(1, -scaled) / regression.norms[columns]
        found = dict(zip(columns, values.tolist(), strict=True))
        if overlap := float(values @ regression.overlaps[columns]):
            found[0] = found.get(0, 0.0) - overlap
        score = regression.rows * np.log(left + regression.floor) + regression.costs[columns].sum()
        return score, solution, found, left**0.5

    best = {each[1].guess: each[1:] for each in sorted(map(solved, agreed.solutions), key=lambda each: -each[0])}
    return sorted(best.values(), key=lambda each: each[2])
