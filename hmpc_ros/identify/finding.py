"""Equations with their verdict, and those that regression alone gives."""

from dataclasses import dataclass, field, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.energies import TermEvidence, evidence, rivals
from hmpc_ros.identify.equations.extrapolation import left_open, probes
from hmpc_ros.identify.equations.implicit import Equations, rounded
from hmpc_ros.identify.equations.validation import Replay, filtered_accelerations, is_solvable
from hmpc_ros.identify.excitation import SURE
from hmpc_ros.identify.library.candidates import complexity
from hmpc_ros.identify.library.constants import Constant, alone, constants_of
from hmpc_ros.identify.preparation import Prepared
from hmpc_ros.identify.regression.mechanics import filtered_joint, noise_weights
from hmpc_ros.identify.regression.search import Candidate, Search
from hmpc_ros.identify.regression.selection import coefficients, settled_weights
from hmpc_ros.identify.verdict import DOUBTFUL_UNEXPLAINED, MAX_ERROR, Verdict, judged
from hmpc_ros.systems.identified.products import times

AMPLE_ROWS = 200  # of the regression. With so many, a better fit of the same terms gains little.
MAX_RIVAL = 3  # the complexity of a term that a real system is likely to have


@dataclass(frozen=True)
class Finding:
    log: Prepared
    candidate: Candidate
    equations: Equations  # fitted to the whole log
    evidence: list[list[TermEvidence]]
    verdict: Verdict
    warnings: list[str]
    is_refined: bool = False
    leaps: Array = field(default_factory=lambda: np.zeros((0, 2), int))  # as `Shooting.leaps` gives them

    @property
    def is_conclusive(self) -> bool:
        is_sure = all(each.inclusion >= SURE for terms in self.evidence for each in terms)
        is_usual = not (self.candidate.library.varying_inertia or self.warnings)
        is_explained = not self.verdict.is_doubtful and self.verdict.unexplained.max() < DOUBTFUL_UNEXPLAINED
        return is_sure and is_usual and is_explained and self.log.rows >= AMPLE_ROWS and self.log.smoothing.margin > 0


def by_regression(log: Prepared, search: Search, candidates: list[Candidate]) -> Finding | None:
    """The best candidate that, fitted to the whole log, can be solved at every pose and stays bounded."""
    for candidate in candidates:
        if candidate.held_out_error.max() > MAX_ERROR:
            continue
        found = []
        for fit in candidate.fits:
            columns = log.columns.of([fit.terms[index] for index in rivals(fit)])
            own = columns[..., : len(fit.chosen)]
            weights = settled_weights(own, fit.chosen)
            row = list(zip(map(rounded, coefficients(own, weights, fit.chosen)), fit.chosen, strict=True))
            found.append(evidence(fit, row, columns, weights))
        equations = Equations([[(each.coefficient, each.term) for each in terms] for terms in found])
        if is_solvable(equations, log.motion, search.angles, search.states) and endures(log, equations):
            rejected = "A model that fits better was rejected, since it blows up. Record larger motion."
            verdict = judged(log, equations, _left_open(log, search, equations))
            return Finding(log, candidate, equations, found, verdict, [rejected] * (candidate is not candidates[0]))
    return None


def endures(log: Prepared, equations: Equations) -> bool:
    longest = max(log.segments, key=lambda each: each.positions.shape[1])
    return Replay(equations.system(log.recording), log.period, log.band, log.recording.shifts).endures(longest)


def likely_rivals(search: Search, equations: Equations) -> list[Constant]:
    """The simple terms; and the next powers of those that were chosen, which a series would go on with."""
    library, found = [each for each in search.libraries if not each.varying_inertia][-1], []
    for row, summands in enumerate(equations.rows):
        terms = [term for term in library.for_equation(row, search.form) if complexity(term) <= MAX_RIVAL]
        for _, term in summands:
            powers = [factor for factor in term if factor.kind == "position" and factor.power > 1]
            terms += [times(term, (replace(factor, power=more),)) for factor in powers for more in (1, 2)]
        found += [alone(row, term) for term in terms]
    return found


def _left_open(log: Prepared, search: Search, equations: Equations) -> Array:
    chosen, at = list(constants_of(equations)), probes(log.motion, len(log.recording.coordinates), search.angles)
    constants = list(dict.fromkeys(chosen + likely_rivals(search, equations)))
    measured, predicted = filtered_accelerations(equations, log.segments, log.column_filter)
    inverse_mass = np.linalg.pinv(equations.implicit(at)[0].mean(axis=0))
    joint = filtered_joint(
        log.columns, constants, inverse_mass, noise_weights(measured - predicted, measured), slice(None)
    )
    return left_open(joint, chosen, equations, at)
