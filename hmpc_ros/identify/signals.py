"""Stage 1b: smooth positions, rates, accelerations and inputs from noisy samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal, special

from hmpc_ros.arrays import Array
from hmpc_ros.identify.recording import Recording
from hmpc_ros.systems.products import Values

# A zero-phase low-pass, as its gain at given frequencies for a given cut-off, both in cycles a sample.
LowPass = Callable[[Array, float], Array]


def fft_low_pass(frequencies: Array, cutoff: float) -> Array:
    """Flat up to `cutoff` and closed at twice that. A sharper edge would ring far into the log."""
    return np.asarray(0.5 * special.erfc(5 * (frequencies / cutoff - 1.5)))


def flat_top_kernel(frequencies: Array, cutoff: float) -> Array:
    """A symmetric sinc kernel under a flat-top window, flat up to `cutoff`."""
    half = int(np.ceil(5 / cutoff))
    taps = signal.firwin(2 * half + 1, min(1.5 * cutoff, 0.499), window="flattop", fs=1)
    # The cosine series of a symmetric kernel is a Chebyshev series in cos(2πf).
    series = np.concatenate([taps[half : half + 1], 2 * taps[half + 1 :]])
    gain = np.zeros(len(frequencies))
    open_band = frequencies < 3 * cutoff
    gain[open_band] = np.polynomial.chebyshev.chebval(np.cos(2 * np.pi * frequencies[open_band]), series)
    return gain


LOW_PASSES: dict[str, LowPass] = {"fft": fft_low_pass, "kernel": flat_top_kernel}


def derivatives(
    samples: Array, period: float, cutoff: float, orders: Sequence[int], low_pass: LowPass = fft_low_pass
) -> list[Array]:
    """Spectral derivatives of the low-passed `samples`, one for each of `orders`. Order 0 is the smoothed signal.

    A log is not periodic. Less the line through its ends and mirrored about them, it is, and so is its slope.
    """
    count = len(samples)
    line = np.linspace(samples[0], samples[-1], count)
    rest = samples - line
    mirrored = np.concatenate([rest, -rest[-2:0:-1]])
    frequencies = fft.rfftfreq(len(mirrored))
    passed = fft.rfft(mirrored) * low_pass(frequencies, cutoff * period)
    of_line = {0: line, 1: (samples[-1] - samples[0]) / ((count - 1) * period)}
    return [
        fft.irfft(passed * (2j * np.pi * frequencies / period) ** order, len(mirrored))[:count] + of_line.get(order, 0)
        for order in orders
    ]


@dataclass(frozen=True)
class Smoothing:
    """How a recording becomes smooth signals."""

    cutoff: float  # Hz
    stride: int  # every `stride`-th sample is kept
    margin: int  # samples dropped at each end of a segment, where the filter has to guess
    delay: float = 0.0  # s by which the input acts later than its stamp
    low_pass: LowPass = fft_low_pass

    def kept(self, length: int) -> slice:
        return slice(self.margin, max(length - self.margin, 0), self.stride)

    def apply(self, recording: Recording) -> list[Values]:
        """For each segment, arrays of (signal, sample). Measured rates and accelerations replace derived ones."""
        columns = {name: recording.column(name) for name in recording.names}
        return [
            self._segment(recording, {name: parts[index] for name, parts in columns.items()})
            for index in range(len(recording.segments))
        ]

    def _segment(self, recording: Recording, columns: dict[str, Array]) -> Values:
        length = len(columns[recording.coordinates[0]])

        def smooth(name: str, *orders: int) -> list[Array]:
            found = derivatives(columns[name], recording.period, self.cutoff, orders, self.low_pass)
            return [each[self.kept(length)].copy() for each in found]

        motion = []
        for name in recording.coordinates:
            position, rate, acceleration = smooth(name, 0, 1, 2)
            if name in recording.rates:
                rate, acceleration = smooth(recording.rates[name], 0, 1)
            if name in recording.accelerations:
                (acceleration,) = smooth(recording.accelerations[name], 0)
            motion.append((position, rate, acceleration))
        inputs = np.empty((len(recording.inputs), len(motion[0][0])))
        for row, name in enumerate(recording.inputs):
            value, slope, curvature = smooth(name, 0, 1, 2)
            inputs[row] = value - self.delay * slope + self.delay**2 / 2 * curvature
        positions, rates, accelerations = np.array(motion).transpose(1, 0, 2)
        return Values(positions, rates, accelerations, inputs)


def joined(segments: Sequence[Values]) -> Values:
    return Values(*(np.concatenate(parts, axis=1) for parts in zip(*segments, strict=True)))


def part(values: Values, samples: slice | Array) -> Values:
    return Values(*(signals[:, samples] for signals in values))
