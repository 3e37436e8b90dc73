"""The settings that nobody should have to choose: both filters, from the spectra, and then from a first model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.identify.columns import ColumnFilter
from hmpc_ros.identify.recording import Recording
from hmpc_ros.identify.regression import RESOLUTION
from hmpc_ros.identify.selection import coefficients, settled_weights
from hmpc_ros.identify.signals import LowPass, Smoothing
from hmpc_ros.identify.spectra import Spectrum
from hmpc_ros.systems.products import Product

BINS = 16  # frequencies in each block
MIN_BINS = 5
MAX_CUTOFF = 0.25  # cycles a sample; the low-pass closes at twice this
CUTOFF_FACTORS = (0.5, 0.7, 1.0, 1.4, 2.0)


def first_filters(
    recording: Recording,
    spectra: Mapping[str, Spectrum],
    low_pass: LowPass,
    cutoff: float | None = None,
    band: float | None = None,
) -> tuple[Smoothing, ColumnFilter]:
    """One cut-off serves all signals, since a product of two is only right where both have been kept."""
    period, motions = recording.period, [spectra[name] for name in recording.coordinates]
    cutoff = cutoff or min(max(each.cutoff for each in motions), MAX_CUTOFF / period)
    band = min(band or float(np.mean([each.band for each in motions])), cutoff)
    stride = max(1, int(1 / (8 * cutoff * period)))
    # A sampled input is most often held until the next sample, which delays it by half a period.
    smoothing = Smoothing(cutoff, stride, math.ceil(2.5 / (cutoff * period)), period / 2, low_pass)
    lengths = np.array([len(range(length)[smoothing.kept(length)]) for length in recording.lengths])
    samples_a_bin = 1 / (2 * band * stride * period)
    # Blocks shrink to fit a short log, or the stretches between its gaps.
    room = min(np.sum(lengths**2) / max(lengths.sum(), 1) / 4, lengths.sum() / 11)
    bins = int(np.clip(room / samples_a_bin, MIN_BINS, BINS))
    return smoothing, ColumnFilter(round(bins * samples_a_bin), bins)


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
        for step in (1, 0.25):
            reach = step * max(recording.period, 0.03 / smoothing.cutoff)
            delays = smoothing.delay + reach * np.array([-1, 0, 1])
            before, at, after = (np.exp(misfit(replace(smoothing, delay=delay))) for delay in delays)
            if (curvature := before + after - 2 * at) > 0:
                shift = np.clip((before - after) / (2 * curvature), -4, 4)
                smoothing = replace(smoothing, delay=float(smoothing.delay + reach * shift))
    if keep_cutoff:
        return smoothing
    band = column_filter.band(smoothing.stride * recording.period)
    cutoffs = np.clip(smoothing.cutoff * np.array(CUTOFF_FACTORS), band, MAX_CUTOFF / recording.period)
    return min((replace(smoothing, cutoff=float(cutoff)) for cutoff in np.unique(cutoffs)), key=misfit)
