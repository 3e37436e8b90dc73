"""The endless figure-eight and circle, handed out piece by piece."""

import math
from typing import Literal

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.easing import eased
from hmpc_ros.control.references import Waypoints
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.base import System

_PIECE, _RENEWAL, _SPACING = 40.0, 20.0, 0.05  # s
_RAMP = 3.0  # s from rest to full speed


class PatternSettings(Section):
    speed: float = setting(3.0, "Top speed of the figure-eight or the circle.", "m/s", gt=0, le=20)
    size: float = setting(2.0, "Half the figure-eight's length, or the circle's radius.", "m", gt=0, le=1000)
    wait: float = setting(0.0, "How long to hover before it begins.", "s", ge=0)


class Pattern:
    """Starts from rest at `origin`, and lies along `heading`, which the vehicle keeps.

    It is level, unless the system cannot move sideways.
    """

    def __init__(
        self,
        shape: Literal["figure8", "circle"],
        settings: PatternSettings,
        system: System,
        origin: Array,
        start: float,
        heading: float = 0.0,
    ) -> None:
        self._shape, self._settings, self.origin, self.start = shape, settings, origin, start
        self._is_level, self.heading = bool(system.free_axes[1]), heading
        self._piece: int | None = None

    def piece_due(self, time: float) -> tuple[Waypoints, float] | None:
        """The next piece and its start, when it is time for one. Pieces overlap and agree."""
        self.start = min(self.start, time)  # a clock that went back starts the pattern again
        piece = int((time - self.start) // _RENEWAL)
        if piece == self._piece:
            return None
        self._piece = piece
        offset = max(piece * _RENEWAL - 1, 0)
        return self.waypoints(offset, _PIECE), self.start + offset

    def waypoints(self, offset: float, duration: float) -> Waypoints:
        times = np.arange(round(duration / _SPACING) + 1) * _SPACING
        step = 1e-3
        before, now, after = (self.positions(offset + times + shift) for shift in (-step, 0.0, step))
        return Waypoints(
            times,
            now,
            (after - before) / (2 * step),
            (after - 2 * now + before) / step**2,
            np.full(len(times), self.heading),
        )

    def positions(self, times: Array) -> Array:
        """At `times` from its start."""
        size, speed = self._settings.size, self._settings.speed
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        axes = np.array([[cos, sin, 0], [-sin, cos, 0]]) if self._is_level else np.eye(3)[[0, 2]]
        paced, share = eased(times - self._settings.wait, _RAMP)[:2]  # s at full speed; and the share of that speed
        if self._shape == "circle":
            phase = speed / size * paced
            return self.origin + size * np.column_stack([np.sin(phase), 1 - np.cos(phase)]) @ axes
        phase = speed / (math.sqrt(2) * size) * paced
        # An upright figure rises by its own half height, so that it never dips below where it began.
        across = np.sin(2 * phase) / 2 + axes[1, 2] * share / 2
        return self.origin + size * np.column_stack([np.sin(phase), across]) @ axes
