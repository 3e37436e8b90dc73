"""The shooting nodes: a log thinned to about a dozen states a cycle, and the inputs between them."""

from dataclasses import dataclass, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.spectra import MIN_STRETCH
from hmpc_ros.identify.signals.splines import spline_derivatives
from hmpc_ros.systems.identified.products import Values

NODES_A_CYCLE = 12  # of the band's highest frequency
MAX_NUMBERS = 24_000  # nodes times the state's size. Of a longer log, runs of nodes are taken evenly.
RUN = 250
MAX_DELAY = 12  # steps


@dataclass(frozen=True)
class Nodes:
    """A state is the coordinates, their rates, then the first-order states. A step leads from a node to the next."""

    count: int  # of the coordinates
    period: float  # s between samples
    stride: int  # samples that each node is the mean of
    measured: Array  # (node, state); a smoothed guess, for a rate that is not measured
    is_measured: Array  # (state,)
    guess: Array  # (node, state)
    samples: Array  # (node,) where each lies, counted through all segments
    firsts: Array  # (step,) the node that it starts at
    edges: Array  # (node,) where each lies in `integrals`
    integrals: Array  # (input, sample): the running sum of the inputs, each segment padded with its end values

    @classmethod
    def of(cls, recording: Recording, band: float, cutoff: float) -> "Nodes":
        typical = np.median(np.repeat(recording.lengths, np.array(recording.lengths) // MIN_STRETCH + 1))
        stride = max(1, int(min(1 / (NODES_A_CYCLE * band * recording.period), typical / MIN_STRETCH)))
        count, pad, step = len(recording.coordinates), (MAX_DELAY + 1) * stride, stride * recording.period
        names = [*recording.coordinates, *map(recording.rates.get, recording.coordinates), *recording.states]
        is_measured = np.array([name is not None for name in names])
        columns = [recording.column(name or recording.coordinates[index - count]) for index, name in enumerate(names)]
        parts, offsets = [], np.cumsum([0, *recording.lengths])
        for index, length in enumerate(recording.lengths):
            if (size := length // stride) >= MIN_STRETCH // 2 + 1:
                means = np.column_stack(
                    [each[index][: size * stride].reshape(size, -1).mean(axis=1) for each in columns]
                )
                smooth, rates = spline_derivatives(means, step, min(cutoff, 0.25 / step), [0, 1])
                guess, places = (
                    np.where(is_measured, smooth, rates),
                    offsets[index] + stride * (np.arange(size) + 0.5) - 0.5,
                )
                parts.append((np.where(is_measured, means, guess), guess, places, np.full(size, index)))
        measured, guess, samples, segment = map(np.concatenate, zip(*parts, strict=True))
        padded = [
            np.concatenate([np.pad(part, pad, "edge") for part in recording.column(name)]) for name in recording.inputs
        ]
        integrals = np.array([np.append(0, np.cumsum(each)) for each in padded])
        firsts, edges = np.flatnonzero(np.diff(segment) == 0), samples + pad * (2 * segment + 1) + 0.5
        nodes = cls(count, recording.period, stride, measured, is_measured, guess, samples, firsts, edges, integrals)
        return nodes.only(np.arange(len(samples)) // RUN % -(-measured.size // MAX_NUMBERS) == 0)

    @property
    def step(self) -> float:
        return self.stride * self.period

    def only(self, kept: Array) -> "Nodes":
        """Without the other nodes, and the steps that touch them."""
        firsts = self.firsts[kept[self.firsts] & kept[self.firsts + 1]]
        used = np.union1d(firsts, firsts + 1)
        parts = {name: getattr(self, name)[used] for name in ("measured", "guess", "samples", "edges")}
        return replace(self, firsts=np.searchsorted(used, firsts), **parts)

    def inputs(self, delay: float) -> tuple[Array, Array]:
        """Each input's mean over each step, and its rise from the step's start to its end: (input, step)."""
        places = self.edges[self.firsts] - delay / self.period + self.stride * np.array([[0], [0.5], [1]])
        whole = places.astype(int)
        sums = [each[whole] + (places - whole) * (each[whole + 1] - each[whole]) for each in self.integrals]
        early, late = np.diff(np.reshape(sums, (-1, 3, len(self.firsts))), axis=1).transpose(1, 0, 2) * 2 / self.stride
        return (early + late) / 2, 2 * (late - early)

    def values(self, states: Array, inputs: Array) -> Values:
        """Of (state, sample), without accelerations."""
        positions = np.concatenate([states[: self.count], states[2 * self.count :]])
        return Values(positions, states[self.count :], np.zeros_like(positions), inputs)

    def errors(self, path: Array) -> Array:
        """The measured states less those of `path`. A mean over a stride lies inside a bend, which is allowed for."""
        inner = self.firsts[1:][np.diff(self.firsts) == 1]
        bends = np.zeros_like(path)
        bends[inner] = path[inner - 1] - 2 * path[inner] + path[inner + 1]
        return np.asarray((self.measured - path - (1 - self.stride**-2) / 24 * bends) * self.is_measured)
