"""The tables and the picture. They are written after every flight, so that an interrupted run keeps what it has."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.autopilot.flight import Flight
from hmpc_ros.benchmarks.autopilot.picture import draw
from hmpc_ros.benchmarks.autopilot.track import Tracking
from hmpc_ros.benchmarks.autopilot.upsets import Outcome
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.errors import note
from hmpc_ros.files import write_atomically

_SLOW = 0.9  # of real time
Label = tuple[str, str, str, int]  # the firmware, the case, the estimate and the flight's number


class FlightRow(NamedTuple):
    firmware: str
    case: str
    estimate: str
    flight: int
    ground_to_ground: bool
    to_estimate_cm: float = math.nan
    to_truth_cm: float = math.nan
    thrust_at_limit_percent: float = math.nan
    roll_at_limit_percent: float = math.nan
    pitch_at_limit_percent: float = math.nan
    yaw_at_limit_percent: float = math.nan
    real_time_factor: float = math.nan


class UpsetRow(NamedTuple):
    firmware: str
    case: str
    estimate: str
    flight: int
    stayed_up: bool
    sank_m: float
    drifted_m: float
    hold_after_s: float
    flew_on: bool


class Report:
    def __init__(self, out: Path) -> None:
        self.out = out
        self._flights: list[FlightRow] = []
        self._upsets: list[UpsetRow] = []
        self._drawn: dict[tuple[str, str], dict[str, Tracking]] = defaultdict(dict)  # each case's first flight

    def add_flight(self, label: Label, flight: Flight) -> None:
        figures = []
        if flight.tracking:
            firmware, case, estimate, _ = label
            self._drawn[firmware, estimate].setdefault(case, flight.tracking)
            scored = flight.tracking.second_half()
            figures = [scored.rms_cm(scored.estimate), scored.rms_cm(scored.truth)]
            figures += [100 * share for share in flight.at_limit]
        row = FlightRow(*label, flight.is_complete, *figures)
        self._flights.append(row._replace(real_time_factor=flight.real_time_factor))
        if flight.real_time_factor < _SLOW:
            note(f"A simulator ran at {flight.real_time_factor:.2f} of real time. Keep the machine otherwise idle.")
        write_table(self.out / "autopilot.csv", self._flights)

    def add_upset(self, label: Label, outcome: Outcome) -> None:
        self._upsets.append(UpsetRow._make((*label, *outcome)))
        write_table(self.out / "upsets.csv", self._upsets)

    def close(self) -> None:
        if self._drawn:
            write_atomically(self.out / "autopilot.png", draw(self._drawn))
        if self._flights:
            headings = ["flight", "landed", "est.", "truth", "thrust", "roll", "pitch", "yaw"]
            title = "RMS error in cm against the estimate and the truth; % of the time at a limit"
            print_table(title, _with_medians([row[:-1] for row in self._flights]), headings, ".1f")
        if self._upsets:
            headings = ["flight", "stayed up", "sank m", "drift m", "hold s", "flew on"]
            print_table("Upsets", _with_medians(self._upsets), headings)


def _with_medians(rows: Sequence[Any]) -> list[list[object]]:
    """Each case's flights, and then their medians if there are several."""
    cases = defaultdict(list)
    for row in rows:
        cases[" ".join(row[:3])].append(row[3:])
    lines: list[list[object]] = []
    for name, flights in cases.items():
        lines += [[f"{name} {number}", *(_summary([cell]) for cell in cells)] for number, *cells in flights]
        if len(flights) > 1:
            lines.append(["  median", *map(_summary, list(zip(*flights, strict=True))[1:])])
    return lines


def _summary(cells: Sequence[Any]) -> object:
    if isinstance(cells[0], bool):
        return f"{sum(cells)} of {len(cells)}" if len(cells) > 1 else "yes" if cells[0] else "NO"
    numbers = [cell for cell in cells if not math.isnan(cell)]
    return float(np.median(numbers)) if numbers else ""
