"""Handovers that nothing announces, and take-offs, with delay, lag and noise that the controller is not told of."""

from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import ClosedLoop, Flight

ROUGH = {
    "sim.delay": 0.02,
    "sim.lag": 0.03,
    "sim.noise": {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02},
}
HANDOVERS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {  # settings, and the event
    "at 3 m, after 1 s": ({"sim.start": [0, 0, 3]}, {"at": 0, "ignored": 1}),
    "in a hover, after 10 s": ({"reference": "hold"}, {"at": 2, "ignored": 10}),
    "in a figure-eight, after 2 s": ({"reference": "figure8", "sim.start": [0, 0, 2]}, {"at": 5, "ignored": 2}),
    "3 m away, after 4 s": ({"reference": "hold"}, {"at": 2, "ignored": 4, "moved": [3, 1, 1]}),
    "on the ground, after 10 s": ({"sim.floor": 0.4, "sim.start": [0, 0, 0]}, {"at": 0, "ignored": 10}),
    "from a hand, after 3 s": ({"reference": "hold"}, {"at": 2, "held": 3}),
}
PLACES: dict[str, dict[str, Any]] = {"table": {"sim.table": 0.75}, "slope": {"sim.slope": 8, "sim.floor": 0.3}}
HEAVY = {"mismatch": "none", "actual.mass": 4 / 3, "actual.inertia": [0.04 / 3, 0.04 / 3, 0.08 / 3]}
_SEEDS, _OUTPUTS = (1000, 1001, 1002), ("forces", "rates")
_SETTLING, _SCORED = 5.0, 0.5  # s


class Handover(NamedTuple):
    """The largest values from the handover on, and the learner's largest error once it has had time to settle."""

    case: str
    plain_deg: float
    learning_deg: float
    plain_cm: float
    learning_cm: float
    settled_cm: float


class Takeoff(NamedTuple):
    case: str
    tilt_deg: float
    overshoot_cm: float


def tilts(flight: Flight) -> np.ndarray:
    """In degrees, of a quadrotor."""
    return np.degrees(2 * np.arcsin(np.linalg.norm(flight.states[:, 4:6], axis=1).clip(max=1)))


def hand_over(task: tuple[str, str, int]) -> Handover:
    (case, output, seed), flights = task, []
    values, event = HANDOVERS[case]
    for residual in ("none", "mlp"):
        settings = make_settings(ROUGH | values | {"sim.events": [event]}, residual=residual, output=output, seed=seed)
        loop = ClosedLoop(settings)
        loop.run(event["at"] + event.get("ignored", 0) + event.get("held", 0))
        flights.append(loop.run(_SETTLING + _SCORED))
    settled = flights[1].errors[round(_SETTLING / loop.period) :].max()
    peaks = [tilts(flight).max() for flight in flights] + [100 * flight.errors.max() for flight in flights]
    return Handover(case, *map(float, (*peaks, 100 * settled)))


def take_off(task: tuple[str, str, int]) -> Takeoff:
    place, output, seed = task
    values = ROUGH | HEAVY | PLACES[place] | {"sim.start": [0, 0, 0], "safety.wait_for_arm": True}
    settings = make_settings(values, reference="hold", output=output, seed=seed)
    loop = ClosedLoop(settings)
    top = loop.run(_SCORED).positions[0, 2] + settings.safety.takeoff_height
    loop.controller.mission.takeoff()
    flight = loop.run(_SETTLING + 1)
    return Takeoff(place, float(tilts(flight).max()), float(100 * (flight.positions[:, 2].max() - top)))


def run(out: Path, quick: bool) -> None:
    seeds, outputs = (_SEEDS[:1], _OUTPUTS[:1]) if quick else (_SEEDS, _OUTPUTS)
    trials: tuple[tuple[str, Any, Any], ...] = (("handovers", hand_over, HANDOVERS), ("takeoffs", take_off, PLACES))
    for name, fly, cases in trials:
        rows = in_parallel(fly, list(product(cases, outputs, seeds)), f"Flying {name}")
        write_table(out / f"{name}.csv", rows)
        worst = [[case, *np.max([row[1:] for row in rows if row.case == case], axis=0).tolist()] for case in cases]
        headings = [field.replace("_", "\n") for field in rows[0]._fields]
        print_table(f"The worst of {len(outputs) * len(seeds)} {name} each", worst, headings, ".1f")
