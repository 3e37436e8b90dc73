"""Stages 2 and 4: the candidate terms, and which of them each equation may use."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, product
from typing import Literal

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.identified.products import Factor, Kind, Product, Values, acceleration_in, times

Form = Literal["coupled", "classic"]
Trigonometry = Literal["sums", "monomials"]
ONE: Product = ()
MAX_PRODUCTS = 120
TERM_COST, FRICTION_COST = 12.0, 9.0  # in twice the log-likelihood
COMPLEXITY_COST = 0.3  # for each operation in a term, so that the simpler of two alike is chosen


@dataclass(frozen=True)
class Library:
    name: str
    terms: list[Product]
    positions: int = 0  # how many of the coordinates are not angles
    speculative: bool = False  # whether the terms that it adds are rare in real systems
    varying_inertia: bool = False  # whether an equation's own acceleration may have a factor that varies
    given: Sequence[Product] = ()  # the user's own terms, which every equation may use
    states: Sequence[int] = ()  # the variables that are of first order

    def for_equation(self, coordinate: int, form: Form = "coupled") -> list[Product]:
        """The terms that may explain the plain acceleration of `coordinate`."""
        return [term for term in self.terms if self._allows(term, coordinate, form)]

    def _allows(self, term: Product, coordinate: int, form: Form) -> bool:
        held = acceleration_in(term)
        if coordinate in self.states or held in self.states:
            return held is None or (held == coordinate and len(term) > 1)
        if not self.varying_inertia and not self._reaches(term, coordinate):
            return False
        if held is None:
            return True
        if held == coordinate:
            # Turning a link changes no mass that slides, unless the link's own acceleration has been eliminated.
            slides = form == "coupled" and coordinate < self.positions and any(each.multipliers for each in term)
            return self.varying_inertia and len(term) > 1 and not slides
        # With another plain acceleration allowed, any sum of true equations fits, so only wide libraries allow one.
        return form == "coupled" and (self.varying_inertia or len(term) > 1)

    def _reaches(self, term: Product, coordinate: int) -> bool:
        """Whether a linkage can pass `term` on to `coordinate`. Other terms would let one equation borrow another."""
        turned = {index for factor in term for index, count in enumerate(factor.multipliers) if count}
        if not turned or len(term) == 1 or term in self.given:
            return True
        source = next(factor for factor in term if not factor.multipliers)
        if coordinate < self.positions:
            return source.kind != "input" and turned == {source.index}
        return coordinate in turned and (source.kind == "input" or source.index != coordinate)


@dataclass(frozen=True)
class Variables:
    """What the terms are made of. Indices count the positions, the angles, then the states."""

    positions: Sequence[int]
    angles: Sequence[int]
    inputs: Sequence[int]
    bounded_angles: Sequence[int] = ()  # these never make a turn, so a spring can act on them
    friction_widths: Sequence[float] = ()  # for each coordinate, the rate over which dry friction changes sign
    states: Sequence[int] = ()

    @property
    def coordinates(self) -> list[int]:
        return [*self.positions, *self.angles]

    def waves(self, sums: Iterable[dict[int, int]]) -> list[Product]:
        """The sine and the cosine of each sum, given as {angle: multiplier}."""
        kinds: tuple[Kind, ...] = ("sin", "cos")
        multipliers = [tuple(each.get(index, 0) for index in (*self.coordinates, *self.states)) for each in sums]
        return [(Factor(kind, multipliers=each),) for each in multipliers for kind in kinds]


def plain(kind: Kind, indices: Iterable[int], power: int = 1) -> list[Product]:
    return [(Factor(kind, index, power),) for index in indices]


def products(*groups: Iterable[Product]) -> list[Product]:
    return [times(*terms) for terms in product(*groups)]


def monomials(kind: Kind, indices: Sequence[int], degrees: Iterable[int]) -> list[Product]:
    chosen = (each for degree in degrees for each in combinations_with_replacement(indices, degree))
    return [tuple(Factor(kind, index, each.count(index)) for index in sorted(set(each))) for each in chosen]


def angle_sums(variables: Variables, largest: int = 2, total: int = 4) -> list[Product]:
    """Sines and cosines of the sums with multipliers from `-largest` to `largest`, of sizes that add up to `total`."""
    sums = product(range(largest, -largest - 1, -1), repeat=len(variables.angles))
    wanted = (each for each in sums if 0 < sum(map(abs, each)) <= total)
    return variables.waves(dict(zip(variables.angles, each, strict=True)) for each in wanted)


def trigonometric_monomials(variables: Variables, degree: int = 2) -> list[Product]:
    """Products of each angle's sine and cosine, up to `degree`."""
    waves = [factor for (factor,) in variables.waves({angle: 1} for angle in variables.angles)]
    return [
        tuple(Factor(waves[each.index].kind, 0, each.power, waves[each.index].multipliers) for each in term)
        for term in monomials("position", range(len(waves)), range(1, degree + 1))
    ]


def ladder(
    variables: Variables, form: Form = "coupled", trigonometry: Trigonometry = "sums", extra: Sequence[Product] = ()
) -> list[Library]:
    """Libraries of growing size, each holding the one before. A larger one is used only if it predicts better."""
    rungs = [("linear", [*_linear(variables), *extra])]
    if variables.angles and form == "coupled" and trigonometry == "sums":
        rungs.append(("linkage", _linkage(variables)))
    if variables.states:
        rungs += [("quadratic", with_states(variables, 2)), ("cubic", with_states(variables, 3))]
    rungs.append(("nonlinear forces", nonlinear_forces(variables)))
    if variables.coordinates:
        rungs.append(("wide", _wide(variables, form, trigonometry)))
    libraries, terms = [], []
    for name, added in rungs:
        terms += sorted(added, key=complexity)
        rare = name == "nonlinear forces" or (name == "wide" and form == "coupled" and trigonometry == "sums")
        distinct = list(dict.fromkeys(terms))
        libraries.append(
            Library(name, distinct, len(variables.positions), rare, name == "wide", extra, variables.states)
        )
    return libraries


def _linear(variables: Variables) -> list[Product]:
    return [
        *plain("acceleration", [*variables.coordinates, *variables.states]),
        *plain("input", variables.inputs),
        *plain("position", [*variables.positions, *variables.states]),
        *plain("rate", variables.coordinates),
        *variables.waves({angle: 1} for angle in variables.angles),
        ONE,
    ]


def with_states(variables: Variables, degree: int) -> list[Product]:
    """The products of so many signals that hold a state. Past `MAX_PRODUCTS`, of two different ones at most."""
    states, inputs = plain("position", variables.states), plain("input", variables.inputs)
    signals = states + plain("position", variables.positions) + plain("rate", variables.coordinates)
    signals += variables.waves({angle: 1} for angle in variables.angles)
    chosen = [each for each in combinations_with_replacement(signals, degree) if each[0] in states]
    terms = [times(*each) for each in chosen if len(chosen) <= MAX_PRODUCTS or len(set(each)) <= 2]
    return terms + products(monomials("position", variables.states, [degree - 1] if degree < 3 else []), inputs)


def _linkage(variables: Variables) -> list[Product]:
    """What a rotating body passes on to its neighbours, and what a moving base or a force does to it."""
    terms = []
    for angle in variables.angles:
        own = variables.waves([{angle: 1}])
        pairs = (pair for pair in combinations(variables.angles, 2) if angle in pair)
        relative = variables.waves({first: 1, second: -1} for first, second in pairs)
        terms += products([*plain("acceleration", [angle]), *plain("rate", [angle], 2)], own + relative)
        terms += products([*plain("acceleration", variables.positions), *plain("input", variables.inputs)], own)
    return terms


def nonlinear_forces(variables: Variables) -> list[Product]:
    """Stiffening springs, drag, dry friction and damping that depends on the position."""
    rates = plain("rate", variables.coordinates)
    stretched = [*variables.positions, *variables.bounded_angles]
    return [
        *monomials("position", stretched, [1]),
        *monomials("position", variables.positions, range(2, 6 if len(variables.positions) == 1 else 4)),
        *products(monomials("position", variables.positions, [1, 2]), rates + plain("input", variables.inputs)),
        *plain("rate", variables.coordinates, 3),
        *[(Factor("rate", index), Factor("speed", index)) for index in variables.coordinates],
        *[(Factor("sign", index, width=width),) for index, width in enumerate(variables.friction_widths)],
        *[(Factor("position", index), Factor("speed", index)) for index in variables.states],
        *plain("input", variables.inputs if variables.states else [], 2),
        *monomials("position", variables.states, [4, 5] if len(variables.states) <= 2 else []),
        *products(monomials("position", variables.states, [2]), plain("input", variables.inputs))[:MAX_PRODUCTS],
    ]


def _wide(variables: Variables, form: Form, trigonometry: Trigonometry) -> list[Product]:
    """Any rigid-body term: relative joint angles, Coriolis forces, and inertia that depends on the pose."""
    count = len(variables.angles)
    if trigonometry == "monomials":
        waves = trigonometric_monomials(variables, 4 if form == "classic" and count == 2 else 2)
    elif count <= 2:
        waves = angle_sums(variables)
    else:
        neighbours = [range(first, last + 1) for first, last in combinations(variables.angles, 2)]
        waves = angle_sums(variables, total=2) + variables.waves(dict.fromkeys(each, 1) for each in neighbours)
    inertial = plain("acceleration", variables.coordinates) + monomials("rate", variables.coordinates, [2])
    forces = [ONE, *plain("input", variables.inputs), *plain("rate", variables.coordinates)]
    levers = monomials("position", variables.positions, [1, 2] if len(variables.coordinates) <= 3 else [1])
    tilts = variables.waves({angle: 1} for angle in variables.angles)
    return products(inertial + forces, [ONE, *waves]) + products(levers, inertial + tilts)


def complexity(term: Product) -> int:
    """A rough count of operations. Of two terms that fit alike, the simpler is chosen."""
    return sum(factor.power * max(1, sum(map(abs, factor.multipliers))) for factor in term)


def price(term: Product, rivals: int) -> float:
    """What a term must gain to be chosen from so many, in twice the log-likelihood."""
    return TERM_COST + 2 * math.log(rivals) + COMPLEXITY_COST * complexity(term)


def evaluate(terms: Sequence[Product], at: Values) -> Array:
    """The library's columns, as (term, sample)."""
    factors = {factor: factor.evaluate(at) for factor in {factor for term in terms for factor in term}}
    columns = np.ones((len(terms), at.positions.shape[1]))
    for column, term in zip(columns, terms, strict=True):
        for factor in term:
            column *= factors[factor]
    return columns
