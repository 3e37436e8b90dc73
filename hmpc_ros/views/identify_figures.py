"""The plots of the identification report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.energies import rivals
from hmpc_ros.identify.library.candidates import evaluate
from hmpc_ros.identify.pipeline import Discovery
from hmpc_ros.identify.regression.search import held_out
from hmpc_ros.identify.signals.smoothing import part
from hmpc_ros.identify.signals.spectra import density
from hmpc_ros.identify.signals.splines import spline_derivatives
from hmpc_ros.systems.identified.products import Factor, Product
from hmpc_ros.views.figures import COLOURS, INK, plain, tidy

RAW = "#aab2bd"
SHOWN_CYCLES = 30  # of the band's highest frequency, in each plot against time
SHOWN_POWER = 1e-9  # of a spectrum's peak
MAX_COLUMNS = 30
SPECTRUM_AXIS = "frequency (Hz), against log₁₀ of the power spectral density"
ORDERS = ("filtered", "its rate", "its acceleration")
_RUN_STYLES: tuple[dict[str, Any], ...] = (
    {"color": RAW, "linewidth": 2.5},
    {"color": COLOURS[1], "linewidth": 1},
    {"color": COLOURS[2], "linewidth": 1, "linestyle": "--"},
)


def spectra_figure(discovery: Discovery) -> Figure:
    figure, charts = _charts(list(discovery.spectra), SPECTRUM_AXIS)
    for chart, spectrum in zip(charts, discovery.spectra.values(), strict=True):
        if not spectrum.floor:  # a constant input
            continue
        power = np.maximum(spectrum.density, spectrum.floor / 100)
        chart.plot(np.log10(spectrum.frequencies), np.log10(power), color=COLOURS[0], linewidth=0.9)
        chart.axhline(np.log10(spectrum.floor), color=RAW, label="noise floor")
        chart.axvline(np.log10(discovery.band), color=COLOURS[2], label=f"band, {discovery.band:.3g} Hz")
        cutoff = discovery.smoothing.cutoff
        chart.axvline(np.log10(cutoff), color=COLOURS[1], linestyle="--", label=f"cut-off, {cutoff:.3g} Hz")
    return _with_decades(figure, charts)


def signals_figure(discovery: Discovery) -> Figure:
    recording, (index, shown) = discovery.recording, window(discovery)
    names, motion = [*recording.variables, *recording.inputs], part(discovery.segments[index], shown)
    figure, charts = _charts([*_values(discovery), *recording.inputs], "time (s)")
    first, stride = discovery.smoothing.margin + shown.start * discovery.smoothing.stride, discovery.smoothing.stride
    for chart, name, smooth in zip(charts, names, [*motion.positions, *motion.inputs], strict=True):
        raw = recording.column(name)[index][first : first + len(smooth) * stride]
        chart.plot(np.arange(len(raw)) * recording.period, raw, color=RAW, linewidth=0.6, label="raw")
        chart.plot(np.arange(len(smooth)) * discovery.period, smooth, color=COLOURS[0], linewidth=1, label="filtered")
    return _with_legend(figure, charts)


def accelerations_figure(discovery: Discovery) -> Figure:
    index, shown = window(discovery)
    motion, hop = discovery.segments[index], discovery.column_filter.hop
    figure, charts = _charts(discovery.notation.derivatives, "time (s)")
    times = np.arange(shown.stop - shown.start) * discovery.period
    blocks = [discovery.column_filter.blocks_in(each.positions.shape[1]) for each in discovery.segments]
    unseen = np.flatnonzero(held_out(sum(blocks))[sum(blocks[:index]) :][: blocks[index]])
    both = zip(motion.accelerations, discovery.equations.accelerations(motion), strict=True)
    for chart, pair in zip(charts, both, strict=True):
        measured, predicted = _in_band(discovery, np.array(pair)[:, shown])
        chart.plot(times, measured, color=RAW, linewidth=2.5, label="measured")
        chart.plot(times, predicted, color=COLOURS[1], linewidth=1, label="predicted")
        starts = ((unseen + 0.5) * hop - shown.start) * discovery.period
        for number, start in enumerate(starts[(starts > -hop * discovery.period) & (starts < times[-1])]):
            label = None if number else "held out from the choice of terms"
            chart.axvspan(start, start + hop * discovery.period, color="#eef3e6", zorder=0, label=label)
        chart.set_xlim(0, times[-1])
    return _with_legend(figure, charts)


def columns_figure(discovery: Discovery) -> Figure:
    """The chosen terms, then those that came nearest to being chosen."""
    chosen = [term for row in discovery.equations.rows for _, term in row]
    nearest = [fit.terms[index] for fit in discovery.chosen.fits for index in rivals(fit)[: len(fit.chosen) + 3]]
    terms = [term for term in dict.fromkeys(chosen + nearest) if term][:MAX_COLUMNS]
    figure = Figure((10, 0.3 * len(terms) + 0.7), layout="constrained")
    chart, (times, columns) = figure.subplots(), _over_time(discovery, terms)
    for place, (term, column) in enumerate(zip(terms, columns, strict=True)):
        scaled = (column - (column.max() + column.min()) / 2) / (np.ptp(column) or 1)
        chart.plot(times, 0.9 * scaled - place, color=COLOURS[0] if term in chosen else RAW, linewidth=0.9)
    chart.set_yticks(-np.arange(len(terms)), [plain(discovery.notation.term(term)[:40]) for term in terms])
    chart.set(xlim=(0, times[-1]), ylim=(0.3 - len(terms), 0.7))
    chart.set_xlabel("time (s)", size=9)
    tidy(chart)
    return figure


def terms_figure(discovery: Discovery) -> Figure:
    """Each equation's first term, and beside it what each of the others adds to make it up."""
    figure, charts = _charts(discovery.notation.derivatives, "time (s)", height=2.1, right=0.76)
    for chart, row in zip(charts, discovery.equations.rows, strict=True):
        times, columns = _over_time(discovery, [term for _, term in row])
        parts = -np.array([[value] for value, _ in row]) * columns
        lines = chart.plot(times, -parts[0], color=RAW, linewidth=3)
        largest = 1 + np.argsort(-np.abs(parts[1:]).mean(axis=1))[: 2 * len(COLOURS)]
        for rank, index in enumerate(largest):
            style = "-" if rank < len(COLOURS) else "--"
            lines += chart.plot(times, parts[index], style, color=COLOURS[rank % len(COLOURS)], linewidth=0.9)
        labels = [plain(discovery.notation.term(row[index][1])[:36]) for index in (0, *largest)]
        chart.legend(
            lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=7, labelspacing=0.15
        )
    return figure


def rate_spectra_figure(discovery: Discovery) -> Figure:
    """What the filter has left of each variable, and of its rates."""
    names, count = discovery.recording.variables, len(discovery.recording.coordinates)
    figure, charts = _charts(names, SPECTRUM_AXIS)
    for index, chart in enumerate(charts):
        for order, field in enumerate((0, 1, 2) if index < count else (0, 2)):
            frequencies, power = density(
                [each[field][index] for each in discovery.segments], discovery.period, shortest=3
            )
            shown = np.log10(np.maximum(power, power.max() * SHOWN_POWER + 1e-300))
            chart.plot(np.log10(frequencies), shown, color=COLOURS[order], linewidth=0.9, label=ORDERS[order])
        chart.axvline(np.log10(discovery.band), color=RAW, label="band")
    return _with_decades(figure, charts)


def free_run_figure(discovery: Discovery, times: Array, runs: Mapping[str, Array]) -> Figure:
    """`runs` are (variable, time), by label. The first is the log."""
    figure, charts = _charts(_values(discovery), "time (s)")
    for index, chart in enumerate(charts):
        for (label, values), style in zip(runs.items(), _RUN_STYLES, strict=False):
            chart.plot(times, values[index], label=plain(label), **style)
    return _with_legend(figure, charts)


def _values(discovery: Discovery) -> list[str]:
    """The variables' names, each with its origin if it has one."""
    return [
        discovery.notation.term((Factor("position", index),)) for index in range(len(discovery.recording.variables))
    ]


def _over_time(discovery: Discovery, terms: Sequence[Product]) -> tuple[Array, Array]:
    """The times, and the terms as (term, time), low-passed to the band."""
    index, shown = window(discovery)
    columns = evaluate(terms, part(discovery.segments[index], shown))
    return np.arange(columns.shape[1]) * discovery.period, _in_band(discovery, columns)


def _in_band(discovery: Discovery, signals: Array) -> Array:
    return spline_derivatives(signals.T, discovery.period, discovery.band, [0])[0].T


def _with_decades(figure: Figure, charts: list[Any]) -> Figure:
    low, high = charts[0].get_xlim()
    # A logarithmic axis would lay out its ticks as mathematics, which takes longer than the rest of the report.
    ticks = np.add.outer(np.arange(np.floor(low), high), np.log10([1, 3])).ravel()
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    charts[-1].set_xticks(ticks, [f"{10**tick:.3g}" for tick in ticks])
    return _with_legend(figure, charts)


def window(discovery: Discovery) -> tuple[int, slice]:
    """The longest segment, and a stretch of it that starts at its second block and so takes in a held-out one."""
    lengths = [each.positions.shape[1] for each in discovery.segments]
    length, size = max(lengths), round(SHOWN_CYCLES / (discovery.band * discovery.period))
    first = max(min(discovery.column_filter.hop, length - size), 0)
    return lengths.index(length), slice(first, min(first + size, length))


def _charts(names: list[str], label: str, height: float = 1.35, right: float = 0.99) -> tuple[Figure, list[Any]]:
    height = height * len(names) + 0.8
    figure = Figure((10, height))
    spacing = {"left": 0.07, "right": right, "top": 1 - 0.5 / height, "bottom": 0.45 / height, "hspace": 0.3}
    charts = list(figure.subplots(len(names), sharex=True, squeeze=False, gridspec_kw=spacing)[:, 0])
    for chart, name in zip(charts, names, strict=True):
        chart.set_title(name[:80], loc="left", y=1, size=9, pad=2, color=INK, parse_math=False)
        chart.locator_params(axis="y", nbins=4)
        tidy(chart)
    charts[-1].set_xlabel(label, size=9)
    return figure, charts


def _with_legend(figure: Figure, charts: list[Any]) -> Figure:
    figure.legend(*charts[0].get_legend_handles_labels(), loc="upper right", ncol=4, frameon=False, fontsize=9)
    return figure
