"""The planar quadrotor: two rotors on a bar. Its (x, y) plane is the world's (x, z)."""

import math
from collections.abc import Sequence
from typing import Any

import casadi as ca
import numpy as np
from pydantic import model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.goals import CostSettings, Errors, Setpoint, smooth_norm
from hmpc_ros.systems.multirotor.rotorcraft import Rotorcraft
from hmpc_ros.systems.terms import Term, along


class PlanarConstants(Section):
    mass: float = setting(1.0, "Mass.", "kg", gt=0)
    inertia: float = setting(0.018, "Moment of inertia.", "kg m²", gt=0)
    length: float = setting(0.3, "Distance between the rotors.", "m", gt=0)
    command_min: float = setting(0.0, "Lowest rotor force.", "N")
    command_max: float = setting(14.0, "Highest rotor force.", "N")
    rotor_strength: tuple[float, float] = setting((1.0, 1.0), "A factor on each rotor's force.")
    centre_of_mass: float = setting(0.0, "Its offset toward the second rotor.", "m")
    drag: float = setting(0.0, "Quadratic drag.", "N s²/m²", ge=0)
    gravity: float = setting(9.81, "Gravity.", "m/s²", gt=0)

    @model_validator(mode="after")
    def _check_limits(self) -> "PlanarConstants":
        if self.command_min >= self.command_max:
            raise ValueError("command_min must be below command_max")
        return self


class PlanarQuadrotor(Rotorcraft):
    """State: (x, y, θ) and their rates. Thrust points along (−sin θ, cos θ)."""

    name = "planar"
    coordinates = ("x", "y", "theta")
    velocities = ("vx", "vy", "omega")
    controls = ("rotor1", "rotor2")
    angles = ("theta",)
    timing_axes = (2,)
    Constants: Any = PlanarConstants

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [self.constants.command_min] * 2, [self.constants.command_max] * 2

    def position(self, state: ca.SX) -> ca.SX:
        return ca.vertcat(state[0], 0, state[1])

    def acceleration(self, state: ca.SX, control: ca.SX) -> ca.SX:
        return self.acceleration_in_wind(state, control, ca.SX.zeros(3))

    def acceleration_in_wind(self, state: ca.SX, control: ca.SX, wind: ca.SX) -> ca.SX:
        constants = self.constants
        airspeed = state[3:5] - ca.vertcat(wind[0], wind[2])
        drag = constants.drag / constants.mass * smooth_norm(airspeed) * airspeed
        return self._driven(state, control) - ca.vertcat(drag[0], drag[1] + constants.gravity, 0)

    def _driven(self, state: ca.SX, control: ca.SX) -> ca.SX:
        forces = ca.DM(self.constants.rotor_strength) * control
        lift = ca.sum1(forces) / self.constants.mass
        torque = ca.dot(ca.DM(self.rotor_hubs()[:, 0]), forces)
        return ca.vertcat(-lift * ca.sin(state[2]), lift * ca.cos(state[2]), torque / self.constants.inertia)

    def errors(self, state: ca.SX, control: ca.SX, acceleration: ca.SX, goal: Setpoint, cost: CostSettings) -> Errors:
        velocity, path_acceleration = self.path_motion(state, acceleration)
        return Errors(
            of_state=ca.vertcat(
                *self._flight_errors(state, velocity, ca.cos(state[2]), goal, cost),
                math.sqrt(cost.rates) * (state[5] + self._thrust_turn_rate(goal)[1]),
            ),
            of_effort=ca.vertcat(
                math.sqrt(cost.acceleration) * (path_acceleration - goal.acceleration),
                math.sqrt(cost.angular_acceleration) * acceleration[2],
            ),
        )

    def features(self, state: ca.SX, control: ca.SX) -> dict[str, ca.SX]:
        return super().features(state, control) | {"velocity": state[3:5], "rates": state[5], "height": state[1]}

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        driven, velocity, turning = self._driven(state, control), state[3:5], self.acceleration_scale()[2]
        lift = ca.sum1(control) / self.constants.mass
        return [
            Term("control_gain", driven, 1.0, 0.002),
            Term("rotor1", self._driven(state, along(0, 2, control[0])), 0.1, 0.002),
            Term("rotor2", self._driven(state, along(1, 2, control[1])), 0.1, 0.002),
            Term("thrust", ca.vertcat(driven[:2], 0), 0.3, 0.003),
            Term("pitch_authority", along(2, 3, driven[2]), 0.25, 0.002),
            Term("pitch_from_thrust", along(2, 3, lift), 0.05 * turning, 0.002),
            Term("pitch_damping", along(2, 3, state[5]), 0.1, 0.001),
            Term("drag", ca.vertcat(smooth_norm(velocity) * velocity, 0), 0.05, 0.0005),
            Term("linear_drag_x", along(0, 3, velocity[0]), 0.15, 0.002),
            Term("linear_drag_y", along(1, 3, velocity[1]), 0.15, 0.002),
            Term("force_x", along(0, 3, 1.0), 0.7, 0.3, is_bias=True),
            Term("force_y", along(1, 3, 1.0), 0.7, 0.3, is_bias=True),
            Term("torque", along(2, 3, 1.0), 0.5 * turning, 0.15 * turning, is_bias=True),
        ]

    def acceleration_scale(self) -> Array:
        constants = self.constants
        return np.array([1.0, 1.0, constants.mass * constants.length / (4 * constants.inertia)])

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        return np.array([position[0], position[2], 0.0, 0.0, 0.0, 0.0])

    def to_rigid_body(self, state: Array) -> Array:
        x, y, theta, vx, vy, omega = state
        cos, sin = math.cos(theta), math.sin(theta)
        # θ turns from x toward z, which is the negative sense about the world's y.
        attitude = [math.cos(theta / 2), 0.0, -math.sin(theta / 2), 0.0]
        return np.array([x, 0.0, y, *attitude, cos * vx + sin * vy, 0.0, cos * vy - sin * vx, 0.0, -omega, 0.0])

    def from_rigid_body(self, body: Array) -> Array:
        theta = math.remainder(-2 * math.atan2(body[5], body[3]), math.tau)
        cos, sin, forward, upward = math.cos(theta), math.sin(theta), body[7], body[9]
        return np.array(
            [body[0], body[2], theta, cos * forward - sin * upward, sin * forward + cos * upward, -body[11]]
        )

    def rotor_hubs(self) -> Array:
        half = self.constants.length / 2
        return np.outer(np.array([-half, half]) - self.constants.centre_of_mass, [1.0, 0.0, 0.0])

    def world_force(self, state: Array, acceleration: Array) -> Array:
        return self.constants.mass * np.array([acceleration[0], 0.0, acceleration[1]])

    def gusty_constants(self) -> dict[str, Any]:
        constants = self.constants
        return self.scaled_constants(1.3) | {
            "centre_of_mass": constants.centre_of_mass + 0.025 * constants.length,
            "rotor_strength": (constants.rotor_strength[0], 0.85 * constants.rotor_strength[1]),
            "drag": constants.drag + constants.mass / 3.5**2,
        }
