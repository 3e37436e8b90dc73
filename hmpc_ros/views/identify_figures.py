"""The plots and the animation of the identification report."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.validation import Replay
from hmpc_ros.identify.pipeline import Discovery
from hmpc_ros.identify.regression.search import held_out
from hmpc_ros.identify.signals.smoothing import derivatives, part
from hmpc_ros.systems.identified.products import Factor, Values
from hmpc_ros.systems.pendulum.linkage import chain_outline
from hmpc_ros.views.animation import gif
from hmpc_ros.views.figures import COLOURS, INK, tidy
from hmpc_ros.views.outline_scene import OutlineScene

RAW = "#aab2bd"
SHOWN_CYCLES = 30  # of the band's highest frequency, in each plot against time
RESTARTS = 10  # of the simulation, in that time
ANIMATION_SECONDS = 5.0


def spectra_figure(discovery: Discovery) -> Figure:
    figure, charts = _charts(list(discovery.spectra), "frequency (Hz), against log₁₀ of the power spectral density")
    for chart, spectrum in zip(charts, discovery.spectra.values(), strict=True):
        if not spectrum.floor:  # a constant input
            continue
        density = np.maximum(spectrum.density, spectrum.floor / 100)
        chart.plot(np.log10(spectrum.frequencies), np.log10(density), color=COLOURS[0], linewidth=0.9)
        chart.axhline(np.log10(spectrum.floor), color=RAW, label="noise floor")
        chart.axvline(np.log10(discovery.band), color=COLOURS[2], label=f"band, {discovery.band:.3g} Hz")
        cutoff = discovery.smoothing.cutoff
        chart.axvline(np.log10(cutoff), color=COLOURS[1], linestyle="--", label=f"cut-off, {cutoff:.3g} Hz")
    low, high = charts[0].get_xlim()
    # A logarithmic axis would lay out its ticks as mathematics, which takes longer than the rest of the report.
    decades = np.arange(np.ceil(low), high)
    charts[-1].set_xticks(decades, [f"{10**decade:g}" for decade in decades])
    return _with_legend(figure, charts)


def signals_figure(discovery: Discovery) -> Figure:
    recording, (index, shown) = discovery.recording, _window(discovery)
    names, motion = [*recording.coordinates, *recording.inputs], part(discovery.segments[index], shown)
    figure, charts = _charts(names, "time (s)")
    first, stride = discovery.smoothing.margin + shown.start * discovery.smoothing.stride, discovery.smoothing.stride
    for chart, name, smooth in zip(charts, names, [*motion.positions, *motion.inputs], strict=True):
        raw = recording.column(name)[index][first : first + len(smooth) * stride]
        chart.plot(np.arange(len(raw)) * recording.period, raw, color=RAW, linewidth=0.6, label="raw")
        chart.plot(np.arange(len(smooth)) * discovery.period, smooth, color=COLOURS[0], linewidth=1, label="filtered")
    return _with_legend(figure, charts)


def accelerations_figure(discovery: Discovery) -> Figure:
    index, shown = _window(discovery)
    motion, hop = discovery.segments[index], discovery.column_filter.hop
    figure, charts = _charts([f"{name}''" for name in discovery.recording.coordinates], "time (s)")
    times = np.arange(shown.stop - shown.start) * discovery.period
    blocks = [discovery.column_filter.blocks_in(each.positions.shape[1]) for each in discovery.segments]
    unseen = np.flatnonzero(held_out(sum(blocks))[sum(blocks[:index]) :][: blocks[index]])
    both = zip(motion.accelerations, discovery.equations.accelerations(motion), strict=True)
    for chart, pair in zip(charts, both, strict=True):
        measured, predicted = (derivatives(each, discovery.period, discovery.band, [0])[0][shown] for each in pair)
        chart.plot(times, measured, color=RAW, linewidth=2.5, label="measured")
        chart.plot(times, predicted, color=COLOURS[1], linewidth=1, label="predicted")
        starts = ((unseen + 0.5) * hop - shown.start) * discovery.period
        for number, start in enumerate(starts[(starts > -hop * discovery.period) & (starts < times[-1])]):
            label = None if number else "held out from the choice of terms"
            chart.axvspan(start, start + hop * discovery.period, color="#eef3e6", zorder=0, label=label)
        chart.set_xlim(0, times[-1])
    return _with_legend(figure, charts)


def restart_steps(discovery: Discovery) -> int:
    return max(round(SHOWN_CYCLES / RESTARTS / (discovery.band * discovery.period)), 2)


def animation(discovery: Discovery) -> bytes:
    """A GIF of the log and the simulated model."""
    index, shown = _window(discovery)
    motion = part(discovery.segments[index], shown)
    replay = Replay(discovery.system, discovery.period, discovery.band)
    simulated = replay.restarted(motion, restart_steps(discovery))
    rows = np.unique(np.linspace(0, simulated.shape[1] - 1, 200).astype(int))
    outlines = {
        label: np.array([_outline(discovery, motion, pose) for pose in poses.T[rows]])
        for label, poses in (("log", motion.positions), ("identified model", simulated))
    }
    scene = OutlineScene(Figure((5, 3), 90, facecolor="white"), rows * discovery.period, outlines, to_scale=False)
    return gif(scene, speed=scene.end / ANIMATION_SECONDS)


def _outline(discovery: Discovery, motion: Values, pose: Array) -> Array:
    """Each position as a cart on a rail of its own, and the angles as a chain on the first."""
    count = len(discovery.recording.positions)
    logged = motion.positions[:count]
    carts = 2 * (pose[:count] - logged.mean(axis=1)) / np.maximum(np.ptp(logged, axis=1), 1e-300)
    hanging = np.array([_hanging_angle(discovery, angle) for angle in range(count, len(pose))])
    chain = chain_outline(carts[0] if count else 0.0, pose[count:] - hanging, [0.5] * len(hanging))
    others = [chain_outline(cart, np.zeros(0), []) + np.array([0, 0, 0.3 * rail]) for rail, cart in enumerate(carts)]
    return np.concatenate([chain, *others[1:]])


def _hanging_angle(discovery: Discovery, angle: int) -> float:
    """The angle that gravity pulls toward, so that a link hangs down whatever zero the log has."""
    own = tuple(int(index == angle) for index in range(len(discovery.equations.rows)))
    pull = {term: value for value, term in discovery.equations.rows[angle]}
    sine, cosine = (pull.get((factor,), 0.0) for factor in (Factor("sin", 0, 1, own), Factor("cos", 0, 1, own)))
    return float(np.arctan2(-cosine, sine))


def _window(discovery: Discovery) -> tuple[int, slice]:
    """The longest segment, and a stretch of it that starts at its second block and so takes in a held-out one."""
    lengths = [each.positions.shape[1] for each in discovery.segments]
    length, size = max(lengths), round(SHOWN_CYCLES / (discovery.band * discovery.period))
    first = max(min(discovery.column_filter.hop, length - size), 0)
    return lengths.index(length), slice(first, min(first + size, length))


def _charts(names: list[str], label: str) -> tuple[Figure, list[Any]]:
    height = 1.35 * len(names) + 0.8
    figure = Figure((10, height))
    spacing = {"left": 0.07, "right": 0.99, "top": 1 - 0.5 / height, "bottom": 0.45 / height, "hspace": 0.3}
    charts = list(figure.subplots(len(names), sharex=True, squeeze=False, gridspec_kw=spacing)[:, 0])
    for chart, name in zip(charts, names, strict=True):
        chart.set_title(name[:80], loc="left", y=1, size=9, pad=2, color=INK, parse_math=False)
        chart.locator_params(axis="y", nbins=4)
        tidy(chart)
    charts[-1].set_xlabel(label, size=9)
    return figure, charts


def _with_legend(figure: Figure, charts: list[Any]) -> Figure:
    figure.legend(*charts[0].get_legend_handles_labels(), loc="upper right", ncol=3, frameon=False, fontsize=9)
    return figure
