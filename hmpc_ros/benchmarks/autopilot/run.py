"""Flies the chosen cases, each in a simulator of its own, and reports them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hmpc_ros.benchmarks.autopilot.ardupilot import ArduPilot
from hmpc_ros.benchmarks.autopilot.companion import flight_settings
from hmpc_ros.benchmarks.autopilot.ours import fly_ours
from hmpc_ros.benchmarks.autopilot.px4 import Px4
from hmpc_ros.benchmarks.autopilot.report import Report
from hmpc_ros.benchmarks.autopilot.rival import fly_rival
from hmpc_ros.benchmarks.autopilot.simulator import Conditions, Simulator
from hmpc_ros.benchmarks.autopilot.upsets import UPSETS, Outcome, fly_upsets
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import unused_name, user_path

VARIABLES = ("HMPC_PX4", "HMPC_ARDUPILOT")
_SIMULATORS = {Px4: "build/px4_sitl_default", ArduPilot: "build/sitl"}  # with their builds' usual places
_LASTING = {"wind": Conditions(wind=5.0), "quadratic": Conditions(quadratic=True)}  # upsets that last the whole flight
_DURATION, _QUICK_DURATION = 40.0, 20.0  # s of the pattern


def find_simulator(name: str) -> Simulator:
    """`name` is the program, its build folder, or the source tree that holds that."""
    path = user_path(name).resolve()
    for kind, usual in _SIMULATORS.items():
        for program in (path, path / kind.program, path / usual / kind.program):
            if program.is_file() and program.match(kind.program):
                return kind(program.parents[1])
    programs = " or ".join(kind.program for kind in _SIMULATORS)
    raise HmpcError(f"{name}: holds no {programs}. Name the build folder of a simulator, such as {_SIMULATORS[Px4]}.")


@dataclass
class Plan:
    builds: Sequence[str]  # none means those that the environment names
    cases: Sequence[str]
    estimates: Sequence[str]
    flights: int
    values: Mapping[str, Any]  # settings of our nodes

    def __post_init__(self) -> None:
        """Bad input is refused before anything is started or written."""
        builds = self.builds or [build for variable in VARIABLES if (build := os.environ.get(variable))]
        if not builds:
            raise HmpcError(
                f"bench autopilot needs a simulator. Pass --firmware BUILD, or set {' or '.join(VARIABLES)}."
            )
        if self.flights < 1:
            raise HmpcError(f"--flights cannot be {self.flights}. Ask for 1 or more.")
        self.simulators = [find_simulator(build) for build in builds]
        if len({simulator.name for simulator in self.simulators}) < len(builds):
            raise HmpcError("Two of the builds are of one firmware. Run the benchmark once for each.")
        self.settings = flight_settings(self.values)

    def run(self, out: Path, quick: bool) -> None:
        report, duration = Report(out), _QUICK_DURATION if quick else _DURATION
        try:
            for simulator in self.simulators:
                for number in range(1, self.flights + 1):
                    self._fly_patterns(simulator, number, duration, report)
                    self._fly_upsets(simulator, number, report)
        finally:
            report.close()

    def _fly_patterns(self, simulator: Simulator, number: int, duration: float, report: Report) -> None:
        for case, estimate in self._patterns():
            conditions = replace(_LASTING.get(case, Conditions()), mocap=estimate == "mocap")
            label = simulator.name, case, estimate, number
            if case == "rival":
                conditions = replace(conditions, parameters=simulator.tuned[estimate])
                flight = fly_rival(simulator, conditions, self.settings, duration, _folder(report, label))
            else:
                flight = fly_ours(simulator, conditions, self.values, duration, _folder(report, label))
            report.add_flight(label, flight)
            if case in _LASTING:
                report.add_upset(label, Outcome.of(flight))

    def _patterns(self) -> Iterator[tuple[str, str]]:
        for estimate in self.estimates:
            yield from ((case, estimate) for case in ("rival", "ours") if case in self.cases)
        yield from ((case, self.estimates[0]) for case in _LASTING if case in self.cases)

    def _fly_upsets(self, simulator: Simulator, number: int, report: Report) -> None:
        # Only motion capture can be made to reset the estimator.
        estimates = {name: "mocap" if name == "reset" else self.estimates[0] for name in UPSETS if name in self.cases}
        while estimates:
            estimate = next(iter(estimates.values()))
            names = [name for name in estimates if estimates[name] == estimate]
            out = _folder(report, (simulator.name, "upsets", estimate, number))
            outcomes = fly_upsets(simulator, Conditions(mocap=estimate == "mocap"), self.values, names, number, out)
            for name, outcome in outcomes.items():
                report.add_upset((simulator.name, name, estimates.pop(name), number), outcome)


def _folder(report: Report, label: tuple[str, str, str, int]) -> Path:
    folder = unused_name(report.out / "-".join(map(str, label)))
    print(f"Flying {folder.name}", flush=True)
    return folder
