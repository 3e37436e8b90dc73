"""The last minute of flight, and the better map that it suggests."""

from collections import deque
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.learning.mapping.columns import with_columns
from hmpc_ros.learning.mapping.search import Finding, Trail, find_patch
from hmpc_ros.learning.priors import local_spreads
from hmpc_ros.learning.stream import Stretch
from hmpc_ros.residuals.force_map import AXIS, CENTRE, LENGTH, WIDTH, ForceMap, presence, term_columns
from hmpc_ros.residuals.model import Model
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System

MOST_PATCHES = 24  # that are learned; the filter's time grows with the square of their number
_FEWEST, _CAPACITY = 200, 1500  # samples. With fewer, a term that has not settled passes for a patch.
_SPACING, _LONGEST = 40, 150  # samples between searches; and that one search covers at most
_PATIENCE = 15  # searches in vain, after which each waits until it has that many to cover
_TAIL = 2.5  # times a layer's thickness
_AT_ONCE = 4  # patches from one search


class Surprise(NamedTuple):
    """What a filter made of a sample, before it learned from it."""

    error: Array  # (accelerations,)
    variances: Array  # that it expected of them
    following: Array  # the share of each error that it then took up


class Survey:
    def __init__(self, system: System) -> None:
        self._system = system
        local = [term for term in system.terms(*system.symbols()) if term.local_spread]
        self._terms = tuple(term.name for term in local)
        self._is_force = np.array([term.is_bias for term in local], dtype=bool)
        self._forces = np.array(term_columns(system, self._terms), int)[self._is_force]
        self._mean = np.ones(len(self._forces)) / max(len(self._forces), 1)
        self.stretches: deque[Stretch] = deque(maxlen=_CAPACITY)
        self.count = self._searched = 0  # of the samples so far; and of those that a search has covered
        self._vain = 0  # searches in a row that found nothing
        self._rows = np.zeros((_CAPACITY, 5 + len(self._forces)))  # a ring of place, trust, following and surprise

    @property
    def is_possible(self) -> bool:
        """Whether the system has a local force for each direction that it moves in."""
        return len(self._forces) == self._system.free_axes.sum()

    @property
    def oldest(self) -> int:
        return self.count - len(self.stretches)

    def add(self, stretch: Stretch, surprise: Surprise) -> None:
        self.stretches.append(stretch)
        self.count += 1
        self.revise(self.count - 1, surprise)

    def revise(self, serial: int, surprise: Surprise) -> None:
        sample = self.stretches[serial - self.oldest].sample
        effects = sample.effects[0].take(self._forces, axis=1)
        shares = (effects * effects).dot(self._mean)
        row = self._rows[serial % _CAPACITY]
        row[:3], row[5:] = sample.places[0], surprise.error.dot(effects)
        row[3], row[4] = shares.dot(surprise.variances) ** -0.5, shares.dot(surprise.following)

    def since(self, serial: int, most: int) -> list[Stretch]:
        return list(islice(self.stretches, serial - self.oldest, serial - self.oldest + most))

    def forget_from(self, serial: int) -> None:
        for _ in range(min(self.count - serial, len(self.stretches))):
            self.stretches.pop()
        self.count, self._searched = serial, min(self._searched, serial)

    def better_map(self, patches: ForceMap | None) -> ForceMap | None:
        """`patches` and new ones, if it is time for a search and that finds any."""
        recent = min(self.count - self._searched, _LONGEST, len(self.stretches))
        if recent < (_SPACING if self._vain < _PATIENCE else _LONGEST) or len(self.stretches) < _FEWEST:
            return None
        self._searched, self._vain = self.count, self._vain + 1
        rows = self._rows[np.arange(self.oldest, self.count) % _CAPACITY]
        trail = Trail(rows[:, :3], rows[:, 5:], rows[:, 3], float(np.median(rows[:, 4])), self.stretches[-1].duration)
        known = patches = self._with_all_terms(patches)
        for _ in range(_AT_ONCE):
            if not (finding := find_patch(trail, recent, is_first=not patches)):
                break
            patches, trail = self._with_finding(patches, finding), trail.without(finding)
        if patches is known:
            return None
        self._vain = 0
        patches = with_columns(patches, self._to_pushes(), trail.places)
        strengths = np.linalg.norm(patches.coefficients / local_spreads(self._system, patches), axis=1)
        kept = patches[np.sort(np.argsort(-strengths)[: max(MOST_PATCHES, len(known))])]
        return None if kept == known else kept  # a full map may have no room for a weak one

    def change_frame(self, shift: FrameShift, patches: ForceMap | None) -> ForceMap | None:
        """Drops the samples, whose places no longer hold. Returns `patches` in the new frame."""
        self.stretches.clear()
        if not patches:
            return None
        patches, to_pushes = self._with_all_terms(patches), self._to_pushes()
        shapes, pushes = patches.shapes.copy(), patches.coefficients @ to_pushes
        shapes[:, CENTRE], shapes[:, AXIS] = shift.moved(shapes[:, CENTRE]), shift.turned(shapes[:, AXIS])
        return ForceMap(self._terms, shapes, patches.coefficients + (shift.turned(pushes) - pushes) @ to_pushes.T)

    def _with_finding(self, patches: ForceMap, finding: Finding) -> ForceMap:
        """Ground effect has a long, faint tail, which no search would find. So a first layer gets a thicker twin."""
        shape, coefficients = finding.shape.copy(), np.zeros(len(self._terms))
        coefficients[self._is_force] = finding.push
        larger = patches.with_patch(shape, coefficients)
        if np.isfinite(shape[WIDTH]) or presence(patches.shapes, shape[CENTRE]).sum() > 0.5:
            return larger
        shape[LENGTH] *= _TAIL
        return larger.with_patch(shape, 0 * coefficients)

    def _to_pushes(self) -> Array:
        """From a patch's coefficients to an acceleration in the world frame."""
        matrix = np.zeros((len(self._terms), 3))
        matrix[self._is_force] = np.eye(3)[self._system.free_axes]
        return matrix

    def _with_all_terms(self, patches: ForceMap | None) -> ForceMap:
        if patches is None:
            return ForceMap.of_rows(self._terms, np.zeros(0))
        return ForceMap(self._terms, patches.shapes, patches.coefficients @ np.equal.outer(patches.terms, self._terms))


def in_new_frame(model: Model, shift: FrameShift) -> Model:
    """With its map where the same air is, once the estimator has reset its frame."""
    if not model.map or not (survey := Survey(model.system)).is_possible:
        return model
    return replace(model, map=survey.change_frame(shift, model.map))
