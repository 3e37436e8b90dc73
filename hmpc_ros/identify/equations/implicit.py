"""Stage 8: the equations that were found, solved for the accelerations and exported."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.systems.identified.products import Product, Values, acceleration_in, implicit_form
from hmpc_ros.systems.identified.system import Identified

DIGITS = 6  # coefficients are rounded to what is printed, so the printed equations are the simulated ones


def rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


@dataclass(frozen=True)
class Equations:
    """For each variable, pairs of coefficient and term that add up to zero. The first holds its own acceleration."""

    rows: list[list[tuple[float, Product]]]

    @cached_property
    def is_coupled(self) -> bool:
        return any(acceleration_in(term) not in (None, own) for own, row in enumerate(self.rows) for _, term in row)

    def implicit(self, at: Values) -> tuple[Array, Array]:
        """`M` as (sample, row, column) and `h` as (sample, row), of `M q̈ + h = 0`."""
        mass, rest = implicit_form(self.rows, at)
        zero = np.zeros(at.positions.shape[1])
        return (
            np.array([[entry + zero for entry in row] for row in mass]).transpose(2, 0, 1),
            np.array([entry + zero for entry in rest]).T,
        )

    def accelerations(self, at: Values) -> Array:
        """As (coordinate, sample)."""
        mass, rest = self.implicit(at)
        if self.is_coupled:
            return np.linalg.solve(mass, -rest[..., None])[..., 0].T
        return (-rest / np.diagonal(mass, axis1=1, axis2=2)).T

    def system(self, recording: Recording) -> Identified:
        """The same equations in CasADi, as a system that the model file stores and every planner controls."""
        inputs = [np.concatenate(recording.column(name)) for name in recording.inputs]
        return Identified(
            positions=recording.positions,
            angles=recording.angles,
            states=recording.states,
            origins=recording.shifts if recording.origins else (),
            inputs=[
                {"name": name, "low": float(values.min()), "high": float(values.max())}
                for name, values in zip(recording.inputs, inputs, strict=True)
            ],
            equations=[[{"coefficient": value, "factors": term} for value, term in row] for row in self.rows],
        )
