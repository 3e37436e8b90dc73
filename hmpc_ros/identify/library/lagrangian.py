"""The constants of a mechanical system. Each is a term of a Lagrangian, so the mass matrix is symmetric."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, pairwise, product

from hmpc_ros.identify.library.candidates import (
    FRICTION_COST,
    ONE,
    Variables,
    monomials,
    nonlinear_forces,
    plain,
    price,
    products,
)
from hmpc_ros.identify.library.constants import Constant, Place, alone, constant
from hmpc_ros.systems.identified.products import Factor, Product, times

INERTIA_COST = 5.0  # of a constant inertia, which nearly every coordinate has
RARITY = 8.0  # what a constant must gain more, if neither a chain nor an arm has it


def slope(term: Product, coordinate: int) -> Iterator[tuple[float, Product]]:
    """The summands of a term's derivative by a coordinate."""
    for factor in term:
        rest = times(term, (replace(factor, power=-1),))
        if factor.kind == "position" and factor.index == coordinate:
            yield factor.power, rest
        elif factor.multipliers and (inner := factor.power * factor.multipliers[coordinate]):
            other = replace(factor, kind="cos" if factor.kind == "sin" else "sin", power=1)
            yield inner if factor.kind == "sin" else -inner, times(rest, (other,))


def kinetic(shape: Product, left: Sequence[int], right: Sequence[int], size: int) -> Constant:
    """The Euler-Lagrange terms of shape × the sum of the `left` rates × the sum of the `right` ones."""
    rates, accelerations = plain("rate", range(size)), plain("acceleration", range(size))
    slopes = [(by, value, term) for by in range(size) for value, term in slope(shape, by)]
    places: list[Place] = []
    for first, second in product(left, right):
        for row, other in ((first, second), (second, first)):
            places.append((row, 1.0, times(shape, accelerations[other])))
            places += [(row, value, times(term, rates[by], rates[other])) for by, value, term in slopes]
        places += [(by, -value, times(term, rates[first], rates[second])) for by, value, term in slopes]
    return constant(places)


def potential(shape: Product, size: int) -> Constant:
    return constant((row, value, term) for row in range(size) for value, term in slope(shape, row))


def mechanisms(variables: Variables, given: Sequence[Product] = ()) -> list[dict[Constant, float]]:
    """The priced constants of a chain with absolute angles, an arm with relative ones, links that stretch, and
    at last of any mechanism. Each library is listed once.
    """
    size, angles, positions = len(variables.coordinates), list(variables.angles), variables.positions
    shared = _of_any(variables, given)
    chain, arm = dict(shared), dict(shared)

    def add(
        library: dict[Constant, float], sums: dict[int, int], left: Sequence[int] = (), right: Sequence[int] = ()
    ) -> None:
        for shape in variables.waves([sums]):
            library[kinetic(shape, left, right, size) if left else potential(shape, size)] = price(shape, 2 * size)

    for link, angle in enumerate(angles):
        turned = angles[: link + 1]
        arm[kinetic(ONE, turned, turned, size)] = INERTIA_COST
        add(chain, {angle: 1})
        add(arm, dict.fromkeys(turned, 1))
        for position in positions:
            add(chain, {angle: 1}, [position], [angle])
            add(arm, dict.fromkeys(turned, 1), [position], turned)
        for inner in range(link):
            add(chain, {angles[inner]: 1, angle: -1}, [angles[inner]], [angle])
            add(arm, dict.fromkeys(turned[inner + 1 :], 1), turned[: inner + 1], turned)
    for angle in angles[1:]:
        del arm[kinetic(ONE, [angle], [angle], size)]
    stretching = dict(shared)
    for position, angle in product(positions, angles):
        (lever,), tilts = plain("position", [position]), variables.waves([{angle: 1}])
        for shape in (lever, times(lever, lever)):
            stretching[kinetic(shape, [angle], [angle], size)] = price(shape, 2 * size)
        stretching |= {potential(shape, size): price(shape, 2 * size) for shape in products([ONE, lever], tilts)}
    usual = [chain, *[arm] * (arm != chain), *[stretching] * (stretching != shared)]
    return [*usual, _rare(variables) | stretching | arm | chain]


def _of_any(variables: Variables, given: Sequence[Product]) -> dict[Constant, float]:
    """Inertias, springs, friction, and what the inputs do."""
    rows, size = variables.coordinates, len(variables.coordinates)
    library = {kinetic(ONE, [row], [row], size): INERTIA_COST for row in rows}
    library |= {alone(row, (Factor("rate", row),)): FRICTION_COST for row in rows}
    forces = [ONE, *plain("input", variables.inputs), *given]
    library |= {alone(row, term): price(term, size * len(forces)) for row in rows for term in forces}
    for shape in monomials("position", variables.positions, [2]):
        library[potential(shape, size)] = price(shape, size)
    for pair in (*pairwise(variables.positions), *pairwise(variables.angles)):
        rubbing = ((row, 1.0 if row == by else -1.0, (Factor("rate", by),)) for row in pair for by in pair)
        library[constant(rubbing)] = FRICTION_COST
    return library


def _rare(variables: Variables) -> dict[Constant, float]:
    rows, size, angles = variables.coordinates, len(variables.coordinates), variables.angles
    tilts = variables.waves({angle: 1} for angle in angles)
    pairs = [{first: 1, second: sign} for first, second in combinations(angles, 2) for sign in (1, -1)]
    waves = tilts + variables.waves([*({angle: 2} for angle in angles), *(pairs if size <= 3 else [])])
    levers = monomials("position", variables.positions, [1, 2] if size <= 3 else [1])
    tilted_levers = products(plain("position", variables.positions), tilts)
    shapes = [ONE, *waves, *levers, *(tilted_levers if size <= 3 else [])]
    found = [
        (kinetic(shape, [i], [j], size), shape) for i, j in combinations_with_replacement(rows, 2) for shape in shapes
    ]
    springs = monomials("position", variables.positions, [3, 4] if size <= 3 else [])
    springs += plain("position", variables.bounded_angles, 2)
    found += [(potential(shape, size), shape) for shape in (*waves, *tilted_levers, *springs)]
    drags = [term for term in nonlinear_forces(variables) if any(factor.kind != "position" for factor in term)]
    found += [(alone(row, term), term) for row in rows for term in drags if all(_is_of(each, row) for each in term)]
    pushes = plain("rate", rows) + products(plain("input", variables.inputs), tilts)
    found += [(alone(row, term), term) for row in rows for term in pushes]
    return {each: price(shape, len(found)) + RARITY for each, shape in found if each}


def _is_of(factor: Factor, row: int) -> bool:
    return factor.kind == "input" or factor.index == row
