"""The report of `hmpc fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.learning.fitting.baselines import BASELINES
from hmpc_ros.learning.fitting.pipeline import FitResult
from hmpc_ros.learning.fitting.segments import BAND, angular_axes, duration
from hmpc_ros.learning.fitting.validation import MAX_REPLAY, Validation
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.residuals.wording import describe
from hmpc_ros.systems.base import System
from hmpc_ros.views.figures import legend_outside
from hmpc_ros.views.report import embedded, write_report

SCORE_HEADINGS = ("model", "linear, m/s²", "angular, rad/s²", f"m after {HORIZON:g} s", f"rad after {HORIZON:g} s")
_MODELS = {
    **{name: (words, "#b8bec7") for name, words in BASELINES.items()},
    "nominal": ("nominal, calibrated", "#e69f00"),
    "bias": ("with a constant bias", "#cc79a7"),
    "learned": ("learned", "#0072b2"),
    "trimmed": ("learned, with the trim", "#56b4e9"),
    "feedback": ("the same, under feedback", "#d55e00"),
    "online": ("learned, then online", "#009e73"),
}
_SHOWN = 12.0  # s of a flight that are plotted
_NOT_FITTED = "not fitted"


def write_fit_report(path: Path, fits: Sequence[FitResult], warnings: Sequence[str], log_notes: Sequence[str]) -> None:
    write_report(
        path,
        "fit.html",
        title=f"A {fits[0].model.system.name} fitted to recorded flight",
        parts=[*map(_part, fits)],
        warnings=warnings,
        headings=SCORE_HEADINGS,
        log_notes=log_notes,
        band=BAND,
        max_replay=MAX_REPLAY,
    )


def _part(fit: FitResult) -> dict[str, Any]:
    model = fit.model
    terms = sorted(zip(model.system.term_names, model.coefficients, strict=True))
    flights = [
        {
            "name": each.flight.name,
            "seconds": duration(each.flight.segments),
            "rows": score_rows(each),
            "coverage": coverage_sentence(each),
            "bars": embedded(score_figure(each)),
            "traces": embedded(trace_figure(each, model.system), dpi=80),
        }
        for each in fit.validations
    ]
    return {
        "fit": fit,
        "training": [(flight.name, duration(flight.segments)) for flight in fit.training],
        "constants": constant_rows(fit),
        "flights": flights,
        "terms": [(name, value) for name, value in terms if value],
        "learned": describe(model, timing=False) if model.residual == "sparse" else "",
        "network_shares": _numbers(fit.choices.network_shares.round(2)),
    }


def score_rows(validation: Validation) -> list[list[str]]:
    return [
        [_MODELS[name][0], *("–" if value is None else f"{value:#.3g}".rstrip(".") for value in vars(score).values())]
        for name, score in validation.scores.items()
    ]


def coverage_sentence(validation: Validation) -> str:
    held = (
        f"{coverage.share:.1%} at a median of {100 * coverage.band:.3g} cm ({_MODELS[name][0]})"
        for name, coverage in validation.bands.items()
    )
    return f"Of the errors after {HORIZON:g} s, the 95% band holds {', and '.join(held)}."


def constant_rows(fit: FitResult) -> list[tuple[str, str, str, str]]:
    """(name, first value, fitted value, unit) of the mass, and of all that the fit changed."""
    model, before = fit.model, fit.start.system.constants
    is_timed = not {0, 1} <= set(fit.unknown)
    times = {"delay": model.delay, "lag": model.lag}
    rows = [
        (name, "", _numbers(1000 * time) if is_timed else _NOT_FITTED, "ms" * is_timed) for name, time in times.items()
    ]
    for name, field in type(before).model_fields.items():
        first, fitted = getattr(before, name), getattr(model.system.constants, name)
        known = first is not None and fit.start.source != "nothing"
        if name == "rate_response":
            each = (_NOT_FITTED if axis in fit.unknown else _numbers(time) for axis, time in enumerate(fitted))
            rows.append((name, _numbers(first) if known else "", f"[{', '.join(each)}]", "s"))
        elif name == "mass" or first != fitted:
            rows.append((name, _numbers(first) if known else "", _numbers(fitted), field.json_schema_extra["unit"]))
    if model.system.actuator_model.has_rate_loop:
        rows.append(("hover thrust", "", _numbers(model.commands_of(model.system.rest_control())[0]), ""))
    curve = model.calibration and model.calibration.thrust_curve
    if curve and curve.kind == "collective":
        rows.append(("thrust", "", f"(setpoint / {curve.high:.3g})^{curve.exponent:.3g}", ""))
    elif curve:
        throttle = f"(command − {curve.low:g})" if curve.low else "command"
        battery = f" · volts / {curve.voltage:.3g}" if curve.voltage else ""
        formula = f"{curve.full_force:.4g} · ({throttle} / {curve.high - curve.low:g}{battery})^{curve.exponent:.3g}"
        rows.append(("rotor force", "", formula, "N"))
    return rows


def _numbers(value: Any) -> str:
    values = np.asarray(value)
    if values.shape == (3, 3) and np.array_equal(values, np.diag(np.diag(values))):
        values = np.diag(values)
    return f"[{', '.join(map(_numbers, values))}]" if values.ndim else f"{np.round(values, 8) + 0:.4g}"


def score_figure(validation: Validation) -> Figure:
    figure = Figure(figsize=(10.5, 2.1), layout="constrained")
    labels, colours = zip(*(_MODELS[name] for name in validation.scores), strict=True)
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
    lines = [("measured", "#1c2430", segment.measured)]
    lines += [(*_MODELS[name], trace[:count]) for name, trace in validation.traces.items()]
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
