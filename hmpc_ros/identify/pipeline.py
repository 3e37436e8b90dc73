"""All the stages in order: from a recording to checked equations."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hmpc_ros.errors import HmpcError
from hmpc_ros.identify import excitation, order
from hmpc_ros.identify.equations.energies import TermEvidence
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.finding import Finding, by_regression
from hmpc_ros.identify.library.candidates import Form, Library, Trigonometry, ladder
from hmpc_ros.identify.library.collinearity import remove_collinear
from hmpc_ros.identify.preparation import Filtered, Prepared, check_frequencies, prepared, tuned
from hmpc_ros.identify.refinement import by_shooting
from hmpc_ros.identify.regression.search import Candidate, Search
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.smoothing import LowPass, fft_low_pass
from hmpc_ros.identify.signals.trials import trials, without
from hmpc_ros.identify.verdict import DOUBTFUL_UNEXPLAINED, Verdict, check_explained
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.identified.products import Values
from hmpc_ros.systems.identified.system import Identified

SPLITS = 3  # times that a log may be split further, and searched again
IMPROVED = 0.8  # of the unexplained error, for such a split to be kept


@dataclass(frozen=True)
class Options:
    form: Form = "coupled"
    trigonometry: Trigonometry = "sums"
    terms: Sequence[str] = ()  # added to every library, such as "x^2*x'"
    low_pass: LowPass = fft_low_pass
    cutoff: float | None = None  # Hz, of the signals; chosen from the log by default
    band: float | None = None  # Hz, of the columns


@dataclass(frozen=True)
class Discovery(Filtered):
    """The equations, and what every stage saw on the way to them."""

    segments: list[Values]  # smoothed
    libraries: list[Library]  # with their collinear terms still in
    candidates: list[Candidate]
    chosen: Candidate
    equations: Equations  # the chosen terms, fitted to the whole log
    system: Identified
    evidence: list[list[TermEvidence]]
    warnings: list[str]
    verdict: Verdict
    notes: list[str]  # what was done to the log, which casts no doubt
    is_refined: bool  # by multiple shooting

    @property
    def notation(self) -> Notation:
        return Notation.of(self.recording)

    def text(self, latex: bool = False) -> list[str]:
        return [self.notation.equation(row, latex) for row in self.equations.rows]

    def model(self) -> Model:
        names, verdict = self.recording.variables, self.verdict
        validation = {
            "held_out_relative_error": dict(zip(names, verdict.error.tolist(), strict=True)),
            "noise_relative_error": dict(zip(names, verdict.noise.tolist(), strict=True)),
            "tested_range": verdict.ranges,
            "band_hz": self.band,
            "warnings": self.warnings,
            "equations_as_text": self.text(),
        }
        return Model(self.system, validation=validation)


def identify(recording: Recording, options: Options | None = None) -> Discovery:
    """Discover the equations of motion, or raise `HmpcError` with what to record instead."""
    options = options or Options()
    for term in options.terms:
        Notation.of(recording).parse(term)
    check_frequencies(recording, options.cutoff, options.band)
    recording, notes = trials(recording if options.terms else recording.centred())  # A term of the user's is from zero.
    try:
        found = _discovered(recording, options, notes)
    except HmpcError as error:
        raise HmpcError(_advice(order.alternatives(recording), recording) or " ".join([str(error), *notes])) from None
    suspects = order.suspects(found.recording, found.column_filter, found.segments, found.verdict.is_doubtful)
    return replace(found, warnings=[advice, *found.warnings]) if (advice := _advice(suspects, recording)) else found


def _advice(alternatives: Sequence[Recording], given: Recording) -> str:
    """The options to use, if the log obeys clear equations of another order."""
    for recording in () if excitation.steady_sines(given) else alternatives:
        with contextlib.suppress(HmpcError):
            found = _discovered(recording, Options(), [])
            # Equations of second order may merely be the derivative of those that were asked for.
            if not (
                found.verdict.is_doubtful or order.of_first_order(found.recording, found.column_filter, found.segments)
            ):
                return order.advice(given, recording, found.text())
    return ""


def _discovered(recording: Recording, options: Options, notes: list[str]) -> Discovery:
    found, libraries, candidates = _searched(recording, options)
    left_out = 0
    # Noise hides the smaller jumps between trials, and a kick can be too quick for the samples. Equations show both.
    for _ in range(SPLITS):
        if not len(found.leaps) or found.verdict.unexplained.max() < DOUBTFUL_UNEXPLAINED:
            break
        try:
            again = _searched(without(found.log.recording, found.leaps), options)
        except HmpcError:
            break
        if not again[0].verdict.unexplained.max() < IMPROVED * found.verdict.unexplained.max():
            break
        left_out += len(found.leaps)
        found, libraries, candidates = again
    log, verdict = found.log, found.verdict
    check_explained(recording, verdict.error, verdict.unexplained)
    warnings = verdict.doubts(recording) + excitation.doubts(log.recording, log.motion, found.evidence)
    warnings += excitation.caveats(recording, log.recording, log.smoothing, log.rows) + found.warnings
    if left_out:
        warnings.append(
            f"Moments that no equation explains, and that are left out: {left_out}. If they are not jumps between "
            "trials or bad samples, but such as impacts, the model lacks them."
        )
    chosen = replace(found.candidate, held_out_error=verdict.error)
    listed = [chosen, *(each for each in candidates if each is not found.candidate)]
    return Discovery(
        *(log.recording, log.spectra, log.smoothing, log.column_filter, log.segments, libraries, listed, chosen),
        *(found.equations, found.equations.system(log.recording), found.evidence, warnings),
        *(verdict, notes, found.is_refined),
    )


def _searched(recording: Recording, options: Options) -> tuple[Finding, list[Library], list[Candidate]]:
    log = prepared(recording, options.low_pass, options.cutoff, options.band)
    extra = [Notation.of(recording).parse(term) for term in options.terms]
    libraries = ladder(log.variables, options.form, options.trigonometry, extra)
    kept = set(remove_collinear(libraries[-1].terms, len(recording.variables), len(recording.inputs)).kept)
    lean = [replace(each, terms=[term for term in each.terms if term in kept]) for each in libraries]
    search = Search(lean, log.column_filter, log.variables.angles, options.form)
    first = tuned(log, search)
    # Under feedback, a poor first model is best with a delay that does not exist. So the stamps get their chance too.
    is_delayed = abs(first.smoothing.delay - log.smoothing.delay) > recording.period
    results, refusal = [], None
    for each in [first, log][: 1 + is_delayed]:
        candidates = search.candidates(each.segments)
        try:
            results.append((_best_finding(each, search, candidates, options), libraries, candidates))
        except HmpcError as error:
            refusal = error
        if results and results[0][0].verdict.unexplained.max() < DOUBTFUL_UNEXPLAINED:
            break
    if refusal and not results:
        raise refusal
    return min(results, key=lambda each: each[0].verdict.error.max())


def _best_finding(log: Prepared, search: Search, candidates: list[Candidate], options: Options) -> Finding:
    """Regression alone settles a long, lively log of a linkage. Any other is refined by multiple shooting."""
    has_states = bool(log.recording.states)
    found = None if has_states else by_regression(log, search, candidates)
    is_default = (options.form, options.trigonometry) == ("coupled", "sums")
    if has_states or (is_default and not (found and found.is_conclusive)):
        found = by_shooting(log, search, candidates) or found or by_regression(log, search, candidates)
    if not found:
        check_explained(log.recording, candidates[0].held_out_error, candidates[0].held_out_error)
        raise HmpcError(
            f"Every model that fits this log blows up when simulated, so it is hardly excited. {excitation.ADVICE}."
        )
    return found
