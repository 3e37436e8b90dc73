"""Stages 1 and 2 together: from a recording to its filters, its smooth signals and what terms may be made of."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmpc_ros.errors import HmpcError
from hmpc_ros.identify import excitation
from hmpc_ros.identify.library.candidates import Variables, plain
from hmpc_ros.identify.library.columns import ColumnFilter, Columns
from hmpc_ros.identify.regression.search import Search
from hmpc_ros.identify.regression.tuning import DELAY_STEP, MAX_CUTOFF, first_filters, retuned, short_filters
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.smoothing import LowPass, Smoothing, joined
from hmpc_ros.identify.signals.spectra import MIN_SEGMENT, MIN_STRETCH, Spectrum, short_spectrum, spectrum
from hmpc_ros.systems.identified.products import Values

FRICTION_WIDTH = 0.02  # of a rate's standard deviation: dry friction changes sign over this
TUNING_ROUNDS = 3
POOR_ERROR = 0.15  # from which tuning needs the widest library
HOPELESS_ERROR = 0.8  # Tuning cannot rescue a model that misses every acceleration by this share.
LONG, MOSTLY = 4 * MIN_SEGMENT, 0.7  # The low-pass serves if this share of a log lies in stretches of so many samples.


@dataclass(frozen=True)
class Filtered:
    recording: Recording  # the segments that are long enough to use
    spectra: dict[str, Spectrum]
    smoothing: Smoothing
    column_filter: ColumnFilter

    @property
    def period(self) -> float:
        """Seconds between the smoothed samples."""
        return self.recording.period * self.smoothing.stride

    @property
    def band(self) -> float:
        return self.column_filter.band(self.period)


@dataclass(frozen=True)
class Prepared(Filtered):
    is_cutoff_given: bool = False

    @cached_property
    def segments(self) -> list[Values]:
        return self.smoothing.apply(self.recording)

    @cached_property
    def motion(self) -> Values:
        return joined(self.segments)

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.column_filter, self.segments)

    @property
    def kept_lengths(self) -> list[int]:
        return [len(range(length)[self.smoothing.kept(length)]) for length in self.recording.lengths]

    @property
    def blocks(self) -> int:
        return sum(map(self.column_filter.blocks_in, self.kept_lengths))

    @property
    def rows(self) -> int:
        return self.blocks * self.column_filter.bins

    @cached_property
    def variables(self) -> Variables:
        recording, motion = self.recording, self.motion
        count, size = len(recording.positions), len(recording.coordinates)
        return Variables(
            positions=range(count),
            angles=range(count, size),
            inputs=[index for index, name in enumerate(recording.inputs) if excitation.varies(recording, name)],
            bounded_angles=[angle for angle in range(count, size) if np.abs(motion.positions[angle]).max() < np.pi],
            friction_widths=[float(f"{FRICTION_WIDTH * deviation:.1g}") for deviation in motion.rates.std(axis=1)],
            states=range(size, len(recording.variables)),
        )


def check_frequencies(recording: Recording, cutoff: float | None, band: float | None) -> None:
    highest = MAX_CUTOFF / recording.period
    for name, value in (("cut-off", cutoff), ("band", band)):
        if value is not None and not 0 < value <= highest:
            raise HmpcError(f"The {name} cannot be {value:g} Hz. Give one above 0 and up to {highest:g}.")


def prepared(recording: Recording, low_pass: LowPass, cutoff: float | None, band: float | None) -> Prepared:
    """Or an `HmpcError`, if the log cannot tell its equations."""
    excitation.check_length(recording)
    log = _if_long(recording, low_pass, cutoff, band) or _short(recording.without_shorter(MIN_STRETCH), cutoff, band)
    log = replace(log, is_cutoff_given=bool(cutoff))
    excitation.check_motion(log.recording, log.spectra, log.motion)
    _check_inputs(log)
    return log


def _if_long(given: Recording, low_pass: LowPass, cutoff: float | None, band: float | None) -> Prepared | None:
    """With the low-pass, which drops the ends of every stretch, if that leaves enough."""
    if given.without_shorter(LONG).duration < MOSTLY * given.duration:
        return None
    recording = given.without_shorter(MIN_SEGMENT)
    spectra = {name: spectrum(recording.column(name), recording.period) for name in recording.names}
    if recording.states and not all(spectra[name].band for name in recording.variables):
        return None  # A slow decay has no spectrum.
    excitation.check_spectra(recording, spectra)
    smoothing, column_filter = first_filters(recording, spectra, low_pass, cutoff, band)
    shortest = 2 * smoothing.margin + (2 * column_filter.hop - 1) * smoothing.stride + 1
    log = Prepared(recording.without_shorter(shortest), spectra, smoothing, column_filter)
    is_enough = log.blocks >= excitation.MIN_BLOCKS and log.rows >= excitation.MIN_ROWS
    return log if is_enough and sum(log.kept_lengths) * log.period > MOSTLY * given.duration else None


def _short(recording: Recording, cutoff: float | None, band: float | None) -> Prepared:
    spectra = {name: short_spectrum(recording.column(name), recording.period) for name in recording.names}
    excitation.check_spectra(recording, spectra)
    log = Prepared(recording, spectra, *short_filters(recording, spectra, cutoff, band))
    fewest = excitation.MIN_CYCLES if recording.coordinates else excitation.MIN_FIRST_ORDER_CYCLES
    if log.blocks < excitation.MIN_BLOCKS or log.band * recording.duration < fewest:
        raise excitation.too_short(recording)
    return log


def _check_inputs(log: Prepared) -> None:
    recording, variables = log.recording, log.variables
    states = [(), *plain("position", range(len(recording.variables))), *plain("rate", variables.coordinates)]
    states += variables.waves({angle: 1} for angle in variables.angles)
    terms = states + plain("input", range(len(recording.inputs)))
    means = log.motion.inputs.mean(axis=1, keepdims=True)
    centred = [each._replace(inputs=each.inputs - means) for each in log.segments]
    columns = log.column_filter.terms(terms, centred).reshape(-1, len(terms))
    excitation.check_inputs(recording, columns[:, : len(states)], columns[:, len(states) :])


def tuned(log: Prepared, search: Search) -> Prepared:
    """Tune the smoothing to a first model. Stray terms can mimic a long delay, so that takes more than one round."""
    recording, keep_cutoff = log.recording, log.is_cutoff_given or not log.recording.coordinates
    if not log.smoothing.margin or not (recording.coordinates or recording.inputs):
        return log  # Multiple shooting follows, and needs no filter.
    for _ in range(TUNING_ROUNDS):
        first = replace(
            search, libraries=search.libraries[: -1 if recording.coordinates else 2], rational=False
        ).candidates(log.segments)[0]
        if first.held_out_error.max() > POOR_ERROR and not recording.states:
            first = search.candidates(log.segments)[0]
        before, terms = log.smoothing, [fit.chosen for fit in first.fits]
        log = replace(log, smoothing=retuned(recording, before, log.column_filter, terms, keep_cutoff))
        settled = abs(log.smoothing.delay - before.delay) < DELAY_STEP / before.cutoff
        if settled or first.held_out_error.min() > HOPELESS_ERROR:
            break
        keep_cutoff = True
    return log
