"""Climbs the ladder of libraries, and ranks the models that its rungs give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.validation import filtered_accelerations, is_solvable
from hmpc_ros.identify.library.candidates import FRICTION_COST, Form, Library, price
from hmpc_ros.identify.library.columns import ColumnFilter, Columns
from hmpc_ros.identify.regression.rational import rational_fits
from hmpc_ros.identify.regression.selection import EquationFit, select
from hmpc_ros.identify.regression.sparse import MAX_EFFECTIVE_ROWS, RESOLUTION
from hmpc_ros.identify.signals.smoothing import joined
from hmpc_ros.systems.identified.products import Factor, Product, Values, acceleration_in

HELD_OUT_EVERY = 5  # blocks
SPECULATION = 0.15  # a rare term must also remove about this share of the error, since some always fit a rig's quirks


@dataclass(frozen=True)
class Candidate:
    library: Library
    fits: list[EquationFit]
    equations: Equations
    score: float  # lower is better; infinite if the mass matrix is singular somewhere
    held_out_error: Array  # for each coordinate, the RMS error of its acceleration over that one's RMS in the log


def held_out(blocks: int) -> Array:
    """The blocks that take no part in choosing terms or fitting them."""
    return np.arange(blocks) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2


def term_costs(libraries: Sequence[Library], coordinate: int, form: Form, rarity: float) -> dict[Product, float]:
    """What each term must gain to enter an equation. It is priced by the smallest library that offers it."""
    costs: dict[Product, float] = {(Factor("acceleration", coordinate),): 0.0}
    for library in libraries:
        terms = library.for_equation(coordinate, form)
        costs = {term: price(term, len(terms)) + library.speculative * rarity for term in terms} | costs
    # Joints nearly always have friction, so it needs less evidence than a term that might not exist at all.
    positions = libraries[0].positions
    rubbing = [coordinate] if coordinate < positions else range(max(coordinate - 1, positions), coordinate + 2)
    costs |= {(Factor("rate", index),): FRICTION_COST for index in rubbing}
    return costs


@dataclass(frozen=True)
class Search:
    libraries: Sequence[Library]
    column_filter: ColumnFilter
    angles: Sequence[int]
    form: Form
    rational: bool = True  # whether the states' equations may have denominators

    @property
    def states(self) -> Sequence[int]:
        return self.libraries[0].states

    def numerators(self, state: int) -> list[Product]:
        return next(each for each in self.libraries if each.name == "quadratic").for_equation(state)

    def candidates(self, segments: Sequence[Values]) -> list[Candidate]:
        """One model for each library, and for each likely denominator. The best is first."""
        columns, size = Columns(self.column_filter, segments), len(segments[0].positions)
        seen = ~held_out(len(columns.of(self.libraries[-1].terms)))
        rarity = SPECULATION * min(int(seen.sum()) * self.column_filter.bins, MAX_EFFECTIVE_ROWS)
        costs = [term_costs(self.libraries, index, self.form, rarity) for index in range(size)]
        found: list[Candidate] = []
        for library in self.libraries:
            fits: list[EquationFit] = []
            for coordinate in range(size):
                allowed = _without_commanded(library.for_equation(coordinate, self.form), fits, self.states)
                allowed = [(Factor("acceleration", coordinate),), *allowed]
                start = found[-1].fits[coordinate].chosen if found else []
                is_explicit = coordinate in self.states  # A polynomial has only one left-hand side worth a guess.
                fits.append(
                    select(columns.of(allowed)[seen], allowed, costs[coordinate], start, sweeps=not is_explicit)
                )
            if not found or [fit.chosen for fit in fits] != [fit.chosen for fit in found[-1].fits]:
                found.append(self._judged(library, fits, segments))
        for state in self.states if self.rational else ():
            best = min(found, key=lambda candidate: candidate.score)
            for fit in rational_fits(
                lambda terms: columns.of(terms)[seen],
                best.fits[state],
                self.numerators(state),
                costs[state],
                self.states,
            ):
                library = replace(best.library, name="rational", terms=list({*best.library.terms, *fit.terms}))
                found.append(self._judged(library, [*best.fits[:state], fit, *best.fits[state + 1 :]], segments))
        return sorted(found, key=lambda candidate: candidate.score)

    def _judged(self, library: Library, fits: list[EquationFit], segments: Sequence[Values]) -> Candidate:
        equations = Equations([fit.row() for fit in fits])
        if not is_solvable(equations, joined(segments), self.angles, self.states):
            return Candidate(library, fits, equations, math.inf, np.full(len(fits), np.inf))
        measured, predicted = filtered_accelerations(equations, segments, self.column_filter)
        cost = sum(fit.regression.costs[list(fit.support)].sum() for fit in fits)
        error = np.sqrt(
            ((measured - predicted) ** 2)[held_out(len(measured))].mean(axis=(0, 1)) / np.mean(measured**2, axis=(0, 1))
        )
        return Candidate(library, fits, equations, misfit(measured, predicted) + cost, error)


def misfit(measured: Array, predicted: Array) -> float:
    """Twice the negative log-likelihood of filtered accelerations, with a noise of its own for each frequency."""
    by_bin = ((measured - predicted) ** 2).mean(axis=0) + RESOLUTION**2 * np.mean(measured**2, axis=(0, 1))
    return float(min(measured[..., 0].size, MAX_EFFECTIVE_ROWS) * np.log(by_bin).mean(axis=0).sum())


def _without_commanded(terms: list[Product], fits: Sequence[EquationFit], states: Sequence[int]) -> list[Product]:
    """An acceleration that simply equals an input is collinear with it, and the input stands in for it."""
    commanded = {
        coordinate
        for coordinate, fit in enumerate(fits)
        if [[factor.kind for factor in term] for term in fit.chosen[1:]] == [["input"]] and coordinate not in states
    }
    return [term for term in terms if acceleration_in(term) not in commanded]
