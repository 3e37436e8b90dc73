"""The learned map and the simulator's jets, as the few regions that a picture shows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.settings import Jet
from hmpc_ros.residuals.force_map import AXIS, CENTRE, LENGTH, WIDTH, ForceMap, presence
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import rotated, turned_by

_HALF_STRENGTH = 2 * math.sqrt(2 * math.log(2))  # a Gaussian's full width at half its height, in deviations
_ENDLESS = 100.0  # m; what is larger is cut to the area in view
_WEAKEST = 0.025  # of the vehicle's weight
_NEAR, _WITHIN, _MINOR = 0.01, 0.5, 0.3  # two presences; and a share of a stronger patch's force


class Region(NamedTuple):
    """Where a patch or a jet has over half its strength. Its own z is its axis."""

    centre: Array  # (3,) m
    attitude: Array  # (w, x, y, z)
    size: Array  # (3,) m, along its own axes
    is_layer: bool

    @property
    def axes(self) -> Array:
        """As rows."""
        return rotated(self.attitude, np.eye(3))


class HoverField:
    """What a map does to a vehicle that hovers, level. `area` is the lowest and the highest corner of the view."""

    def __init__(self, patches: ForceMap, system: System, area: Array) -> None:
        self._shapes, self._pushes = patches.shapes, np.zeros((len(patches), 3))
        self.regions: list[Region] = []
        self.peaks: list[Array] = []  # (3,) N, at the centre of each region
        if not (airframe := system.airframe):
            return
        self.weight = airframe.mass * airframe.gravity
        state, control = system.rest_state(np.zeros(3)), system.rest_control()
        centred = ForceMap(patches.terms, patches.shapes.copy(), patches.coefficients)
        centred.shapes[:, CENTRE] = system.locate(state)
        for index in range(len(patches)):
            acceleration = centred[index : index + 1].accelerations(system, state, control)
            self._pushes[index] = airframe.world_force(state, acceleration)
        is_layer = self._shapes[:, WIDTH] > _ENDLESS
        for kind in (~is_layer, is_layer):  # apart, since it is chance where in its plane a layer has its centre
            for shape, force in _prominent(self._shapes[kind], self._pushes[kind], _WEAKEST * self.weight):
                size = _HALF_STRENGTH * shape[[WIDTH, WIDTH, LENGTH]]
                is_ball = shape[LENGTH] == shape[WIDTH]
                self.regions.append(_region(shape[CENTRE], force if is_ball else shape[AXIS], size, area))
                self.peaks.append(force)

    def forces(self, places: Array) -> Array:
        """(n, 3) N, world frame, of all the patches together."""
        return presence(self._shapes, places) @ self._pushes


def jet_regions(jets: Sequence[Jet], area: Array) -> list[Region]:
    regions = []
    for jet in jets:
        size = _HALF_STRENGTH * jet.width + np.array([0, 0, math.inf if jet.length is None else jet.length])
        regions.append(_region(np.array(jet.at), np.array(jet.velocity), size, area)._replace(is_layer=False))
    return regions


def _prominent(shapes: Array, pushes: Array, weakest: float) -> list[tuple[Array, Array]]:
    """Shapes, with the whole force at their centres. Most patches only correct a stronger one, or cancel."""
    near, strengths = presence(shapes, shapes[:, CENTRE]), np.linalg.norm(pushes, axis=1)
    forces, kept = near @ pushes, list[int]()
    for index in np.argsort(-strengths):
        limits = np.where(strengths[index] < _MINOR * strengths[kept], _NEAR, _WITHIN)
        is_felt = min(2 * strengths[index], np.linalg.norm(forces[index])) > weakest
        if is_felt and (near[index, kept] < limits).all():
            kept.append(index)
    return [(shapes[index], forces[index]) for index in kept]


def _region(centre: Array, axis: Array, size: Array, area: Array) -> Region:
    bearing, tilt = math.atan2(axis[1], axis[0]), math.atan2(math.hypot(*axis[:2]), axis[2])
    attitude = turned_by(tilt * np.array([-math.sin(bearing), math.cos(bearing), 0.0]))
    axes, is_endless = rotated(attitude, np.eye(3)), size > _HALF_STRENGTH * _ENDLESS
    centre = centre + (is_endless * (axes @ (area.mean(axis=0) - centre))) @ axes
    size = np.where(is_endless, np.abs(axes) @ (area[1] - area[0]), size)
    return Region(centre, attitude, size, bool(is_endless[0]))
