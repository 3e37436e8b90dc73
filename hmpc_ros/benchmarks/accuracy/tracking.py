"""Tracking error of each residual, across the mismatch presets and three speeds. Learning starts from nothing."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.benchmarks.flights import in_parallel, print_rows
from hmpc_ros.benchmarks.tables import write_table
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import fly

_RESIDUALS = ("none", "bias", "mlp")


class Case(NamedTuple):
    mismatch: str
    speed: float  # m/s
    residual: str
    seed: int
    duration: float  # s, of which the last third is scored


class Row(NamedTuple):
    mismatch: str
    speed_m_s: float
    none_cm: float
    bias_cm: float
    mlp_cm: float


def rms_error(case: Case) -> float:
    flight = fly(
        make_settings(
            mismatch=case.mismatch,
            residual=case.residual,
            seed=case.seed,
            duration=case.duration,
            reference="figure8",
            pattern={"speed": case.speed},
        )
    )
    return flight.rms(after=case.duration * 2 / 3)


def run(out: Path, quick: bool) -> None:
    speeds, seeds, duration = ((3.0,), range(1), 9.0) if quick else ((1.0, 2.0, 3.0), range(5), 30.0)
    flights = list(product(("none", "slight", "large", "gusty"), speeds))
    cases = [Case(*flight, residual, seed, duration) for flight, residual, seed in product(flights, _RESIDUALS, seeds)]
    errors = np.reshape(in_parallel(rms_error, cases, "Flying figure-eights"), (len(flights), len(_RESIDUALS), -1))
    rows = [
        Row(*flight, *medians)
        for flight, medians in zip(flights, (100 * np.median(errors, axis=2)).tolist(), strict=True)
    ]
    write_table(out / "accuracy.csv", rows)
    print_rows(f"RMS error from {duration * 2 / 3:g} to {duration:g} s, median of {len(seeds)} seeds", rows)
