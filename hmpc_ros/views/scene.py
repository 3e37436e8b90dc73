"""Flights drawn on a matplotlib figure, at any moment of their time."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from hmpc_ros.arrays import Array
from hmpc_ros.hubs import spacing
from hmpc_ros.logs.flights.scenery import ScenicTrack
from hmpc_ros.logs.flights.track import Track, caption_at
from hmpc_ros.views.figures import COLOURS, FAINT, INK, OBSTACLE, plain, tidy
from hmpc_ros.views.footprints import footprints, obstacles_at

MAX_POINTS = 3000  # in one line
_ARM = 0.07  # of the picture: vehicles are drawn large enough to be seen, not to scale
_PLUS = np.array([[1.0, 0, 0], [-1.0, 0, 0], [0, 1.0, 0], [0, -1.0, 0]])  # in arms, body frame
_THRUST = np.array([[0, 0, 0], [0, 0, 1.1]])


class Scene(Protocol):
    figure: Figure
    start: float  # s
    end: float

    def draw(self, time: float) -> Sequence[Artist]:
        """Move everything that moves, and return it."""


class FlightScene:
    """The vehicles with their trails and targets, and beside them the distance to the target, if there is one."""

    def __init__(self, figure: Figure, tracks: Sequence[Track], title: str = "", flat: bool | None = None) -> None:
        self.figure, self._tracks, self._title = figure, tracks, title
        self.start = min(float(track.time[0]) for track in tracks)
        self.end = max(float(track.time[-1]) for track in tracks)
        self._flat = all(track.is_planar for track in tracks) if flat is None else flat
        self._distances = [np.hypot.reduce(track.position - track.targets, axis=1) for track in tracks]
        has_target = any(np.isfinite(distance).any() for distance in self._distances)
        centre, span = _extent(tracks)
        self._arm = _ARM * span.max()
        self._frames = [self._frame(track.rotors) for track in tracks]
        self._axes = self._space(0.52 if has_target else 0.87, centre, span + 3 * self._arm)
        self._chart = self._distance_chart() if has_target else None
        self._lines = [self._lines_of(COLOURS[index % len(COLOURS)]) for index in range(len(tracks))]
        self._scenery = tracks[0].scenery if isinstance(tracks[0], ScenicTrack) else None
        (self._obstacles,) = self._axes.plot(*[[]] * (2 if self._flat else 3), color=OBSTACLE, linewidth=0.9, zorder=2)
        self._heading = figure.text(0.02, 0.97, "", va="top", color=INK, weight="bold", parse_math=False)
        self._clock = figure.text(0.98, 0.97, "", va="top", ha="right", color=INK, size=9)
        self._message = figure.text(0.02, 0.01, "", va="bottom", color=INK, size=8, parse_math=False)
        if len(tracks) > 1:
            entries = [lines["frame"] for lines in self._lines], [plain(track.label) for track in tracks]
            figure.legend(*entries, loc="upper left", bbox_to_anchor=(0.01, 0.925), ncol=4, frameon=False, fontsize=8)

    def draw(self, time: float) -> Sequence[Artist]:
        for track, lines, distance, frame in zip(self._tracks, self._lines, self._distances, self._frames, strict=True):
            row = track.row_at(time)
            past = thinned(track.position[: row + 1, 0])
            self._place(lines["trail"], track.position[past])
            self._place(lines["path"], track.targets[past])
            self._place(lines["target"], track.targets[row : row + 1])
            position, axes = track.position[row], track.body_axes(row)
            self._place(lines["frame"], position + frame @ axes)
            self._place(lines["thrust"], position + self._arm * _THRUST @ axes)
            if "distance" in lines:
                lines["distance"].set_data(track.time[past], distance[past])
        first = self._tracks[0]
        self._draw_obstacles(time, first.position[first.row_at(time), 2])
        self._heading.set_text(self._title or caption_at(first.titles, time) or first.label * (len(self._tracks) == 1))
        self._message.set_text(caption_at(first.messages, time))
        self._clock.set_text(f"{time:.1f} s")
        lines_in_order = sorted((line for lines in self._lines for line in lines.values()), key=Artist.get_zorder)
        return [self._obstacles, *lines_in_order, self._heading, self._clock, self._message]

    def _draw_obstacles(self, time: float, height: float) -> None:
        """Their outlines: from the side, or from above at the vehicle's height."""
        if self._scenery and self._scenery.obstacles:
            outlines = footprints(obstacles_at(self._scenery, time), 2 if self._flat else 1)
            closed = np.concatenate([outlines, outlines[:, :1], np.nan * outlines[:, :1]], axis=1).reshape(-1, 2)
            if self._flat:
                self._obstacles.set_data(*closed.T)
            else:
                inside = closed.clip(*np.transpose([self._axes.get_xlim(), self._axes.get_ylim()]))
                self._obstacles.set_data_3d(*np.where(inside == closed, closed, np.nan).T, np.full(len(closed), height))

    def _space(self, width: float, centre: Array, span: Array) -> Any:
        axes: Any
        if self._flat:
            axes = self.figure.add_axes((0.09, 0.15, width, 0.67), xlabel="x (m)", ylabel="height (m)")
            inches = self.figure.get_size_inches() * [width, 0.67]
            span = np.insert(inches * max(span[::2] / inches), 1, 0)
            tidy(axes)
        else:
            with rc_context({"grid.color": FAINT, "grid.linewidth": 0.5}):
                axes = self.figure.add_axes((0.0, 0.1, width + 0.05, 0.8), projection="3d", computed_zorder=False)
            span = np.maximum(span, 0.45 * span.max())
            axes.set_box_aspect(tuple(span))
            axes.view_init(elev=24, azim=-58)
            axes.tick_params(labelsize=7, pad=-2)
            for axis, name in zip((axes.xaxis, axes.yaxis, axes.zaxis), "xyz", strict=True):
                axis.set_pane_color("white")
                axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], prune="both"))
                axis.set_label_text(f"{name} (m)", size=8)
                axis.labelpad = -5
        limits = np.column_stack([centre - span / 2, centre + span / 2])
        axes.set(**dict(zip(("xlim", "ylim", "zlim"), limits[::2] if self._flat else limits, strict=False)))
        return axes

    def _distance_chart(self) -> Any:
        chart = self.figure.add_axes((0.72, 0.15, 0.26, 0.67), xlabel="time (s)", ylabel="distance to the target (m)")
        distances = np.concatenate(self._distances)
        distances = distances[np.isfinite(distances)]
        top = min(max(1.3 * distances.max(), 0.01), 40 * self._arm)
        bottom = np.clip(np.quantile(distances, 0.05) / 2, top / 1e4, top / 10)
        chart.set(yscale="log", ylim=(bottom, top), xlim=(self.start, max(self.end, self.start + 1e-3)))
        chart.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 200 * bottom else (1,)))
        chart.yaxis.set_major_formatter("{x:g}")
        chart.minorticks_off()
        tidy(chart)
        return chart

    def _lines_of(self, colour: str) -> dict[str, Any]:
        styles: dict[str, dict[str, Any]] = {
            "path": {"color": "#8a94a3", "linewidth": 0.8, "linestyle": "--"},
            "trail": {"color": colour, "linewidth": 1.3, "alpha": 0.75},
            "target": {"color": INK, "marker": "x", "markersize": 8, "markeredgewidth": 1.5, "linestyle": ""},
            "thrust": {"color": colour, "linewidth": 1.0},
            "frame": {"color": colour, "linewidth": 1.8 if self._flat else 1.4, "solid_capstyle": "round"},
        }
        nothing: list[list[float]] = [[]] * (2 if self._flat else 3)
        lines = {
            name: self._axes.plot(*nothing, zorder=3 + order, **style)[0]
            for order, (name, style) in enumerate(styles.items())
        }
        if self._chart is not None:
            (lines["distance"],) = self._chart.plot([], [], color=colour, linewidth=1.3)
        return lines

    def _frame(self, rotors: Array | None) -> Array:
        """The frame with its rotors, in the body's axes, as a line that NaN breaks."""
        hubs = _PLUS if rotors is None else rotors / np.linalg.norm(rotors[:, :2], axis=1).max()
        hubs, turn = (_PLUS[:2], np.array([0, np.pi])) if self._flat else (hubs, np.linspace(0, 2 * np.pi, 13))
        radius, lift = min(0.4 * spacing(hubs)[0], 0.4), np.full((1, 3), np.nan)
        rotor = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), np.zeros(len(turn))])
        tops = hubs + np.outer(hubs[:, 2] == 0, [0, 0, 0.2])  # those of a coaxial pair are off the arm already
        parts = [np.vstack([np.zeros(3), top * [1, 1, 0], top, lift, top + rotor, lift]) for top in tops]
        return self._arm * np.vstack(parts)

    def _place(self, line: Any, points: Array) -> None:
        if self._flat:
            line.set_data(points[:, 0], points[:, 2])
        else:
            line.set_data_3d(*points.T)


def thinned(values: Array) -> Array:
    """The rows to draw of a long line: evenly spread, with the last one and those where it breaks."""
    keep = np.diff(np.isnan(values), prepend=False)
    keep[:: -(len(values) // MAX_POINTS + 1)] = True
    return np.flatnonzero(keep)


def _extent(tracks: Sequence[Track]) -> tuple[Array, Array]:
    """The centre and the size of what is shown. A flight that diverges leaves the picture rather than shrinking it."""
    flown = np.vstack([track.position for track in tracks])
    starts = [track.position[np.isfinite(track.position).all(axis=1)][:1] for track in tracks]
    meant = np.vstack([track.targets for track in tracks])
    meant, flown = (points[(np.abs(points) < 1e9).all(axis=1)] for points in (meant, flown))
    if len(meant):
        meant = np.vstack([meant, *starts])
        reach = max(np.ptp(meant, axis=0).max(), 3.0)
        flown = np.clip(flown, meant.min(axis=0) - reach, meant.max(axis=0) + reach)
    points = np.vstack([flown, meant]) if len(flown) else np.zeros((1, 3))
    return (points.min(axis=0) + points.max(axis=0)) / 2, np.maximum(np.ptp(points, axis=0), 0.5)
