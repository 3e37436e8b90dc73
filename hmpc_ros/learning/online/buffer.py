"""A bounded store of samples that differ from each other."""

import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.samples import Samples

_NEAR = 0.05  # in units of the features' typical sizes


class DiverseBuffer:
    """A new sample replaces its nearest neighbour if that is near, or if the buffer is full.

    So a hover only ever replaces a hover, and what is known about a place is the latest.
    """

    def __init__(self, capacity: int, feature_scale: Array) -> None:
        self._capacity, self._scale = capacity, feature_scale
        self._places = np.zeros((capacity, len(feature_scale)))
        self._squares, self._serials = np.zeros(capacity), np.zeros(capacity, dtype=int)
        self._rows: Array | None = None
        self._layout: Samples | None = None
        self._count = 0
        self.moves = 0  # how many samples lay away from the last one that did; it stands still in a hover
        self._last_move = [math.inf] * len(feature_scale)

    def __len__(self) -> int:
        return self._count

    def add(self, sample: Samples, serial: int = 0) -> None:
        place, (row,) = sample.features[0] / self._scale, sample.flat()
        if self._rows is None:
            self._rows, self._layout = np.zeros((self._capacity, len(row))), sample
        if math.dist(entries := place.tolist(), self._last_move) > _NEAR:
            self.moves, self._last_move = self.moves + 1, entries
        slot, square = self._count, float(place.dot(place))
        if self._count:
            # Squared, less `square`.
            distances = self._squares[: self._count] - self._places[: self._count].dot(2 * place)
            nearest = int(distances.argmin())
            slot = slot if distances[nearest] + square > _NEAR**2 and self._count < self._capacity else nearest
        self._places[slot], self._rows[slot], self._count = place, row, max(self._count, slot + 1)
        self._squares[slot], self._serials[slot] = square, serial

    def forget_from(self, serial: int) -> None:
        kept = np.flatnonzero(self._serials[: self._count] < serial)
        if self._rows is not None:
            self._count = len(kept)
            for column in (self._places, self._squares, self._rows, self._serials):
                column[: len(kept)] = column[kept]

    def samples(self) -> Samples:
        assert self._layout is not None and self._rows is not None
        return self._layout.like(self._rows[: self._count].copy())
