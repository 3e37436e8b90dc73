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
