"""Joins two patches into one jet. Air that blows from the one place toward the other also blows in between."""

from itertools import combinations

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.force_map import CENTRE, LENGTH, WIDTH, ForceMap, presence

_ALIGNED = 0.85  # cosine between each push and the line through both
_ALIKE = 0.4  # the least ratio of the two pushes, and of the two sizes
_APART = 2.0, 20.0  # sizes
_NARROWINGS = np.geomspace(0.3, 1.2, 20)  # a path that crosses at a slant makes a jet look wider


def with_columns(patches: ForceMap, to_pushes: Array, places: Array) -> ForceMap:
    """`to_pushes` takes a patch's coefficients to a world acceleration. `places` are where the vehicle has been."""
    shapes, pushes = patches.shapes, patches.coefficients @ to_pushes
    strengths = np.linalg.norm(pushes, axis=1)
    balls = [i for i in np.argsort(-strengths) if shapes[i, LENGTH] == shapes[i, WIDTH]]
    for pair in map(list, combinations(balls, 2)):
        sizes, line = shapes[pair, WIDTH], shapes[pair[1], CENTRE] - shapes[pair[0], CENTRE]
        distance = np.linalg.norm(line)
        is_alike = all(values.min() > _ALIKE * values.max() for values in (sizes, strengths[pair]))
        if not (is_alike and _APART[0] < distance / sizes.mean() < _APART[1]):
            continue
        cosines = pushes[pair] @ line / distance / strengths[pair]
        if cosines.min() > _ALIGNED or cosines.max() < -_ALIGNED:
            axis = np.sign(cosines[0]) * line / distance
            tried = np.array([[*shapes[pair, CENTRE].mean(0), *axis, distance, w] for w in _NARROWINGS * sizes.mean()])
            seen, columns = presence(shapes[pair], places).sum(axis=1), presence(tried, places)
            best = np.argmax(seen @ columns / np.linalg.norm(columns, axis=0))
            rest = patches[np.delete(np.arange(len(patches)), pair)]
            return with_columns(
                rest.with_patch(tried[best], patches.coefficients[pair].mean(axis=0)), to_pushes, places
            )
    return patches
