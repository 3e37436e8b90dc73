"""The planar quadrotor: two rotors on a bar. Its (x, y) plane is the world's (x, z)."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
from pydantic import model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, setting
from hmpc_ros.systems.base import Motion
from hmpc_ros.systems.goals import smooth_norm
from hmpc_ros.systems.multirotor.airframe import Airframe, Rotorcraft
from hmpc_ros.systems.multirotor.terms import planar_terms
from hmpc_ros.systems.terms import Term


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


class PlanarBody(Airframe):
    turning_axes = (1,)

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

    def world_force(self, state: Array, acceleration: Array) -> Array:
        return self.mass * np.array([acceleration[0], 0.0, acceleration[1]])


class PlanarQuadrotor(Rotorcraft):
    """State: (x, y, θ) and their rates. Thrust points along (−sin θ, cos θ)."""

    name = "planar"
    coordinates = ("x", "y", "theta")
    velocities = ("vx", "vy", "omega")
    controls = ("rotor1", "rotor2")
    angles = ("theta",)
    Constants: Any = PlanarConstants

    @cached_property
    def airframe(self) -> Airframe:
        constants = self.constants
        offsets = np.array([-constants.length / 2, constants.length / 2]) - constants.centre_of_mass
        return PlanarBody(constants.mass, constants.gravity, np.outer(offsets, [1.0, 0.0, 0.0]))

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
        return self.control_effect(state, control) - ca.vertcat(drag[0], drag[1] + constants.gravity, 0)

    def control_effect(self, state: ca.SX, control: ca.SX) -> ca.SX:
        forces = ca.DM(self.constants.rotor_strength) * control
        lift = ca.sum1(forces) / self.constants.mass
        torque = ca.dot(ca.DM(self.airframe.hubs[:, 0]), forces)
        return ca.vertcat(-lift * ca.sin(state[2]), lift * ca.cos(state[2]), torque / self.constants.inertia)

    def costed_motion(self, state: ca.SX, acceleration: ca.SX) -> Motion:
        # θ turns from x toward z, which is the negative sense about y.
        motion = super().costed_motion(state, acceleration)
        up, across = ca.cos(state[2]), ca.sin(state[2])
        lean, rate = ca.vertcat(across, up - 1) / 2, ca.vertcat(up, -across) * state[5] / 2
        return motion._replace(
            turning=acceleration[2],
            rates=-state[5],
            up=up,
            lean=lean,
            lean_rate=rate,
            thrust_axis=ca.vertcat(-across, 0, up),
        )

    def features(self, state: ca.SX, control: ca.SX) -> dict[str, ca.SX]:
        return super().features(state, control) | {"velocity": state[3:5], "rates": state[5], "height": state[1]}

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        return planar_terms(self, state, control)

    def acceleration_scale(self) -> Array:
        constants = self.constants
        return np.array([1.0, 1.0, constants.mass * constants.length / (4 * constants.inertia)])

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        return np.array([position[0], position[2], 0.0, 0.0, 0.0, 0.0])
