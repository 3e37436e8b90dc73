"""A smooth random signal, for gusts, an unsteady hand and a wandering estimate."""

import math

import numpy as np

from hmpc_ros.arrays import Array


class Tones:
    """For each of the standard `deviations`, a sum of sinusoids of random phase within a `band` in Hz.

    The slow ones are the strong ones: an amplitude falls as the frequency to the power of `steepness`.
    """

    def __init__(
        self,
        random: np.random.Generator,
        band: tuple[float, float],
        deviations: Array,
        count: int = 4,
        steepness: float = 1.0,
    ) -> None:
        shape = count, len(deviations)
        self._frequencies = math.tau * np.exp(random.uniform(math.log(band[0]), math.log(band[1]), shape))
        self._phases = random.uniform(0, math.tau, shape)
        amplitudes = self._frequencies**-steepness
        self._amplitudes = deviations * amplitudes / np.sqrt((amplitudes**2).sum(axis=0) / 2)

    def at(self, time: float | Array) -> Array:
        """`time` is a number, or has the shape (times, 1, 1)."""
        return (self._amplitudes * np.sin(self._frequencies * time + self._phases)).sum(axis=-2)
