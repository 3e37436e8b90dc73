"""All the stages in order: from a recording to checked equations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.identify import excitation
from hmpc_ros.identify.equations.energies import TermEvidence, evidence, rivals
from hmpc_ros.identify.equations.implicit import Equations, rounded
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.equations.validation import Replay, is_solvable
from hmpc_ros.identify.library.candidates import Form, Library, Trigonometry, Variables, ladder, plain
from hmpc_ros.identify.library.collinearity import remove_collinear
from hmpc_ros.identify.library.columns import ColumnFilter
from hmpc_ros.identify.regression.search import Candidate, Search
from hmpc_ros.identify.regression.selection import coefficients, settled_weights
from hmpc_ros.identify.regression.tuning import DELAY_STEP, MAX_CUTOFF, first_filters, retuned
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.smoothing import LowPass, Smoothing, fft_low_pass, joined
from hmpc_ros.identify.signals.spectra import MIN_SEGMENT, Spectrum, spectrum
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.identified.products import Values
from hmpc_ros.systems.identified.system import Identified

FRICTION_WIDTH = 0.02  # of a rate's standard deviation: dry friction changes sign over this
TUNING_ROUNDS = 3
HOPELESS_ERROR = 0.8  # Tuning cannot rescue a model that misses every acceleration by this share.


@dataclass(frozen=True)
class Options:
    form: Form = "coupled"
    trigonometry: Trigonometry = "sums"
    terms: Sequence[str] = ()  # added to every library, such as "x^2*x'"
    low_pass: LowPass = fft_low_pass
    cutoff: float | None = None  # Hz, of the signals; chosen from the log by default
    band: float | None = None  # Hz, of the columns


@dataclass(frozen=True)
class Discovery:
    """The equations, and what every stage saw on the way to them."""

    recording: Recording  # the segments that were long enough to use
    spectra: dict[str, Spectrum]
    smoothing: Smoothing
    column_filter: ColumnFilter
    segments: list[Values]  # smoothed
    libraries: list[Library]  # with their collinear terms still in
    candidates: list[Candidate]
    chosen: Candidate
    equations: Equations  # the chosen terms, fitted to the whole log
    system: Identified
    evidence: list[list[TermEvidence]]
    warnings: list[str]

    @property
    def notation(self) -> Notation:
        return Notation(self.recording.coordinates, self.recording.inputs)

    @property
    def period(self) -> float:
        """Seconds between the samples of `segments`."""
        return self.recording.period * self.smoothing.stride

    @property
    def band(self) -> float:
        return self.column_filter.band(self.period)

    def text(self, latex: bool = False) -> list[str]:
        return [self.notation.equation(row, latex) for row in self.equations.rows]

    def model(self) -> Model:
        errors = dict(zip(self.recording.coordinates, self.chosen.held_out_error.tolist(), strict=True))
        validation = {"held_out_relative_error": errors, "band_hz": self.band, "warnings": self.warnings}
        return Model(self.system, validation=validation | {"equations_as_text": self.text()})


def identify(recording: Recording, options: Options | None = None) -> Discovery:
    """Discover the equations of motion, or raise `HmpcError` with what to record instead."""
    options = options or Options()
    _check_frequencies(options, recording.period)
    excitation.check_length(recording)
    given, recording = recording, _without_shorter(recording, MIN_SEGMENT)
    spectra = {name: spectrum(recording.column(name), recording.period) for name in recording.names}
    excitation.check_spectra(recording, spectra)
    smoothing, column_filter = first_filters(recording, spectra, options.low_pass, options.cutoff, options.band)
    recording = _long_enough(recording, smoothing, column_filter)
    segments = smoothing.apply(recording)
    excitation.check_motion(recording, spectra, joined(segments))
    variables = _variables(recording, joined(segments))
    _check_inputs(recording, variables, column_filter, segments)

    extra = [Notation(recording.coordinates, recording.inputs).parse(term) for term in options.terms]
    libraries = ladder(variables, options.form, options.trigonometry, extra)
    kept = set(remove_collinear(libraries[-1].terms, len(recording.coordinates), len(recording.inputs)).kept)
    lean = [replace(each, terms=[term for term in each.terms if term in kept]) for each in libraries]
    search = Search(lean, column_filter, variables.angles, options.form)
    smoothing = _tuned(recording, search, smoothing, segments, keep_cutoff=bool(options.cutoff))
    segments = smoothing.apply(recording)
    candidates = search.candidates(segments)

    chosen, equations, found = _first_sound(candidates, recording, search, segments, smoothing)
    warnings = excitation.doubts(recording, joined(segments), chosen.held_out_error, found)
    warnings += excitation.caveats(given, recording, smoothing, rows=chosen.fits[0].weights.size)
    if chosen is not candidates[0]:
        warnings.append("A model that fits better was rejected, since it blows up. Record larger motion.")
    return Discovery(
        *(recording, spectra, smoothing, column_filter, segments, libraries, candidates),
        *(chosen, equations, equations.system(recording), found, warnings),
    )


def _check_frequencies(options: Options, period: float) -> None:
    for name, value in (("cut-off", options.cutoff), ("band", options.band)):
        if value is not None and not 0 < value <= MAX_CUTOFF / period:
            raise HmpcError(f"The {name} cannot be {value:g} Hz. Give one above 0 and up to {MAX_CUTOFF / period:g}.")


def _without_shorter(recording: Recording, samples: int) -> Recording:
    pairs = zip(recording.segments, recording.lengths, strict=True)
    return replace(recording, segments=[segment for segment, length in pairs if length >= samples])


def _long_enough(recording: Recording, smoothing: Smoothing, column_filter: ColumnFilter) -> Recording:
    """The segments that hold at least one block, if together they hold enough."""
    blocks = sum(column_filter.blocks_in(len(range(length)[smoothing.kept(length)])) for length in recording.lengths)
    if blocks < excitation.MIN_BLOCKS or blocks * column_filter.bins < excitation.MIN_ROWS:
        raise excitation.too_short(recording)
    return _without_shorter(recording, 2 * smoothing.margin + (2 * column_filter.hop - 1) * smoothing.stride + 1)


def _variables(recording: Recording, motion: Values) -> Variables:
    count, size = len(recording.positions), len(recording.coordinates)
    return Variables(
        positions=range(count),
        angles=range(count, size),
        inputs=[index for index, name in enumerate(recording.inputs) if excitation.varies(recording, name)],
        bounded_angles=[angle for angle in range(count, size) if np.abs(motion.positions[angle]).max() < np.pi],
        friction_widths=[float(f"{FRICTION_WIDTH * deviation:.1g}") for deviation in motion.rates.std(axis=1)],
    )


def _check_inputs(
    recording: Recording, variables: Variables, column_filter: ColumnFilter, segments: list[Values]
) -> None:
    states = [(), *plain("position", variables.coordinates), *plain("rate", variables.coordinates)]
    states += variables.waves({angle: 1} for angle in variables.angles)
    terms = states + plain("input", range(len(recording.inputs)))
    centred = [each._replace(inputs=each.inputs - each.inputs.mean(axis=1, keepdims=True)) for each in segments]
    columns: Array = column_filter.terms(terms, centred).reshape(-1, len(terms))
    excitation.check_inputs(recording, columns[:, : len(states)], columns[:, len(states) :])


def _tuned(
    recording: Recording, search: Search, smoothing: Smoothing, segments: list[Values], keep_cutoff: bool
) -> Smoothing:
    """Tune the smoothing to a first model. Stray terms can mimic a long delay, so that takes more than one round."""
    for _ in range(TUNING_ROUNDS):
        first = replace(search, libraries=search.libraries[:-1]).candidates(segments)[0]
        if first.held_out_error.max() > excitation.DOUBTFUL_ERROR:
            first = search.candidates(segments)[0]
        before, terms = smoothing, [fit.chosen for fit in first.fits]
        smoothing = retuned(recording, before, search.column_filter, terms, keep_cutoff)
        settled = abs(smoothing.delay - before.delay) < DELAY_STEP / before.cutoff
        if settled or first.held_out_error.min() > HOPELESS_ERROR:
            break
        segments, keep_cutoff = smoothing.apply(recording), True
    return smoothing


def _first_sound(
    candidates: list[Candidate], recording: Recording, search: Search, segments: list[Values], smoothing: Smoothing
) -> tuple[Candidate, Equations, list[list[TermEvidence]]]:
    """The best candidate that, fitted to the whole log, can be solved at every pose and stays bounded."""
    excitation.check_error(recording, candidates[0].held_out_error)
    period, longest = recording.period * smoothing.stride, max(segments, key=lambda each: each.positions.shape[1])
    for candidate in candidates:
        if candidate.held_out_error.max() > excitation.MAX_ERROR:
            continue
        found = []
        for fit in candidate.fits:
            columns = search.column_filter.terms([fit.terms[index] for index in rivals(fit)], segments)
            own = columns[..., : len(fit.chosen)]
            weights = settled_weights(own, fit.chosen)
            row = list(zip(map(rounded, coefficients(own, weights, fit.chosen)), fit.chosen, strict=True))
            found.append(evidence(fit, row, columns, weights))
        equations = Equations([[(each.coefficient, each.term) for each in terms] for terms in found])
        replay = Replay(equations.system(recording), period, search.column_filter.band(period))
        if is_solvable(equations, joined(segments), search.angles) and replay.endures(longest):
            return candidate, equations, found
    raise HmpcError(
        f"Every model that fits this log blows up when simulated, so the log is hardly excited. {excitation.ADVICE}."
    )
