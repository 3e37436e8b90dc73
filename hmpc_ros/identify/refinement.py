"""From the regression's candidates to the likeliest equations, by multiple shooting."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.extrapolation import left_open, probes
from hmpc_ros.identify.equations.implicit import Equations, rounded
from hmpc_ros.identify.equations.validation import is_solvable
from hmpc_ros.identify.finding import Finding, endures, likely_rivals
from hmpc_ros.identify.library.candidates import complexity, plain, price
from hmpc_ros.identify.library.constants import Constant, alone, constants_of, reduced
from hmpc_ros.identify.library.lagrangian import INERTIA_COST, RARITY, mechanisms
from hmpc_ros.identify.preparation import Prepared
from hmpc_ros.identify.regression.mechanics import guessed
from hmpc_ros.identify.regression.rational import MAX_FACTORS, denominators, with_factor
from hmpc_ros.identify.regression.search import Candidate, Search, held_out, term_costs
from hmpc_ros.identify.shooting.evidence import shot_evidence
from hmpc_ros.identify.shooting.fit import Fit, Shooting
from hmpc_ros.identify.shooting.nodes import Nodes
from hmpc_ros.identify.shooting.selection import Selection
from hmpc_ros.identify.verdict import judged_fairly
from hmpc_ros.systems.identified.products import Factor, acceleration_in

POOL = 150  # constants that the regression offers beside the chosen ones, over all equations
ALTERNATIVES, NEAR = 6, 80.0  # candidates whose equations are tried too, and by how much their scores may be worse
FINE = 1e-4  # the resolution once the terms are settled. Before, it would make the integrator's error a term.
MAX_RIVALS = 400
UNSETTLED = 8.0  # the freedom of an equation's process noise, from which other denominators are tried
FEW_TERMS = 21
Pool = Callable[[Fit], Sequence[Constant]]


def by_shooting(log: Prepared, search: Search, candidates: list[Candidate]) -> Finding | None:
    """The terms are chosen without the held-out blocks, and then fitted to the whole log."""
    whole = _shooting(log)
    unseen = replace(whole, nodes=whole.nodes.only(~_is_held_out(log, whole.nodes)))
    tried = [_as_mechanism(log, search, unseen), _equation_by_equation(log, search, unseen, candidates)]
    found = [(selection, selection.best, pool) for selection, pool in filter(None, tried) if selection.best]
    if not found:
        return None
    strictness = min(selection.strictness for selection, _, _ in found)
    selection, held, pool = min(
        found, key=lambda each: each[1].deviance + strictness * sum(map(each[0].price, each[1].values))
    )
    fit = replace(whole, resolution=FINE).fitted(whole.start(held.values, held.delay, doubt=0.05))
    if not (np.isfinite(fit.deviance) and replace(selection, shooting=whole).is_sound(fit)):
        return None
    log = replace(log, smoothing=replace(log.smoothing, delay=fit.delay)) if log.recording.inputs else log
    equations = Equations([[(rounded(value), term) for value, term in row] for row in reduced(fit.equations).rows])
    fit = whole.start(fit.values, fit.delay, whole.resolution, near=fit)
    joint = whole.joint(fit, list(dict.fromkeys([*fit.values, *pool(fit)])))
    prices = {each: selection.strictness * selection.price(each) for each in joint.constants}
    evidence = shot_evidence(joint, fit, prices, equations, log.columns)

    is_mechanism = selection is (tried[0] or [None])[0]
    rivals = [each for each in pool(fit) if len(each) > 1 or complexity(each[0][2]) <= 3] if is_mechanism else []
    rivals = rivals or likely_rivals(search, fit.equations)
    rivals = sorted(rivals, key=selection.price)[:MAX_RIVALS]
    at = probes(log.motion, whole.nodes.count, search.angles)
    beyond = left_open(
        whole.joint(fit, list(dict.fromkeys([*fit.values, *rivals]))), list(fit.values), fit.equations, at
    )
    name = "Lagrangian" if is_mechanism else "best terms of all libraries"
    library = replace(
        candidates[0].library,
        name=f"{name}, by multiple shooting",
        terms=list({term for each in joint.constants for _, _, term in each}),
    )
    runaway = "Left to run, the equations leave the log's range by far. Use them for short predictions only."
    warnings = [] if is_mechanism or endures(log, equations) else [runaway]
    candidate = replace(candidates[0], library=library, equations=held.equations, score=np.nan)
    log, verdict = judged_fairly(log, held.equations, beyond)
    return Finding(log, candidate, equations, evidence, verdict, warnings, is_refined=True)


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


def _selection(log: Prepared, search: Search, shooting: Shooting, price: Callable[[Constant], float]) -> Selection:
    nodes = shooting.nodes

    def is_sound(fit: Fit) -> bool:
        motion = nodes.values(fit.path.T, np.zeros((len(log.recording.inputs), len(fit.path))))
        return is_solvable(reduced(fit.equations), motion, search.angles, search.states)

    return Selection(shooting, price, is_sound)


def _as_mechanism(log: Prepared, search: Search, shooting: Shooting) -> tuple[Selection, Pool] | None:
    if log.recording.states or len(log.recording.coordinates) < 2:
        return None
    chain, arm, anything = mechanisms(log.variables, search.libraries[0].given)
    libraries = [chain, anything] if chain == arm else [chain, arm, anything]
    guesses = sorted(filter(None, (guessed(log.columns, each) for each in libraries)), key=lambda each: each.score)
    selection = _selection(log, search, shooting, anything.__getitem__)
    offered = list(dict.fromkeys([*chain, *arm, *(each for guess in guesses for each in guess.rivals)]))
    for guess in guesses:
        if guess.score < guesses[0].score + NEAR:
            selection.offer(guess.values, log.smoothing.delay, doubt=0.2, afresh=True)
    selection.improve(lambda _: offered)
    return selection, lambda _: offered


def _equation_by_equation(
    log: Prepared, search: Search, shooting: Shooting, candidates: list[Candidate]
) -> tuple[Selection, Pool]:
    size, states = len(log.recording.variables), search.states
    prices: dict[Constant, float] = {}
    for row in range(size):
        prices |= {
            alone(row, term): cost for term, cost in term_costs(search.libraries, row, search.form, RARITY).items()
        }
        for fit in (candidate.fits[row] for candidate in candidates if candidate.library.name == "rational"):
            prices = dict(zip((alone(row, term) for term in fit.terms), fit.regression.costs, strict=True)) | prices
    selection = _selection(log, search, shooting, lambda each: prices.get(each) or _usual_price(each))
    sound = [each for each in candidates if each.score < np.inf]
    for candidate in sound[:2]:
        if not selection.best:
            doubt = float(np.clip(candidate.held_out_error.max(), 0.02, 0.5))
            selection.offer(constants_of(candidate.equations), log.smoothing.delay, doubt)
    for candidate in sound[1 : ALTERNATIVES + 1]:
        for row, fit in enumerate(candidate.fits):
            if (best := selection.best) and fit is not sound[0].fits[row] and candidate.score < sound[0].score + NEAR:
                others = {each: value for each, value in best.values.items() if each[0][0] != row}
                selection.offer(others | {alone(row, term): value for value, term in fit.row()}, best.delay, 0.05)

    simplest = search.libraries[min(1, len(search.libraries) - 1)]
    offered = [alone(row, term) for row in range(size) for term in simplest.for_equation(row, search.form)]
    offered = offered if len(offered) <= POOL else []
    for candidate in candidates[:2]:
        for row, fit in enumerate(candidate.fits):
            offered += [alone(row, fit.terms[index]) for index in fit.regression.forward(min(POOL // size // 2, 20))]

    def pool(fit: Fit) -> list[Constant]:
        """With each of a few states as a factor on the terms so far, a denominator can appear."""
        rows, factors = fit.equations.rows, plain("position", states if len(states) <= 3 else [])
        grown = ((row, with_factor([term for _, term in rows[row]], factor)) for row in states for factor in factors)
        # What flows out of one state often flows into another.
        flows = [term for row in states for _, term in rows[row] if acceleration_in(term) is None]
        return offered + [
            alone(row, term) for row, terms in (*grown, *((row, flows) for row in states)) for term in terms
        ]

    selection.improve(pool)
    for row in states:
        for _ in range(MAX_FACTORS):
            if not (best := selection.best) or (len(states) > 1 and best.freedom[row] < UNSETTLED):
                break
            if not selection.reconsider(row, _families(search, best, row)):
                break
            selection.improve(pool)
    return selection, pool


def _families(search: Search, fit: Fit, row: int) -> list[list[Constant]]:
    """Libraries for a state's equation: with each likely denominator, and with each as one more factor."""
    afresh = [(Factor("acceleration", row),), *search.numerators(row)]
    so_far = [term for _, term in fit.equations.rows[row]]
    bases = (
        [afresh]
        if len(afresh) <= FEW_TERMS
        else [list(dict.fromkeys([*so_far, *search.libraries[0].for_equation(row)]))]
    )
    if any(acceleration_in(term) == row for term in so_far[1:]):
        bases.append(so_far)
    return [
        [alone(row, term) for term in with_factor(base, each)] for base in bases for each in denominators(search.states)
    ]


def _usual_price(constant: Constant) -> float:
    row, _, term = constant[0]
    return INERTIA_COST if term == (Factor("acceleration", row),) else price(term, POOL)
