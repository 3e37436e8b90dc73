"""What the coefficients mean. Motion fixes only the ratios of a system's constants, and these are those ratios."""

from collections.abc import Sequence
from itertools import combinations

from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.systems.identified.products import Factor, Product

_MEANINGS = {"acceleration": "coupling inertia", "input": "input gain", "speed": "drag", "sign": "dry friction"}


def meaning(term: Product, coordinate: int, states: Sequence[int] = ()) -> str:
    """The kind of constant that, divided by the coordinate's own inertia, is the coefficient of `term`."""
    kinds = {factor.kind for factor in term}
    if coordinate in states:
        return "denominator" if "acceleration" in kinds else "numerator"
    if any(factor.index in states and factor.kind == "position" for factor in term):
        return "state gain"
    if Factor("acceleration", coordinate) in term:
        return "own inertia" if len(term) == 1 else "varying inertia"
    if known := [name for kind, name in _MEANINGS.items() if kind in kinds]:
        return known[0]
    if rates := sum(factor.power for factor in term if factor.kind == "rate"):
        return "centrifugal, Coriolis" if rates == 2 else "friction"
    return "stiffness" if "position" in kinds else "gravity" if term else "offset"


def inertia_ratios(equations: Equations) -> dict[tuple[int, int], float]:
    """For coordinates (i, j) that are coupled both ways, j's own inertia over i's, since a mass matrix is symmetric."""

    def couplings(row: int, column: int) -> dict[Product, float]:
        held = Factor("acceleration", column)
        return {tuple(each for each in term if each != held): c for c, term in equations.rows[row] if held in term}

    ratios = {}
    for first, second in combinations(range(len(equations.rows)), 2):
        above, below = couplings(first, second), couplings(second, first)
        if shared := [shape for shape in above if above[shape] * below.get(shape, 0) > 0]:
            strongest = max(shared, key=lambda shape: abs(above[shape]))
            ratios[first, second] = above[strongest] / below[strongest]
    return ratios
