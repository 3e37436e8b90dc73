"""Equations as a sum over unknown constants. One constant may stand in several terms, and in several equations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.candidates import complexity
from hmpc_ros.systems.identified.products import Factor, Product, acceleration_in, times

# Where a constant stands: each place is an equation, a multiplier and a term.
Place = tuple[int, float, Product]
Constant = tuple[Place, ...]


def constant(places: Iterable[Place]) -> Constant:
    """With like places added up."""
    sums: dict[tuple[int, Product], float] = defaultdict(float)
    for row, multiplier, term in places:
        sums[row, term] += multiplier
    return tuple((row, multiplier, term) for (row, term), multiplier in sorted(sums.items()) if multiplier)


def alone(row: int, term: Product) -> Constant:
    return ((row, 1.0, term),)


def terms_of(constants: Iterable[Constant]) -> list[Product]:
    """Each once, in order."""
    return list({term: None for each in constants for _, _, term in each})


def constants_of(equations: Equations) -> dict[Constant, float]:
    return {alone(row, term): value for row, summands in enumerate(equations.rows) for value, term in summands}


def equations_of(values: Mapping[Constant, float], size: int) -> Equations:
    rows: list[list[tuple[float, Product]]] = [[] for _ in range(size)]
    for row, value, term in constant(
        (row, value * by, term) for each, value in values.items() for row, by, term in each
    ):
        rows[row].append((value, term))
    for own, summands in enumerate(rows):
        summands.sort(key=lambda each: (acceleration_in(each[1]) != own, complexity(each[1])))
    return Equations(rows)


def is_complete(equations: Equations) -> bool:
    return all(row and acceleration_in(row[0][1]) == own for own, row in enumerate(equations.rows))


def common_factor(row: list[tuple[float, Product]]) -> Product:
    """The powers of positions that all terms of an equation share."""
    powers = [{each.index: each.power for each in term if each.kind == "position"} for _, term in row]
    return (
        times(*((Factor("position", index, min(each.get(index, 0) for each in powers)),) for index in powers[0]))
        if row
        else ()
    )


def reduced(equations: Equations) -> Equations:
    """Each equation divided by what its terms share, and by its first coefficient."""
    rows = []
    for row in equations.rows:
        inverse = tuple(replace(factor, power=-factor.power) for factor in common_factor(row))
        rows.append([(value / row[0][0], times(term, inverse)) for value, term in row])
    return Equations(rows)
