"""Stage 0: the parts of a log that equations can describe. It is cut at jumps, without spikes and long rests."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from hmpc_ros.arrays import Array
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.spectra import MIN_STRETCH

SIDES = (2, 6, 16)  # samples on each side of a jump. A wider fit averages more noise, and bends less.
JUMP = 7.0  # times the usual size of the mismatch between the two sides, which is that of the noise or of the motion
LOCAL = 6  # widths to each side, over which the usual size is taken
LEAST_JUMP = 0.03  # of a variable's range
REGULAR = 0.8  # of the jumps must lie on one grid, for the trials to count as equally long
REST, MIN_REST = 0.05, 64  # a rest lasts this share of the log, and so many samples
KICK, RARE = 15.0, 0.05  # times an input's usual change; and the share of a log that kicks may take
STILL = 0.015  # of each signal's range


def trials(recording: Recording) -> tuple[Recording, list[str]]:
    """The recording without its spikes, jumps and rests, and notes on what was done."""
    if not recording.duration:
        return recording, []
    recording, mended = _without_spikes(recording)
    if len(kicks := _kicks(recording)):
        recording = without(recording, kicks)
        mended.append(f"Kicks of an input that are too quick for the samples, and are left out: {len(kicks)}.")
    columns = [recording.column(name) for name in (*recording.variables, *recording.inputs)]
    ranges = np.array([np.ptp(np.concatenate(parts)) for parts in columns])
    count, rest = len(recording.variables), max(int(REST * sum(recording.lengths)), MIN_REST)
    pieces, moments, rested, offset = [], [], 0, 0
    for index, length in enumerate(recording.lengths):
        signals = np.array([parts[index] for parts in columns]) / np.where(ranges > 0, ranges, 1)[:, None]
        jumps, moving = _jumps(signals[:count]), ~_resting(signals, rest)
        edges = np.unique([0, *jumps, *(np.flatnonzero(np.diff(moving)) + 1), length])
        pieces += [(index, slice(*ends)) for ends in pairwise(edges) if moving[ends[0]]]
        moments += [(offset + jump) * recording.period for jump in jumps]
        rested, offset = rested + length - int(moving.sum()), offset + length
    if not pieces or not (moments or rested):
        return recording, mended
    listed = ", ".join(f"{moment:.4g}" for moment in moments[:6]) + ", …" * (len(moments) > 6)
    notes = [f"Jumps, as between trials, at which the log is split: {len(moments)}, after {listed} s of data."]
    notes += [f"Nothing moves for {rested * recording.period:.3g} s, which is left out."]
    return recording.cut(pieces), mended + [
        note for note, applies in zip(notes, (moments, rested), strict=True) if applies
    ]


def _without_spikes(recording: Recording) -> tuple[Recording, list[str]]:
    """A lone sample far from both of its neighbours, which agree, is put between them."""
    segments, notes = [dict(each) for each in recording.segments], []
    for name in recording.variables:
        parts, count = recording.column(name), 0
        least = LEAST_JUMP * np.ptp(np.quantile(np.concatenate(parts), [0.02, 0.98]))
        for segment, values in zip(segments, parts, strict=True):
            if len(values) < MIN_STRETCH:
                continue
            changes = np.diff(values)
            heights = (changes[:-1] - changes[1:]) / 2
            is_lone = np.abs(changes[:-1] + changes[1:]) < np.abs(heights)
            is_high = np.abs(heights) > np.maximum(JUMP * _usual(np.abs(heights)[None], 1)[0], least)
            is_highest = np.abs(heights) == ndimage.maximum_filter1d(np.abs(heights), 3)
            if len(spikes := np.flatnonzero(is_lone & is_high & is_highest)):
                segment[name] = np.array(segment[name], dtype=float)
                segment[name][spikes + 1] -= heights[spikes]
                count += len(spikes)
        notes += [f'Spikes of one sample in "{name}", which are replaced by their neighbours: {count}.'] * bool(count)
    return replace(recording, segments=segments), notes


def _kicks(recording: Recording) -> Array:
    """Spans in which an input leaps for several samples running, as a stiff controller's does after a step.

    What it did between those samples is unknown. A single leap is a held step, and is exact.
    """
    is_kick = np.zeros(sum(recording.lengths), bool)
    is_first = np.isin(np.arange(len(is_kick)), np.cumsum([0, *recording.lengths]))  # after a leap that is not logged
    for name in recording.inputs:
        parts = recording.column(name)
        changes = np.concatenate([np.abs(np.diff(part, append=part[-1:])) for part in parts])
        is_leap = changes > max(KICK * np.quantile(changes, 0.75), np.concatenate(parts).std() / 4)
        is_kick |= is_leap & (np.roll(is_leap, 1) | np.roll(is_leap, -1) | is_first)
    spans = np.flatnonzero(np.diff(ndimage.maximum_filter1d(is_kick, 5), prepend=False, append=False)).reshape(-1, 2)
    return spans if np.diff(spans).sum() < RARE * len(is_kick) else spans[:0]


def _usual(sizes: Array, stride: int) -> Array:
    """The deviation that (signal, sample) sizes have nearby, or overall if that is more."""
    # The upper quartile of Gaussian sizes is 1.15 deviations and the median 0.67. One jump moves neither.
    nearby = ndimage.percentile_filter(sizes[:, ::stride], 75, (1, 4 * LOCAL + 1), mode="mirror") / 1.15
    return np.maximum(np.repeat(nearby, stride, axis=1)[:, : sizes.shape[1]], np.median(sizes, axis=1)[:, None] / 0.67)


def _resting(signals: Array, samples: int) -> Array:
    if signals.shape[1] < samples:
        return np.zeros(signals.shape[1], bool)
    samples |= 1
    spread = ndimage.maximum_filter1d(signals, samples) - ndimage.minimum_filter1d(signals, samples)
    is_centre = (spread < STILL).all(axis=0)
    is_centre[: samples // 2] = is_centre[-(samples // 2) :] = False
    return np.asarray(ndimage.maximum_filter1d(is_centre, samples))


def _jumps(signals: Array) -> list[int]:
    """The first sample after each jump. `signals` are (variable, sample), in units of their ranges."""
    found: list[int] = []
    for side in SIDES:
        edges = [0, *sorted(found), signals.shape[1]]
        for start, stop in pairwise(edges):
            if stop - start > 4 * side:
                found += (start + _outstanding(signals[:, start:stop], side)).tolist()
    return _completed(np.sort(found), signals.shape[1]) if found else []


def _completed(jumps: Array, length: int) -> list[int]:
    """A trial may start near where the last one ended. If all seem to be equally long, that jump counts too."""
    spacing = int(np.bincount(np.diff([0, *jumps, length])).argmax())
    grid = np.arange(spacing, length, spacing)
    on_grid = np.isin(jumps, grid).sum()
    is_regular = length % spacing == 0 and on_grid >= max(3, REGULAR * len(jumps), len(grid) / 4)
    return list(map(int, grid if is_regular else jumps))


def _outstanding(signals: Array, side: int) -> Array:
    """Where a step, fitted beside a polynomial, is far larger than it is nearby."""
    offsets = np.arange(-side, side) + 0.5
    kernel = np.linalg.pinv(np.column_stack([offsets > 0, np.vander(offsets / side, 2 if side < 4 else 4)]))[0]
    steps = np.abs([np.correlate(signal, kernel) for signal in signals])
    changes, noise = np.abs(np.diff(signals)), np.median(np.abs(np.diff(signals, 3)), axis=1)[:, None] / 3
    before, across, after = (np.roll(changes, 1 - side - shift, axis=1)[:, : steps.shape[1]] for shift in (-1, 0, 1))
    # Quick motion takes several samples, and a jump only one.
    is_sudden = (across > steps / 2) & (np.maximum(before, after) < across / 2 + 3 * noise) & (steps > LEAST_JUMP)
    score = np.max(steps / np.maximum(JUMP * _usual(steps, side // 2), LEAST_JUMP), axis=0)
    is_peak = (score > 1) & (score == ndimage.maximum_filter1d(score, 2 * side + 1))
    return np.flatnonzero(is_sudden.any(axis=0) & is_peak) + side


def without(recording: Recording, spans: Array) -> Recording:
    """Cut at each (first, last) pair of samples, counted through all segments, and without what lies between."""
    pieces, offsets = [], np.cumsum([0, *recording.lengths])
    for index, (start, stop) in enumerate(pairwise(offsets)):
        inner = spans[(start < spans[:, 1]) & (spans[:, 0] < stop)].clip(start, stop)
        edges = np.concatenate([[start], inner.ravel(), [stop]]).reshape(-1, 2) - start
        pieces += [(index, slice(first, last)) for first, last in edges if last > first]
    return recording.cut(pieces)
