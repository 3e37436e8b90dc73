"""A rotor dies in flight, unannounced. The settings are the defaults, with a delay, a lag and noise."""

from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH
from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import ClosedLoop

SEEDS = range(5000, 5005)
SETTLED, WATCHED = 4.0, 10.0  # s after the death, between which the vehicle counts as holding its path
_LANDING = 15.0  # s that it is given
SCENARIOS: dict[str, dict[str, Any]] = {
    "quadrotor in a hover": {"reference": "hold", "sim.start": (0.0, 0.0, 3.0)},
    "hexarotor at 3 m/s": {"system": "multirotor", "reference": "figure8", "pattern.speed": 3.0},
}


class Aftermath(NamedTuple):
    fall: float  # m below the reference, at the most
    worst: float  # m from it
    settled: float  # the same, from SETTLED on
    spin: float  # rad/s, at the end
    impact: float  # m/s, of the landing that follows. It is infinite if the vehicle overturns, or does not land.


def flown(task: tuple[str, int]) -> Aftermath:
    """The seed also chooses the rotor, and the moment: within the eleventh second, and between two states."""
    scenario, seed = task
    values = ROUGH | SCENARIOS[scenario] | {"seed": seed}
    rotors, death = 6 if "system" in values else 4, round(np.random.default_rng(seed).uniform(10, 11), 3)
    loop = ClosedLoop(
        make_settings(values | {"sim.events": [{"at": death, "actuator": seed % rotors + 1, "strength": 0}]})
    )
    loop.warn = lambda said: None
    loop.run(death)
    flight, mission = loop.run(WATCHED), loop.controller.mission
    mission.land("the flight is over")
    while not mission.is_off and loop.plant.time < death + WATCHED + _LANDING:
        loop.run(0.5)
    return Aftermath(
        float((flight.setpoints - flight.positions)[:, 2].max()),
        float(flight.errors.max()),
        float(flight.errors[flight.times >= death + SETTLED].max()),
        abs(float(flight.states[-1, -1])),
        loop.plant.impact if mission.reason == "landed" else np.inf,
    )


def rows(quick: bool) -> Iterator[tuple[str, str, float]]:
    figures = "fall (cm)", "largest error (cm)", f"largest after {SETTLED:g} s (cm)", "spin (rad/s)", "touchdown (m/s)"
    for scenario in SCENARIOS:
        flights = in_parallel(flown, [(scenario, seed) for seed in (range(1) if quick else SEEDS)], scenario)
        for figure, unit, values in zip(figures, (100, 100, 100, 1, 1), zip(*flights, strict=True), strict=True):
            yield f"dead rotor: {scenario}", figure, unit * median(values)
