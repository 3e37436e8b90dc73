"""The terms of an identified equation, as plain data that NumPy, CasADi and SymPy can all evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

Kind = Literal["acceleration", "input", "position", "rate", "speed", "sign", "sin", "cos"]


class Values(NamedTuple):
    """What terms are evaluated at. Each field holds one array or symbol for each variable, or each input.

    The variables are the coordinates, then the first-order states. A state is its own position and its own rate, and
    its rate of change stands among the accelerations. So `M(q) q̈ + h = 0` is a rational first-order equation too.
    """

    positions: Any
    rates: Any
    accelerations: Any
    inputs: Any


@dataclass(frozen=True, order=True)
class Factor:
    """One signal to a power, or the sine or cosine of a sum of coordinates.

    `speed` is a rate's absolute value. `sign` is `tanh(rate / width)`, dry friction that a planner can differentiate.
    """

    kind: Kind
    index: int = 0  # of the variable or the input
    power: int = 1
    multipliers: tuple[int, ...] = ()  # of every variable, for `sin` and `cos`
    width: float = 1.0

    def evaluate(self, at: Values, functions: Any = np) -> Any:
        """`functions` supplies `sin`, `cos`, `tanh` and `fabs`, as the modules `numpy` and `casadi` do."""
        if self.kind in ("sin", "cos"):
            angle = sum(count * at.positions[index] for index, count in enumerate(self.multipliers) if count)
            base = getattr(functions, self.kind)(angle)
        elif self.kind == "speed":
            base = functions.fabs(at.rates[self.index])
        elif self.kind == "sign":
            base = functions.tanh(at.rates[self.index] / self.width)
        else:
            base = getattr(at, f"{self.kind}s")[self.index]
        return base if self.power == 1 else base**self.power


# A product of factors, at most one of them an acceleration. The empty product is the constant 1.
Product = tuple[Factor, ...]


@lru_cache(maxsize=65_536)
def times(*terms: Product) -> Product:
    powers: dict[Factor, int] = {}
    for factor in (factor for term in terms for factor in term):
        base = replace(factor, power=1)
        powers[base] = powers.get(base, 0) + factor.power
    return tuple(sorted(replace(base, power=power) for base, power in powers.items() if power))


def acceleration_in(term: Product) -> int | None:
    """The coordinate whose acceleration `term` holds."""
    return next((factor.index for factor in term if factor.kind == "acceleration"), None)


def implicit_form(
    equations: Sequence[Sequence[tuple[float, Product]]], at: Values, functions: Any = np
) -> tuple[list[list[Any]], list[Any]]:
    """`M` and `h` of `M q̈ + h = 0`, from equations that each say: the sum of coefficient × term is zero."""
    mass: list[list[Any]] = [[0] * len(equations) for _ in equations]
    rest: list[Any] = [0] * len(equations)
    for row, equation in enumerate(equations):
        for coefficient, term in equation:
            product = coefficient
            for factor in term:
                if factor.kind != "acceleration":
                    product = product * factor.evaluate(at, functions)
            column = acceleration_in(term)
            if column is None:
                rest[row] = rest[row] + product
            else:
                mass[row][column] = mass[row][column] + product
    return mass, rest
