"""The obstacles, the margin and the route in the picture, and the gauges of its legend."""

import math
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.obstacles.bodies import ATTITUDE, CENTRE, COLUMNS, SHAPE, SIZE, VELOCITY, are_moving
from hmpc_ros.logs.flights.scenery import Gauges
from hmpc_ros.nodes.drawing import palette
from hmpc_ros.nodes.drawing.camera import Camera
from hmpc_ros.nodes.drawing.canvas import MARKER_TYPES, Canvas, Colour, MarkerType

_AHEAD = 1.0  # s of a moving obstacle's way that are drawn
_EVERY = 3  # of the plan's nodes, one has its margin drawn
_NEAR_LIMIT, _PAST_LIMIT = 0.9, 1.05  # shares of a limit, from which its gauge changes colour
_CORNER, _BAR, _WIDTH, _ROW, _FONT = (270, 330), 80, 240, 23, 17  # px, from the window's centre


class View(NamedTuple):
    gauges: Gauges = Gauges()
    obstacles: Array = np.zeros((0, COLUMNS))  # the nearest, as rows of `Bodies`, where they are now
    known: int = 0  # how many there are in all
    tube: Array = np.zeros((0, 6))  # m: the plan's positions, and the margins along the world's axes
    route: Array = np.zeros((0, 3))  # m


NO_VIEW = View()


def draw_surroundings(canvas: Canvas, view: View, position: Array, pixel: float) -> list[tuple[Colour, str]]:
    """Returns the legend's rows for what was drawn."""
    rows, legend = view.obstacles, []
    is_moving = are_moving(rows)
    for row, moves in zip(rows.tolist(), is_moving.tolist(), strict=True):
        colour = palette.MOVING_OBSTACLE if moves else palette.OBSTACLE
        canvas.draw("obstacles", MARKER_TYPES[row[SHAPE]], colour, row[SIZE], row[CENTRE], row[ATTITUDE])
    if len(rows):
        canvas.draw("radius", MarkerType.SPHERE, palette.FLOWN.faded(0.3), [2 * view.gauges.radius] * 3, position)
        shown = f"the nearest {len(rows)} of {view.known} obstacles" if len(rows) < view.known else "obstacles"
        legend.append((palette.OBSTACLE, shown))
    if len(moving := rows[is_moving]):
        ends = np.stack([moving[:, CENTRE], moving[:, CENTRE] + _AHEAD * moving[:, VELOCITY]], axis=1)
        canvas.lines("obstacle_motion", palette.MOVING_OBSTACLE, 2 * pixel, ends)
        legend.append((palette.MOVING_OBSTACLE, "moving, and its next second"))
    if len(view.route) > 1:
        canvas.draw("route", MarkerType.LINE_STRIP, palette.ROUTE, (2.5 * pixel, 0, 0), points=view.route)
        legend.append((palette.ROUTE, "route"))
    if view.gauges.margin > 0 and len(view.tube):
        for node in view.tube[::-_EVERY].tolist():
            canvas.draw("margin", MarkerType.SPHERE, palette.MARGIN, [max(2 * m, pixel) for m in node[3:]], node[:3])
        legend.append((palette.MARGIN, f"margin for the model's errors: {100 * view.gauges.margin:.1f} cm"))
    return legend


def draw_gauges(canvas: Canvas, gauges: Gauges, camera: Camera, effort: str) -> None:
    """Each is a bar that is full at the limit. They stand where the first camera sees its top right corner."""
    readings = [
        _reading("speed", gauges.speed, gauges.max_speed, ".1f", " m/s"),
        _reading("tilt", gauges.tilt, gauges.max_tilt if gauges.max_tilt < 180 else math.inf, ".0f", " deg"),
        _reading(effort, 100 * gauges.effort, 100, ".0f", "%"),
    ]
    if math.isfinite(gauges.clearance):
        share = gauges.radius / gauges.clearance if gauges.clearance > 0 else math.inf
        readings.append((share, f"clearance {gauges.clearance:.2f} m, at least {gauges.radius:g}"))
    (left, top), at, pixel = _CORNER, camera.at_pixel, camera.pixel
    for row, (share, text) in enumerate(filter(None, readings)):
        colour = palette.ALARM if share > _PAST_LIMIT else palette.CAUTION if share > _NEAR_LIMIT else palette.VEHICLE
        up, filled = top - row * _ROW, left + _BAR * min(share, 1)
        canvas.lines("limits", colour, 8 * pixel, [at(left - 1, up), at(filled, up)])
        canvas.lines("limits", palette.GUIDE.faded(0.35), 8 * pixel, [at(filled, up), at(left + _BAR + 1, up)])
        middle = at(left + _BAR + 10 + _WIDTH / 2, up - _FONT / 2)
        canvas.text("limits", colour, _FONT * pixel, middle, text, _WIDTH * pixel)


def _reading(name: str, value: float, limit: float, digits: str, unit: str) -> tuple[float, str] | None:
    if not math.isfinite(value):
        return None
    return value / limit, f"{name} {value:{digits}}{f' of {limit:{digits}}' * math.isfinite(limit)}{unit}"
