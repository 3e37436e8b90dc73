"""The map: what acts on a vehicle in some places only, such as a fan or ground effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

# A patch is a Gaussian around an axis. In the world frame: its centre, its axis as a unit vector, and its standard
# deviations along and across that axis, in m. A ball's two are equal, a column is long, and a layer is infinitely wide.
CENTRE, AXIS, LENGTH, WIDTH, SHAPE_SIZE = slice(0, 3), slice(3, 6), 6, 7, 8
MAX_PATCHES = 64
NARROWEST, FURTHEST = 0.01, 1e8  # m
FAINT = 40.0  # squared deviations from a centre, at which a patch is cut off. Further tails would be slow subnormals.


@dataclass(frozen=True, eq=False)
class ForceMap:
    """Within each patch, some terms have a further coefficient, which fades to nothing away from it."""

    terms: tuple[str, ...]
    shapes: Array  # (patches, SHAPE_SIZE)
    coefficients: Array  # (patches, terms), at each centre

    @classmethod
    def of_rows(cls, terms: Sequence[str], numbers: Array) -> "ForceMap":
        """The inverse of `rows`, which may be flattened."""
        if numbers.size % (SHAPE_SIZE + len(terms)):
            raise HmpcError(f"its map has {numbers.size} values, which are not whole patches of {len(terms)} terms")
        return cls(tuple(terms), *np.hsplit(numbers.reshape(-1, SHAPE_SIZE + len(terms)), [SHAPE_SIZE]))

    @cached_property
    def rows(self) -> Array:
        """For each patch: its shape, and then its coefficients."""
        return np.hstack([self.shapes, self.coefficients])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ForceMap) and self.terms == other.terms and np.array_equal(self.rows, other.rows)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, patches: Array | slice) -> "ForceMap":
        return ForceMap.of_rows(self.terms, self.rows[patches])

    def with_patch(self, shape: Array, coefficients: Array) -> "ForceMap":
        return ForceMap.of_rows(self.terms, np.concatenate([self.rows, shape, coefficients], axis=None))

    def scaled(self, factor: float) -> "ForceMap":
        return ForceMap(self.terms, self.shapes, factor * self.coefficients)

    def within(self, names: Sequence[str]) -> "ForceMap | None":
        """With only those of its terms that are named, if any are."""
        kept = [column for column, name in enumerate(self.terms) if name in names]
        return ForceMap(tuple(self.terms[i] for i in kept), self.shapes, self.coefficients[:, kept]) if kept else None

    def accelerations(self, system: System, states: Array, controls: Array) -> Array:
        """What the map adds, for one state or a batch."""
        places, effects = _places_and_effects(system, self.terms)(states, controls)
        effects = effects.reshape(*places.shape[:-1], len(system.velocities), len(self.terms))
        return (effects @ (presence(self.shapes, places) @ self.coefficients)[..., None])[..., 0]

    def defect(self, system: System) -> str | None:
        if unknown := [name for name in self.terms if name not in system.term_names]:
            return f"its map has the term {unknown[0]!r:.60}, which {system.name} lacks"
        shapes, count, terms = self.shapes, len(self), len(set(self.terms))
        if not terms or (shapes.shape, self.coefficients.shape) != ((count, SHAPE_SIZE), (count, terms)):
            return "its map does not give each patch a shape, and one coefficient for each term"
        if count > MAX_PATCHES:
            return f"its map has {count} patches, and the limit is {MAX_PATCHES}"
        if not ((np.abs(shapes[:, :WIDTH]) < FURTHEST).all() and np.isfinite(self.coefficients).all()):
            return "its map is not finite"
        if not (np.abs(np.linalg.norm(shapes[:, AXIS], axis=1) - 1) < 1e-3).all():
            return "its map has an axis whose length is not 1"
        return None if (shapes[:, LENGTH:] >= NARROWEST).all() else f"its map has a patch under {NARROWEST} m in size"


def presence(shapes: Array, places: Array) -> Array:
    """(..., patches), from 1 at a centre to 0 far away, for (..., 3) places."""
    offsets = places[..., None, :] - shapes[:, CENTRE]
    along = np.einsum("...i,...i", offsets, shapes[:, AXIS]) ** 2
    across = np.einsum("...i,...i", offsets, offsets) - along
    return np.exp(-0.5 * np.minimum(along / shapes[:, LENGTH] ** 2 + across / shapes[:, WIDTH] ** 2, FAINT))


@lru_cache(maxsize=32)
def term_columns(system: System, terms: tuple[str, ...]) -> list[int]:
    return [system.term_names.index(name) for name in terms]


@lru_cache(maxsize=32)
def _places_and_effects(system: System, terms: tuple[str, ...]) -> Numeric:
    state, control = system.symbols()
    every = system.terms(state, control)
    effects = ca.horzcat(*(every[column].effect for column in term_columns(system, terms)))
    return Numeric([state, control], [system.position(state), ca.vec(effects.T)])
