"""The settings that nobody should have to choose: both filters, from the spectra, and then from a first model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.identify.library.columns import ColumnFilter
from hmpc_ros.identify.regression.selection import coefficients, settled_weights
from hmpc_ros.identify.regression.sparse import RESOLUTION
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.smoothing import LowPass, Smoothing
from hmpc_ros.identify.signals.spectra import MIN_STRETCH, Spectrum
from hmpc_ros.systems.identified.products import Product

BINS = 16  # frequencies in each block
MIN_BINS, MIN_SHORT_BINS = 5, 2
MIN_SHORT_BLOCKS, COVERED = 10, 0.7  # of a short log; and the share of its samples that they must hold
MAX_CUTOFF = 0.25  # cycles a sample; the low-pass closes at twice this
SAMPLES_A_CYCLE = 8  # of the cut-off, that thinning leaves at least
MARGIN = 2.5  # cycles of the cut-off, dropped at each end of a segment
DELAY_STEP = 0.02  # cycles of the cut-off, between the delays that are tried
MAX_DELAY_STEPS = 10
CUTOFF_FACTORS = (0.5, 0.7, 1.0, 1.4, 2.0)


def first_filters(
    recording: Recording,
    spectra: Mapping[str, Spectrum],
    low_pass: LowPass,
    cutoff: float | None = None,
    band: float | None = None,
) -> tuple[Smoothing, ColumnFilter]:
    """One cut-off serves all signals, since a product of two is only right where both have been kept."""
    period, motions = recording.period, [spectra[name] for name in recording.variables]
    cutoff = cutoff or min(max(each.cutoff for each in motions), MAX_CUTOFF / period)
    band = min(band or float(np.mean([each.band for each in motions])), cutoff)
    stride = max(1, int(1 / (SAMPLES_A_CYCLE * cutoff * period)))
    # A sampled input is most often held until the next sample, which delays it by half a period.
    smoothing = Smoothing(cutoff, stride, math.ceil(MARGIN / (cutoff * period)), period / 2, low_pass)
    lengths = np.array([len(range(length)[smoothing.kept(length)]) for length in recording.lengths])
    samples_a_bin = 1 / (2 * band * stride * period)
    # Blocks shrink until a usual stretch between gaps holds four hops, and the whole log eleven.
    room = min(np.sum(lengths**2) / max(lengths.sum(), 1) / 4, lengths.sum() / 11)
    bins = int(np.clip(room / samples_a_bin, MIN_BINS, BINS))
    return smoothing, ColumnFilter(round(bins * samples_a_bin), bins)


def short_filters(
    recording: Recording, spectra: Mapping[str, Spectrum], cutoff: float | None = None, band: float | None = None
) -> tuple[Smoothing, ColumnFilter]:
    """For a log that cannot spare the ends of its stretches: splines, and the longest blocks that cover most of it."""
    period, motions = recording.period, [spectra[name] for name in recording.variables]
    band = band or float(np.mean([each.band for each in motions]))
    typical = np.median(np.repeat(recording.lengths, np.array(recording.lengths) // MIN_STRETCH))
    highest = max(*(each.cutoff for each in motions), 2 * band, 2 * MIN_SHORT_BINS / (typical * period))
    cutoff = cutoff or min(highest, MAX_CUTOFF / period)
    stride = max(1, int(1 / (SAMPLES_A_CYCLE * cutoff * period)))
    lengths, samples_a_bin = -(-np.array(recording.lengths) // stride), 1 / (2 * min(band, cutoff) * stride * period)
    hops = np.arange(MIN_STRETCH // 2, max(BINS * samples_a_bin, MIN_STRETCH // 2) + 1, dtype=int)[
        :: max(int(samples_a_bin / 8), 1)
    ]
    counts = np.maximum(lengths // hops[:, None] - 1, 0)
    covered = (hops[:, None] * (counts + (counts > 0))).sum(axis=1) / lengths.sum()
    hop = int(hops[(covered >= COVERED) & (counts.sum(axis=1) >= MIN_SHORT_BLOCKS)].max(initial=hops[0]))
    bins = int(np.clip(round(hop / samples_a_bin), MIN_SHORT_BINS, BINS))
    return Smoothing(cutoff, stride, 0, period / 2), ColumnFilter(hop, bins)


def retuned(
    recording: Recording,
    smoothing: Smoothing,
    column_filter: ColumnFilter,
    equations: Sequence[Sequence[Product]],
    keep_cutoff: bool = False,
) -> Smoothing:
    """The cut-off and the input's delay with which the terms of these `equations` fit best."""

    def misfit(candidate: Smoothing) -> float:
        segments, total = candidate.apply(recording), 0.0
        for terms in equations:
            columns = column_filter.terms(terms, segments)
            residual = columns @ coefficients(columns, settled_weights(columns, terms), terms)
            floor = RESOLUTION**2 * np.mean(columns[..., 0] ** 2)
            total += np.log(np.mean(residual**2, axis=0) + floor).mean()
        return total

    if recording.inputs:
        delay = _lowest(
            lambda delay: math.exp(misfit(replace(smoothing, delay=delay)) / len(equations)),
            smoothing.delay,
            reach=DELAY_STEP / smoothing.cutoff,
        )
        smoothing = replace(smoothing, delay=delay)
    if keep_cutoff:
        return smoothing
    band = column_filter.band(smoothing.stride * recording.period)
    cutoffs = np.clip(smoothing.cutoff * np.array(CUTOFF_FACTORS), band, MAX_CUTOFF / recording.period)
    return min((replace(smoothing, cutoff=float(cutoff)) for cutoff in np.unique(cutoffs)), key=misfit)


def _lowest(function: Callable[[float], float], start: float, reach: float) -> float:
    """A nearby minimum, by parabolas through points `reach` apart. It usually takes one, and each value is costly."""
    limit, shift = 6.0, 0.0
    for _ in range(MAX_DELAY_STEPS):
        before, at, after = (function(start + reach * side) for side in (-1, 0, 1))
        if shift * (before - after) < 0:  # The last step went past the minimum.
            limit /= 2
        shift = float(np.clip((before - after) / max(2 * (before + after - 2 * at), 1e-9 * at), -limit, limit))
        start += reach * shift
        if abs(shift) < 0.5:
            break
    return start
