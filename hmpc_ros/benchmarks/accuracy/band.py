"""The share of the half-second prediction errors that the 95% band holds, and the margin that follows from it."""

from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.learning.fitting.coverage import Coverage, Trial, trials_of
from hmpc_ros.plants.estimator import Report
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import ClosedLoop

ROUGH = {"sim.delay": 0.02, "sim.lag": 0.03, "sim.noise": {"position": 0.002, "velocity": 0.02, "rates": 0.02}}
_FIRST_SEED, _SEEDS = 7000, 2
_DURATION, _FIRST_SECOND, _STEADY = 30.0, 1.0, 20.0  # s: of a flight; from which it is scored; and its margin is
_FAULT, _AFTERMATH = 10.0, 2.0  # s: when it comes, and for how long after it the widest margin is looked for
_GUSTY = {"mismatch": "gusty", "reference": "figure8"} | ROUGH
_CASES: dict[str, dict[str, Any]] = {
    "slight, exact states": {"mismatch": "slight", "reference": "figure8"},
    "gusty, exact states": {"mismatch": "gusty", "reference": "figure8"},
    "gusty": _GUSTY,
    "large, circle": _GUSTY | {"mismatch": "large", "reference": "circle"},
    "gusty, step": _GUSTY | {"reference": "goal"},
    "gusty, rates": _GUSTY | {"output": "rates"},
    "gusty, planar": _GUSTY | {"system": "planar"},
    "gusty, sparse": _GUSTY | {"residual": "sparse"},
    "gusty, bias": _GUSTY | {"residual": "bias"},
    "gusty, none": _GUSTY | {"residual": "none"},
    "payload": _GUSTY | {"sim.events": [{"at": _FAULT, "mass": 1.3}]},
    "weak rotor": _GUSTY | {"sim.events": [{"at": _FAULT, "actuator": 2, "strength": 0.7}]},
    "sudden wind": _GUSTY | {"sim.events": [{"at": _FAULT, "wind": [-4, 3, 0]}]},
}


class BandRow(NamedTuple):
    case: str
    held_percent: float
    least_percent: float  # of one flight
    most_percent: float
    band_cm: float  # the median
    margin_cm: float  # the median from _STEADY on
    widest_cm: float
    at_fault_cm: float  # the widest in the _AFTERMATH of _FAULT, whether or not there is one


class WatchedLoop(ClosedLoop):
    """Keeps what the learner saw, and what it and the controller then stated."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._seen: list[tuple[float, Array, Array]] = []
        self._models: list[Model] = []
        self._margins: list[tuple[float, float]] = []  # s and m

    def _learn(self, report: Report, command: Array | None) -> None:
        super()._learn(report, command)
        self._seen.append((report.stamp, report.state.copy(), self.controller.last_command.copy()))
        self._models.append(self.learner.admitted_model())
        self._margins.append((report.stamp, self.controller.margin.size))

    def trials(self) -> list[Trial]:
        times, states, commands = map(np.array, zip(*self._seen, strict=True))
        return [trial for trial in trials_of((times, states, commands), self._models) if trial.time >= _FIRST_SECOND]

    def margins_in(self, start: float, end: float = np.inf) -> list[float]:
        return [size for time, size in self._margins if start <= time < end]


def measure(values: dict[str, Any]) -> tuple[list[Trial], list[float], float]:
    loop = WatchedLoop(make_settings(**values))
    loop.run(_DURATION)
    return loop.trials(), loop.margins_in(_STEADY), max(loop.margins_in(_FAULT, _FAULT + _AFTERMATH))


def run(out: Path, quick: bool) -> None:
    names, seeds = (("gusty", "payload"), 1) if quick else (tuple(_CASES), _SEEDS)
    flights = [_CASES[name] | {"seed": _FIRST_SEED + seed} for name in names for seed in range(seeds)]
    results, rows = in_parallel(measure, flights, "Flying"), []
    for index, name in enumerate(names):
        trials, late, at_fault = zip(*results[index * seeds : (index + 1) * seeds], strict=True)
        pooled, shares = Coverage.of([*chain(*trials)]), [Coverage.of(each).share for each in trials]
        steady = np.concatenate(late)
        margins = float(np.median(steady)), float(steady.max()), float(np.median(at_fault))
        figures = pooled.share, min(shares), max(shares), pooled.band, *margins
        rows.append(BandRow(name, *(100 * figure for figure in figures)))
    write_table(out / "band.csv", rows)
    print_table(f"The 95% band from {_FIRST_SECOND:g} to {_DURATION:g} s, over {seeds} seeds", rows, style=".1f")
