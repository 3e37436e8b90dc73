"""A racer near its limits, which learns its air, its delay and its lag from nothing."""

import warnings
from typing import Any

import numpy as np

from hmpc_ros.benchmarks.flights import in_parallel
from hmpc_ros.benchmarks.vehicles import sensor_noise
from hmpc_ros.control.easing import eased
from hmpc_ros.control.patterns import RACE_PACE, RACE_RAMP, race_track
from hmpc_ros.control.references import Trajectory, Waypoints
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import fly

SEEDS = range(5000, 5005)
_START = (0.0, 0.0, 10.0)
RACER: dict[str, Any] = {
    "nominal": {
        "mass": 0.75,
        "inertia": [2.5e-3, 2.1e-3, 4.3e-3],
        "arm": 0.125,
        "layout": "x",
        "torque_constant": 0.022,
        "command_max": 8.28,
    },
    "cost": {"max_speed": 40, "max_tilt": 180},
    "mismatch": "none",
    "sim": {"start": _START, "delay": 0.01, "lag": 0.03, "noise": sensor_noise(1)},
}
DRAG = {"drag": 0.01, "linear_drag": [0.26, 0.28, 0.42]}  # the linear part stands for the rotors' aerodynamics
_ROTORS = {"actual.drag": DRAG["drag"], "sim.rotor_aerodynamics": 1}
_EIGHT = {"reference": "figure8", "pattern": {"speed": 19, "size": 12}, "duration": 32}  # 3.4 g
_TRACK = {"duration": 16}
# Each has its settings, and the time from which its error counts. Without a reference, it flies `inverted_track`.
SCENARIOS: dict[str, tuple[dict[str, Any], float]] = {
    "19 m/s at 3.4 g, with rotor aerodynamics": (_EIGHT | _ROTORS, 20.0),
    "inverted 20 m/s track": (_TRACK | {"actual": DRAG}, 10.0),
    "inverted 20 m/s track, 1.25 times the mass": (_TRACK | {"actual": DRAG, "mismatch": "slight"}, 10.0),
    "inverted 20 m/s track, gusty": (_TRACK | {"actual": DRAG, "mismatch": "gusty"}, 10.0),
    "inverted 20 m/s track, with rotor aerodynamics": (_TRACK | _ROTORS, 10.0),
}


def inverted_track(speed: float = 20.0, size: float = 18.0, duration: float = 19.0) -> Trajectory:
    """The race track, which tilts a vehicle without drag to 110°. With the racer's drag, a crest takes no thrust."""
    times, step = np.arange(0, duration, 0.02), 1e-3
    before, now, after = (
        size * race_track(speed / (RACE_PACE * size) * eased(times + shift, RACE_RAMP)[0]) for shift in (-step, 0, step)
    )
    velocities, accelerations = (after - before) / (2 * step), (after - 2 * now + before) / step**2
    return Trajectory(Waypoints(times, now + _START, velocities, accelerations))


def error_of(task: tuple[str, int]) -> float:
    """cm RMS, of a scenario with a seed."""
    name, seed = task
    values, after = SCENARIOS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a half-learned model may doubt that the thrust suffices
        flight = fly(make_settings(RACER | values, seed=seed), None if "reference" in values else inverted_track())
    return 100 * flight.rms(after)


def rows(quick: bool) -> list[tuple[str, str, float]]:
    seeds = SEEDS[: 1 if quick else None]
    errors = in_parallel(error_of, [(name, seed) for name in SCENARIOS for seed in seeds], "Agile flight")
    return [
        (name, f"{figure} RMS error (cm)", float(of(each)))
        for name, each in zip(SCENARIOS, np.reshape(errors, (len(SCENARIOS), -1)), strict=True)
        for figure, of in (("median", np.median), ("worst", np.max))
    ]
