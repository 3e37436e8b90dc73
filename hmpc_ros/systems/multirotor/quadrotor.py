"""The quadrotor: a rigid body driven by four rotor commands."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import casadi as ca
import numpy as np
from pydantic import Field, field_validator, model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, Vector3, setting
from hmpc_ros.systems.base import Motion
from hmpc_ros.systems.goals import smooth_norm
from hmpc_ros.systems.multirotor.airframe import Airframe, Rotorcraft
from hmpc_ros.systems.multirotor.terms import quadrotor_terms
from hmpc_ros.systems.rotations import heading_of, quaternion_rate, rotated, rotation_matrix
from hmpc_ros.systems.terms import Term

ATTITUDE, BODY_VELOCITY, BODY_RATES = slice(3, 7), slice(7, 10), slice(10, 13)
_PerRotor = Annotated[tuple[float, ...], Field(min_length=4, max_length=4)]


class QuadrotorConstants(Section):
    mass: float = setting(1.0, "Mass.", "kg", gt=0)
    inertia: tuple[Vector3, Vector3, Vector3] = setting(
        ((0.01, 0.0, 0.0), (0.0, 0.01, 0.0), (0.0, 0.0, 0.02)), "Inertia: a 3×3 matrix, or its diagonal.", "kg m²"
    )
    arm: float = setting(0.2, "Distance from the centre to each rotor.", "m", gt=0)
    layout: Literal["plus", "x"] = setting(
        "plus", "plus: rotors at +x, +y, −x, −y. x: front right, front left, rear left, rear right."
    )
    rotor_positions: tuple[tuple[float, float], ...] | None = setting(
        None, "Each rotor's (x, y), in place of arm and layout.", "m", min_length=4, max_length=4
    )
    rotor_spins: _PerRotor = setting((1.0, -1.0, 1.0, -1.0), "The sign of each rotor's torque about the body's z.")
    force_constant: float = setting(1.0, "Thrust for a unit of command.", "N", gt=0)
    torque_constant: float = setting(0.016, "Yaw torque for a unit of command.", "N m", gt=0)
    command_min: float = setting(0.0, "Lowest command.")
    command_max: float = setting(8.0, "Highest command.")
    rotor_strength: _PerRotor = setting((1.0, 1.0, 1.0, 1.0), "A factor on each rotor's thrust and torque.")
    centre_of_mass: tuple[float, float] = setting((0.0, 0.0), "Its (x, y) among the rotors.", "m")
    drag: float = setting(0.0, "Quadratic drag.", "N s²/m²", ge=0)
    linear_drag: Vector3 = setting((0.0, 0.0, 0.0), "Linear drag along each body axis.", "N s/m")
    gravity: float = setting(9.81, "Gravity.", "m/s²", gt=0)

    @field_validator("inertia", mode="before")
    @classmethod
    def _expand_diagonal(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 3 and all(np.isscalar(entry) for entry in value):
            return [[entry if row == column else 0.0 for column in range(3)] for row, entry in enumerate(value)]
        return value

    @model_validator(mode="after")
    def _check_physics(self) -> "QuadrotorConstants":
        inertia = np.array(self.inertia)
        if not np.allclose(inertia, inertia.T) or np.linalg.eigvalsh(inertia)[0] <= 0:
            raise ValueError("inertia must be symmetric and positive definite, such as [0.01, 0.01, 0.02]")
        if self.command_min >= self.command_max:
            raise ValueError("command_min must be below command_max")
        if np.linalg.matrix_rank(np.column_stack([np.ones(4), self.hubs()[:, :2], self.rotor_spins])) < 4:
            raise ValueError("these rotors cannot steer all axes; neighbouring rotors must have opposite rotor_spins")
        return self

    def hubs(self) -> Array:
        """(4, 3) m, body frame."""
        directions = {
            "plus": np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]),
            "x": np.array([(1, -1), (1, 1), (-1, 1), (-1, -1)]) / math.sqrt(2),
        }
        flat = self.arm * directions[self.layout] if self.rotor_positions is None else np.array(self.rotor_positions)
        return np.column_stack([flat - self.centre_of_mass, np.zeros(4)])

    def mixer(self) -> Array:
        """From four commands to thrust (N) and three torques (N m)."""
        x, y, _ = self.hubs().T
        forces = self.force_constant * np.array([np.ones(4), y, -x])
        return np.vstack([forces, self.torque_constant * np.array(self.rotor_spins)]) * self.rotor_strength


class FreeBody(Airframe):
    """The airframe of a system whose state is a rigid body's already."""

    turning_axes = (0, 1, 2)

    def to_rigid_body(self, state: Array) -> Array:
        return state

    def from_rigid_body(self, body: Array) -> Array:
        return body

    def world_force(self, state: Array, acceleration: Array) -> Array:
        return self.mass * rotated(state[ATTITUDE], acceleration[:3])


class Quadrotor(Rotorcraft):
    """State: world position, quaternion (w, x, y, z) from body to world, body velocity, body rates."""

    name = "quadrotor"
    coordinates = ("x", "y", "z", "qw", "qx", "qy", "qz")
    velocities = ("vx", "vy", "vz", "wx", "wy", "wz")
    controls: tuple[str, ...] = ("rotor1", "rotor2", "rotor3", "rotor4")
    Constants: Any = QuadrotorConstants

    @cached_property
    def airframe(self) -> Airframe:
        return FreeBody(self.constants.mass, self.constants.gravity, self.constants.hubs())

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        return [self.constants.command_min] * 4, [self.constants.command_max] * 4

    def kinematics(self, state: ca.SX) -> ca.SX:
        attitude = state[ATTITUDE]
        return ca.vertcat(
            rotation_matrix(attitude) @ state[BODY_VELOCITY], quaternion_rate(attitude, state[BODY_RATES])
        )

    def acceleration(self, state: ca.SX, control: ca.SX) -> ca.SX:
        return self.acceleration_in_wind(state, control, ca.SX.zeros(3))

    def acceleration_in_wind(self, state: ca.SX, control: ca.SX, wind: ca.SX) -> ca.SX:
        constants = self.constants
        to_body = rotation_matrix(state[ATTITUDE]).T
        velocity, rates = state[BODY_VELOCITY], state[BODY_RATES]
        airspeed = velocity - to_body @ wind
        drag = (constants.drag * smooth_norm(airspeed) + ca.DM(constants.linear_drag)) * airspeed
        linear = -constants.gravity * to_body[:, 2] - drag / constants.mass - ca.cross(rates, velocity)
        return self.control_effect(control) + ca.vertcat(linear, self.passive_turning(rates))

    def control_effect(self, control: ca.SX) -> ca.SX:
        """The accelerations that the control causes."""
        mixer = self.constants.mixer()
        thrust = ca.DM(mixer[:1] / self.constants.mass) @ control
        return ca.vertcat(0, 0, thrust, ca.DM(np.linalg.solve(self.constants.inertia, mixer[1:])) @ control)

    def passive_turning(self, rates: ca.SX) -> ca.SX:
        """The angular accelerations that remain without a control."""
        inertia = np.array(self.constants.inertia)
        return -ca.DM(np.linalg.inv(inertia)) @ ca.cross(rates, ca.DM(inertia) @ rates)

    def normalised(self, state: ca.SX) -> ca.SX:
        return ca.vertcat(state[:3], state[ATTITUDE] / ca.norm_2(state[ATTITUDE]), state[self.velocity_part])

    def costed_motion(self, state: ca.SX, acceleration: ca.SX) -> Motion:
        to_world, velocity, rates = rotation_matrix(state[ATTITUDE]), state[BODY_VELOCITY], state[BODY_RATES]
        linear = acceleration[:3] + ca.cross(rates, velocity)
        return Motion(
            self.position(state),
            to_world @ velocity,
            linear,
            acceleration[3:],
            rates,
            to_world[2, 2],
            state[ATTITUDE],
            to_world,
            (to_world[:, 2] - ca.DM([0, 0, 1])) / 2,
            (to_world[:, 0] * rates[1] - to_world[:, 1] * rates[0]) / 2,
            to_world[:, 2],
        )

    def features(self, state: ca.SX, control: ca.SX) -> dict[str, ca.SX]:
        to_world = rotation_matrix(state[ATTITUDE])
        return super().features(state, control) | {
            # The world's x and y as the body sees them: a level wind is linear in these.
            "attitude": ca.vec(to_world[:2, :].T),
            "velocity": state[BODY_VELOCITY],
            "rates": state[BODY_RATES],
            "height": state[2],
        }

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        return quadrotor_terms(self, state, control)

    def acceleration_scale(self) -> Array:
        # A force error at one rotor turns a small vehicle much faster than it moves it.
        mixer, constants = self.constants.mixer(), self.constants
        per_rotor = np.abs(np.linalg.solve(constants.inertia, mixer[1:])).max(axis=1)
        roll_and_pitch = per_rotor[:2].mean() / (mixer[0].sum() / constants.mass)
        return np.array([1.0, 1.0, 1.0, roll_and_pitch, roll_and_pitch, roll_and_pitch / 3])

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        return np.concatenate([position, [1.0], np.zeros(9)])

    def aligned(self, state: Array, previous: Array) -> Array:
        if state[ATTITUDE] @ previous[ATTITUDE] >= 0:
            return state
        return np.concatenate([state[:3], -state[ATTITUDE], state[self.velocity_part]])

    def heading(self, state: Array) -> float:
        return heading_of(*state[ATTITUDE])

    def locate(self, states: Array) -> Array:
        return states[..., :3]
