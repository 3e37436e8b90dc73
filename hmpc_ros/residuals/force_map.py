"""The map: what acts on a vehicle in some places only, such as a fan or ground effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.base import System
from hmpc_ros.systems.numeric import Numeric

MAX_PATCHES = 256
NARROWEST = 0.01  # m
_FAINT = 40.0  # squared widths from a centre, at which a patch is cut off. Further tails would be slow subnormals.


@dataclass(frozen=True, eq=False)
class ForceMap:
    """Gaussian patches. Within each, some terms have a further coefficient, which fades to nothing away from it."""

    terms: tuple[str, ...]
    centres: Array  # (patches, 3) m, world frame
    widths: Array  # (patches, 3) m, standard deviations along the world's axes. A layer's are infinite in x and y.
    coefficients: Array  # (patches, terms), at each centre

    @classmethod
    def empty(cls, terms: Sequence[str]) -> "ForceMap":
        return cls(tuple(terms), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, len(terms))))

    @classmethod
    def of_rows(cls, terms: Sequence[str], numbers: Array) -> "ForceMap":
        """The inverse of `rows`, which may be flattened."""
        if numbers.size % (6 + len(terms)):
            raise HmpcError(f"its map has {numbers.size} values, which are not whole patches of {len(terms)} terms")
        return cls(tuple(terms), *np.hsplit(numbers.reshape(-1, 6 + len(terms)), [3, 6]))

    @property
    def rows(self) -> Array:
        """For each patch: its centre, its widths and its coefficients."""
        return np.hstack([self.centres, self.widths, self.coefficients])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ForceMap) and self.terms == other.terms and np.array_equal(self.rows, other.rows)

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, patches: Array | slice) -> "ForceMap":
        return ForceMap(self.terms, self.centres[patches], self.widths[patches], self.coefficients[patches])

    def with_patch(self, centre: Array, widths: Array, coefficients: Mapping[str, float]) -> "ForceMap":
        row = [*centre, *widths, *(coefficients.get(name, 0.0) for name in self.terms)]
        return ForceMap.of_rows(self.terms, np.vstack([self.rows, row]))

    def scaled(self, factor: float) -> "ForceMap":
        return replace(self, coefficients=factor * self.coefficients)

    @property
    def is_layer(self) -> Array:
        """(patches,): whether it depends on the height alone."""
        return np.isinf(self.widths[:, :2]).all(axis=1)

    def presence(self, places: Array) -> Array:
        """(..., patches), from 1 at a centre to 0 far away, for (..., 3) places."""
        return presence(places, self.centres, self.widths)

    def accelerations(self, system: System, states: Array, controls: Array) -> Array:
        """What the map adds, for one state or a batch."""
        places, effects = _places_and_effects(system, self.terms)(states, controls)
        effects = effects.reshape(*places.shape[:-1], len(system.velocities), -1)
        return (effects @ (self.presence(places) @ self.coefficients)[..., None])[..., 0]

    def defect(self, system: System) -> str | None:
        if unknown := [name for name in self.terms if name not in system.term_names]:
            return f"its map has the term {unknown[0]!r:.60}, which {system.name} lacks"
        count, terms = len(self), len(self.terms)
        shapes = self.centres.shape, self.widths.shape, self.coefficients.shape
        if shapes != ((count, 3), (count, 3), (count, terms)) or not 0 < terms == len(set(self.terms)):
            return "its map lacks a centre, three widths and one coefficient of each term, for some patch"
        if count > MAX_PATCHES:
            return f"its map has {count} patches, and the limit is {MAX_PATCHES}"
        if not (np.isfinite(self.centres).all() and np.isfinite(self.coefficients).all()):
            return "its map is not finite"
        return None if (self.widths >= NARROWEST).all() else f"its map has a width under {NARROWEST} m"


def presence(places: Array, centres: Array, widths: Array) -> Array:
    offsets = (places[..., None, :] - centres) / widths
    return np.exp(-0.5 * np.minimum(np.einsum("...i,...i", offsets, offsets), _FAINT))


@lru_cache(maxsize=32)
def term_columns(system: System, terms: tuple[str, ...]) -> list[int]:
    return [system.term_names.index(name) for name in terms]


@lru_cache(maxsize=32)
def _places_and_effects(system: System, terms: tuple[str, ...]) -> Numeric:
    state, control = system.symbols()
    every = system.terms(state, control)
    effects = ca.horzcat(*(every[column].effect for column in term_columns(system, terms)))
    return Numeric([state, control], [system.position(state), ca.vec(effects.T)])
