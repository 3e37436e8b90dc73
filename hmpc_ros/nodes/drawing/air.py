"""The learned map in the picture, and the simulator's jets to compare it with."""

import math
from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.drawing import palette
from hmpc_ros.nodes.drawing.camera import Camera
from hmpc_ros.nodes.drawing.canvas import Canvas, Colour, MarkerType
from hmpc_ros.plants.settings import Jet
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.systems.base import System
from hmpc_ros.views.regions import HoverField, Region, jet_regions

_SPACING, _BARB, _SHORTEST = 150, 11, 4  # px: between arrows, of their heads, and of one that is drawn
_MOST = 7  # arrows in a row
_FLANKS = np.array([0.0, -0.4, 0.4])  # of a region's width; arrows there show how it fades
_RINGS, _SIDES = 4, 20
_STEP = 0.5  # m


class Air:
    """All is worked out when the map changes, so that a frame only copies a few markers."""

    def __init__(self, system: System, jets: Sequence[Jet], camera: Camera, area: Array) -> None:
        self._system, self._camera = system, camera
        self._area = self._first_area = area
        self._jets = [_cage(region) for region in jet_regions(jets, area)] if system.airframe else []
        self._map: ForceMap | None = None
        self._regions: list[Region] = []
        self._arrows, self._strongest = np.zeros((0, 2, 3)), 0.0

    def show(self, patches: ForceMap | None) -> None:
        if patches != self._map:
            self._map = patches
            self._lay_out()

    def cover(self, path: Array) -> None:
        """Stretch the layers under these points too. The area grows in steps, so a stream seldom changes it."""
        low, high = self._first_area
        ends = np.floor(path.min(axis=0) / _STEP - 0.5) * _STEP, np.ceil(path.max(axis=0) / _STEP + 0.5) * _STEP
        area = np.array([np.minimum(low, ends[0]), np.maximum(high, ends[1])])
        if not np.array_equal(area, self._area):
            self._area = area
            self._lay_out()

    def _lay_out(self) -> None:
        self._regions = []
        if self._map and (field := HoverField(self._map, self._system, self._area)).regions:
            places = np.vstack([self._places(region) for region in field.regions])
            self._arrows = self._quiver(places, field.forces(places) * self._camera.weight_arrow / field.weight)
            self._regions, self._strongest = field.regions, float(np.linalg.norm(field.peaks, axis=1).max())

    def draw(self, canvas: Canvas) -> list[tuple[Colour, str]]:
        """Returns the legend's rows for what was drawn."""
        legend, pixel = [], self._camera.pixel
        if self._regions:
            canvas.lines("map", palette.MAP, 2.5 * pixel, self._arrows)
            legend.append((palette.MAP, f"learned map: up to {self._strongest:.2f} N in a hover"))
        for region in self._regions:
            shape, alpha = (MarkerType.CUBE, 0.15) if region.is_layer else (MarkerType.SPHERE, 0.35)
            canvas.draw("map", shape, palette.MAP.faded(alpha), region.size, region.centre, region.attitude)
        if self._jets:
            canvas.lines("jets", palette.JET, 1.2 * pixel, np.vstack(self._jets))
            legend.append((palette.JET, "simulated jet of air"))
        return legend

    def _places(self, region: Region) -> Array:
        """A grid in a layer. In anything else, rows along its axis, side by side as the camera sees them."""
        counts = np.clip((region.size / (_SPACING * self._camera.pixel)).round(), 1, _MOST)
        x, y, z = (
            np.outer((np.arange(count) + 0.5) / count - 0.5, edge)
            for count, edge in zip(counts, region.size[:, None] * region.axes, strict=True)
        )
        if not region.is_layer:
            x, y = z, np.outer(_FLANKS * region.size[0], self._beside(region.axes[2]))
        return region.centre + (x[:, None] + y).reshape(-1, 3) * self._system.free_axes

    def _quiver(self, places: Array, arrows: Array) -> Array:
        """As lines, since rviz2 has no list of arrows. A head has four barbs, and so is seen from any side."""
        lengths, pixel = np.linalg.norm(arrows, axis=1), self._camera.pixel
        lines = []
        for place, arrow, length in zip(places, arrows, lengths, strict=True):
            if length > _SHORTEST * pixel:
                tip, ahead, barb = place + arrow / 2, arrow / length, min(_BARB * pixel, length / 2)
                sides = self._beside(ahead), np.cross(ahead, self._beside(ahead))
                lines.append((tip - arrow, tip))
                lines += [(tip - barb * (ahead + lean * side), tip) for side in sides for lean in (-0.4, 0.4)]
        return np.array(lines)

    def _beside(self, direction: Array) -> Array:
        """A unit vector across `direction`, and across the line of sight."""
        side = np.cross(direction, self._camera.axes[2])
        return side / length if (length := np.linalg.norm(side)) > 1e-6 else self._camera.axes[0]


def _cage(region: Region) -> Array:
    """(lines, 2, 3): rings along a cylinder, and four of its edges. The map inside stays visible."""
    angles = np.linspace(0, math.tau, _SIDES + 1)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) / 2
    rings = ring + np.outer(np.linspace(-0.5, 0.5, _RINGS), [0, 0, 1])[:, None]
    hoops = np.stack([rings[:, :-1], rings[:, 1:]], axis=2).reshape(-1, 2, 3)
    edges = rings[[0, -1], : -1 : _SIDES // 4].swapaxes(0, 1)
    return region.centre + (np.vstack([hoops, edges]) * region.size) @ region.axes
