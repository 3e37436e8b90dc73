"""From the regression's candidates to the likeliest equations, by multiple shooting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.extrapolation import left_open, probes
from hmpc_ros.identify.equations.implicit import Equations, rounded
from hmpc_ros.identify.finding import MAX_RIVAL, Finding, endures, likely_rivals
from hmpc_ros.identify.library.candidates import complexity
from hmpc_ros.identify.library.constants import Constant, reduced, terms_of
from hmpc_ros.identify.preparation import Prepared
from hmpc_ros.identify.regression.search import Candidate, Search, held_out
from hmpc_ros.identify.shooting.evidence import shot_evidence
from hmpc_ros.identify.shooting.fit import Fit, Shooting
from hmpc_ros.identify.shooting.nodes import Nodes
from hmpc_ros.identify.shooting.selection import Selection
from hmpc_ros.identify.structures import as_mechanism, equation_by_equation
from hmpc_ros.identify.verdict import judged_fairly

FINE = 1e-4  # the resolution once the terms are settled. Before, it would make the integrator's error a term.
DOUBT = 0.05  # with which the last fit starts, since the held-out nodes are yet to be drawn onto its path
MAX_RIVALS = 400
RUNAWAY = "Left to run, the equations leave the log's range by far. Use them for short predictions only."


def by_shooting(log: Prepared, search: Search, candidates: list[Candidate]) -> Finding | None:
    """The terms are chosen without the held-out blocks, and then fitted to the whole log."""
    whole = _shooting(log)
    unseen = replace(whole, nodes=whole.nodes.only(~_is_held_out(log, whole.nodes)))
    mechanism = as_mechanism(log, search, unseen)
    selections = filter(None, (mechanism, equation_by_equation(log, search, unseen, candidates)))
    if not (found := [(each, each.best) for each in selections if each.best]):
        return None
    strictness = min(selection.strictness for selection, _ in found)
    selection, held = min(found, key=lambda each: each[0].score(each[1], strictness))
    fit = replace(whole, resolution=FINE).fitted(whole.start(held.values, held.delay, DOUBT))
    if not (np.isfinite(fit.deviance) and selection.is_sound(fit)):
        return None
    fit = whole.start(fit.values, fit.delay, whole.resolution, near=fit)
    equations = Equations([[(rounded(value), term) for value, term in row] for row in reduced(fit.equations).rows])
    if log.recording.inputs:
        log = replace(log, smoothing=replace(log.smoothing, delay=fit.delay))

    offered = list(dict.fromkeys([*fit.values, *selection.pool(fit)]))
    prices = {each: selection.strictness * selection.price(each) for each in offered}
    evidence = shot_evidence(whole.joint(fit, offered), fit, prices, equations, log.columns)
    if selection is mechanism:  # Its energy bounds its motion.
        name, warnings = "Lagrangian", []
        rivals = [each for each in offered if len(each) > 1 or complexity(each[0][2]) <= MAX_RIVAL]
    else:
        name, warnings = "the best of all libraries", [] if endures(log, equations) else [RUNAWAY]
        rivals = likely_rivals(search, fit.equations)
    log, verdict = judged_fairly(log, held.equations, _left_open(log, whole, fit, selection, rivals))
    terms = terms_of(offered)
    library = replace(candidates[0].library, name=f"{name}, by multiple shooting", terms=terms)
    candidate = replace(candidates[0], library=library, equations=held.equations, score=np.nan)
    return Finding(log, candidate, equations, evidence, verdict, warnings, is_refined=True, leaps=whole.leaps(fit))


def _left_open(log: Prepared, shooting: Shooting, fit: Fit, selection: Selection, rivals: Sequence[Constant]) -> Array:
    constants = list(dict.fromkeys([*fit.values, *sorted(rivals, key=selection.price)[:MAX_RIVALS]]))
    at = probes(log.motion, shooting.nodes.count, log.variables.angles)
    return left_open(shooting.joint(fit, constants), list(fit.values), fit.equations, at)


def _shooting(log: Prepared) -> Shooting:
    recording = log.recording
    band = max(log.band, *(log.spectra[name].band for name in recording.variables))
    rates = [recording.rates.get(name, name) for name in recording.coordinates]
    deviations = np.array([log.spectra[name].noise for name in (*recording.coordinates, *rates, *recording.states)])
    densities = np.mean(log.motion.accelerations**2, axis=1) / (2 * log.band)
    return Shooting(Nodes.of(recording, band, log.smoothing.cutoff), deviations, densities)


def _is_held_out(log: Prepared, nodes: Nodes) -> Array:
    """Whether each node lies in the middle half of a held-out block, which is nearly all that its window passes."""
    hop, lengths = log.column_filter.hop, log.recording.lengths
    offsets = np.cumsum([0, *lengths])
    samples = np.concatenate([offsets[i] + np.arange(n)[log.smoothing.kept(n)] for i, n in enumerate(lengths)])
    starts = log.column_filter.starts(log.kept_lengths)
    edges = samples[starts[held_out(len(starts)), None] + [hop // 2, hop // 2 + hop]].ravel()
    return np.asarray(np.searchsorted(edges, nodes.samples, "right") % 2 == 1)
