"""Stage 0: the parts of a log that equations can describe. It is cut at jumps, and long rests are left out."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from hmpc_ros.arrays import Array
from hmpc_ros.identify.signals.recording import Recording

SIDES = (2, 6, 16)  # samples on each side of a jump. A wider fit averages more noise, and bends less.
JUMP = 7.0  # times the usual size of the mismatch between the two sides, which is that of the noise or of the motion
LOCAL = 6  # widths to each side, over which the usual size is taken
LEAST_JUMP = 0.03  # of a variable's range
REGULAR = 0.8  # of the jumps must lie on one grid, for the trials to count as equally long
REST, MIN_REST = 0.05, 64  # a rest lasts this share of the log, and so many samples
STILL = 0.015  # of each signal's range


def trials(recording: Recording) -> tuple[Recording, list[str]]:
    """The recording without its jumps and rests, and notes on what was done."""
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
        return recording, []
    listed = ", ".join(f"{moment:.4g}" for moment in moments[:6]) + ", …" * (len(moments) > 6)
    notes = [f"Jumps, as between trials, at which the log is split: {len(moments)}, after {listed} s of data."]
    notes += [f"Nothing moves for {rested * recording.period:.3g} s, which is left out."]
    return recording.cut(pieces), [note for note, applies in zip(notes, (moments, rested), strict=True) if applies]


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
    # The upper quartile of Gaussian sizes is 1.15 deviations, and one jump does not move it.
    coarse = ndimage.percentile_filter(steps[:, :: side // 2], 75, (1, 4 * LOCAL + 1), mode="mirror") / 1.15
    usual = np.maximum(
        np.repeat(coarse, side // 2, axis=1)[:, : steps.shape[1]], np.median(steps, axis=1)[:, None] / 0.67
    )
    is_sudden = np.abs(np.diff(signals))[:, side - 1 :][:, : steps.shape[1]] > steps / 2
    score = np.max(steps / np.maximum(JUMP * usual, LEAST_JUMP), axis=0)
    peaks = np.flatnonzero(
        (is_sudden & (steps > LEAST_JUMP)).any(axis=0)
        & (score > 1)
        & (score == ndimage.maximum_filter1d(score, 2 * side + 1))
    )
    return peaks + side
