"""The second low-pass: one and the same filter for every column, which keeps linear relations and drops noise.

The filter is a lapped cosine transform, cut off above a band. Each row of the regression is then one frequency of one
block of time. Such rows are nearly independent, so each can be weighted by its own noise, held out or resampled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.library.candidates import evaluate
from hmpc_ros.identify.signals.smoothing import joined, part
from hmpc_ros.systems.identified.products import Product, Values

SAMPLES_AT_ONCE = 2000  # bounds the memory, however long the log
MAX_BLOCKS, RUN = 1000, 16


@dataclass(frozen=True)
class ColumnFilter:
    hop: int  # samples from one block to the next; a block is twice as long
    bins: int  # frequencies kept; bin k lies at (k + ½) / (2 hop) cycles a sample

    def band(self, period: float) -> float:
        """The cut-off in Hz, for samples `period` seconds apart."""
        return self.bins / (2 * self.hop * period)

    def blocks_in(self, samples: int) -> int:
        return max(samples // self.hop - 1, 0)

    def terms(self, terms: Sequence[Product], segments: Sequence[Values]) -> Array:
        """The filtered library, as (block, bin, term)."""
        return self.apply(lambda at: evaluate(terms, at), segments)

    def apply(self, columns: Callable[[Values], Array], segments: Sequence[Values]) -> Array:
        """Filter `columns(values)`, which is (column, sample), into (block, bin, column)."""
        starts = self.starts([segment.positions.shape[1] for segment in segments])
        motion, basis, rows = joined(segments), self._basis(), []
        for batch in np.split(starts, range(0, len(starts), max(SAMPLES_AT_ONCE // self.hop, 1))[1:]):
            halves, places = np.unique([batch, batch + self.hop], return_inverse=True)
            values = columns(part(motion, (halves[:, None] + np.arange(self.hop)).ravel())).reshape(-1, self.hop)
            early, late = ((values @ half).reshape(-1, len(halves), self.bins) for half in np.split(basis, 2))
            first, second = places.reshape(2, -1)
            rows.append(early[:, first] + late[:, second])
        return np.moveaxis(np.concatenate(rows, axis=1), 0, -1)

    def starts(self, lengths: Sequence[int]) -> Array:
        """Each block's first sample, counted through all segments. Of a long log, runs of blocks are taken evenly."""
        offsets = np.cumsum([0, *lengths])
        starts = np.concatenate([offsets[i] + self.hop * np.arange(self.blocks_in(n)) for i, n in enumerate(lengths)])
        return starts[np.arange(len(starts)) // RUN % -(-len(starts) // MAX_BLOCKS) == 0]

    def _basis(self) -> Array:
        time = (np.arange(2 * self.hop) + 0.5) / self.hop
        # This window and its slope vanish at both ends, so an acceleration's loud high frequencies do not leak down.
        window = np.sin(np.pi / 2 * np.sin(np.pi / 2 * time) ** 2)
        waves = np.cos(np.pi * np.outer(time + 0.5, np.arange(self.bins) + 0.5))
        return np.asarray(np.sqrt(2 / self.hop) * window[:, None] * waves)


class Columns:
    """The filtered columns of one log, each made when it is first asked for."""

    def __init__(self, column_filter: ColumnFilter, segments: Sequence[Values]) -> None:
        self.filter, self.segments = column_filter, segments
        self._made: dict[Product, Array] = {}

    def of(self, terms: Sequence[Product]) -> Array:
        """As (block, bin, term)."""
        if missing := [term for term in dict.fromkeys(terms) if term not in self._made]:
            made = np.moveaxis(self.filter.terms(missing, self.segments), -1, 0)
            self._made.update(zip(missing, made, strict=True))
        return np.moveaxis(np.array([self._made[term] for term in terms]), 0, -1)
