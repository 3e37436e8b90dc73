"""Whether a log can tell us its equations at all. Each refusal and warning says what to record instead."""

from collections.abc import Mapping, Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.equations.energies import TermEvidence
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.library.candidates import complexity
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.smoothing import Smoothing
from hmpc_ros.identify.signals.spectra import MIN_STRETCH, Spectrum
from hmpc_ros.systems.identified.products import Values, acceleration_in

MIN_SAMPLES = 200
MIN_BLOCKS = 8
MIN_ROWS, FEW_ROWS = 60, 90  # of the regression: fewer need splines, and are warned of
MIN_CYCLES, MIN_FIRST_ORDER_CYCLES = 12, 6  # of the band's highest frequency
MIN_SWING = 0.25  # rad from end to end; below this, sin θ is θ and cos θ is 1 to within a percent
MIN_SIGNAL_TO_NOISE = 8.0  # a coordinate's range over its noise's standard deviation
MIN_OWN_INPUT = 0.03  # the share of an input's RMS that the state must leave unexplained
SLIGHT = 0.15  # of the energy of a signal's lowest power: a higher one with less is a mere correction
VAGUE, MAJOR = 0.03, 0.005  # a coefficient's relative deviation that is warned of, if its term has this energy
ONE_SINE = 0.005  # of an input's changes, that one sine leaves unexplained at most
SURE = 0.8  # the inclusion from which a term counts as found
ADVICE = "Record 20 swings or more of large and irregular motion, or many runs from different starts"


def check_length(recording: Recording) -> None:
    if sum(length for length in recording.lengths if length >= MIN_STRETCH) < MIN_SAMPLES / (
        1 if recording.coordinates else 4
    ):
        raise too_short(recording)


def too_short(recording: Recording) -> HmpcError:
    stretches = f" in {len(recording.segments)} stretches between gaps" if len(recording.segments) > 1 else ""
    return HmpcError(
        f"The log is too short for its motion: {recording.duration:.3g} s, {sum(recording.lengths)} samples"
        f"{stretches}. {ADVICE}."
    )


def check_spectra(recording: Recording, spectra: Mapping[str, Spectrum]) -> None:
    for name in recording.variables:
        if not any(np.ptp(part) for part in recording.column(name)):
            raise HmpcError(f'"{name}" never moves, so the log is not excited. Leave it out, or record it moving.')
        if not spectra[name].band:
            raise HmpcError(
                f'"{name}" is only noise: no motion rises above its noise floor, so it is hardly excited. '
                f"{ADVICE}, or leave the column out."
            )


def check_motion(recording: Recording, spectra: Mapping[str, Spectrum], motion: Values) -> None:
    ranges = dict(zip(recording.variables, np.ptp(motion.positions, axis=1), strict=True))
    for name, extent in ranges.items():
        if extent < MIN_SIGNAL_TO_NOISE * spectra[name].noise:
            raise HmpcError(
                f'"{name}" is hardly excited, or only noise: it moves by {extent:.2g}, with noise of '
                f"{spectra[name].noise:.2g}. {ADVICE}."
            )
    if recording.angles and (swing := max(ranges[name] for name in recording.angles)) < MIN_SWING:
        raise HmpcError(
            f"The log is hardly excited: no angle swings over more than {swing:.2g} rad, too little to show its "
            "nonlinear terms. Record swings of 1 rad or more, or list the angles under --positions for a linear model."
        )


def check_inputs(recording: Recording, states: Array, inputs: Array) -> None:
    """Refuse an input that the state explains. Both arrays are filtered columns, as (row, column)."""
    states = states / np.maximum(np.linalg.norm(states, axis=0), 1e-300)
    left = inputs - states @ np.linalg.lstsq(states, inputs, rcond=None)[0]
    for name, values, rest in zip(recording.inputs, inputs.T, left.T, strict=True):
        if varies(recording, name) and np.linalg.norm(rest) < MIN_OWN_INPUT * np.linalg.norm(values):
            raise HmpcError(
                f'The log is hardly excited: "{name}" follows from the motion, as under pure feedback or one steady '
                "sine, so its effect cannot be told apart. Record with a random signal added to it."
            )


def steady_sines(recording: Recording) -> list[str]:
    """The inputs that are one sine, and so answer to themselves a moment before and after."""
    found = []
    for name in recording.inputs:
        values = max(recording.column(name), key=len)
        if len(values) < MIN_STRETCH:
            continue
        lag = max(len(values) // 97, 1)
        around = np.column_stack([values[lag:-lag], np.ones(len(values) - 2 * lag)])
        sums = values[: -2 * lag] + values[2 * lag :]
        left = sums - around @ np.linalg.lstsq(around, sums, rcond=None)[0]
        if left.std() < ONE_SINE * (values[lag:] - values[:-lag]).std():
            found.append(name)
    return found


def varies(recording: Recording, name: str) -> bool:
    return bool(np.ptp(np.concatenate(recording.column(name))))


def doubts(recording: Recording, motion: Values, found: Sequence[Sequence[TermEvidence]]) -> list[str]:
    """What the user should know before trusting the equations."""
    notation, notes = Notation.of(recording), []
    for index, (name, terms) in enumerate(zip(recording.variables, found, strict=True)):
        if name in recording.angles and (swing := np.ptp(motion.positions[index])) < 2 * np.pi:
            verdict = "never went over the top" if swing > 1 else "is hardly excited, so its terms may be wrong"
            notes.append(
                f'"{name}" {verdict}: it covers {swing:.2g} rad of a turn, and elsewhere the equations '
                "extrapolate. Record full turns before balancing with them."
            )
        notes += _series(notation, name, terms)
        if unsure := [notation.term(each.term) for each in terms if each.inclusion < SURE]:
            notes.append(f'In the equation of "{name}", the log hardly excites {", ".join(unsure)}. Record for longer.')
    vague = [each for terms in found for each in terms if each.deviation > VAGUE * abs(each.coefficient)]
    if vague := [each for each in vague if each.energy > MAJOR]:
        listed = ", ".join(
            f"{notation.term(each.term)} by {each.deviation / abs(each.coefficient):.0%}" for each in vague
        )
        notes.append(f"The log leaves the coefficients uncertain: of {listed}. Record more, over a wider range.")
    factors = [each.term for terms in found for each in terms]
    if recording.positions and not recording.angles and all(complexity(term) <= 1 for term in factors):
        notes.append(
            "Every term is linear, as in any mechanism that moves gently. The log cannot show what happens beyond its "
            "range, so record the largest motion that the model is to be used for."
        )
    for name in steady_sines(recording) if recording.states else ():
        notes.append(f'The input "{name}" is one steady sine, which equations of another order may fit too. Vary it.')
    used = {factor.index for terms in found for each in terms for factor in each.term if factor.kind == "input"}
    for index, name in enumerate(recording.inputs):
        if index not in used:
            notes.append(f'The input "{name}" is hardly excited or has no effect, so no equation holds it. Vary it.')
    return notes


def _series(notation: Notation, name: str, terms: Sequence[TermEvidence]) -> list[str]:
    """Terms that look like the first few of a series. Those fit the range seen, whatever the true function is."""
    if sum(acceleration_in(each.term) == acceleration_in(terms[0].term) for each in terms) > 1:
        return []  # Multiplying by a denominator makes such terms too.
    alike: dict[tuple[int, bool], list[TermEvidence]] = {}
    for each in terms[1:]:
        count = len(notation.coordinates)
        signals = {(factor.index, factor.kind != "position" and factor.index < count) for factor in each.term}
        if len(signals) == 1 and not any(
            factor.multipliers or factor.kind in ("input", "acceleration") for factor in each.term
        ):
            alike.setdefault(signals.pop(), []).append(each)
    for group in alike.values():
        first, *rest = sorted(group, key=lambda each: complexity(each.term))
        powers = [each for each in rest if {factor.kind for factor in each.term} <= {"position", "rate"}]
        if len(rest) > 1 or any(each.energy < SLIGHT * first.energy for each in powers):
            listed = ", ".join(notation.term(each.term) for each in rest)
            return [
                f'In the equation of "{name}", {listed} may be only the start of a series for another function, and '
                "would then fail beyond the tested range. Record larger motion, or try that function with --term."
            ]
    return []


def caveats(given: Recording, used: Recording, smoothing: Smoothing, rows: int) -> list[str]:
    """What was dropped from the log or assumed about it."""
    notes = []
    if rows < FEW_ROWS / (1 if used.coordinates else 2):
        notes.append(f"The log is short, so weak terms such as friction may be missing. {ADVICE}.")
    if (lost := len(given.segments) - len(used.segments)) > 0:
        seconds = given.duration - used.duration
        notes.append(f"Stretches between gaps that are too short to use: {lost}, {seconds:.3g} s.")
    if abs(smoothing.delay) > max(2 * used.period, 0.05 / smoothing.cutoff):
        notes.append(
            f"The input acts {1000 * smoothing.delay:.3g} ms after its stamp. The equations leave that delay out."
        )
    return notes
