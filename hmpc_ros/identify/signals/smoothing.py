"""Stage 1b: smooth positions, rates, accelerations and inputs from noisy samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal, special

from hmpc_ros.arrays import Array
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.splines import spline_derivatives
from hmpc_ros.systems.identified.products import Values

# A zero-phase low-pass, as its gain at given frequencies for a given cut-off, both in cycles a sample.
LowPass = Callable[[Array, float], Array]
CLOSED_BY = 3  # times the cut-off: every low-pass must be closed there
END_FIT, MIRROR = 0.25, 12  # cycles of the cut-off: from which an end's value is estimated, and that are mirrored


def fft_low_pass(frequencies: Array, cutoff: float) -> Array:
    """Flat up to `cutoff` and closed at twice that. A sharper edge would ring far into the log."""
    return np.asarray(0.5 * special.erfc(5 * (frequencies / cutoff - 1.5)))


def flat_top_kernel(frequencies: Array, cutoff: float) -> Array:
    """A symmetric sinc kernel under a flat-top window, flat up to `cutoff`."""
    half = int(np.ceil(5 / cutoff))
    taps = signal.firwin(2 * half + 1, min(1.5 * cutoff, 0.499), window="flattop", fs=1)
    # The cosine series of a symmetric kernel is a Chebyshev series in cos(2πf).
    series = np.concatenate([taps[half : half + 1], 2 * taps[half + 1 :]])
    return np.asarray(np.polynomial.chebyshev.chebval(np.cos(2 * np.pi * frequencies), series))


LOW_PASSES: dict[str, LowPass] = {"fft": fft_low_pass, "kernel": flat_top_kernel}


def derivatives(
    samples: Array, period: float, cutoff: float, orders: Sequence[int], low_pass: LowPass = fft_low_pass
) -> list[Array]:
    """Spectral derivatives of the low-passed `samples`, one for each of `orders`. Order 0 is the smoothed signal.

    A log is not periodic. So the line through its ends is taken out, and the rest is mirrored about them.
    """
    count = len(samples)
    reach = int(np.clip(END_FIT / (cutoff * period), 3, count))
    first, last = (np.polyfit(np.arange(reach), end[:reach], 2)[-1] for end in (samples, samples[::-1]))
    line = np.linspace(first, last, count)
    rest = samples - line
    # The mirror images fade out over the filter's reach, so that the transform can have any quick length.
    pad = int(min(count - 1, MIRROR / (cutoff * period)))
    fade = special.erfc(np.linspace(-4, 4, pad)) / 2
    mirrored = np.concatenate([(-rest[1 : pad + 1] * fade)[::-1], rest, -rest[::-1][1 : pad + 1] * fade])
    size = fft.next_fast_len(len(mirrored), real=True)
    frequencies = fft.rfftfreq(size)
    frequencies = frequencies[frequencies <= CLOSED_BY * cutoff * period]
    passed = fft.rfft(mirrored, size)[: len(frequencies)] * low_pass(frequencies, cutoff * period)
    of_line = {0: line, 1: (last - first) / ((count - 1) * period)}
    return [
        fft.irfft(passed * (2j * np.pi * frequencies / period) ** order, size)[pad : pad + count]
        + of_line.get(order, 0)
        for order in orders
    ]


@dataclass(frozen=True)
class Smoothing:
    """How a recording becomes smooth signals."""

    cutoff: float  # Hz
    stride: int  # every `stride`-th sample is kept
    margin: int  # samples dropped at each end of a segment, where the filter has to guess; 0 for splines instead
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
        length = len(columns[recording.variables[0]])

        def delayed(frequencies: Array, cutoff: float) -> Array:
            # Up to half a period of delay is a held value, which also softens the input a little.
            samples = self.delay / recording.period
            hold = np.sinc(frequencies * np.clip(2 * samples, 0, 1))
            return np.asarray(self.low_pass(frequencies, cutoff) * hold * np.exp(-2j * np.pi * frequencies * samples))

        def smooth(name: str, *orders: int, low_pass: LowPass = self.low_pass) -> list[Array]:
            samples, period = columns[name], recording.period
            if self.margin:
                found = derivatives(samples, period, self.cutoff, orders, low_pass)
            else:
                if name in recording.inputs:
                    samples = np.interp(np.arange(length) - self.delay / period, np.arange(length), samples)
                found = spline_derivatives(samples, period, self.cutoff, orders)
            return [each[self.kept(length)].copy() for each in found]

        motion = []
        for name in recording.coordinates:
            position, rate, acceleration = smooth(name, 0, 1, 2)
            if name in recording.rates:
                rate, acceleration = smooth(recording.rates[name], 0, 1)
            if name in recording.accelerations:
                (acceleration,) = smooth(recording.accelerations[name], 0)
            motion.append((position, rate, acceleration))
        for name in recording.states:
            state, rate = smooth(name, 0, 1)
            motion.append((state, state, rate))
        inputs = np.empty((len(recording.inputs), len(motion[0][0])))
        for row, name in enumerate(recording.inputs):
            (inputs[row],) = smooth(name, 0, low_pass=delayed)
        positions, rates, accelerations = np.array(motion).transpose(1, 0, 2)
        return Values(positions, rates, accelerations, inputs)


def joined(segments: Sequence[Values]) -> Values:
    return Values(*(np.concatenate(parts, axis=1) for parts in zip(*segments, strict=True)))


def part(values: Values, samples: slice | Array) -> Values:
    return Values(*(signals[:, samples] for signals in values))
