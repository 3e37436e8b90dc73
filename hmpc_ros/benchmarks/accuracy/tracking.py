"""Tracking error of each residual, across the mismatch presets and three speeds. Learning starts from nothing."""

from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import fly

_RESIDUALS = ("none", "bias", "mlp")


class TrackingRow(NamedTuple):
    mismatch: str
    speed_m_s: float
    none_cm: float
    bias_cm: float
    mlp_cm: float


def rms_error(values: dict[str, Any]) -> float:
    """Over the last third of a figure-eight with these settings."""
    return fly(make_settings(reference="figure8", **values)).rms(after=values["duration"] * 2 / 3)


def run(out: Path, quick: bool) -> None:
    speeds, seeds, duration = ((3.0,), range(1), 9.0) if quick else ((1.0, 2.0, 3.0), range(5), 30.0)
    flights = list(product(("none", "slight", "large", "gusty"), speeds))
    cases = [
        {"mismatch": mismatch, "pattern": {"speed": speed}, "residual": residual, "seed": seed, "duration": duration}
        for (mismatch, speed), residual, seed in product(flights, _RESIDUALS, seeds)
    ]
    errors = np.reshape(in_parallel(rms_error, cases, "Flying figure-eights"), (len(flights), len(_RESIDUALS), -1))
    medians_cm = (100 * np.median(errors, axis=2)).tolist()
    rows = [TrackingRow(*flight, *medians) for flight, medians in zip(flights, medians_cm, strict=True)]
    write_table(out / "accuracy.csv", rows)
    print_table(f"RMS error from {duration * 2 / 3:g} to {duration:g} s, median of {len(seeds)} seeds", rows)
