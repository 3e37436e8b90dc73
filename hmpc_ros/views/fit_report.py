"""The report of `hmpc fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hmpc_ros.learning.fitting.pipeline import FitResult
from hmpc_ros.learning.fitting.segments import BAND, duration
from hmpc_ros.learning.fitting.validation import MAX_REPLAY, Validation
from hmpc_ros.residuals.uncertainty import HORIZON
from hmpc_ros.residuals.wording import describe, term_in_words
from hmpc_ros.views.fit_figures import MODELS, SCORE_HEADINGS, path_figure, score_figure, trace_figure
from hmpc_ros.views.report import embedded, write_report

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
            "paths": embedded(path_figure(each), dpi=80),
            "traces": embedded(trace_figure(each, model.system), dpi=80),
        }
        for each in fit.validations
    ]
    return {
        "fit": fit,
        "training": [(flight.name, duration(flight.segments)) for flight in fit.training],
        "constants": constant_rows(fit),
        "flights": flights,
        "terms": [_term_row(name, value) for name, value in terms if value],
        "learned": describe(model, timing=False) if model.residual == "sparse" else "",
        "network_shares": _numbers(fit.choices.network_shares.round(2)),
    }


def _term_row(name: str, value: float) -> list[str]:
    words, unit = term_in_words(name)
    return [name, f"{100 * value:.3g}", "%", words] if unit == "share" else [name, f"{value:.3g}", unit, words]


def score_rows(validation: Validation) -> list[list[str]]:
    return [
        [
            MODELS[name][0],
            *("diverges" if value is None else f"{value:#.3g}".rstrip(".") for value in vars(score).values()),
        ]
        for name, score in validation.scores.items()
    ]


def coverage_sentence(validation: Validation) -> str:
    held = (
        f"{coverage.share:.1%} at a median of {100 * coverage.band:.3g} cm ({MODELS[name][0]})"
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
