"""The picture of a flight: its path among the obstacles and the learned map, its error, and its readings."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter

from hmpc_ros.control.obstacles.bodies import CENTRE, are_moving
from hmpc_ros.files import write_atomically
from hmpc_ros.logs.flights.scenery import Gauges, ScenicTrack
from hmpc_ros.logs.recording.state_log import StateLogReader
from hmpc_ros.planning.limits.obstacles import Shape
from hmpc_ros.residuals.model import Model
from hmpc_ros.simulation.closed_loop import Flight
from hmpc_ros.views.figures import COLOURS, INK, OBSTACLE, legend_outside, plain, png
from hmpc_ros.views.footprints import are_beside, fixed_obstacles, footprints, obstacles_at
from hmpc_ros.views.regions import HoverField

_OURS, _RIVAL, _ROUTE, _MARGIN, _MOVING, _MAP = COLOURS[:6]
_UPRIGHT = 0.1  # a flight less wide than this share of its height is drawn from the side
_FLOOR = 0.01  # cm; the log axis stops here
_LEAST_SPAN = 3.0  # factor between its ends, or its labels would all be the same number
_AROUND = 1.5  # m about the path in which obstacles are shown
_HEADROOM = 1.05
_MOMENTS = 40  # at which moving obstacles are marked


def read_track(log: Path) -> ScenicTrack | None:
    reader = StateLogReader(log)
    reader.poll()
    return reader.track()


def save_flight_picture(
    log: Path, path: Path, title: str, plain_mpc: Flight | None = None, model: Model | None = None
) -> None:
    """Draw a state log, beside the same flight without learning if that is given. An empty log gives no picture."""
    if (track := read_track(log)) is not None:
        write_atomically(path, png(flight_figure(track, title, plain_mpc, model)))


def flight_figure(
    track: ScenicTrack, title: str, plain_mpc: Flight | None = None, model: Model | None = None
) -> Figure:
    flights = [("this flight", _OURS, track.time, track.position, track.targets)]
    if plain_mpc:
        flights.insert(0, ("plain MPC", _RIVAL, plain_mpc.times, plain_mpc.positions, plain_mpc.setpoints))
    shown = np.vstack([track.targets, *(flight[3] for flight in flights)])
    extent = np.nanmax(shown, axis=0) - np.nanmin(shown, axis=0)  # a restart leaves a row of NaN
    upright = extent[1] < _UPRIGHT * extent[2]
    across = 2 if upright else 1

    has_gauges = bool(track.scenery.gauges)
    figure = Figure(figsize=(11, 6.6 if has_gauges else 4.2), layout="constrained")
    figure.suptitle(plain(title))
    rows = figure.add_gridspec(1 + has_gauges, height_ratios=(2, 1)[: 1 + has_gauges])
    upper = rows[0].subgridspec(1, 2, width_ratios=(2 if track.scenery.obstacles else 1, 1))
    where, error = map(figure.add_subplot, (upper[0], upper[1]))
    for label, colour, times, positions, setpoints in flights:
        where.plot(positions[:, 0], positions[:, across], color=colour, linewidth=1.3, label=label)
        distances = 100 * np.linalg.norm(positions - setpoints, axis=1)
        error.semilogy(times, np.maximum(distances, _FLOOR), color=colour, linewidth=1.3, label=label)
    where.plot(track.targets[:, 0], track.targets[:, across], "k--", linewidth=0.8, label="reference")
    where.plot(*track.targets[-1, [0, across]], "kx")
    where.plot(*track.position[-1, [0, across]], "s", color=_OURS, markersize=3)  # one that never moved has no line
    where.set(title="From the side" if upright else "From above", xlabel="x (m)", ylabel=f"{'xyz'[across]} (m)")
    where.set_aspect("equal", adjustable="datalim")
    _draw_surroundings(where, track, across)
    if model and model.map:
        area = np.array([np.nanmin(shown, axis=0) - _AROUND, np.nanmax(shown, axis=0) + _AROUND])
        _draw_map(where, HoverField(model.map, model.system, area), across)
    error.set(title="Distance from the reference", xlabel="time (s)", ylabel="error (cm)")
    low, high = error.get_ylim()
    error.set_ylim(min(low, high / _LEAST_SPAN), high * _HEADROOM)
    error.yaxis.set_major_formatter("{x:g}")
    error.yaxis.set_minor_formatter(LogFormatter())
    if has_gauges:
        _draw_gauges(rows[1], np.array(track.scenery.gauges))
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        entries |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    style = {"ncols": len(entries), "frameon": False, "fontsize": 9, "columnspacing": 1.2}
    legend_outside(figure, "lower", entries.values(), entries.keys(), **style)
    return figure


def _draw_surroundings(axes: Any, track: ScenicTrack, across: int) -> None:
    """A moving obstacle is drawn where it was when the vehicle came nearest to any, on the dots of its way."""
    scenery, plane = track.scenery, [0, across]
    if routes := [route[:, plane] for _, route in scenery.routes if len(route)]:
        axes.add_collection(LineCollection(routes, color=_ROUTE, linewidth=0.8, alpha=0.6, label="route"), False)
    if not scenery.obstacles:
        return
    flown = track.position[:, plane]
    axes.update_datalim([np.nanmin(flown, axis=0) - _AROUND, np.nanmax(flown, axis=0) + _AROUND])
    moments = np.linspace(track.time[0], track.time[-1], _MOMENTS)
    moving = [rows[are_moving(rows)] for rows in (obstacles_at(scenery, time) for time in moments)]
    places = track.position[[track.row_at(time) for time in moments]]
    gaps = [
        np.linalg.norm(rows[:, CENTRE] - at, axis=1).min(initial=np.inf)
        for rows, at in zip(moving, places, strict=True)
    ]
    nearest = int(np.nanargmin(gaps))
    fixed = fixed_obstacles(scenery)
    is_beside = are_beside(fixed, track.position, across)
    for rows, fill, edge, label in (
        (fixed[~is_beside], OBSTACLE, OBSTACLE, "obstacles"),
        (fixed[is_beside], "none", OBSTACLE, "above or below" if across == 1 else "to one side"),
        (moving[nearest], _MOVING, _MOVING, f"moving, at {moments[nearest]:.1f} s"),
    ):
        if len(rows):
            outlines = list(footprints(rows, across))
            axes.add_collection(PolyCollection(outlines, facecolor=fill, edgecolor=edge, alpha=0.6, label=label), False)
    if len(moving[nearest]):
        axes.add_artist(Line2D(*np.vstack(moving)[:, CENTRE][:, plane].T, color=_MOVING, marker=".", ms=2, ls=""))
        axes.plot(*places[nearest, plane], "o", color=_OURS, markersize=4)


def _draw_map(axes: Any, field: HoverField, across: int) -> None:
    """From above, a layer would cover everything, so it is only named."""
    plane, label = [0, across], "learned map"
    for region, force in zip(field.regions, field.peaks, strict=True):
        strength = f"{np.linalg.norm(force):.2f} N"
        if region.is_layer and across == 1:
            axes.plot([], [], "_", color=_MAP, label=f"learned layer: {strength} at z = {region.centre[2]:.2f} m")
            continue
        shape = Shape.BOX if region.is_layer else Shape.SPHERE
        outline = footprints(np.array([[shape, *region.centre, *region.attitude, *region.size, 0, 0, 0]]), across)
        axes.add_collection(PolyCollection(list(outline), color=_MAP, alpha=0.3, lw=0, label=label), False)
        middle, way = region.centre[plane], force[plane] / np.linalg.norm(force)
        axes.update_datalim([middle])
        axes.quiver(*middle, *way, color=INK, pivot="middle", scale=2.5, scale_units="inches", width=0.004, zorder=3)
        axes.annotate(strength, middle, (6, 6), textcoords="offset points", color=INK, fontsize=9)


def _draw_gauges(place: Any, table: Any) -> None:
    times, *columns = np.where(np.isfinite(table), table, np.nan).T
    read: Any = Gauges(*columns)
    panels = [
        ("Speed (m/s)", read.speed, read.max_speed),
        ("Tilt (deg)", read.tilt, read.max_tilt),
        ("Thrust (%)" if np.isfinite(read.tilt).any() else "Effort (%)", 100 * read.effort, np.full(len(times), 100)),
        ("Clearance (m)", read.clearance, read.radius),
        ("Margin (cm)", 100 * read.margin, np.full(len(times), np.nan)),
    ]
    panels = [panel for panel in panels if np.nan_to_num(panel[1]).any()] or panels[:1]
    for axes, (name, values, limits) in zip(
        place.subgridspec(1, len(panels)).subplots(squeeze=False)[0], panels, strict=True
    ):
        axes.plot(times, values, color=_MARGIN if name.startswith("Margin") else _OURS, linewidth=1.0)
        if np.isfinite(limits).any():
            axes.plot(times, limits, ":", color=INK, linewidth=1.3, label="limit")
        if values is read.clearance:
            axes.fill_between(times, limits, limits + read.margin, color=_MARGIN, alpha=0.4, lw=0, label="margin")
            axes.set_ylim(top=min(np.nanmax(values), np.nanmin(values) + _AROUND) + np.nanmax(limits))
        axes.set(title=name, xlabel="time (s)")
        axes.set_ylim(min(np.nan_to_num(values).min(), 0), _HEADROOM * axes.get_ylim()[1])
