"""The likeliest path, given the samples and the steps: a Kalman smoother, as one banded Cholesky factorisation.

A step need not end on the next node. Its defect counts as process noise, whose size is estimated. That size falls to
nothing for the true equations, and for others it keeps an unstable or chaotic system on the samples.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from hmpc_ros.arrays import Array
from hmpc_ros.identify.shooting.nodes import Nodes
from hmpc_ros.identify.shooting.steps import Steps

PROBES = 6  # random vectors, for the traces
MAX_CHANGE = 60.0  # of a variance, in one iteration


class Noise(NamedTuple):
    measurement: Array  # (state,) a node's variance. For a rate that is not measured, it is merely large.
    process: Array  # (variable,) the spectral density of the error of its highest derivative


class Smoother:
    def __init__(self, nodes: Nodes, steps: Steps, path: Array, noise: Noise) -> None:
        self._nodes, self._transitions, self._noise = nodes, steps.transitions, noise
        self._errors, self._shapes = nodes.errors(path), _process_shapes(nodes)
        weighted, size = steps.transitions * noise.measurement, path.shape[1]
        blocks = np.zeros((len(weighted), 3 * size, size))
        blocks[:, :size] = weighted @ steps.transitions.transpose(0, 2, 1)
        blocks[:, :size] += np.diag(noise.measurement) + np.tensordot(noise.process, self._shapes, 1)
        blocks[:-1, size : 2 * size] = -weighted[1:] * (np.diff(nodes.firsts) == 1)[:, None, None]
        columns = np.arange(size)[:, None]
        bands = blocks[:, columns + np.arange(2 * size), columns].reshape(-1, 2 * size).T
        self._factor = linalg.cholesky_banded(bands, lower=True)
        carried = np.einsum("kij,kj->ki", steps.transitions, self._errors[nodes.firsts])
        self.innovations = self.whitened((steps.defects + carried - self._errors[nodes.firsts + 1])[None])[0]
        self.log_determinant = 2 * float(np.log(self._factor[0]).sum())

    def whitened(self, columns: Array) -> Array:
        """Changes of the steps' ends, (column, step, state), as changes of the innovations: (column, row)."""
        return self._solved(columns.reshape(len(columns), -1), "N")

    def revised(self, innovations: Array) -> tuple[Array, Noise, Array]:
        """For what is left of the innovations: the path's change, likelier noise, and the process noise's freedom."""
        probes = np.random.default_rng(0).standard_normal((PROBES, len(innovations)))
        forces = self._solved(np.vstack([innovations, probes]), "T").reshape(PROBES + 1, *self._transitions.shape[:2])
        pulls = np.zeros((PROBES + 1, *self._errors.shape))
        pulls[:, self._nodes.firsts] = (forces.transpose(1, 0, 2) @ self._transitions).transpose(1, 0, 2)
        pulls[:, self._nodes.firsts + 1] -= forces
        measurement, process = self._noise
        # MacKay's rule: each variance grows by how much more it explains of the log than of noise that obeys it.
        of_samples = measurement * np.einsum("pki,pki->pi", pulls, pulls)
        of_steps = process * np.einsum("pij,vij->pv", forces.transpose(0, 2, 1) @ forces, self._shapes)
        grown = [each[0] / (each[1:].mean(axis=0) + 1e-300) for each in (of_samples, of_steps)]
        freedom = of_steps[1:].mean(axis=0)
        noise = Noise(
            measurement * np.where(self._nodes.is_measured, grown[0].clip(1 / MAX_CHANGE, MAX_CHANGE), 1),
            process * (grown[1] ** np.where(freedom > 3, 1.3, 3)).clip(1 / MAX_CHANGE, MAX_CHANGE),
        )
        return self._errors - measurement * pulls[0], noise, of_steps[0]

    def _solved(self, columns: Array, transposed: str) -> Array:
        return np.asarray(linalg.lapack.dtbtrs(self._factor, columns.T, uplo="L", trans=transposed)[0].T)


def _process_shapes(nodes: Nodes) -> Array:
    """The covariance of a step's defect, for white noise of unit density on each variable: (variable, state, state)."""
    size, step = nodes.guess.shape[1], nodes.step
    shapes = np.zeros((size - nodes.count, size, size))
    for variable, shape in enumerate(shapes):
        driven = variable + nodes.count
        shape[driven, driven] = step
        if variable < nodes.count:
            shape[variable, variable] = step**3 / 3
            shape[variable, driven] = shape[driven, variable] = step**2 / 2
    return shapes
