"""Fly RotorPy through a figure-eight in wind: with learning, with tuned rivals, and with its geometric controller.

    python examples/rotorpy/compare.py --vehicle crazyflie --scenario jet --seeds 3 mass:=0.025

It runs in one process, with the objects that the nodes run. Any name:=value changes a setting. Of the simulator's,
RotorPy obeys sim.delay, sim.lag, sim.noise, sim.wind, sim.gusts and sim.jets.
"""

import argparse
import math
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rotorpy.controllers.quadrotor_control import SE3Control
from scipy.spatial.transform import Rotation
from vehicle import GUSTS, PERIOD, START, VEHICLES, WIND, Vehicle, parameters_of

from hmpc_ros import (
    HmpcError,
    Pattern,
    Quadrotor,
    Settings,
    Trajectory,
    compare_controllers,
    make_settings,
    parse_assignments,
)

NOISE = {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02}  # m, rad, m/s and rad/s
_LEAST_LAG = 0.03  # s. Motors that are quicker are slowed to this.
_JET = {"at": (-1.0, 0.0, START[2]), "velocity": (0.0, 7.0, 0.0), "width": 0.3}
# Settings, and the first and the last lap that are scored. A jet needs a plant with drag, though ours is not flown.
SCENARIOS = {
    "gusts": ({"pattern.speed": 3.0, "sim.wind": WIND, "sim.gusts": GUSTS}, (3, 4)),
    "jet": ({"pattern.speed": 2.5, "sim.jets": [_JET], "actual.drag": 0.1}, (6, 6)),
}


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


def roughness(parameters: dict[str, Any]) -> dict[str, Any]:
    noise = {f"sim.noise.{name}": deviation for name, deviation in NOISE.items()}
    return {"sim.delay": 0.01, "sim.lag": max(parameters["tau_m"], _LEAST_LAG), **noise}


class RotorPyPlant:
    """Stands in for the simulator of a `ClosedLoop`."""

    def __init__(self, parameters: dict[str, Any], settings: Settings) -> None:
        sim, self.system = settings.sim, Quadrotor()
        if sim.lag <= 0 or not math.isclose(late := round(sim.delay / PERIOD), sim.delay / PERIOD):
            raise HmpcError(f"RotorPy needs a sim.lag above 0, and a sim.delay of whole periods of {PERIOD} s.")
        self._vehicle = Vehicle(parameters | {"tau_m": sim.lag}, settings.output, settings.seed, sim.wind, sim.gusts)
        self._jets, self._random = sim.jets, np.random.default_rng(settings.seed)
        noise = sim.noise
        self._noise = np.repeat([noise.position, noise.attitude / 2, noise.velocity, noise.rates], [3, 4, 3, 3])
        self._on_the_way = deque([self._vehicle.hover] * (late + 1), maxlen=late + 1)
        self.touched_floor = False
        self._read()

    def measure(self) -> np.ndarray:
        state = self.state + self._noise * self._random.standard_normal(len(self.state))
        state[3:7] /= np.linalg.norm(state[3:7])
        return state

    def step(self, command: np.ndarray | None, period: float) -> None:
        self._on_the_way.append(self._on_the_way[-1] if command is None else command)
        self._vehicle.advance(self._on_the_way[0], sum(map(self._jet_wind, self._jets)))
        self._read()

    def _jet_wind(self, jet: Any) -> np.ndarray:
        offset, axis = self.state[:3] - jet.at, np.array(jet.velocity) / math.hypot(*jet.velocity)
        reach = math.inf if jet.length is None else jet.length / 2
        distance = np.linalg.norm(offset - np.clip(offset @ axis, -reach, reach) * axis)
        return np.array(jet.velocity) * math.exp(-((distance / jet.width) ** 2) / 2)

    def _read(self) -> None:
        vehicle, truth = self._vehicle, self._vehicle.truth
        self.time, self.touched_floor = vehicle.time, self.touched_floor or truth["x"][2] <= 0
        self.state = np.concatenate([truth["x"], np.roll(truth["q"], 1), vehicle.body_velocity(), truth["w"]])


def figure_eight(settings: Settings, duration: float) -> Trajectory:
    pattern = Pattern("figure8", settings.pattern, Quadrotor(), np.array(START), start=0.0)
    return Trajectory(pattern.waypoints(0.0, duration + 5))


def geometric_command(
    controller: SE3Control, time: float, state: np.ndarray, setpoint: np.ndarray, yaw: float = 0, yaw_rate: float = 0
) -> np.ndarray:
    """The rotors' forces. `setpoint` begins with a position, a velocity and an acceleration."""
    position, attitude, velocity, rates = np.split(state, [3, 7, 10])
    attitude = np.roll(attitude, -1)
    seen = {"x": position, "q": attitude, "v": Rotation.from_quat(attitude).apply(velocity), "w": rates}
    flat = {"x": setpoint[:3], "x_dot": setpoint[3:6], "x_ddot": setpoint[6:9], "yaw": yaw, "yaw_dot": yaw_rate}
    return controller.update(time, seen, flat)["cmd_motor_thrusts"]


def fly_geometric(parameters: dict[str, Any], settings: Settings, window: tuple[float, float]) -> float:
    """The RMS error in cm, with RotorPy's gains and the true constants. It commands the rotors, as often as the MPC."""
    controller, errors = SE3Control(parameters), []
    plant = RotorPyPlant(parameters, settings.model_copy(update={"output": "forces"}))
    for setpoint in figure_eight(settings, window[1]).at(np.arange(round(window[1] / PERIOD)) * PERIOD):
        if plant.touched_floor:
            return math.inf
        errors.append(math.dist(plant.state[:3], setpoint[:3]))
        plant.step(geometric_command(controller, plant.time, plant.measure(), setpoint), PERIOD)
    return 100 * math.sqrt(np.mean(np.square(errors[round(window[0] / PERIOD) :])))


def compare(parameters: dict[str, Any], values: dict[str, Any], laps: tuple[int, int], seeds: range) -> Table:
    settings = make_settings(values)
    pattern = settings.pattern
    lap, begun = math.tau * math.sqrt(2) * pattern.size / pattern.speed, pattern.wait + 1.5  # s; it starts from rest
    window = begun + (laps[0] - 1) * lap, begun + laps[1] * lap
    path, make_plant = figure_eight(settings, window[1]), partial(RotorPyPlant, parameters)
    table = Table("controller", "RMS error in cm", "activity", "bandwidth in rad/s")
    for row in compare_controllers(values, path, {"laps": window}, seeds, make_plant):
        bandwidth = "" if math.isnan(row.bandwidth_rad_s) else f"{row.bandwidth_rad_s:.0f}"
        table.add_row(row.controller, f"{row.error_cm:.2f}", f"{row.activity:.3g}", bandwidth)
    errors = [fly_geometric(parameters, make_settings(values, seed=seed), window) for seed in seeds]
    table.add_row("RotorPy's geometric", f"{np.median(errors):.2f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vehicle", choices=VEHICLES, default=VEHICLES[0])
    parser.add_argument("--scenario", choices=SCENARIOS, default="gusts")
    parser.add_argument("--output", choices=("forces", "rates"), default="forces", help="INDI needs forces")
    parser.add_argument("--seeds", type=int, choices=range(1, 101), default=3, metavar="N", help="flights in a median")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    parser.add_argument("--rate-gain", type=float, help="1/s, for RotorPy's rate loop; the default is the vehicle's")
    parser.add_argument("settings", nargs="*", metavar="name:=value")
    arguments = parser.parse_args()
    parameters = parameters_of(arguments.vehicle) | ({"k_w": arguments.rate_gain} if arguments.rate_gain else {})
    values, laps = SCENARIOS[arguments.scenario]
    values = data_sheet(parameters, arguments.output) | roughness(parameters) | values
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    try:
        Console().print(compare(parameters, values | parse_assignments(arguments.settings), laps, seeds))
    except HmpcError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
