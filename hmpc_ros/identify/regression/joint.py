"""All equations in one regression on their constants. Any multiple of one is as good, so its scale is pinned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from hmpc_ros.arrays import Array
from hmpc_ros.identify.library.candidates import evaluate
from hmpc_ros.identify.library.constants import Constant, terms_of
from hmpc_ros.identify.regression.sparse import Regression, Support
from hmpc_ros.systems.identified.products import Values, acceleration_in

SLACK = 0.1  # of the number of rows, at least
LOOSE = 2000.0  # what it costs to scale a coupled equation to nothing: more than dropping all of its terms could gain


@dataclass(frozen=True)
class Joint:
    """The errors are a target's, plus each constant's column times its value. They have unit variance."""

    constants: list[Constant]
    gram: Array  # of the target, and then of the columns
    scales: Array  # (equation, constant): what each adds to an equation's own inertia, over that of the present model
    rows: int
    slack: float  # added to the squared error, so that a fit beyond the resolution gains nothing

    def regression(
        self, prices: Mapping[Constant, float], tied: Sequence[Constant] = (), hold: float = LOOSE
    ) -> Regression:
        """Equations that share one of the `tied` constants are pinned together, and apart only by `hold`."""
        size, powers = len(self.scales), np.diag(self.gram)[1:]
        links = np.eye(size)
        for each in tied:
            links[each[0][0], [row for row, _, _ in each]] = 1
        count, groups = connected_components(links, directed=False)
        means = np.array([groups == group for group in range(count)]) / np.bincount(groups)[:, None]
        # A pin as stiff as the plainest inertia keeps the Gram matrix well scaled.
        stiffness = np.min(powers / np.maximum(self.scales**2, 1e-100), axis=1) + hold
        pins = np.column_stack([np.ones(size), self.scales])
        pins = np.vstack([np.sqrt(means @ stiffness)[:, None] * (means @ pins), np.sqrt(hold) * pins])
        signs = np.append(-1, np.ones(len(powers)))
        gram = self.gram * signs * signs[:, None] + pins.T @ pins
        norms = np.sqrt(np.maximum(np.diag(gram), 1e-300))
        costs = np.array([0.0, *(prices.get(each, 0.0) for each in self.constants)])
        floor = self.slack / gram[0, 0]
        return Regression(gram / norms / norms[:, None], costs, self.rows, float(floor), norms, np.zeros(len(norms)))

    @cached_property
    def _places(self) -> dict[Constant, int]:
        return {each: index for index, each in enumerate(self.constants, 1)}

    def support(self, chosen: Sequence[Constant]) -> Support:
        return tuple(sorted(self._places[each] for each in chosen))

    def completed(
        self, fixed: Mapping[Constant, float], free: Sequence[Constant]
    ) -> tuple[float, dict[Constant, float]]:
        """The least squared error with the `fixed` values, and those with the others that give it."""
        order = [0, *(self._places[each] for each in (*fixed, *free))]
        gram, count = self.gram[np.ix_(order, order)], 1 + len(fixed)
        given, norms = np.array([1.0, *fixed.values()]), np.sqrt(np.diag(gram)[count:]) + 1e-300
        square, right = gram[count:, count:] / norms / norms[:, None], gram[count:, :count] @ given / norms
        values = np.append(given, -np.linalg.lstsq(square, right, rcond=None)[0] / norms)
        return float(values @ gram @ values), dict(zip((*fixed, *free), values[1:].tolist(), strict=True))

    def values(self, regression: Regression, support: Support) -> dict[Constant, float]:
        found = -regression.unscaled(support)[1:]
        return {self.constants[index - 1]: float(value) for index, value in zip(support, found, strict=True)}


def effects(constants: Sequence[Constant], at: Values, reach: Array) -> Array:
    """Each constant's terms, carried on by `reach`, which is (equation, sample, axis). As (constant, sample, axis)."""
    terms = terms_of(constants)
    return combined(constants, dict(zip(terms, evaluate(terms, at), strict=True)), reach)


def combined(constants: Sequence[Constant], columns: Mapping[tuple, Array], reach: Array) -> Array:
    found = np.zeros((len(constants), *reach.shape[1:]))
    for total, each in zip(found, constants, strict=True):
        for row in {row for row, _, _ in each}:
            summed = sum(by * columns[term] for own, by, term in each if own == row)
            total += np.asarray(summed)[..., None] * reach[row]
    return found


def scales(constants: Sequence[Constant], at: Values, inverse_mass: Array) -> Array:
    """`Joint.scales`: the mean diagonal of M⁻¹ ∂M/∂constant."""
    places = [(index, *place) for index, each in enumerate(constants) for place in each]
    places = [place for place in places if acceleration_in(place[3]) is not None]
    columns = evaluate([term for *_, term in places], at._replace(accelerations=np.ones_like(at.accelerations)))
    found = np.zeros((len(at.positions), len(constants)))
    for (index, row, by, term), column in zip(places, columns, strict=True):
        held = acceleration_in(term)
        found[held, index] += by * np.mean(inverse_mass[..., held, row] * column)
    return found
