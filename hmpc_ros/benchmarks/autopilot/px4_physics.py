"""SIH's quadrotor again, with the wind and the thrust curve that SIH lacks, behind PX4's port for outside simulators.

It gives the inertial sensors and the truth. PX4 makes its GPS, barometer and compass from that truth, as with SIH.
Run it as `python -m ... PORT WIND EXPONENT SPEED`.
"""

import itertools
import math
import sys
import time

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.autopilot.link.packets import Packets, mavlink
from hmpc_ros.autopilot.link.ports import open_port
from hmpc_ros.benchmarks.autopilot.px4 import STEP, Px4
from hmpc_ros.benchmarks.autopilot.simulator import LOOPBACK
from hmpc_ros.systems.rotations import product, rotated

# SIH's defaults.
_MASS, _INERTIA = 1.0, np.array([0.025, 0.025, 0.03])  # kg, kg m²
_FULL_THRUST, _MOTOR_LAG = 5.0, 0.05  # N of one rotor, s
_ARMS = np.array([[-0.2, 0.2, 0.2, -0.2], [0.2, -0.2, 0.2, -0.2], [0.02, 0.02, -0.02, -0.02]])  # N m for each N
_DRAG, _DAMPING = 1.0, 0.025  # N s/m, N m s
_NOISE, _QUIET = np.array([0.5, 1.7, 1.4, 0.14, 0.07, 0.03]), np.repeat([0.1, 0.01], 3)  # m/s² and rad/s; motors off
_HOME = 47.397742, 8.545594, 489.4  # deg, deg, m
_GRAVITY = np.array([0.0, 0.0, 9.80665])  # m/s²

_HOVER = _MASS * _GRAVITY[2] / (4 * _FULL_THRUST)  # of the full signal
_INERTIAL = 0b111111  # the fields of HIL_SENSOR that are given
_PATIENCE = 1.0  # s for PX4 to answer a step


class Quadrotor:
    """In north-east-down and forward-right-down."""

    def __init__(self, wind: float, exponent: float) -> None:
        self.position, self.velocity, self.rates, self.specific_force = np.zeros((4, 3))
        self.attitude = np.array([1.0, 0.0, 0.0, 0.0])
        self._motors, self._air, self._exponent = np.zeros(4), np.array([-wind, 0.0, 0.0]), exponent

    def step(self, signals: Array) -> None:
        self._motors += STEP / _MOTOR_LAG * (np.clip(signals, 0, 1) - self._motors)
        thrusts = _FULL_THRUST * _HOVER * (self._motors / _HOVER) ** self._exponent
        force = rotated(self.attitude, np.array([0, 0, -thrusts.sum()])) + _DRAG * (self._air - self.velocity)
        acceleration = force / _MASS + _GRAVITY
        if self.position[2] >= 0 and acceleration[2] > 0:
            acceleration = -self.velocity / STEP
        torque = _ARMS @ thrusts - _DAMPING * self.rates - np.cross(self.rates, _INERTIA * self.rates)
        self.position += STEP * (self.velocity + STEP / 2 * acceleration)
        self.velocity += STEP * acceleration
        self.attitude = product(self.attitude, np.array([1, *self.rates * STEP / 2]))
        self.attitude /= np.linalg.norm(self.attitude)
        self.rates += STEP * torque / _INERTIA
        self.specific_force = rotated(self.attitude * [1, -1, -1, -1], acceleration - _GRAVITY)


def _truth(stamp: int, vehicle: Quadrotor) -> mavlink.MAVLink_message:
    north, east = np.degrees(vehicle.position[:2] / Px4.earth_radius)
    place = 1e7 * (_HOME[0] + north), 1e7 * (_HOME[1] + east / math.cos(math.radians(_HOME[0])))
    integers = map(round, (*place, 1000 * (_HOME[2] - vehicle.position[2]), *100 * vehicle.velocity, *[0] * 5))
    return mavlink.MAVLink_hil_state_quaternion_message(stamp, vehicle.attitude, *vehicle.rates, *integers)


def serve(port_number: int, vehicle: Quadrotor, speed: float) -> None:
    """In lock-step, from PX4's first answer on."""
    port, encoder = open_port(f"tcpin:{LOOPBACK}:{port_number}"), mavlink.MAVLink(None)
    packets, random = Packets({mavlink.MAVLINK_MSG_ID_HIL_ACTUATOR_CONTROLS}), np.random.default_rng(0)
    signals, has_answered = np.zeros(4), False
    while not port.receive(STEP):
        pass
    due = time.monotonic()
    for step in itertools.count(1):
        vehicle.step(signals)
        stamp, noise = round(step * STEP * 1e6), _NOISE if signals.any() else _QUIET
        inertial = np.concatenate([vehicle.specific_force, vehicle.rates]) + random.normal(0, noise)
        sensors = mavlink.MAVLink_hil_sensor_message(stamp, *inertial, *[0.0] * 7, _INERTIAL)
        port.send(_truth(stamp, vehicle).pack(encoder) + sensors.pack(encoder), None)
        for data, _ in port.receive(_PATIENCE if has_answered else STEP):
            for message in packets.read(data, is_whole=False):
                signals, has_answered = np.array(message.controls[:4]), True
        due = max(due + STEP / speed, time.monotonic())
        time.sleep(max(due - time.monotonic(), 0))


if __name__ == "__main__":
    port_number, wind, exponent, speed = map(float, sys.argv[1:])
    serve(int(port_number), Quadrotor(wind, exponent), speed)
