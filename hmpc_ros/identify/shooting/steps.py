"""One step of the equations from every node at once, and how its end depends on the node and on the constants."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.constants import Constant
from hmpc_ros.identify.regression.joint import effects
from hmpc_ros.identify.shooting.nodes import Nodes

MAX_TURN, MAX_SUBSTEPS = 0.6, 8  # the fastest eigenvalue times a substep
NUDGE = 1e-6  # of a state's deviation, for finite differences


class Steps:
    """The ends are Runge-Kutta's. Their derivatives are those at a step's middle, which only slows the convergence."""

    def __init__(self, nodes: Nodes, equations: Equations, path: Array, delay: float) -> None:
        self._nodes, self._equations = nodes, equations
        starts, ends = path[nodes.firsts].T, path[nodes.firsts + 1].T
        (inputs, rises), middles, size = nodes.inputs(delay), (starts + ends) / 2, len(starts)
        rates, nudges = self._rates(middles, inputs), np.diag(NUDGE * nodes.guess.std(axis=0) + 1e-100)
        slopes = [(self._rates(middles + nudge[:, None], inputs) - rates) / nudge.sum() for nudge in nudges]
        jacobians = nodes.step * np.array(slopes).T
        if not np.isfinite(jacobians).all():
            raise np.linalg.LinAlgError("the equations have no value at some node")
        substeps = _substeps(jacobians)
        self.defects = (self._integrated(starts, inputs, rises, substeps) - ends).T  # (step, state)

        small, identity = jacobians / substeps, np.eye(size)
        first = identity + small @ (identity / 2 + small @ (identity / 6 + small / 24))
        self.transitions = once = identity + small @ first  # (step, state, state)
        gathered = first
        for _ in range(substeps - 1):
            gathered, self.transitions = first + once @ gathered, once @ self.transitions
        gathered = gathered * nodes.step / substeps  # what a steady error of each rate adds to the end

        self.middle = nodes.values(middles, inputs)._replace(accelerations=rates[nodes.count :])
        mass = equations.implicit(self.middle)[0]
        inverse = (
            np.linalg.inv(mass) if equations.is_coupled else np.eye(len(mass[0])) / mass.diagonal(0, 1, 2)[:, None]
        )
        self.inverse_mass, self._gathered = inverse, gathered
        self._reach = -np.moveaxis(gathered[:, :, nodes.count :] @ inverse, -1, 0)
        self.by_delay = np.zeros_like(self.defects)
        if len(inputs):
            early, late = (self._rates(middles, nodes.inputs(delay + side * nodes.period)[0]) for side in (-0.25, 0.25))
            self.by_delay = np.einsum("kij,jk->ki", gathered, late - early) * 2 / nodes.period

    def follow_path(self) -> None:
        """Take the highest derivatives from the path, in place of the equations. A very different mass needs that."""
        count = self._nodes.count
        missed = -self.defects[:, count:] / self._nodes.step
        self.middle = self.middle._replace(accelerations=self.middle.accelerations + missed.T)
        self.defects = self.defects + np.einsum("kij,kj->ki", self._gathered[:, :, count:], missed)

    def by(self, constants: Sequence[Constant]) -> Array:
        """The ends' derivatives, as (constant, step, state)."""
        return effects(constants, self.middle, self._reach)

    def _rates(self, states: Array, inputs: Array) -> Array:
        count = self._nodes.count
        return np.concatenate(
            [states[count : 2 * count], self._equations.accelerations(self._nodes.values(states, inputs))]
        )

    def _integrated(self, states: Array, inputs: Array, rises: Array, substeps: int) -> Array:
        span = self._nodes.step / substeps
        for done in range(substeps):
            early, middle, late = (inputs + ((done + share) / substeps - 0.5) * rises for share in (0, 0.5, 1))
            first = self._rates(states, early)
            second = self._rates(states + span / 2 * first, middle)
            third = self._rates(states + span / 2 * second, middle)
            states = states + span / 6 * (first + 2 * (second + third) + self._rates(states + span * third, late))
        return states


def _substeps(jacobians: Array) -> int:
    # The trace of the square is the sum of the squared eigenvalues, in any units.
    likeliest = np.argsort(np.abs(np.einsum("kij,kji->k", jacobians, jacobians)))[-4:]
    return min(math.ceil(np.abs(np.linalg.eigvals(jacobians[likeliest])).max() / MAX_TURN + 1e-9), MAX_SUBSTEPS)
