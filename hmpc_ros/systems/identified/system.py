"""A system whose equations were discovered from a log. Its constants are those equations, as plain data."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import casadi as ca
import numpy as np
from pydantic import Field, model_validator

from hmpc_ros.arrays import Array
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
    """Each equation says that its summands add up to zero. Indices count the positions, the angles, then the states."""

    positions: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    origins: tuple[float, ...] = ()  # what the terms measure each variable from, if not from zero
    inputs: tuple[LoggedInput, ...] = ()
    equations: tuple[tuple[Summand, ...], ...] = Field((), max_length=12)

    @model_validator(mode="after")
    def _check_equations(self) -> "IdentifiedConstants":
        size = len(self.positions) + len(self.angles) + len(self.states)
        if not size:
            raise ValueError("an identified system comes from a model file, so give model:=FILE from hmpc identify")
        if len(self.equations) != size:
            raise ValueError(f"there are {len(self.equations)} equations for {size} variables")
        if len(self.origins) not in (0, size):
            raise ValueError(f"there are {len(self.origins)} origins for {size} variables")
        for row, equation in enumerate(self.equations):
            if not any(each.coefficient and Factor("acceleration", row) in each.factors for each in equation):
                raise ValueError(f"equation {row + 1} lacks its own variable's highest derivative")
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
    """State: the positions, the angles, their rates, then the first-order states. Units and zeros are the log's."""

    name = "identified"
    is_identified = True
    Constants: Any = IdentifiedConstants

    def __init__(self, **constants: Any) -> None:
        super().__init__(**constants)
        self.angles = self.constants.angles
        self.coordinates = (*self.constants.positions, *self.angles)
        self.velocities = tuple(f"{name}_rate" for name in self.coordinates) + self.constants.states
        self.first_order = self.constants.states
        self.controls = tuple(each.name for each in self.constants.inputs)

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [each.low for each in self.constants.inputs], [each.high for each in self.constants.inputs]

    def kinematics(self, state: ca.SX) -> ca.SX:
        return state[len(self.coordinates) : 2 * len(self.coordinates), 0]

    def position(self, state: ca.SX) -> ca.SX:
        """Without a coordinate, the first three states follow the reference."""
        return super().position(state) if self.coordinates else ca.vertcat(state, ca.SX.zeros(2))[:3]

    def path_motion(self, state: ca.SX, acceleration: ca.SX) -> tuple[ca.SX, ca.SX]:
        """A first-order state has no momentum, so it has no speed to limit or to brake."""
        return super().path_motion(state, acceleration) if self.coordinates else (ca.SX.zeros(3), ca.SX.zeros(3))

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        if self.coordinates:
            return super().rest_state(position)
        return np.append(position, np.zeros(self.state_size))[: self.state_size]

    def implicit(self, state: ca.SX, control: ca.SX) -> tuple[ca.SX, ca.SX]:
        """`M` and `h` of `M q̈ + h = 0`."""
        equations = [[(each.coefficient, each.factors) for each in row] for row in self.constants.equations]
        entries, count = ca.vertsplit(state), len(self.coordinates)
        pairs = zip_longest(entries[:count] + entries[2 * count :], self.constants.origins, fillvalue=0.0)
        positions = [value - origin for value, origin in pairs]
        mass, rest = implicit_form(
            equations, Values(positions, entries[count : 2 * count] + positions[count:], None, control), ca
        )
        return ca.sparsify(ca.SX(ca.blockcat(mass))), ca.SX(ca.vertcat(*rest))

    def acceleration(self, state: ca.SX, control: ca.SX) -> ca.SX:
        mass, rest = self.implicit(state, control)
        return ca.cse(ca.densify(ca.solve(mass, -rest)))
