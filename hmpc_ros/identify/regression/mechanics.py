"""A first guess at a mechanism's constants, from the filtered columns of all its equations together."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.validation import filtered_accelerations
from hmpc_ros.identify.library.candidates import plain
from hmpc_ros.identify.library.columns import Columns
from hmpc_ros.identify.library.constants import Constant, equations_of, is_complete, terms_of
from hmpc_ros.identify.library.lagrangian import INERTIA_COST
from hmpc_ros.identify.regression.joint import SLACK, Joint, combined, scales
from hmpc_ros.identify.regression.search import held_out, misfit
from hmpc_ros.identify.regression.sparse import MAX_EFFECTIVE_ROWS, row_weights
from hmpc_ros.identify.signals.smoothing import joined, part

ROUNDS = 4  # in which the constants and the weights are found in turns
SHORTLIST = 40
POSES = 300


class Guess(NamedTuple):
    score: float  # as a `Candidate`'s
    values: dict[Constant, float]
    rivals: list[Constant]


def filtered_joint(
    columns: Columns, constants: Sequence[Constant], inverse_mass: Array, weights: Array, seen: Array | slice
) -> Joint:
    """The filter mixes moments, so one mean `inverse_mass` turns forces to accelerations. `weights` are for those."""
    terms = terms_of(constants)
    filtered = dict(zip(terms, np.moveaxis(columns.of(terms)[seen], -1, 0), strict=True))
    rows = min(weights[..., 0].size, MAX_EFFECTIVE_ROWS) * len(inverse_mass)
    reach = inverse_mass.T[:, None, None] * weights * math.sqrt(rows / weights.size)
    stacked = combined(constants, filtered, reach).reshape(len(constants), -1)
    motion = joined(columns.segments)
    poses = part(motion, slice(None, None, max(motion.positions.shape[1] // POSES, 1)))
    gram = np.pad(stacked @ stacked.T, (1, 0))
    return Joint(list(constants), gram, scales(constants, poses, inverse_mass), rows, SLACK * rows)


def noise_weights(errors: Array, measured: Array) -> Array:
    """All three are (block, bin, variable)."""
    return np.stack([row_weights(errors[..., i], measured[..., i]) for i in range(errors.shape[-1])], axis=-1)


def guessed(columns: Columns, prices: Mapping[Constant, float]) -> Guess | None:
    """None if no constants give a positive mass matrix."""
    motion, constants = joined(columns.segments), list(prices)
    size = len(motion.positions)
    measured = columns.of(plain("acceleration", range(size)))
    seen = ~held_out(len(measured))
    powers = np.mean(measured**2, axis=(0, 1))
    # At first, the coordinates are alike in energy, whatever their units. And the loudest rows count most.
    mass, errors = np.diag(1 / powers), np.broadcast_to(0.1 * np.sqrt(powers), measured[seen].shape)
    for turn in range(ROUNDS):
        joint = filtered_joint(columns, constants, np.linalg.inv(mass), noise_weights(errors, measured[seen]), seen)
        regression = joint.regression(prices, constants, hold=1.0)
        inertias = tuple(1 + index for index, each in enumerate(constants) if prices[each] == INERTIA_COST)
        shortlist = regression.forward(min(SHORTLIST, joint.rows // 4))
        support = regression.polish(regression.backward(shortlist)) if turn or len(constants) > SHORTLIST else shortlist
        if not is_complete(equations := equations_of(values := joint.values(regression, support), size)):
            support = tuple({*support, *inertias})
            equations = equations_of(values := joint.values(regression, support), size)
        masses = equations.implicit(motion)[0]
        if not np.linalg.eigvalsh(mass := masses.mean(axis=0))[0] > 0:
            return None
        forces = [columns.of([term for _, term in row])[seen] @ [value for value, _ in row] for row in equations.rows]
        errors = np.stack(forces, axis=-1) @ np.linalg.inv(mass).T
    if not (np.linalg.eigvalsh(masses)[:, 0] > 0).all():
        return None
    score = misfit(*filtered_accelerations(equations, columns.segments, columns.filter)) + sum(
        map(prices.__getitem__, values)
    )
    return Guess(score, values, [constants[index - 1] for index in shortlist])
