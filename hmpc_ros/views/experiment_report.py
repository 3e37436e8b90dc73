"""An experiment's report and its animation."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hmpc_ros.arrays import Array
from hmpc_ros.experiments.results import CaseResult
from hmpc_ros.experiments.scenario import Scenario
from hmpc_ros.experiments.sweep import text_of
from hmpc_ros.logs.flights.track import Track
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.systems.base import System
from hmpc_ros.views.animation import animate_flights, new_figure, save
from hmpc_ros.views.figures import COLOURS, INK, legend_outside, plain, tidy
from hmpc_ros.views.outline_scene import OutlineScene
from hmpc_ros.views.report import embedded, write_report

_FLOOR = 1e-5  # m; a log axis stops here
_SHOWN_EPISODES, _SHOWN_STEPS = 10, 1000


def write_experiment_report(path: Path, scenario: Scenario, results: Sequence[CaseResult]) -> None:
    groups = [results[start : start + len(COLOURS)] for start in range(0, len(results), len(COLOURS))]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN|Mean of empty|Glyph|constrained_layout")
        curves = [embedded(_learning_curves(group)) for group in groups]
        cases = [(result.case.label, embedded(_episodes(result), dpi=80)) for result in results]
    given = {name: text_of(value) for name, value in scenario.values.items()}
    given |= {f"sweep: {', '.join(axis.names)}": text_of(axis.rows) for axis in scenario.axes}
    write_report(
        path,
        "experiment.html",
        title=f"Experiment: {scenario.name}",
        description=scenario.description,
        summary=[result.summary() for result in results],
        tolerances=sorted({result.case.procedure.tolerance for result in results}),
        failures=[(result.case.label, number, run) for result in results for number, run in result.failures],
        learned=[(result.case.label, *entry) for result in results for entry in result.learned],
        curves=curves,
        cases=cases,
        given=given,
    )


def _band(axes: Any, x: Array, middle: Array, runs: Array, **style: Any) -> Any:
    """A line, in the band from the best run to the worst."""
    low, middle, high = np.maximum([np.nanmin(runs, axis=0), middle, np.nanmax(runs, axis=0)], _FLOOR)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
    return axes.plot(x, middle, **style)[0]


def _error_axes(axes: Any, result: CaseResult, **labels: str) -> None:
    axes.axhline(result.case.procedure.tolerance, color=INK, linestyle=":", linewidth=1)
    axes.set(yscale="log", **labels)
    tidy(axes)


def _learning_curves(results: Sequence[CaseResult]) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    at_end, on_average = figure.subplots(1, 2)
    for axes, title in ((at_end, "At the end of each episode"), (on_average, "Mean over each episode")):
        lines = []
        for result, colour in zip(results, COLOURS, strict=False):
            runs = result.errors[:, :, -1] if axes is at_end else result.errors.mean(axis=2)
            episodes = np.arange(runs.shape[1]) + 1
            lines.append(_band(axes, episodes, np.nanmedian(runs, axis=0), runs, color=colour, marker="o", ms=4))
        _error_axes(axes, results[0], title=title, xlabel="episode", ylabel="distance to the target (m)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    labels = [plain(result.case.label[:70]) for result in results]
    legend_outside(figure, "lower", lines, labels, ncol=2 if max(map(len, labels)) > 30 else 4, frameon=False)
    return figure


def _episodes(result: CaseResult) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    axes, (_, episodes, steps) = figure.subplots(), result.errors.shape
    shown = np.unique(np.geomspace(1, episodes, _SHOWN_EPISODES).round().astype(int))
    shown = np.arange(episodes) + 1 if episodes <= _SHOWN_EPISODES else shown
    columns = np.arange(0, steps, steps // _SHOWN_STEPS + 1)
    for episode, colour in zip(shown, colormaps["viridis"](np.linspace(0, 0.85, len(shown))), strict=True):
        runs = result.errors[:, episode - 1, columns]
        _band(axes, columns + 1, np.nanmean(runs, axis=0), runs, color=colour, label=str(episode))
    _error_axes(axes, result, xlabel="step", ylabel="distance to the target (m)")
    legend_outside(figure, "right", title="episode", frameon=False)
    return figure


def write_animation(path: Path, title: str, results: Sequence[CaseResult]) -> bool:
    """The first run of each of the first cases. Of a single case, its first episode beside its last."""
    paths = {result.case.label: result.runs[0].paths[-1:] for result in results[: len(COLOURS)]}
    if len(results) == 1 and len((run := results[0].runs[0]).paths) > 1:
        paths = {"episode 1": run.paths[:1], f"episode {len(run.errors)}": run.paths[1:]}
    flights = {label: np.array(rows[0]) for label, rows in paths.items() if rows and rows[0]}
    if not flights or len({result.case.settings.system for result in results}) > 1:
        return False
    system = first_model(results[0].case.settings).system
    if system.airframe or not system.locate(np.vstack(list(flights.values()))[:, 4:])[:, 2].any():
        animate_flights([_track(system, label, rows) for label, rows in flights.items()], path, title)
    else:
        steps, first_two = min(map(len, flights.values())), list(flights.items())[:2]
        outlines = {label: np.array([system.outline(row[4:]) for row in rows[:steps]]) for label, rows in first_two}
        save(OutlineScene(new_figure(), first_two[0][1][:steps, 0], outlines), path)
    return True


def _track(system: System, label: str, rows: Array) -> Track:
    times, setpoints, states = rows[:, 0], rows[:, 1:4], rows[:, 4:]
    orientations = np.array([system.world_pose(state)[3:] for state in states])
    return Track(
        times,
        system.locate(states),
        orientations,
        setpoints,
        label,
        rotors=system.airframe.drawn_hubs if system.airframe else None,
    )
