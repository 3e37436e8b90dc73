"""Logs of a simulated quadrotor whose constants, delay and lag are known, flown by a plain PD controller."""

from functools import cache

import numpy as np
from log_samples import STATE_NAMES, write_csv

from hmpc_ros import Multirotor, make_settings
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.systems.rotations import rotated

DELAY, LAG, MAX_FORCE = 0.015, 0.03, 9.0
VEHICLE = Quadrotor(
    mass=1.6,
    inertia=[0.018, 0.024, 0.04],
    rotor_positions=(0.2 / np.sqrt(2) * np.array([[1, -1], [-1, 1], [1, 1], [-1, -1]])).tolist(),
    rotor_spins=[-1, -1, 1, 1],
    command_max=MAX_FORCE,
    linear_drag=[0.4, 0.4, 0.1],
)
BEHIND_AUTOPILOT = QuadrotorBehindAutopilot(**VEHICLE.constants.model_dump(), rate_response=[0.07, 0.1, 0.3])
HEXAROTOR, COAXIAL = (
    Multirotor(**make_settings(config=name).nominal | {"command_max": MAX_FORCE, "rotor_strength": [1] * count})
    for name, count in (("hexarotor", 6), ("octorotor-coaxial", 8))
)
RATE_GAINS = np.array([9, 9, 3])  # 1/s


@cache
def flown(seed, seconds=12.0, liveliness=1.0, rate=100, vehicle=VEHICLE):
    """Times, noisy states and commands."""
    noise = {"position": 0.001, "velocity": 0.003, "rates": 0.005}
    plant = Plant(vehicle, SimSettings(start=(0, 0, 3), delay=DELAY, lag=LAG, noise=noise), seed)
    random, constants = np.random.default_rng(seed), vehicle.constants
    frequencies, phases = random.uniform([[0.6], [3], [9]], [[1.5], [7], [22]], (3, 6)), random.uniform(0, 7, (3, 6))
    unmixer, rows = np.linalg.pinv(constants.mixer()), []
    for _ in range(round(seconds * rate)):
        state = plant.measure()
        push = liveliness * np.sin(frequencies * plant.time + phases).sum(axis=0)
        wanted = (
            2 * ([0, 0, 3] - state[:3]) - 2 * rotated(state[3:7], state[7:10]) + push[:3] * [3, 3, 1] + [0, 0, 9.81]
        )
        in_body = rotated(state[3:7] * [1, -1, -1, -1], wanted)
        tilt = np.cross([0, 0, 1], in_body / np.linalg.norm(in_body))
        turning = 30 * tilt - RATE_GAINS * state[10:] + push[3:] * [4, 4, 0.6]
        forces = (unmixer @ [constants.mass * in_body[2], *(constants.inertia @ turning)]).clip(0, MAX_FORCE)
        asked = [constants.mass * in_body[2] / (len(forces) * MAX_FORCE), *(state[10:] + turning / RATE_GAINS)]
        command = np.array(asked) if vehicle.actuator_model.has_rate_loop else forces
        rows.append([plant.time, *state, *command])
        plant.step(command, 1 / rate)
    rows = np.array(rows)
    return rows[:, 0], rows[:, 1:14], rows[:, 14:]


def volts_at(time):
    return 16.5 - 0.15 * time


def logged_commands(kind, time, forces):
    if kind == "speed":
        return 9000 * np.sqrt(forces / MAX_FORCE)  # rpm
    if kind == "normalised":
        return 1000 + 1000 * (forces / MAX_FORCE) ** (1 / 1.6) * 15 / volts_at(time)[:, None]
    return forces


def write_flight(path, seed, kind="force", **flight):
    time, states, forces = flown(seed, **flight)
    header = {"force": "rotor{} [N]", "speed": "rotor{} [rpm]", "normalised": "pwm{}"}[kind]
    commands = {header.format(i): column for i, column in enumerate(logged_commands(kind, time, forces).T, 1)}
    columns = {"t": time, **dict(zip(STATE_NAMES, states.T, strict=True)), **commands, "battery": volts_at(time)}
    return str(write_csv(path, columns))
