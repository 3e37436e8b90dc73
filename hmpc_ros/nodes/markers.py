"""What rviz2 draws. Everything is in `map` with a zero stamp, so it needs no TF and no shared clock."""

from collections import deque
from itertools import chain

import numpy as np
from geometry_msgs.msg import Point, Pose
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.messages import WORLD, point, vector
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import rotated
from hmpc_ros.systems.rotorcraft import Rotorcraft

_COLOURS = {
    "vehicle": (0.92, 0.92, 0.95, 1.0),
    "rotors": (0.35, 0.7, 0.9, 1.0),
    "thrusts": (0.95, 0.85, 0.25, 1.0),
    "target": (0.0, 0.75, 0.45, 0.7),
    "reference": (0.0, 0.75, 0.45, 0.5),
    "trail": (0.35, 0.7, 0.9, 0.9),
    "learned_force": (0.9, 0.4, 0.0, 1.0),
    "status": (1.0, 1.0, 1.0, 1.0),
}
_METRES_PER_WEIGHT = 2.0  # the length of an arrow that equals the vehicle's weight
_MAX_DRAWN = 1e6  # m


def _drawable(values: Array) -> bool:
    return bool(np.abs(values).max(initial=0) < _MAX_DRAWN)


def _marker(name: str, kind: int, scale: tuple[float, float, float], **fields: object) -> Marker:
    colour = ColorRGBA(**dict(zip("rgba", _COLOURS[name], strict=True)))
    return Marker(header=Header(frame_id=WORLD), ns=name, type=kind, scale=vector(scale), color=colour, **fields)


def _absent(name: str) -> Marker:
    return Marker(header=Header(frame_id=WORLD), ns=name, action=Marker.DELETE)


def _with_points(name: str, kind: int, scale: tuple[float, float, float], points: Array) -> Marker:
    """rviz2 refuses a marker with a NaN and goes on showing the old one, so it is deleted instead."""
    if not _drawable(points):
        return _absent(name)
    return _marker(name, kind, scale, points=[point(row) for row in points.reshape(-1, 3)])


class Scene:
    def __init__(self, system: System) -> None:
        self._system = system
        self._trail: deque[Point] = deque(maxlen=150)
        self._last_place = np.full(3, np.inf)
        self._reference = _absent("reference")

    def show_reference(self, points: Array) -> None:
        thinned = points[:: len(points) // 400 + 1]
        self._reference = (
            _with_points("reference", Marker.LINE_STRIP, (0.008, 0, 0), thinned)
            if len(points) > 1
            else _absent("reference")
        )

    def markers(self, state: Array, command: Array, setpoint: Array, force: Array, status: str) -> MarkerArray:
        """`force` is the learned one: (3,) N, world frame."""
        system, position = self._system, self._system.locate(state)
        if not _drawable(state):
            return MarkerArray()
        if np.linalg.norm(position - self._last_place) > 0.03:
            self._trail.append(point(position))
            self._last_place = position.copy()
        # rviz2 draws a space as wide as a metre of text, so the status has a line for each part and none within.
        label = status.replace(", ", "\n").replace(" ", "_")
        markers = [
            _with_points("vehicle", Marker.LINE_LIST, (0.025, 0, 0), system.outline(state)),
            _marker("trail", Marker.LINE_STRIP, (0.012, 0, 0), points=list(chain(self._trail, [point(position)]))),
            _marker(
                "status",
                Marker.TEXT_VIEW_FACING,
                (0, 0, 0.12),
                pose=Pose(position=point(position + np.array([0, 0, 0.8]))),
                text=label or "-",
            ),
            _marker("target", Marker.SPHERE, (0.12,) * 3, pose=Pose(position=point(setpoint)))
            if _drawable(setpoint)
            else _absent("target"),
            self._reference,
        ]
        if isinstance(system, Rotorcraft):
            markers += self._rotorcraft_markers(system, state, command, force)
        return MarkerArray(markers=markers)

    def _rotorcraft_markers(self, system: Rotorcraft, state: Array, command: Array, force: Array) -> list[Marker]:
        body, hubs = system.to_rigid_body(state), system.outline(state)[:, 1]
        shares = command / np.maximum(system.limits[1], 1e-9)
        shares = np.full(len(hubs), shares[0]) if system.controls[0] == "thrust" else shares
        tips = hubs + 0.6 * np.outer(shares, rotated(body[3:7], np.array([0.0, 0.0, 1.0])))
        arrow = force / (system.constants.mass * system.constants.gravity) * _METRES_PER_WEIGHT
        return [
            _with_points("rotors", Marker.SPHERE_LIST, (0.06,) * 3, hubs),
            _with_points("thrusts", Marker.LINE_LIST, (0.015, 0, 0), np.stack([hubs, tips], axis=1)),
            _with_points("learned_force", Marker.ARROW, (0.025, 0.06, 0), body[:3] + np.outer([0, 1], arrow))
            if np.linalg.norm(arrow) > 0.01
            else _absent("learned_force"),
        ]
