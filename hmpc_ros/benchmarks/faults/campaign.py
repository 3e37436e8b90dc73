"""Random vehicles and faults. Each is flown from take-off to landing, with plain MPC and with learning."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.benchmarks.faults import handovers
from hmpc_ros.benchmarks.faults.cases import FAULTS, TAKEOFF, SabotagedLoop, random_case
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.control.mission import Mode

SEEDS = range(21_000, 21_500)  # for reporting. Develop on others
_STEADY_BY, _RECOVERY, _SCORED = 12.0, 5.0, 5.0  # s from the start; s from the end of an interruption; s
_LANDED_WITHIN = 20  # s
_LOST_ERROR, _HARD_LANDING = 1.5, 1.5  # m RMS; m/s
_FACTOR, _ALLOWANCE = 1.5, 1.0  # learning's error may be this many times plain MPC's, plus this many cm


class Survival(NamedTuple):
    loss: str  # how the flight was lost, if it was
    error_cm: float  # RMS, of the plant's true position, whatever the controller believes
    commands_were_sound: bool


class Comparison(NamedTuple):
    seed: int
    fault: str
    plain_survived: bool
    learning_survived: bool
    plain_cm: float
    learning_cm: float
    commands_were_sound: bool
    output: str
    thrust_to_weight: float
    plain_loss: str
    learning_loss: str


class Summary(NamedTuple):
    fault: str
    flights: int
    lost_plain: int
    lost_learning: int
    plain_cm: float
    learning_cm: float


def fly_case(seed: int, residual: str) -> Survival:
    case = random_case(seed)
    loop = SabotagedLoop(case.settings.model_copy(update={"residual": residual}), case.fault, case.onset)
    loss, error = _fly(loop, max(case.over + _RECOVERY, _STEADY_BY))
    return Survival(loss, 100 * error, loop.commands_were_sound)


def _fly(loop: SabotagedLoop, scored_from: float) -> tuple[str, float]:
    plant, mission = loop.plant, loop.controller.mission
    loop.run(TAKEOFF)
    mission.takeoff()
    clear_height = plant.state[2] + 0.3
    while plant.state[2] < clear_height and plant.time < scored_from:
        loop.run(0.1)
    if plant.state[2] < clear_height:
        return "never took off", math.inf
    plant.touched_floor = False
    while plant.time < scored_from and not plant.touched_floor:
        loop.run(min(1.0, scored_from - plant.time + loop.period))
    error = math.inf if plant.touched_floor else loop.run(_SCORED).rms()
    if plant.touched_floor or not mission.in_flight:
        return "came down", math.inf
    if error > _LOST_ERROR:
        return "strayed", error
    mission.land("the flight is over")
    for _ in range(2 * _LANDED_WITHIN):
        if not (mission.is_off and plant.touched_floor):
            loop.run(0.5)
    has_landed = mission.mode is Mode.STOPPED and plant.touched_floor and plant.impact < _HARD_LANDING
    return "" if has_landed else "landed badly", error


def compare(seed: int) -> Comparison:
    case, plain, learning = random_case(seed), fly_case(seed, "none"), fly_case(seed, "mlp")
    sound = plain.commands_were_sound and learning.commands_were_sound
    outcomes = not plain.loss, not learning.loss, plain.error_cm, learning.error_cm, sound
    return Comparison(
        seed, case.fault, *outcomes, case.settings.output, case.thrust_to_weight, plain.loss, learning.loss
    )


def _summary(fault: str, rows: list[Comparison]) -> Summary:
    lost = sum(not row.plain_survived for row in rows), sum(not row.learning_survived for row in rows)
    medians = np.median([(row.plain_cm, row.learning_cm) for row in rows], axis=0).tolist()
    return Summary(fault, len(rows), *lost, *medians)


def _tell(what: str, seeds: list[int]) -> None:
    print(f"{what}: {len(seeds)}{f' (seeds {seeds})' if seeds else ''}")


def run(out: Path, quick: bool) -> None:
    handovers.run(out, quick)
    rows = in_parallel(compare, range(len(FAULTS)) if quick else SEEDS, "Flying faulty vehicles")
    write_table(out / "faults.csv", rows)
    by_fault = [_summary(fault, [row for row in rows if row.fault == fault]) for fault in FAULTS]
    title = f"Flights lost, and median RMS error over the last {_SCORED:g} s before the landing"
    print_table(title, [*by_fault, _summary("all", rows)])
    survived = [row for row in rows if row.plain_survived]
    _tell("Lost with learning, though plain MPC survived", [row.seed for row in survived if not row.learning_survived])
    further = [row.seed for row in survived if math.inf > row.learning_cm > _FACTOR * row.plain_cm + _ALLOWANCE]
    _tell(f"Further off than {_FACTOR:g} times plain MPC's error plus {_ALLOWANCE:g} cm", further)
    _tell("With a command that was NaN or out of its limits", [row.seed for row in rows if not row.commands_were_sound])
