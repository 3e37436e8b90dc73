"""Log a minute of RotorPy under its own controller, fit a model to that, and fly the model from its first moment.

    python examples/rotorpy/fit_and_fly.py --vehicle crazyflie sim.delay:=0

The fit is told nothing of the vehicle. Both flights have wind, gusts, delay, lag and noise, and their paths differ.
Any name:=value changes the air or the sensors of both, as in compare.py.
"""

import argparse
import math
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from compare import SCENARIOS, RotorPyPlant, data_sheet, figure_eight, geometric_command, roughness
from rich.console import Console
from rich.table import Table
from rotorpy.controllers.quadrotor_control import SE3Control
from vehicle import PERIOD, START, VEHICLES, parameters_of

from hmpc_ros import ClosedLoop, HmpcError, make_settings, parse_assignments

# The command of this Python's own installation, or else that of the checkout.
_HMPC = shutil.which("hmpc", path=sysconfig.get_path("scripts")) or Path(__file__).resolve().parents[2] / "run"
_HEADER = "time [s],x,y,z,qw,qx,qy,qz,vx,vy,vz,wx,wy,wz,rotor1 [N],rotor2 [N],rotor3 [N],rotor4 [N]"
_WAVES = 4  # on each of x, y, z and the heading
_FREQUENCIES, _ACCELERATION = (0.7, 3.0), 0.9  # rad/s, and m/s² of each wave
SPANS = ((0.0, 1.0), (1.0, 2.0), (1.0, 10.0))  # s of the flight that are scored


def record(parameters: dict[str, Any], values: dict[str, Any], path: Path, seconds: float) -> None:
    """A wandering flight, as a table."""
    settings, rows = make_settings(values), []
    plant, controller = RotorPyPlant(parameters, settings), SE3Control(parameters)
    frequencies = np.random.default_rng(settings.seed).uniform(*_FREQUENCIES, (_WAVES, 4))
    sizes = _ACCELERATION * np.array([1, 1, 0.5, 0.5]) / frequencies**2
    for _ in range(round(seconds / PERIOD)):
        phases, state = frequencies * plant.time, plant.measure()
        place, speed = (sizes * (1 - np.cos(phases))).sum(0), (sizes * frequencies * np.sin(phases)).sum(0)
        push = (sizes * frequencies**2 * np.cos(phases)).sum(0)
        setpoint = np.concatenate([place[:3] + START, speed[:3], push[:3]])
        command = geometric_command(controller, plant.time, state, setpoint, place[3], speed[3])
        command = command.clip(0, settings.nominal["command_max"])
        rows.append([plant.time, *state, *command])
        plant.step(command, PERIOD)
    np.savetxt(path, rows, "%.8g", ",", header=_HEADER, comments="")


def errors_of(parameters: dict[str, Any], true: dict[str, Any], believed: dict[str, Any]) -> list[float]:
    """The RMS error in cm, in each of SPANS of a figure-eight."""
    settings = make_settings(believed)
    loop = ClosedLoop(settings, figure_eight(settings, SPANS[-1][1]))
    loop.plant = RotorPyPlant(parameters, make_settings(true))
    flight = loop.run(SPANS[-1][1])
    spans = ((flight.times >= start) & (flight.times < end) for start, end in SPANS)
    return [100 * math.sqrt(np.mean(flight.errors[span] ** 2)) for span in spans]


def trial(
    parameters: dict[str, Any], changes: dict[str, Any], seed: int, folder: Path, seconds: float = 60.0
) -> dict[str, list[float]]:
    # With slower motors than its own, RotorPy's controller swings between its limits.
    air = roughness(parameters) | SCENARIOS["gusts"][0] | {"sim.lag": parameters["tau_m"]} | changes
    sheet = data_sheet(parameters, "forces")
    record(parameters, sheet | air | {"seed": 2 * seed}, folder / "log.csv", seconds)
    fit = [_HMPC, "fit", folder / "log.csv", "--out", folder, "--overwrite", "--no-replay"]
    if status := subprocess.run(fit, stdout=subprocess.DEVNULL, check=False).returncode:
        raise SystemExit(status)
    true = sheet | air | {"seed": 2 * seed + 1}
    course = {"pattern.speed": air["pattern.speed"], "pattern.wait": 0.0, "sim.start": START}
    starts = {"the fitted model": {"model": folder}, "the data sheet": sheet}
    return {name: errors_of(parameters, true, start | course) for name, start in starts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vehicle", choices=VEHICLES, default=VEHICLES[0])
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=3, metavar="N", help="flights in a median")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    parser.add_argument("settings", nargs="*", metavar="name:=value")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with tempfile.TemporaryDirectory() as folder:
        try:
            changes = parse_assignments(arguments.settings)
            trials = [trial(parameters_of(arguments.vehicle), changes, seed, Path(folder)) for seed in seeds]
        except HmpcError as error:
            parser.error(str(error))
    table = Table("starting from", *(f"cm RMS, {start:g} to {end:g} s" for start, end in SPANS))
    for name in trials[0]:
        table.add_row(name, *(f"{error:.2f}" for error in np.median([each[name] for each in trials], axis=0)))
    Console().print(table)


if __name__ == "__main__":
    main()
