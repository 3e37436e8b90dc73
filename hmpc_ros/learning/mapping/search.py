"""Looks for a patch in a filter's errors: a push that comes again whenever the vehicle is in some place.

A gust or a payload surprises the filter too, but only once. So a patch is judged by how well the other visits to it
predict each visit.
"""

from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.residuals.force_map import CENTRE, FAINT, LENGTH, SHAPE_SIZE, WIDTH, presence

_SIZES = 0.1 * 1.7 ** np.arange(6)  # m, of the balls that are tried; layers are half as thick
_FINER = 1.15 ** np.arange(-2, 3)  # factors on the best size
_CENTRES = 12  # that are tried around the best one
_INSIDE, _OUTSIDE = 0.4, 0.1  # of a patch's presence, at which a visit begins and ends
# The least push in m/s², and the least held-out gain, in variances of what the same patch would find at any other time.
# What the network has yet to learn of a lap also comes again at each visit, so more is asked of a map's first patch.
_FIRST, _LATER = (0.35, 60.0), (0.2, 40.0)
_SLOW = 4.0  # m/s, above which what is left of a lap grows as the drag does, and the least push with it
_NEGLIGIBLE = 1e-3  # of a surprise
_LEAST_SCATTER = 0.2  # of the noise that the filter assumes


class Trail(NamedTuple):
    """Consecutive samples."""

    places: Array  # (n, 3) m
    surprises: Array  # (n, forces) m/s², world frame: what the filter had not predicted
    trust: Array  # (n,) the inverse of the standard deviation that it expected of them
    following: float  # the share of a surprise that its steady forces take up, in each sample
    interval: float  # s between samples

    def signatures(self, shapes: Array) -> Array:
        """(n, patches): the surprises that a unit push in each patch would cause, in standard deviations."""
        pushes, kept = _presences(shapes, self.places), 1 - self.following
        left = np.zeros_like(pushes)
        np.subtract(pushes[1:], pushes[:-1], out=left[1:])
        for step in (1, 2, 4, 8, 16, 32):  # a first-order decay, by doubling
            if kept**step > _NEGLIGIBLE:
                left[step:] += np.float32(kept**step) * left[:-step]
        return left * self.trust[:, None].astype(np.float32)

    @property
    def scores(self) -> Array:
        return self.surprises * self.trust[:, None]

    def without(self, finding: "Finding") -> "Trail":
        explained = self.signatures(finding.shape[None]) / self.trust[:, None] * finding.push
        return self._replace(surprises=self.surprises - explained)


class Finding(NamedTuple):
    shape: Array
    push: Array  # (forces,) m/s² at its centre
    gain: float  # of the squared scores, on visits that were held out


def find_patch(trail: Trail, recent: int, is_first: bool) -> Finding | None:
    """The most convincing one among those that the last `recent` samples went through, if any convinces."""
    least_push, least_gain = _FIRST if is_first else _LATER
    families = [_along(trail.places[-recent:], size, is_layer) for size in _SIZES for is_layer in (False, True)]
    families = [shapes for shapes in families if len(shapes)]
    if not families:
        return None
    fits = np.split(_fits(trail, np.vstack(families)), np.cumsum([len(shapes) for shapes in families])[:-1])
    tried = [_held_out(trail, shapes[fit.argmax()]) for shapes, fit in zip(families, fits, strict=True)]
    if (best := max(tried, key=lambda each: each.gain)).gain < least_gain * _LEAST_SCATTER**2:
        return None
    nearby = _around(trail.places, best.shape)
    best = max(best, _held_out(trail, nearby[_fits(trail, nearby).argmax()]), key=lambda each: each.gain)
    speed = np.median(np.linalg.norm(np.diff(trail.places[-recent:], axis=0), axis=1)) / trail.interval
    least_push *= max(speed / _SLOW, 1.0) ** 2
    is_convincing = np.linalg.norm(best.push) > least_push and best.gain > least_gain * _scatter(trail, best)
    return best if is_convincing else None


def _presences(shapes: Array, places: Array) -> Array:
    """`presence` in single precision, of upright patches. Their exponents are quadratic, so one product gives all."""
    places, centres = places - places[-1], shapes[:, CENTRE] - places[-1]
    weights = -0.5 / shapes[:, [WIDTH, WIDTH, LENGTH]] ** 2
    factors = np.column_stack([weights, -2 * weights * centres, (weights * centres**2).sum(axis=1)])
    exponents = np.column_stack([places**2, places, np.ones(len(places))]).dot(factors.T).astype(np.float32)
    return np.exp(np.maximum(exponents, -FAINT / 2, out=exponents), out=exponents)


def _along(places: Array, size: float, is_layer: bool) -> Array:
    """Patches of one size, half a size apart. There are none where they would fall between the samples."""
    length, width = (size / 2, np.inf) if is_layer else (size, size)
    steps = np.abs(np.diff(places[:, 2])) if is_layer else np.linalg.norm(np.diff(places, axis=0), axis=1)
    if steps.sum() < length or np.median(steps) > 1.2 * length:
        return np.zeros((0, SHAPE_SIZE))
    centres = places[1:][np.diff(np.cumsum(steps) // (length / 2), prepend=-1) > 0]
    return np.hstack([centres, np.tile([0.0, 0.0, 1.0, length, width], (len(centres), 1))])


def _around(places: Array, shape: Array) -> Array:
    """Similar patches, with their centres where the vehicle has been."""
    near = places[presence(shape[None], places)[:, 0] > 0.6]
    centres = np.vstack([shape[CENTRE], near[:: len(near) // _CENTRES + 1]])
    shapes = np.tile(shape, (len(_FINER), len(centres), 1))
    shapes[:, :, CENTRE] = centres
    shapes[:, :, LENGTH : WIDTH + 1] *= _FINER[:, None, None]
    return shapes.reshape(-1, SHAPE_SIZE)


def _fits(trail: Trail, shapes: Array) -> Array:
    """How much of the squared scores each patch can explain."""
    signatures = trail.signatures(shapes)
    return np.square(trail.scores.T @ signatures).sum(axis=0) / (np.square(signatures).sum(axis=0) + 1)


def _visits(shape: Array, places: Array) -> Array:
    """(n,) which visit each sample belongs to. One ends halfway to the next."""
    near = presence(shape[None], places)[:, 0]
    clear = np.flatnonzero((near > _INSIDE) | (near < _OUTSIDE))
    inside = np.flatnonzero(near[clear] > _INSIDE)
    gaps = np.flatnonzero(np.diff(inside) > 1)
    return ((clear[inside[gaps]] + clear[inside[gaps + 1]]) / 2).searchsorted(np.arange(len(places)))


def _held_out(trail: Trail, shape: Array) -> Finding:
    signature, visits = trail.signatures(shape[None])[:, 0], _visits(shape, trail.places)
    evidence = np.column_stack([np.bincount(visits, signature * scores) for scores in trail.scores.T])
    weights = np.bincount(visits, signature**2)[:, None]
    others = (evidence.sum(axis=0) - evidence) / (weights.sum() - weights + 1)
    gain = np.sum(2 * evidence * others - weights * others**2)
    return Finding(shape, evidence.sum(axis=0) / (weights.sum() + 1), float(gain))


def _scatter(trail: Trail, finding: Finding) -> float:
    """The variance of the evidence for such a push, at other times. Gusts are smooth, so it is not that of noise."""
    signature, visits = trail.signatures(finding.shape[None])[:, 0], _visits(finding.shape, trail.places)
    template = signature[visits == np.bincount(visits, signature**2).argmax()]
    loud = np.flatnonzero(np.abs(template) > 0.05 * np.abs(template).max())
    template = template[loud[0] : loud[-1] + 1]
    along = trail.without(finding).scores @ finding.push / np.linalg.norm(finding.push)
    evidence = np.correlate(along, template / np.linalg.norm(template), "same")
    return float(max(1.5 * np.median(np.abs(evidence)), _LEAST_SCATTER) ** 2)
