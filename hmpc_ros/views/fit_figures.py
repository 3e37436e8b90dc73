"""The pictures in the report of `hmpc fit`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.ahead.windows import KNOT_TIMES, as_bodies
from hmpc_ros.learning.fitting.baselines import BASELINES
from hmpc_ros.learning.fitting.scoring import has_diverged
from hmpc_ros.learning.fitting.segments import angular_axes
from hmpc_ros.learning.fitting.validation import Validation
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.systems.base import System
from hmpc_ros.views.figures import legend_outside

SCORE_HEADINGS = ("model", "linear, m/s²", "angular, rad/s²", f"m after {HORIZON:g} s", f"rad after {HORIZON:g} s")
MODELS = {
    **{name: (words, "#b8bec7") for name, words in BASELINES.items()},
    "nominal": ("nominal, calibrated", "#e69f00"),
    "bias": ("with a constant bias", "#cc79a7"),
    "learned": ("learned", "#0072b2"),
    "trimmed": ("learned, with the trim", "#56b4e9"),
    "feedback": ("the same, under feedback", "#d55e00"),
    "online": ("learned, then online", "#009e73"),
}
_SHOWN = 12.0  # s of a flight that are plotted
_MEASURED = "#1c2430"
_PREDICTIONS = ("constant_velocity", "trimmed", "feedback")  # whose paths are drawn


def score_figure(validation: Validation) -> Figure:
    figure = Figure(figsize=(10.5, 2.8), layout="constrained")
    labels, colours = zip(*(MODELS[name] for name in validation.scores), strict=True)
    columns = zip(*(vars(score).values() for score in validation.scores.values()), strict=True)
    for axes, heading, values in zip(figure.subplots(1, 4, sharey=True), SCORE_HEADINGS[1:], columns, strict=True):
        axes.barh(labels, [value or 0 for value in values], color=colours)
        axes.set_title(heading, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].invert_yaxis()
    return figure


def trace_figure(validation: Validation, system: System) -> Figure:
    segment, angular = validation.flight.segments[0], angular_axes(system)
    count = min(len(trace) for trace in validation.traces.values())
    first = max(count - round(_SHOWN / segment.period), 0) // 2
    segment, rows = segment[:count], slice(first, count - first)
    figure = Figure(figsize=(13, 1 + 1.1 * len(angular)), layout="constrained")
    panels = figure.subplots(3, len(angular) // 3, sharex=True, squeeze=False).T.ravel()
    lines = [("measured", _MEASURED, segment.measured)]
    lines += [(*MODELS[name], trace[:count]) for name, trace in validation.traces.items()]
    for label, colour, values in lines:
        for axes, column in zip(panels, segment.smooth(values)[rows].T, strict=True):
            axes.plot(
                segment.time[rows], column, color=colour, label=label, linewidth=1.8 if label == "measured" else 1
            )
    for axes, name, turning in zip(panels, system.velocities, angular, strict=True):
        axes.set_ylabel(f"d{name}/dt, {'rad' if turning else 'm'}/s²")
    figure.supxlabel("time, s", fontsize=10)
    legend_outside(figure, "upper", *panels[0].get_legend_handles_labels(), ncols=5, frameon=False)
    return figure


def path_figure(validation: Validation) -> Figure:
    """Each prediction branches off the flown path, at a dot: from above, and then its height and attitude in time."""
    windows = validation.windows
    sizes = [len(rows) for _, rows in windows.parts]
    longest = int(np.argmax(sizes))
    segment, rows = windows.parts[longest]
    stride = max(round(HORIZON / windows.spacing), 1)
    shown = np.flatnonzero(np.abs(rows - rows.mean()) * segment.period <= max(_SHOWN / 2, windows.spacing))[::stride]
    firsts = rows[shown]
    flown = slice(firsts[0], firsts[-1] + round(HORIZON / segment.period) + 1)
    starts = as_bodies(windows.system, segment.states[firsts])[:, None, :7]
    figure = Figure(figsize=(13, 5.5), layout="constrained")
    panels = figure.subplot_mosaic([["above", each] for each in ("height", "roll", "pitch")], width_ratios=[2, 3])
    _draw(panels, segment.time[flown], as_bodies(windows.system, segment.states[flown]), color=_MEASURED, label="flown")
    _draw(panels, segment.time[firsts], starts[:, 0], color=_MEASURED, linestyle="", marker="o", markersize=3)
    for name in _PREDICTIONS:
        if has_diverged(poses := validation.poses[name][sum(sizes[:longest]) + shown]):
            continue
        label, colour = MODELS[name]
        times = segment.time[firsts] + np.append(0, KNOT_TIMES)[:, None]
        _draw(panels, times, np.hstack([starts, poses]).swapaxes(0, 1), color=colour, linewidth=1.2, label=label)
    panels["above"].set(xlabel="x, m", ylabel="y, m", aspect="equal", adjustable="datalim")
    panels["pitch"].set_xlabel("time, s")
    handles = dict(zip(*panels["above"].get_legend_handles_labels()[::-1], strict=True))
    legend_outside(figure, "upper", list(handles.values()), list(handles), ncols=4, frameon=False)
    return figure


def _draw(panels: dict[str, Axes], times: Array, poses: Array, **style: Any) -> None:
    up = rotation_of(poses[..., 3:7].reshape(-1, 4)).apply([0, 0, 1], inverse=True).T.reshape(3, *times.shape)
    panels["above"].plot(poses[..., 0], poses[..., 1], **style)
    angles = np.degrees([np.arctan2(up[1], up[2]), -np.arcsin(up[0].clip(-1, 1))])
    for name, unit, values in ("height", "m", poses[..., 2]), ("roll", "°", angles[0]), ("pitch", "°", angles[1]):
        panels[name].plot(times, values, **style)
        panels[name].set_ylabel(f"{name}, {unit}")
