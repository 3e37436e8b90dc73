"""What the planar and the 3D quadrotor share."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.systems.base import System
from hmpc_ros.systems.goals import CostSettings, Setpoint, excess, smooth_norm
from hmpc_ros.systems.rotations import rotated


class Rotorcraft(System):
    """A flying body, whose state travels as a pose and a twist."""

    defaults: ClassVar[Mapping[str, Any]] = {"sim.floor": 0.0, "sim.start": (0.0, 0.0, 1.0), "goal": (2.0, 2.0, 2.0)}

    @abstractmethod
    def to_rigid_body(self, state: Array) -> Array:
        """World position, quaternion (w, x, y, z), body velocity and body rates: (13,)."""

    @abstractmethod
    def from_rigid_body(self, body: Array) -> Array:
        """The inverse of `to_rigid_body`."""

    @abstractmethod
    def rotor_hubs(self) -> Array:
        """(rotors, 3) m, body frame."""

    @abstractmethod
    def world_force(self, state: Array, acceleration: Array) -> Array:
        """The force that adds `acceleration` to the system's: (3,) N, world frame."""

    def resting(self, states: Array) -> Array:
        # Near z = 0 and still. A vehicle that hovers there is taken to rest too, which costs it at most 2 cm.
        near_ground = np.abs(self.locate(states)[:, 2]) < 0.02
        return near_ground & (np.abs(states[:, self.velocity_part]).max(axis=1) < 0.1)

    def outline(self, state: Array) -> Array:
        body = self.to_rigid_body(state)
        hubs = rotated(body[3:7], self.rotor_hubs())
        return body[:3] + np.stack([np.zeros_like(hubs), hubs], axis=1)

    def _flight_errors(
        self, state: ca.SX, velocity: ca.SX, up: ca.SX, goal: Setpoint, cost: CostSettings
    ) -> list[ca.SX]:
        """Tracking errors and soft limits. `up` is the cosine of the tilt."""
        position = self.position(state)
        # The floor gives way to a lower reference, or the vehicle could never land.
        floor = ca.fmin(cost.min_height, goal.position[2] - 0.05)
        # Past the limit, the chord between the two up-vectors keeps a useful slope until the vehicle is upside down.
        chord, max_chord = ca.sqrt(2.0001 - 2 * up), 2 * math.sin(math.radians(cost.max_tilt) / 2)
        return [
            math.sqrt(cost.position) * (position - goal.position),
            math.sqrt(cost.velocity) * (velocity - goal.velocity),
            math.sqrt(cost.limit / 10) * excess(smooth_norm(velocity), cost.max_speed),
            math.sqrt(cost.limit) * excess(chord, max_chord),
            math.sqrt(cost.limit) * excess(floor, position[2]),
        ]

    def _thrust_turn_rate(self, goal: Setpoint) -> ca.SX:
        """How fast the thrust axis must turn to follow the reference: (3,) rad/s, world frame."""
        thrust = goal.acceleration + ca.DM([0, 0, self.constants.gravity])
        return ca.cross(thrust, goal.jerk) / ca.fmax(ca.sumsqr(thrust), 10.0)
