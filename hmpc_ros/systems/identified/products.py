"""The terms of an identified equation, as plain data that NumPy, CasADi and SymPy can all evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

Kind = Literal["acceleration", "input", "position", "rate", "speed", "sign", "sin", "cos"]


class Values(NamedTuple):
    """What terms are evaluated at. Each field holds one array or symbol for each coordinate, or each input."""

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
    index: int = 0  # of the coordinate or the input
    power: int = 1
    multipliers: tuple[int, ...] = ()  # of every coordinate, for `sin` and `cos`
    width: float = 1.0

    def evaluate(self, at: Values, functions: Any = np) -> Any:
        """`functions` supplies `sin`, `cos`, `tanh` and `fabs`, as the modules `numpy` and `casadi` do."""
        if self.kind in ("sin", "cos"):
            angle = sum(times * at.positions[index] for index, times in enumerate(self.multipliers) if times)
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
