"""A seeded campaign of random vehicles and faults. Each is flown with plain MPC, and with learning."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.benchmarks.faults.cases import DURATION, FAULTS, SabotagedLoop, random_settings
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table

_SCORED = 2.0  # s at the end of a flight
_LOST_ERROR = 1.5  # m RMS in that time; touching the floor loses the flight too


class Survival(NamedTuple):
    survived: bool
    error_cm: float  # RMS
    commands_were_sound: bool


class Comparison(NamedTuple):
    seed: int
    fault: str
    plain_survived: bool
    learning_survived: bool
    plain_cm: float
    learning_cm: float
    commands_were_sound: bool


class Summary(NamedTuple):
    fault: str
    flights: int
    lost_plain: int
    lost_learning: int
    plain_cm: float
    learning_cm: float


def fly_case(seed: int, residual: str) -> Survival:
    settings, fault, onset = random_settings(seed)
    loop = SabotagedLoop(settings.model_copy(update={"residual": residual}), fault, onset)
    while loop.plant.time < DURATION - loop.period and not loop.plant.touched_floor:
        error = loop.run(_SCORED).rms()  # of the plant's true position, whatever the controller believes
    return Survival(not loop.plant.touched_floor and error < _LOST_ERROR, 100 * error, loop.commands_were_sound)


def compare(seed: int) -> Comparison:
    plain, learning = fly_case(seed, "none"), fly_case(seed, "mlp")
    sound = plain.commands_were_sound and learning.commands_were_sound
    fault = FAULTS[seed % len(FAULTS)]
    return Comparison(seed, fault, plain.survived, learning.survived, plain.error_cm, learning.error_cm, sound)


def _summary(fault: str, rows: list[Comparison]) -> Summary:
    lost = sum(not row.plain_survived for row in rows), sum(not row.learning_survived for row in rows)
    medians = np.median([(row.plain_cm, row.learning_cm) for row in rows], axis=0).tolist()
    return Summary(fault, len(rows), *lost, *medians)


def run(out: Path, quick: bool) -> None:
    rows = in_parallel(compare, range(10 if quick else 200), "Flying faulty vehicles")
    write_table(out / "faults.csv", rows)
    by_fault = [_summary(fault, [row for row in rows if row.fault == fault]) for fault in FAULTS]
    print_table("Flights lost, and median RMS error over the last 2 s", [*by_fault, _summary("all", rows)])
    lost = [row.seed for row in rows if row.plain_survived and not row.learning_survived]
    print(f"Lost with learning, though plain MPC survived: {len(lost)}{f' (seeds {lost})' if lost else ''}")
    print(f"With a command that was NaN or out of its limits: {sum(not row.commands_were_sound for row in rows)}")
