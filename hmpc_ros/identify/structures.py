"""What multiple shooting starts from and may add: the constants of one Lagrangian, or each equation's own terms."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, combinations

import numpy as np

from hmpc_ros.identify.equations.validation import is_solvable
from hmpc_ros.identify.library.candidates import monomials, plain, price
from hmpc_ros.identify.library.constants import Constant, alone, constants_of, reduced
from hmpc_ros.identify.library.lagrangian import INERTIA_COST, RARITY, mechanisms
from hmpc_ros.identify.preparation import Prepared
from hmpc_ros.identify.regression.mechanics import guessed
from hmpc_ros.identify.regression.rational import MAX_FACTORS, denominators, with_factor
from hmpc_ros.identify.regression.search import Candidate, Search, term_costs
from hmpc_ros.identify.shooting.fit import Fit, Shooting
from hmpc_ros.identify.shooting.selection import Selection
from hmpc_ros.systems.identified.products import Factor, acceleration_in

POOL = 150  # constants that the regression offers beside the chosen ones, over all equations
ALTERNATIVES, NEAR = 6, 80.0  # candidates whose equations are tried too, and by how much their scores may be worse
UNSETTLED, FAR_OFF = 8.0, 30.0  # the freedom of an equation's process noise, from which other denominators are tried
FEW_STATES, FEW_TERMS = 3, 21  # up to which every state is offered as a factor, and every quadratic term


def as_mechanism(log: Prepared, search: Search, shooting: Shooting) -> Selection | None:
    if log.recording.states or len(log.recording.coordinates) < 2:
        return None
    libraries = *usual, anything = mechanisms(log.variables, search.libraries[0].given)
    guesses = sorted(filter(None, (guessed(log.columns, each) for each in libraries)), key=lambda each: each.score)
    offered = list(dict.fromkeys(chain(*usual, *(guess.rivals for guess in guesses))))
    selection = Selection(
        shooting, anything.__getitem__, _soundness(log, shooting), lambda _: offered, shares_nothing=False
    )
    for guess in guesses:
        if guess.score < guesses[0].score + NEAR:
            selection.offer(guess.values, log.smoothing.delay, doubt=0.2, afresh=True)
    selection.improve()
    return selection


def equation_by_equation(log: Prepared, search: Search, shooting: Shooting, candidates: list[Candidate]) -> Selection:
    pool = partial(_pool, _offered(search, candidates), search.states)
    selection = Selection(shooting, _prices(search, candidates), _soundness(log, shooting), pool)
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
    # Denominators come first. Terms that are added one at a time would else build a series in place of each.
    for _ in range(MAX_FACTORS):
        changed = [row for row in search.states if _reconsidered(search, selection, row)]
        selection.improve()
        if not changed:
            break
    return selection


def _reconsidered(search: Search, selection: Selection, row: int) -> bool:
    if not (best := selection.best) or (len(search.states) > 1 and best.freedom[row] < UNSETTLED):
        return False
    selection.reconsider(row, _families(search, best, row))
    # A path that follows a polynomial misleads the regression. So the plainest ratios are also fitted whole.
    if (selection.best or best).freedom[row] > FAR_OFF and len(search.states) <= FEW_STATES:
        linear = [(Factor("acceleration", row),), *search.libraries[0].for_equation(row)]
        ratios = (with_factor(linear, factor) for factor in denominators(search.states))
        selection.try_ratios(row, [[alone(row, term) for term in terms] for terms in ratios])
    return selection.best is not best


def _soundness(log: Prepared, shooting: Shooting) -> Callable[[Fit], bool]:
    def is_sound(fit: Fit) -> bool:
        motion = shooting.nodes.values(fit.path.T, np.zeros((len(log.recording.inputs), len(fit.path))))
        return is_solvable(reduced(fit.equations), motion, log.variables.angles, log.variables.states)

    return is_sound


def _prices(search: Search, candidates: Sequence[Candidate]) -> Callable[[Constant], float]:
    known: dict[Constant, float] = {}
    for row in range(len(candidates[0].fits)):
        costs = term_costs(search.libraries, row, search.form, RARITY) | {(Factor("acceleration", row),): INERTIA_COST}
        for fit in (candidate.fits[row] for candidate in candidates):
            costs = dict(zip(fit.terms, fit.regression.costs, strict=True)) | costs
        known |= {alone(row, term): cost for term, cost in costs.items()}
    return lambda constant: known.get(constant) or price(constant[0][2], POOL)


def _offered(search: Search, candidates: Sequence[Candidate]) -> list[Constant]:
    """A small library, and the terms that came nearest to being chosen."""
    size = len(candidates[0].fits)
    offered = [alone(row, term) for row in range(size) for term in search.libraries[1].for_equation(row, search.form)]
    offered = offered if len(offered) <= POOL else []
    for candidate in candidates[:2]:
        for row, fit in enumerate(candidate.fits):
            offered += [alone(row, fit.terms[index]) for index in fit.regression.forward(min(POOL // size // 2, 20))]
    return offered


def _pool(offered: list[Constant], states: Sequence[int], fit: Fit) -> list[Constant]:
    """With a state as a factor, a denominator can appear. And what flows out of one state often flows into another."""
    terms = {row: [term for _, term in fit.equations.rows[row]] for row in states}
    factors = plain("position", states if len(states) <= FEW_STATES else [])
    grown = [alone(row, term) for row in states for factor in factors for term in with_factor(terms[row], factor)]
    flows = [term for row in states for term in terms[row] if acceleration_in(term) is None]
    return offered + grown + [alone(row, term) for row in states for term in flows]


def _families(search: Search, fit: Fit, row: int) -> list[list[Constant]]:
    """Libraries for a state's equation: with each likely denominator, and with each as one more factor."""
    afresh = [(Factor("acceleration", row),), *search.numerators(row)]
    so_far = [term for _, term in fit.equations.rows[row]]
    bases = [afresh if len(afresh) <= FEW_TERMS else [*so_far, *search.libraries[0].for_equation(row)]]
    if any(acceleration_in(term) == row for term in so_far[1:]):
        bases.append(so_far)
    factors = denominators(search.states)
    families = [with_factor(base, factor) for base in bases for factor in factors]
    if len(search.states) <= FEW_STATES:  # Of two fractions, either alone may be no better than a polynomial.
        linear = [afresh[0], *search.libraries[0].for_equation(row)]
        pairs = combinations(monomials("position", search.states, [1, 2]), 2)
        families += [with_factor(with_factor(linear, first), second) for first, second in pairs]
    return [[alone(row, term) for term in family] for family in families]
