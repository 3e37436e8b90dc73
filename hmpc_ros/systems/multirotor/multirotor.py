"""The multirotor: a rigid body driven by four to twelve rotor commands."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import Motion, System
from hmpc_ros.systems.goals import smooth_norm
from hmpc_ros.systems.multirotor.airframe import Airframe, Rotorcraft
from hmpc_ros.systems.multirotor.constants import MultirotorConstants
from hmpc_ros.systems.multirotor.terms import multirotor_terms
from hmpc_ros.systems.rotations import heading_of, quaternion_rate, rotated, rotation_matrix
from hmpc_ros.systems.terms import Term

ATTITUDE, BODY_VELOCITY, BODY_RATES = slice(3, 7), slice(7, 10), slice(10, 13)


class FreeBody(Airframe):
    """The airframe of a system whose state is a rigid body's already."""

    turning_axes = (0, 1, 2)

    def to_rigid_body(self, state: Array) -> Array:
        return state

    def from_rigid_body(self, body: Array) -> Array:
        return body

    def world_force(self, state: Array, acceleration: Array) -> Array:
        return self.mass * rotated(state[ATTITUDE], acceleration[:3])


class Multirotor(Rotorcraft):
    """State: world position, quaternion (w, x, y, z) from body to world, body velocity, body rates."""

    name = "multirotor"
    coordinates = ("x", "y", "z", "qw", "qx", "qy", "qz")
    velocities = ("vx", "vy", "vz", "wx", "wy", "wz")
    Constants: Any = MultirotorConstants

    def __init__(self, **constants: Any) -> None:
        super().__init__(**constants)
        if not hasattr(self, "controls"):
            self.controls = tuple(f"rotor{rotor + 1}" for rotor in range(len(self.constants.rotor_spins)))

    @cached_property
    def airframe(self) -> Airframe:
        return FreeBody(self.constants.mass, self.constants.gravity, self.constants.hubs())

    def control_limits(self) -> tuple[Sequence[float], Sequence[float]]:
        count = len(self.constants.rotor_spins)
        return [self.constants.command_min] * count, [self.constants.command_max] * count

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
            "thrust": self.control_effect(control)[2],
        }

    def terms(self, state: ca.SX, control: ca.SX) -> list[Term]:
        return multirotor_terms(self, state, control)

    def acceleration_scale(self) -> Array:
        # A force error at one rotor turns a small vehicle much faster than it moves it.
        mixer, constants = self.constants.mixer(), self.constants
        per_rotor = np.abs(np.linalg.solve(constants.inertia, mixer[1:])).max(axis=1)
        roll_and_pitch = per_rotor[:2].mean() / (4 * mixer[0].mean() / constants.mass)
        return np.array([1.0, 1.0, 1.0, roll_and_pitch, roll_and_pitch, roll_and_pitch / 3])

    def rest_state(self, position: Sequence[float] | Array) -> Array:
        return np.concatenate([position, [1.0], np.zeros(9)])

    def aligned(self, state: Array, previous: Array) -> Array:
        if state[ATTITUDE].dot(previous[ATTITUDE]) >= 0:
            return state
        return np.concatenate([state[:3], -state[ATTITUDE], state[self.velocity_part]])

    def heading(self, state: Array) -> float:
        return heading_of(*state[ATTITUDE].tolist())

    def locate(self, states: Array) -> Array:
        return states[..., :3]


def with_rotors(system: System) -> Multirotor | None:
    """`system`, if its controls are a multirotor's rotors."""
    is_one = isinstance(system, Multirotor) and not system.actuator_model.has_rate_loop
    return cast(Multirotor, system) if is_one and len(system.controls) == len(system.constants.rotor_spins) else None
