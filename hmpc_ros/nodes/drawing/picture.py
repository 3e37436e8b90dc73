"""One frame of a flight: the vehicle, its ghost, their paths, what is learned, obstacles, a label and a legend."""

import math
import textwrap
from collections import deque
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Reference, Trajectory
from hmpc_ros.nodes.drawing import palette
from hmpc_ros.nodes.drawing.air import Air
from hmpc_ros.nodes.drawing.bodies import body_for
from hmpc_ros.nodes.drawing.camera import area_of, camera_for, floor_of
from hmpc_ros.nodes.drawing.canvas import Canvas, Colour, MarkerType
from hmpc_ros.nodes.drawing.surroundings import NO_VIEW, View, draw_gauges, draw_surroundings
from hmpc_ros.settings import Settings
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import POSITION

_PATH_POINTS = 700
_TRAIL_DOTS, _DOT_SPACING = 50, 14  # the spacing in px; dots leave the reference visible between them
_LEGEND_CORNER, _LEGEND_WIDTH, _ROW, _FONT = (-590, 330), 340, 23, 17  # px, from the window's centre


class Sighting(NamedTuple):
    """A vehicle at one time."""

    state: Array
    setpoint: Array  # (3,) m, where it should be; NaN before it has a reference
    cable: Array | None = None  # (3,) m from its centre to a slung load


class Status(NamedTuple):
    mode: str = "waiting"
    reason: str = ""
    model_version: str = "0"
    dead_rotor: int = 0  # counting from 1


class _Trail:
    def __init__(self, namespace: str, colour: Colour, pixel: float) -> None:
        self._namespace, self._colour, self._pixel = namespace, colour, pixel
        self._dots: deque[list[float]] = deque(maxlen=_TRAIL_DOTS)
        self._fading = np.array([colour.faded(age) for age in np.linspace(0.1, 1, _TRAIL_DOTS)])

    def draw(self, canvas: Canvas, position: Array) -> None:
        if np.isfinite(position).all() and (
            not self._dots or math.dist(position, self._dots[-1]) > _DOT_SPACING * self._pixel
        ):
            self._dots.append(position.tolist())
        if self._dots:
            dots, colours, size = np.array(self._dots), self._fading[-len(self._dots) :], (6 * self._pixel,) * 3
            canvas.draw(self._namespace, MarkerType.SPHERE_LIST, self._colour, size, points=dots, colours=colours)


class Picture:
    def __init__(self, settings: Settings, system: System) -> None:
        self._system, self._camera, self._floor = system, camera_for(settings, system), floor_of(settings, system)
        self._pixel = self._camera.pixel
        self._canvas, self._body = Canvas(), body_for(system, self._pixel)
        self._true_body = body_for(system, self._pixel, is_to_scale=True)
        self._trail = _Trail("trail", palette.FLOWN, self._pixel)
        self._ghost_trail = _Trail("ghost_trail", palette.GHOST, self._pixel)
        self._is_learning = settings.residual != "none"
        self._path: Array = np.zeros((0, 3))
        jets = settings.sim.jets if settings.plant == "sim" else ()
        self._air = Air(system, jets, self._camera, area_of(settings, system))
        self.show_map, self.wipe = self._air.show, self._canvas.wipe

    def show_reference(self, reference: Reference) -> None:
        self._path = np.zeros((0, 3))
        if isinstance(reference, Trajectory) and len(reference.points) > 1:
            path = reference.at(np.linspace(reference.start, reference.end, _PATH_POINTS))[:, POSITION]
            path *= self._system.free_axes
            self._path = path[np.diff(path, axis=0, prepend=np.inf).any(axis=1)]
        self._air.cover(self._path if len(self._path) else reference.points * self._system.free_axes)

    def frame(
        self,
        vehicle: Sighting,
        ghost: Sighting | None,
        command: Array,
        force: Array,
        status: Status,
        view: View = NO_VIEW,
    ) -> bytes:
        """A serialized `MarkerArray`. `force` is the learned one: (3,) N, world frame."""
        canvas, position = self._canvas, self._system.locate(vehicle.state)
        if view.known:  # a vehicle that is larger than life would seem to hit them
            self._body = self._true_body
        self._body.dead_rotor = status.dead_rotor
        self._body.draw(canvas, vehicle.state, command)
        if ghost:
            self._body.draw_ghost(canvas, ghost.state)
        for trail, sighting in ((self._trail, vehicle), (self._ghost_trail, ghost)):
            if sighting and self._body.leaves_trail:
                trail.draw(canvas, self._system.locate(sighting.state))
        if vehicle.cable is not None:
            self._draw_load(position, position + vehicle.cable)
        self._draw_reference(vehicle.setpoint)
        if self._floor is not None:
            self._draw_height(position, self._floor)
        if self._system.airframe:
            self._draw_force(position, force / (self._system.airframe.mass * self._system.airframe.gravity))
        self._draw_label(vehicle, status)
        surroundings = self._air.draw(canvas) + draw_surroundings(canvas, view, position, self._pixel)
        draw_gauges(canvas, view.gauges, self._camera, "thrust" if self._system.airframe else "effort")
        self._draw_legend(self._legend(vehicle, ghost, force, status, surroundings))
        return canvas.finish()

    def _draw_reference(self, setpoint: Array) -> None:
        canvas, pixel, colour = self._canvas, self._pixel, palette.REFERENCE
        self._body.draw_target(canvas, setpoint)
        if len(self._path) > 1:
            canvas.draw("reference", MarkerType.LINE_STRIP, colour, (2.5 * pixel, 0, 0), points=self._path)
            if self._floor is not None and self._system.free_axes[1]:
                shadow = self._path[::2] * [1, 1, 0] + [0, 0, self._floor]
                canvas.draw("height", MarkerType.LINE_STRIP, palette.SHADOW, (2.5 * pixel, 0, 0), points=shadow)
        elif self._floor is not None:
            canvas.lines("target", colour.faded(0.5), 1.5 * pixel, [setpoint, np.array([*setpoint[:2], self._floor])])

    def _draw_height(self, position: Array, floor: float) -> None:
        """A plumb line, a shadow and the figure. Without them, a level path that recedes seems to climb."""
        canvas, pixel, foot = self._canvas, self._pixel, np.array([*position[:2], floor])
        canvas.lines("height", palette.GUIDE, 1.5 * pixel, [position, foot])
        width = min(40 * pixel, self._body.width)
        canvas.draw("height", MarkerType.CYLINDER, palette.GUIDE.faded(0.45), (width, width, pixel), foot)
        pixel = self._camera.pixel_at(foot)
        beside = foot + pixel * (50 * self._camera.axes[0] + 14 * self._camera.axes[1])
        canvas.text("height", palette.GUIDE, 15 * pixel, beside, f"{np.nan_to_num(position[2] - floor):.2f} m")

    def _draw_load(self, position: Array, load: Array) -> None:
        self._canvas.lines("load", palette.LOAD, 2 * self._pixel, [position, load])
        self._canvas.draw("load", MarkerType.SPHERE, palette.LOAD, (0.15 * self._body.width,) * 3, load)

    def _draw_force(self, position: Array, weights: Array) -> None:
        arrow, pixel = weights * self._camera.weight_arrow, self._pixel
        if np.linalg.norm(arrow) > 0.01:
            points = position + np.outer([0, 1], arrow)
            self._canvas.draw(
                "learned_force", MarkerType.ARROW, palette.LEARNED, (6 * pixel, 15 * pixel, 0), points=points
            )

    def _draw_label(self, vehicle: Sighting, status: Status) -> None:
        """Any mode but flying is in capitals and its own colour, with the reason."""
        lines = [f"flying, error {self._error(vehicle)}"]
        if status.mode != "flying":
            lines = [status.mode.upper(), *textwrap.wrap(status.reason, 36, max_lines=3)]
        top = self._body.top(vehicle.state)
        height = _FONT * self._camera.pixel_at(top)
        middle = top + np.array([0, 0, height * len(lines) / 2])
        self._canvas.text("status", palette.MODES.get(status.mode, palette.ALARM), height, middle, "\n".join(lines))

    def _error(self, sighting: Sighting) -> str:
        distance = math.dist(sighting.setpoint, self._system.locate(sighting.state))
        return self._body.error_text(sighting.state, distance) if math.isfinite(distance) else "-"

    def _legend(
        self, vehicle: Sighting, ghost: Sighting | None, force: Array, status: Status, more: list[tuple[Colour, str]]
    ) -> list[tuple[Colour, str]]:
        name = "with learning" if self._is_learning else "without learning"
        rows = [(palette.FLOWN, f"{name}: error {self._error(vehicle)}")]
        if ghost:
            rows.append((palette.GHOST, f"plain MPC (ghost): error {self._error(ghost)}"))
        if self._system.airframe and (self._is_learning or force.any()):
            size = np.linalg.norm(np.nan_to_num(force))
            rows.append((palette.LEARNED, f"learned force, which the model lacked: {size:.2f} N"))
        rows += [(palette.REFERENCE, "reference"), (palette.PLAN, "plan")]
        if self._body.effort:
            rows.append((palette.EFFORT, self._body.effort))
        if status.dead_rotor:
            rows.append((palette.ALARM, f"rotor {status.dead_rotor}, found dead"))
        if vehicle.cable is not None:
            rows.append((palette.LOAD, "slung load"))
        rows += [(colour._replace(alpha=1.0), text) for colour, text in more]
        notes = [f"model {status.model_version}"] if self._is_learning else []
        if self._body.magnification > 1:
            notes.append(f"vehicle drawn at {self._body.magnification} times its size")
        return [*rows, (palette.GUIDE, ", ".join(notes))] if notes else rows

    def _draw_legend(self, rows: list[tuple[Colour, str]]) -> None:
        """rviz2 has no overlay, so this stands in the world, where the first camera sees its top left corner."""
        (left, top), at, pixel = _LEGEND_CORNER, self._camera.at_pixel, self._pixel
        for row, (colour, text) in enumerate(rows):
            up = top - row * _ROW
            if colour is not palette.GUIDE:
                self._canvas.lines("legend", colour, 5 * pixel, [at(left, up), at(left + 20, up)])
            middle = at(left + 30 + _LEGEND_WIDTH / 2, up - _FONT / 2)
            self._canvas.text("legend", colour, _FONT * pixel, middle, text, _LEGEND_WIDTH * pixel)
