"""Logs with known equations. They are integrated here, by code that the discovery has no part in."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import signal

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.signals.recording import Recording

Rates = Callable[[Array, Array], Sequence[Array] | Array]  # of (state, run) and (input, run)
Terms = Sequence[Mapping[str, float]]  # for each equation: the printed terms and their coefficients, all on the left


@dataclass(frozen=True)
class Problem:
    recording: Recording
    states: Array  # (state, sample) of a fresh run
    inputs: Array  # (input, sample)
    truth: Array  # (state, sample) the rates of those states
    terms: Terms | None = None

    @classmethod
    def of(
        cls, recording: Recording, rates: Rates, fresh: Array, inputs: Array, terms: Terms | None = None
    ) -> "Problem":
        """The `fresh` states and their `inputs` are (sample, signal, run)."""
        return cls(recording, flat(fresh), flat(inputs), np.array(rates(flat(fresh), flat(inputs))), terms)

    def error(self, derivative: Callable[[Array, Array], Array]) -> float:
        """The worst relative RMS error of a rate on the fresh run. `derivative` has a row for each sample."""
        return float(self.errors(derivative).max())

    def errors(self, derivative: Callable[[Array, Array], Array]) -> Array:
        """For each variable, that of its highest derivative."""
        truth = self.truth[len(self.recording.coordinates) :]
        found = derivative(self.states.T, self.inputs.T).T[-len(truth) :]
        return np.nan_to_num(np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1), nan=np.inf)

    def term_error(self, equations: Equations) -> float:
        return max(self.term_errors(equations), default=math.inf)

    def term_errors(self, equations: Equations) -> list[float]:
        """For each equation, the worst coefficient's relative error. It is infinite if the terms are wrong."""
        write, errors = Notation.of(self.recording).term, []
        for row, true in zip(equations.rows, self.terms or (), strict=False):
            found = {write(term): value for value, term in row}
            errors.append(
                max(abs(found[term] / true[term] - 1) for term in true) if set(found) == set(true) else math.inf
            )
        return errors


def integrated(rates: Rates, starts: Array, inputs: Array, period: float, substeps: int = 1) -> Array:
    """From `starts` (state, run) under held `inputs` (sample, input, run), to (sample, state, run)."""
    path, state, step = [], np.asarray(starts, dtype=float), period / substeps
    for held in inputs:
        path.append(state)
        for _ in range(substeps):
            first = np.array(rates(state, held))
            second = np.array(rates(state + step / 2 * first, held))
            third = np.array(rates(state + step / 2 * second, held))
            state = state + step / 6 * (first + 2 * (second + third) + np.array(rates(state + step * third, held)))
    return np.array(path)


def wandering(random: np.random.Generator, shape: tuple[int, ...], period: float, top: float) -> Array:
    """Noise of unit deviation along the first axis, with little above `top` Hz."""
    smooth = signal.sosfiltfilt(
        signal.butter(3, top, fs=1 / period, output="sos"), random.standard_normal(shape), 0, padtype="even"
    )
    return np.asarray(smooth / smooth.std(axis=0))


def observed(
    random: np.random.Generator, path: Array, inputs: Array, names: Sequence[str], noise: Array | float
) -> list[dict[str, Array]]:
    """A segment for each run. `names` are those of the first states and then of the inputs."""
    count = len(names) - inputs.shape[1]
    noisy = random.normal(path[:, :count], np.reshape(noise, (-1, 1)))
    return [dict(zip(names, run, strict=True)) for run in np.concatenate([noisy, inputs], axis=1).T]


def flat(samples: Array) -> Array:
    """(sample, signal, run) as (signal, sample)."""
    return samples.transpose(1, 0, 2).reshape(samples.shape[1], samples.shape[0] * samples.shape[2])
