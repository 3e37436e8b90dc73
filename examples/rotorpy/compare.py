"""Fly RotorPy through the 3 m/s figure-eight in wind, with each residual and with RotorPy's geometric controller.

    python examples/rotorpy/compare.py --vehicle crazyflie --seeds 3 mass:=0.025

It runs in one process, with the objects that the nodes run. Any name:=value changes a setting of the controller.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rotorpy.controllers.quadrotor_control import SE3Control
from vehicle import PERIOD, START, VEHICLES, Vehicle, parameters_of

from hmpc_ros import (
    ClosedLoop,
    HmpcError,
    Pattern,
    Quadrotor,
    Settings,
    System,
    Trajectory,
    make_settings,
    parse_assignments,
)

DURATION, SCORED_AFTER = 30.0, 20.0  # s
RESIDUALS = ("none", "bias", "mlp")
_LOST = 3.0  # m from the reference


def data_sheet(parameters: dict[str, Any], output: str) -> dict[str, Any]:
    """The settings that a vehicle's maker could state: nothing of its aerodynamics or its motors' lag."""
    settings = {
        "mass": parameters["mass"],
        "inertia": [parameters[name] for name in ("Ixx", "Iyy", "Izz")],
        "rotor_positions": [hub[:2].tolist() for hub in parameters["rotor_pos"].values()],
        "rotor_spins": parameters["rotor_directions"].tolist(),
        "torque_constant": parameters["k_m"] / parameters["k_eta"],
        "command_max": parameters["k_eta"] * parameters["rotor_speed_max"] ** 2,
    }
    if output == "rates":
        settings["rate_response"] = [1 / parameters.get("k_w", 1.0)] * 3  # RotorPy's default gain is 1
    return settings | {"output": output, "sim.start": START}


class RotorPyPlant:
    """Stands in for the simulator of a `ClosedLoop`."""

    def __init__(self, vehicle: Vehicle, system: System) -> None:
        self._vehicle, self.system = vehicle, system
        self._command = system.rest_control()
        self._read()

    def measure(self) -> np.ndarray:
        return self.state

    def step(self, command: np.ndarray | None, period: float) -> None:
        self._command = self._command if command is None else command
        self._vehicle.advance(self._command)
        self._read()

    def _read(self) -> None:
        vehicle, truth = self._vehicle, self._vehicle.truth
        self.time = vehicle.time
        self.state = np.concatenate([truth["x"], np.roll(truth["q"], 1), vehicle.body_velocity(), truth["w"]])


def figure_eight(settings: Settings) -> Trajectory:
    pattern = Pattern("figure8", settings.pattern, Quadrotor(), np.array(START), start=0.0)
    return Trajectory(pattern.waypoints(0.0, DURATION + 5))


def tracking_error(
    vehicle: Vehicle, path: Trajectory, step: Callable[[np.ndarray], None], duration: float, after: float
) -> float:
    """The RMS distance from `path` in m, once `after` seconds have passed. A lost flight's is infinite."""
    errors = []
    for setpoint in path.at(np.arange(round(duration / PERIOD)) * PERIOD):
        errors.append(np.linalg.norm(vehicle.truth["x"] - setpoint[:3]))
        if errors[-1] > _LOST or vehicle.truth["x"][2] <= 0:
            return np.inf
        step(setpoint)
    return float(np.sqrt(np.mean(np.square(errors[round(after / PERIOD) :]))))


def fly_mpc(
    parameters: dict[str, Any], settings: Settings, duration: float = DURATION, after: float = SCORED_AFTER
) -> float:
    loop, vehicle = ClosedLoop(settings), Vehicle(parameters, settings.output, settings.seed)
    loop.plant = RotorPyPlant(vehicle, loop.controller.system)
    loop.controller.supervisor.follow(path := figure_eight(settings))
    return tracking_error(vehicle, path, lambda _: loop.step(), duration, after)


def fly_geometric(
    parameters: dict[str, Any], settings: Settings, duration: float = DURATION, after: float = SCORED_AFTER
) -> float:
    """With RotorPy's gains and the true constants. It commands the rotors, at the same rate as the MPC."""
    controller, vehicle = SE3Control(parameters), Vehicle(parameters, "forces", settings.seed)

    def step(setpoint: np.ndarray) -> None:
        flat = {"x": setpoint[:3], "x_dot": setpoint[3:6], "x_ddot": setpoint[6:9], "yaw": 0.0, "yaw_dot": 0.0}
        vehicle.advance(controller.update(vehicle.time, vehicle.truth, flat)["cmd_motor_thrusts"])

    return tracking_error(vehicle, figure_eight(settings), step, duration, after)


def cell(errors: list[float]) -> str:
    low, middle, high = (f"{100 * f(errors):.1f}".replace("inf", "lost") for f in (np.min, np.median, np.max))
    return middle if len(errors) == 1 else f"{middle} ({low} to {high})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vehicle", choices=VEHICLES, default=VEHICLES[0])
    parser.add_argument("--output", choices=("forces", "rates"), help="only this one; the default is both")
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=3, metavar="N", help="flights in a cell")
    parser.add_argument("--rate-gain", type=float, help="1/s, for RotorPy's rate loop; the default is the vehicle's")
    parser.add_argument("settings", nargs="*", metavar="name:=value")
    arguments = parser.parse_args()
    parameters = parameters_of(arguments.vehicle) | ({"k_w": arguments.rate_gain} if arguments.rate_gain else {})

    def seeded(output: str, residual: str) -> list[Settings]:
        try:
            given = data_sheet(parameters, output) | parse_assignments(arguments.settings)
            return [make_settings(given, residual=residual, seed=seed) for seed in range(arguments.seeds)]
        except HmpcError as error:
            parser.error(str(error))

    table = Table("output", *RESIDUALS, "mlp / none", title=f"{arguments.vehicle}: RMS error in cm")
    for output in [arguments.output] if arguments.output else ["forces", "rates"]:
        errors = {}
        for residual in RESIDUALS:
            errors[residual] = [fly_mpc(parameters, settings) for settings in seeded(output, residual)]
            print(f"output:={output} residual:={residual}: {cell(errors[residual])}", file=sys.stderr)
        share = float(np.median(errors["mlp"])) / float(np.median(errors["none"]))
        table.add_row(output, *map(cell, errors.values()), f"{share:.0%}" if 0 < share < np.inf else "")
    geometric = [fly_geometric(parameters, settings) for settings in seeded(output, "none")]
    Console().print(table, f"RotorPy's geometric controller: {cell(geometric)}", highlight=False)


if __name__ == "__main__":
    main()
