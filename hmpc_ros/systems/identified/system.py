"""A system whose equations were discovered from a log. Its constants are those equations, as plain data."""

from collections.abc import Sequence
from typing import Any

import casadi as ca
from pydantic import Field, model_validator

from hmpc_ros.schema import Section
from hmpc_ros.systems.base import System
from hmpc_ros.systems.identified.products import Factor, Values, implicit_form

MAX_POWER = 9


class Summand(Section):
    coefficient: float
    factors: tuple[Factor, ...] = Field(max_length=12)


class LoggedInput(Section):
    name: str
    low: float  # the range seen in the log, which the planners keep to
    high: float


class IdentifiedConstants(Section):
    """Each equation says that its summands add up to zero. Indices count the positions, then the angles."""

    positions: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()
    inputs: tuple[LoggedInput, ...] = ()
    equations: tuple[tuple[Summand, ...], ...] = Field((), max_length=12)

    @model_validator(mode="after")
    def _check_equations(self) -> "IdentifiedConstants":
        size = len(self.positions) + len(self.angles)
        if not size:
            raise ValueError("an identified system comes from a model file, so give model:=FILE from hmpc identify")
        if len(self.equations) != size:
            raise ValueError(f"there are {len(self.equations)} equations for {size} coordinates")
        for row, equation in enumerate(self.equations):
            if not any(each.coefficient and each.factors == (Factor("acceleration", row),) for each in equation):
                raise ValueError(f"equation {row + 1} lacks its own coordinate's acceleration")
            for summand in equation:
                if sum(factor.power for factor in summand.factors if factor.kind == "acceleration") > 1:
                    raise ValueError(f"equation {row + 1} is not linear in the accelerations")
                if not all(self._is_valid(factor, size) for factor in summand.factors):
                    raise ValueError(f"equation {row + 1} has a factor with an index, a power or a width out of range")
        return self

    def _is_valid(self, factor: Factor, size: int) -> bool:
        return (
            0 <= factor.index < (len(self.inputs) if factor.kind == "input" else size)
            and len(factor.multipliers) == (size if factor.kind in ("sin", "cos") else 0)
            and all(abs(times) <= MAX_POWER for times in factor.multipliers)
            and 1 <= factor.power <= MAX_POWER
            and factor.width > 0
        )


class Identified(System):
    """State: the positions, the angles, then their rates in the same order. Units and zeros are the log's."""

    name = "identified"
    is_identified = True
    Constants: Any = IdentifiedConstants

    def __init__(self, **constants: Any) -> None:
        super().__init__(**constants)
        self.angles = self.constants.angles
        self.coordinates = (*self.constants.positions, *self.angles)
        self.velocities = tuple(f"{name}_rate" for name in self.coordinates)
        self.controls = tuple(each.name for each in self.constants.inputs)

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [each.low for each in self.constants.inputs], [each.high for each in self.constants.inputs]

    def implicit(self, state: ca.SX, control: ca.SX) -> tuple[ca.SX, ca.SX]:
        """`M` and `h` of `M q̈ + h = 0`."""
        equations = [[(each.coefficient, each.factors) for each in row] for row in self.constants.equations]
        mass, rest = implicit_form(equations, Values(state, state[self.velocity_part], None, control), ca)
        return ca.sparsify(ca.SX(ca.blockcat(mass))), ca.SX(ca.vertcat(*rest))

    def acceleration(self, state: ca.SX, control: ca.SX) -> ca.SX:
        mass, rest = self.implicit(state, control)
        return ca.cse(ca.densify(ca.solve(mass, -rest)))
