"""Where rviz2's camera starts, so that the configured flight fills the window."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.patterns import Pattern
from hmpc_ros.settings import Settings
from hmpc_ros.systems.base import System

_SLOPE = math.tan(math.radians(45 / 2))  # half of rviz2's vertical field of view
_VIEW_HEIGHT = 710  # px, in the window that config/hmpc.rviz asks for
_FILLED = np.array([1.45, 0.92])  # how far the flight may reach from the centre, in half heights: across and up
_HEADROOM = 0.5  # m above a flight, for its label
_NEXT_GOAL = np.array([0.0, 0.0, 0.8])  # m from the configured one; users soon send a higher one
_SWING_TRAVEL = 0.6  # m that a cart runs out to swing its links up


@dataclass(frozen=True)
class Camera:
    """The values of rviz2's Orbit view."""

    focus: Array  # (3,) m
    distance: float  # m
    yaw: float  # rad about z, from +x to the camera
    pitch: float  # rad above the level

    @cached_property
    def axes(self) -> Array:
        """Rows: to the right, up, and toward the camera."""
        right = np.array([-math.sin(self.yaw), math.cos(self.yaw), 0.0])
        back = math.cos(self.pitch) * np.array([right[1], -right[0], math.tan(self.pitch)])
        return np.array([right, np.cross(back, right), back])

    @property
    def pixel(self) -> float:
        """m, at the focus."""
        return 2 * _SLOPE * self.distance / _VIEW_HEIGHT

    @property
    def weight_arrow(self) -> float:
        """m, the length of a force that equals the vehicle's weight. In a large scene it would hide in the vehicle."""
        return max(2.0, 120 * self.pixel)

    def pixel_at(self, point: Array) -> float:
        """m, for text that keeps its size as it comes and goes. It is bounded, since the user may move the camera."""
        depth = 1 - float((point - self.focus) @ self.axes[2]) / self.distance
        return self.pixel * min(max(depth, 0.7), 1.6)

    def at_pixel(self, right: float, up: float) -> Array:
        """The point that is seen so far from the window's centre, and is as far away as the focus."""
        return self.focus + self.pixel * (right * self.axes[0] + up * self.axes[1])


def floor_of(settings: Settings, system: System) -> float | None:
    """The height that shadows fall on. What does not fly has none."""
    if system.airframe is None:
        return None
    return settings.sim.floor if settings.plant == "sim" and settings.sim.floor is not None else settings.safety.ground


def camera_for(settings: Settings, system: System) -> Camera:
    points = _extent(settings, system)
    if not system.free_axes[1]:
        yaw, pitch = -math.pi / 2, 0.22  # a little from above, or the goal tool would find no ground to click on
    elif settings.obstacles:
        yaw, pitch = -1.7, 0.9  # a long flight along x passes below the legend
    else:
        yaw, pitch = -1.1, 0.45 if system.free_axes[2] else 0.9
    axes = Camera(np.zeros(3), 1.0, yaw, pitch).axes
    seen: Array = points @ axes.T
    middle = (seen.min(axis=0) + seen.max(axis=0)) / 2
    seen -= middle
    distance = max((np.abs(seen[:, :2]) / (_SLOPE * _FILLED) + seen[:, 2:]).max(), 1.5)
    return Camera(middle @ axes, float(distance), yaw, pitch)


def area_of(settings: Settings, system: System) -> Array:
    """(2, 3) m: the lowest and the highest corner of what the camera is placed for."""
    points = _extent(settings, system)
    return np.array([points.min(axis=0), points.max(axis=0)])


def _extent(settings: Settings, system: System) -> Array:
    """Points that must be in view."""
    state = settings.sim.first_state(system)
    start = system.locate(state)
    path = np.array([start, system.locate(system.rest_state(settings.goal + _NEXT_GOAL))])
    if settings.reference != "goal" and settings.reference != "hold":
        pattern = Pattern(settings.reference, settings.pattern.model_copy(update={"wait": 0}), system, start, 0.0)
        path = system.free_axes * pattern.positions(np.linspace(0, pattern.first_lap, 100))
    reach = np.linalg.norm(system.outline(state) - start, axis=-1).max()
    margin: Array = np.full(3, 0.5 + reach)
    if system.linkage:
        length = sum(system.linkage.lengths)
        margin = np.array([_SWING_TRAVEL + length, 0, 0.3 + 1.1 * length])
    if (floor := floor_of(settings, system)) is not None:
        margin[2] = 0
        path = np.vstack([path + np.array([0, 0, _HEADROOM]), path * [1, 1, 0] + [0, 0, floor]])
    return (path[:, None] + np.vstack([np.diag(margin), -np.diag(margin)])).reshape(-1, 3)
