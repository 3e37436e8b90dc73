"""Stage 9: how far the equations can be trusted, and where. Errors are shares of the trivial model's, `x'' = 0`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.equations.extrapolation import REACH
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.equations.validation import filtered_accelerations
from hmpc_ros.identify.excitation import ADVICE
from hmpc_ros.identify.preparation import Prepared
from hmpc_ros.identify.regression.search import held_out
from hmpc_ros.identify.regression.sparse import RESOLUTION
from hmpc_ros.identify.regression.tuning import MAX_CUTOFF
from hmpc_ros.identify.signals.recording import Recording

MAX_ERROR, MAX_UNEXPLAINED = 0.6, 0.35  # Beyond either, the equations are refused.
DOUBTFUL_ERROR, DOUBTFUL_UNEXPLAINED = 0.15, 0.02
CLEAN = 30.0  # A frequency counts if the motion has this many times the noise's power there,
LIVELY, QUIET = 4.0, 0.01  # and a block if it has this many times, and this share of the mean block's.
CHANCE, BLOCK_CHANCE = 1.6, 4.0  # times its expected power that noise may have: in a whole log, and in one block
FAIR = 0.004  # unexplained error, which is too little to blame the filter for
SURPRISE = 3.0  # times the stated error, from which any other is warned of


@dataclass(frozen=True)
class Verdict:
    """Each array has a value for each variable."""

    error: Array  # of the held-out blocks, or of all if that is more. It includes the noise.
    noise: Array  # the error that the true equations would show
    unexplained: Array  # the error that the noise cannot account for
    worst: Array  # that of the worst held-out block, against its own motion
    beyond: Array  # what terms that the log cannot rule out may do, at up to `REACH` times its motion
    ranges: dict[str, tuple[float, float]]  # of each variable, rate and input, in the blocks that were judged
    full_turns: list[str]  # the angles that took every value

    @property
    def is_doubtful(self) -> bool:
        return bool(self.error.max() > DOUBTFUL_ERROR or self.unexplained.max() > DOUBTFUL_ERROR / 2)

    @property
    def range_text(self) -> str:
        def span(low: float, high: float) -> str:
            digits = 3 + int(math.log10(max(abs(low) / ((high - low) or 1), 1)))
            return f"from {low:.{digits}g} to {high:.{digits}g}"

        spans = {name: f"{name} {span(*ends)}" for name, ends in self.ranges.items()}
        return ", ".join((spans | {name: f"any {name}" for name in self.full_turns}).values())

    def doubts(self, recording: Recording) -> list[str]:
        notes = []
        for index, name in enumerate(Notation.of(recording).derivatives):
            if self.unexplained[index] > DOUBTFUL_UNEXPLAINED:
                notes.append(
                    f"{name} is missed by {self.unexplained[index]:.0%} more than the noise explains, so its equation "
                    "is only an approximation. Look for a missing variable or input, or add a term with --term."
                )
            elif self.error[index] > DOUBTFUL_ERROR:
                notes.append(
                    f"The held-out {name} is missed by {self.error[index]:.0%}, and so much noise can hide a missing "
                    "term. Record stronger motion."
                )
            if self.worst[index] > max(SURPRISE * self.error[index], DOUBTFUL_ERROR):
                notes.append(
                    f"In one held-out stretch, {name} is missed by {self.worst[index]:.0%} of its own size. "
                    "The equation does not hold for all of the log's motion."
                )
        if (self.beyond > SURPRISE * self.error).any():
            size = f"{self.beyond.max():.0%}" if self.beyond.max() < 1 else "over 100%"
            notes.append(
                f"The log covers too little to rule out other terms. On another path, or with up to {REACH:g} times "
                f"the motion, they could add an error of {size}. Record larger motion, from more starting points."
            )
        return notes


def judged(log: Prepared, equations: Equations, beyond: Array) -> Verdict:
    measured, predicted = filtered_accelerations(equations, log.segments, log.column_filter)
    again = np.subtract(*filtered_accelerations(equations, _noisier(log).segments, log.column_filter))
    powers = np.array([measured, measured - predicted, again - (measured - predicted)]) ** 2
    clearness = powers[0].mean(axis=0) / (powers[2].mean(axis=0) + 1e-300)
    own, missed, noise = np.sum(powers * (clearness >= np.minimum(CLEAN, clearness.max(axis=0))), axis=2)
    usual_noise = np.maximum(noise, noise.mean(axis=0))
    is_lively = (own > QUIET * own.mean(axis=0)) & (own > np.minimum(LIVELY * noise.mean(axis=0), own.mean(axis=0)))
    is_tested = is_lively & held_out(len(own))[:, None]

    def share(squares: Array, blocks: Array = is_lively) -> Array:
        return np.asarray(np.sqrt(np.maximum(np.sum(squares * blocks, 0), 0) / (np.sum(own * blocks, 0) + 1e-300)))

    error = np.maximum(np.maximum(share(missed, is_tested), share(missed)), RESOLUTION)
    worst = np.sqrt(np.max(np.maximum(missed - BLOCK_CHANCE * usual_noise, 0) * is_tested / (own + 1e-300), axis=0))
    chance = CHANCE + BLOCK_CHANCE / np.sqrt(is_lively.sum(axis=0) * log.column_filter.bins / 2 + 1)
    ranges = _ranges(log)
    turns = [name for name in log.recording.angles if np.ptp(ranges[name]) > math.tau]
    return Verdict(error, np.minimum(share(noise), error), share(missed - chance * noise), worst, beyond, ranges, turns)


def judged_fairly(log: Prepared, equations: Equations, beyond: Array) -> tuple[Prepared, Verdict]:
    """Refined equations may be blamed for what the filter has cut off, so higher cut-offs are tried."""
    verdict = judged(log, equations, beyond)
    for _ in range(2):
        cutoff = math.sqrt(2) * log.smoothing.cutoff
        if log.is_cutoff_given or cutoff > MAX_CUTOFF / log.recording.period or verdict.unexplained.max() < FAIR:
            break
        wider = replace(log, smoothing=replace(log.smoothing, cutoff=cutoff))
        if not (other := judged(wider, equations, beyond)).error.max() < verdict.error.max():
            break
        log, verdict = wider, other
    return log, verdict


def check_explained(recording: Recording, error: Array, unexplained: Array) -> None:
    excess = np.maximum(error / MAX_ERROR, unexplained / MAX_UNEXPLAINED)
    if not excess.max() <= 1:
        index = int(np.argmax(excess))
        name, derivative = recording.variables[index], Notation.of(recording).derivatives[index]
        raise HmpcError(
            f'No equation explains "{name}": the best has {min(error[index], 1):.0%} of the error of {derivative} = 0 '
            "on held-out data. The log may be noise, hardly excited, or in degrees, or it may lack a variable or an "
            f"input. {ADVICE}, with every one of them."
        )


def _noisier(log: Prepared) -> Prepared:
    """The log with as much noise again. What that changes is what its own noise has done."""
    random, recording = np.random.default_rng(0), log.recording
    # An input that is white itself has no floor to tell its noise by.
    noise = {
        name: each.noise * (each.noise < 0.5 * np.concatenate(recording.column(name)).std())
        for name, each in log.spectra.items()
    }
    columns = [[random.normal(part, noise[name]) for part in recording.column(name)] for name in recording.names]
    segments = [dict(zip(recording.names, parts, strict=True)) for parts in zip(*columns, strict=True)]
    return replace(log, recording=replace(recording, segments=segments, origins={}))


def _ranges(log: Prepared) -> dict[str, tuple[float, float]]:
    recording, hop = log.recording, log.column_filter.hop
    # A block's window leaves next to nothing of its first and last quarter.
    samples = (log.column_filter.starts(log.kept_lengths)[:, None] + np.arange(hop // 2, 2 * hop - hop // 2)).ravel()
    names = [*recording.variables, *(f"{name}'" for name in recording.coordinates), *recording.inputs]
    signals = np.vstack(
        [
            (log.motion.positions.T + recording.shifts).T,
            log.motion.rates[: len(recording.coordinates)],
            log.motion.inputs,
        ]
    )
    return {name: (float(each.min()), float(each.max())) for name, each in zip(names, signals[:, samples], strict=True)}
