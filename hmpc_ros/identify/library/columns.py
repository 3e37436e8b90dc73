"""The second low-pass: one and the same filter for every column, which keeps linear relations and drops noise.

The filter is a lapped cosine transform, cut off above a band. Each row of the regression is then one frequency of one
block of time. Such rows are nearly independent, so each can be weighted by its own noise, held out or resampled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmpc_ros.arrays import Array
from hmpc_ros.identify.library.candidates import evaluate
from hmpc_ros.identify.signals.smoothing import part
from hmpc_ros.systems.identified.products import Product, Values

BLOCKS_AT_ONCE = 16  # bounds the memory, however long the log
MAX_BLOCKS = 1000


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
        basis = self._basis()
        runs = [
            (segment, first, min(first + BLOCKS_AT_ONCE, count))
            for segment in segments
            for count in [self.blocks_in(segment.positions.shape[1])]
            for first in range(0, count, BLOCKS_AT_ONCE)
        ]
        blocks = sum(last - first for _, first, last in runs)
        rows = []
        for segment, first, last in runs[:: -(-blocks // MAX_BLOCKS)]:
            values = columns(part(segment, slice(first * self.hop, (last + 1) * self.hop)))
            windows = sliding_window_view(values, 2 * self.hop, axis=1)[:, :: self.hop]
            rows.append((np.ascontiguousarray(windows).reshape(-1, 2 * self.hop) @ basis).reshape(len(values), -1))
        return np.concatenate(rows, axis=1).T.reshape(-1, self.bins, len(rows[0]))

    def _basis(self) -> Array:
        time = (np.arange(2 * self.hop) + 0.5) / self.hop
        # This window and its slope vanish at both ends, so an acceleration's loud high frequencies do not leak down.
        window = np.sin(np.pi / 2 * np.sin(np.pi / 2 * time) ** 2)
        waves = np.cos(np.pi * np.outer(time + 0.5, np.arange(self.bins) + 0.5))
        return np.asarray(np.sqrt(2 / self.hop) * window[:, None] * waves)
