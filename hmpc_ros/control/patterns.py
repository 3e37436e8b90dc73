"""The endless figure-eight, circle, race track and loop, handed out piece by piece."""

import math
from typing import Literal

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.easing import eased
from hmpc_ros.control.references import Waypoints
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.base import System

_PIECE, _RENEWAL, _SPACING = 40.0, 20.0, 0.05  # s
_FAST, _FAST_SPACING = 6.0, 0.025  # m/s above which points are closer, in s, since velocities are joined by lines
_RAMP, RACE_RAMP = 3.0, 5.0  # s from rest to full speed
_LAP = np.linspace(0, math.tau, 4001)

Shape = Literal["figure8", "circle", "race", "loop"]
ReferenceName = Literal["goal", "hold", Shape]


class PatternSettings(Section):
    speed: float = setting(
        3.0, "Top speed. A loop turns the vehicle over if this is above √(g · size).", "m/s", gt=0, le=50
    )
    size: float = setting(
        2.0,
        "Half the length of figure8, about half that of race, or the radius of circle and loop.",
        "m",
        gt=0,
        le=1000,
    )
    wait: float = setting(0.0, "How long to hover before it begins.", "s", ge=0)


def race_track(phases: Array) -> Array:
    """(n, 3), for a size of 1: a crossing, two hairpins, and hills whose crests a fast vehicle takes upside down."""
    return np.column_stack(
        [
            np.sin(phases) + 0.15 * np.sin(3 * phases),
            0.45 * np.sin(2 * phases) + 0.3 * (1 - np.cos(phases)),
            0.12 * np.sin(3 * phases) + 0.1 * (1 - np.cos(2 * phases)),
        ]
    )


# 1/rad, at its fastest; and the same as seen from the side.
RACE_PACE, _SIDE_PACE = (
    float(np.linalg.norm(np.gradient(race_track(_LAP)[:, ::step], _LAP, axis=0), axis=1).max()) for step in (1, 2)
)
_RACE_DIP = -float(race_track(_LAP)[:, 2].min())


class Pattern:
    """Starts from rest at `origin`, and lies along `heading`, which the vehicle keeps.

    The figure-eight and the circle are level, unless the system cannot move sideways. The race track is then seen from
    the side. None goes below its origin.
    """

    def __init__(
        self,
        shape: Shape,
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
        spacing = _FAST_SPACING if self._settings.speed > _FAST else _SPACING
        times = np.arange(round(duration / spacing) + 1) * spacing
        step = 1e-3
        before, now, after = (self.positions(offset + times + shift) for shift in (-step, 0.0, step))
        return Waypoints(
            times,
            now,
            (after - before) / (2 * step),
            (after - 2 * now + before) / step**2,
            np.full(len(times), self.heading),
        )

    @property
    def first_lap(self) -> float:
        """s from the start, by which it has been round once."""
        return self._settings.wait + self._ramp + math.tau / self._phase_rate

    @property
    def _phase_rate(self) -> float:
        pace = {"figure8": math.sqrt(2), "race": RACE_PACE if self._is_level else _SIDE_PACE}.get(self._shape, 1.0)
        return self._settings.speed / (pace * self._settings.size)

    @property
    def _ramp(self) -> float:
        """A loop has its whole speed at its first top. Slower, it might be weightless there, with no attitude."""
        return {"race": RACE_RAMP, "loop": math.tau / self._phase_rate}.get(self._shape, _RAMP)

    def positions(self, times: Array) -> Array:
        """At `times` from its start."""
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        axes = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) if self._is_level else np.diag([1.0, 0.0, 1.0])
        paced, share = eased(times - self._settings.wait, self._ramp)[:2]  # s at full speed; and the share of it
        phase, is_upright = self._phase_rate * paced, self._shape == "loop" or not self._is_level
        # What would dip below where it began rises by as much, while it gathers speed.
        if self._shape == "race":
            points = race_track(phase) + np.outer(share, (0, 0, _RACE_DIP))
        else:
            across = np.sin(2 * phase) / 2 + is_upright * share / 2 if self._shape == "figure8" else 1 - np.cos(phase)
            points, axes = np.column_stack([np.sin(phase), across]), axes[[0, 1 + is_upright]]
        return self.origin + self._settings.size * points @ axes
