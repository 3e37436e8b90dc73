"""Stage 1a: where each signal ends and its noise begins, from its power spectral density."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from hmpc_ros.arrays import Array
from hmpc_ros.identify.signals.splines import cross_validated

ABOVE_NOISE = 4.0  # a signal is kept while its density is this many times the noise floor
WELL_ABOVE_NOISE = 15.0  # and is regressed on while it is this many times
MIN_SEGMENT, MIN_STRETCH = 64, 8  # samples: for a spectrum of its own, and to be of any use
WINDOWS_A_LOG = 12  # of Welch's method, end to end: more give a smoother spectrum, and a coarser one
KAISER_BETA = 12  # side lobes about 90 dB down, so that strong motion does not hide the noise floor
BULK = 0.995  # of the rate's power
MAX_CUTOFF_BANDS = 6  # the highest cut-off, as a multiple of the band
PLATEAU_BANDS, PLATEAU_RIPPLE, PLATEAU_DEPTH = 4, 2, 1000  # third-octaves; and ratios within it, and to the peak


@dataclass(frozen=True)
class Spectrum:
    frequencies: Array  # Hz
    density: Array  # unit² / Hz
    floor: float  # the density of the white noise
    cutoff: float  # Hz; the signal sinks into the noise here. Zero if it never rises out of it
    band: float  # Hz; the acceleration is strong and clean below this

    @property
    def noise(self) -> float:
        """The standard deviation of the white noise."""
        return float(np.sqrt(self.floor * self.frequencies[-1]))


def spectrum(segments: Sequence[Array], period: float) -> Spectrum:
    """Welch's estimate over all segments of at least `MIN_SEGMENT` samples, and the frequencies that it suggests."""
    frequencies, densities = density(segments, period)
    smooth = ndimage.uniform_filter1d(densities, 3, mode="nearest") if len(densities) > 64 else densities
    floor = _noise_floor(densities)
    power = np.where(smooth > ABOVE_NOISE * floor, densities, 0)
    power[_end_of_signal(smooth > ABOVE_NOISE * floor) :] = 0
    if not power.any():
        return Spectrum(frequencies, densities, floor, 0.0, 0.0)

    def holding(share: float, derivative: int) -> float:
        cumulative = np.cumsum(power * frequencies ** (2 * derivative))
        return float(frequencies[np.searchsorted(cumulative, share * cumulative[-1])])

    clean = frequencies[max(_end_of_signal(smooth > WELL_ABOVE_NOISE * floor) - 1, 0)]
    # Without noise the floor is no guide, so the bulk of the power bounds both frequencies.
    band = min(float(clean), max(holding(BULK, 1), 3 * holding(0.5, 1)))
    return Spectrum(frequencies, densities, floor, min(holding(1 - 1e-9, 2), MAX_CUTOFF_BANDS * band), band)


def short_spectrum(segments: Sequence[Array], period: float) -> Spectrum:
    """Of stretches that are too short to resolve their motion. The noise and the cut-off come from cross-validation."""
    frequencies, densities = density(segments, period, MIN_STRETCH)
    cutoff, noise = cross_validated(segments, period)
    power = np.cumsum(densities * frequencies**2 * (densities > ABOVE_NOISE * 2 * period * noise**2))
    bulk = frequencies[np.searchsorted(power, BULK * power[-1])] if power[-1] else np.inf
    band = min(cutoff, float(bulk))
    return Spectrum(frequencies, densities, noise**2 / frequencies[-1], min(2 * cutoff, MAX_CUTOFF_BANDS * band), band)


def density(segments: Sequence[Array], period: float, shortest: int = MIN_SEGMENT) -> tuple[Array, Array]:
    """The frequencies, and Welch's estimate at each."""
    usable = [segment for segment in segments if len(segment) >= shortest]
    lengths = np.array([len(segment) for segment in usable])
    typical_length = np.median(np.repeat(lengths, lengths // shortest))
    size = int(max(shortest - 1, min(typical_length - 1, lengths.sum() / WINDOWS_A_LOG)))
    window, hop = np.kaiser(size, KAISER_BETA), size // 3
    # Differencing keeps a drift from leaking over the whole spectrum.
    changes = [sliding_window_view(np.diff(segment), size)[::hop] for segment in usable if len(segment) > size]
    # Two-sided and then doubled, so that white noise is level up to the last bin, which SciPy would leave single.
    of_changes = 2 * signal.periodogram(np.concatenate(changes), 1 / period, window, return_onesided=False)[1].mean(0)
    frequencies = fft.rfftfreq(size, period)[1:]
    return frequencies, of_changes[1 : size // 2 + 1] / (2 * np.sin(np.pi * frequencies * period)) ** 2


def _noise_floor(densities: Array) -> float:
    """The level of the upper half of the spectrum, or of an earlier plateau if the sensor filters its own noise."""
    floor = float(np.median(densities[len(densities) // 2 :]))
    edges = np.unique(np.geomspace(1, len(densities), 3 * int(np.log2(len(densities)))).astype(int))
    levels = np.array([np.median(third_octave) for third_octave in np.split(densities, edges[:-1])])
    for first in range(1, len(levels) - PLATEAU_BANDS):
        plateau = levels[first : first + PLATEAU_BANDS]
        level = levels[first:].max() < PLATEAU_RIPPLE * plateau.min()
        if level and plateau.max() < levels[:first].max() / PLATEAU_DEPTH:
            return max(floor, float(np.median(plateau)))
    return floor


def _end_of_signal(above: Array) -> int:
    """One past the last bin of the signal. A line over two octaves beyond the rest is taken for interference."""
    bins = np.flatnonzero(above) + 1
    if not len(bins):
        return 0
    leaps = np.flatnonzero((bins[1:] > 4 * bins[:-1]) & (bins[:-1] > 8))
    return int(bins[leaps[0] if len(leaps) else -1])
