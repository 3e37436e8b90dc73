"""The planar quadrotor in a terminal: an arrow along its thrust, and T for the target."""

import math
import shutil
import sys
from collections import deque
from collections.abc import Sequence
from typing import TextIO

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.logs.flights.track import Track, caption_at
from hmpc_ros.logs.headers import printable

# From straight up, turning with θ.
_ARROWS, _ASCII_ARROWS = "↑↖←↙↓↘→↗", "^\\</v\\>/"
_CELL_ASPECT = 2  # A character is about twice as high as it is wide.
_TRAIL = 200  # positions

Values = Sequence[float] | Array


class TerminalView:
    """Call `show` for each state. The picture grows to hold everything it has shown, and redraws in place."""

    def __init__(self, width: int | None = None, height: int | None = None, stream: TextIO | None = None) -> None:
        columns, lines = shutil.get_terminal_size()
        self.message = ""  # the line beneath the picture
        self._width = max((width or min(columns, 100)) - 2, 10)
        self._height = max((height or min(lines - 1, 30)) - 4, 3)
        self._stream = stream or sys.stdout
        self._arrows = _ARROWS if "utf" in (self._stream.encoding or "utf").lower() else _ASCII_ARROWS
        self._low, self._high = np.full(2, np.inf), np.full(2, -np.inf)
        self._trail: deque[Array] = deque(maxlen=_TRAIL)
        self._lines_shown = 0

    def include(self, points: Array) -> None:
        """Make room for (n, 2) points, so that the scale need not change later."""
        points = points[(np.abs(points) < 1e12).all(axis=1)]
        self._low = np.vstack([points, self._low]).min(axis=0)
        self._high = np.vstack([points, self._high]).max(axis=0)

    def render(self, state: Values, target: Values | None = None) -> str:
        """The picture for a state that starts with (x, y, θ), and a target (x, y)."""
        x, y, theta = state[:3]
        position, goal = np.array([x, y], float), np.array([np.nan] * 2 if target is None else target[:2], float)
        self.include(np.array([position, goal]))
        marks = [*((point, ".") for point in self._trail), (goal, "T")]
        if math.isfinite(theta):
            marks.append((position, self._arrows[round(theta / (math.pi / 4)) % 8]))
        self._trail.append(position)
        border = "+" + "-" * self._width + "+"
        status = f"x {x:.2f} m   y {y:.2f} m   tilt {math.degrees(theta):.0f} deg"
        if np.isfinite(goal).all():
            status += f"   {math.dist(position, goal):.2f} m from T"
        lines = [border, *(f"|{''.join(row)}|" for row in self._grid(marks)), border, status, printable(self.message)]
        return "\n".join(line[: self._width + 2] for line in lines)

    def show(self, state: Values, target: Values | None = None) -> None:
        picture = self.render(state, target) + "\n"
        encoding = self._stream.encoding or "utf-8"
        picture = picture.encode(encoding, errors="replace").decode(encoding)
        if self._stream.isatty():
            back_up = f"\x1b[{self._lines_shown}F" if self._lines_shown else ""
            picture = back_up + picture.replace("\n", "\x1b[K\n")
        self._stream.write(picture)
        self._stream.flush()
        self._lines_shown = picture.count("\n")

    def show_track(self, track: Track, time: float) -> None:
        """A track at one time. A flight in three dimensions is seen from the side, along y."""
        row = track.row_at(time)
        thrust = track.body_axes(row)[2]
        self.include(np.vstack([track.position[:, ::2], track.targets[:, ::2]]))
        self._trail.clear()
        self._trail.extend(track.position[: row : row // _TRAIL + 1, ::2])
        captions = (caption_at(track.titles, time), caption_at(track.messages, time))
        self.message = "   ".join(filter(None, [f"{track.time[row]:.1f} s", *captions]))
        self.show([*track.position[row, ::2], math.atan2(-thrust[0], thrust[2])], track.targets[row, ::2])

    def _grid(self, marks: list[tuple[Array, str]]) -> list[list[str]]:
        grid = [[" "] * self._width for _ in range(self._height)]
        if not np.isfinite(self._low).all():
            return grid
        centre, span = (self._low + self._high) / 2, np.maximum(self._high - self._low, 1.0)
        cells = np.array([self._width - 1, self._height - 1])
        metres_per_column = 1.1 * max(span / cells / [1, _CELL_ASPECT])
        for point, mark in marks:
            place = cells / 2 + (point - centre) / metres_per_column / [1, -_CELL_ASPECT]
            if ((place >= 0) & (place <= cells)).all():
                grid[round(place[1])][round(place[0])] = mark
        return grid
