"""What every flying body has, whatever coordinates its system uses."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.hubs import stacked
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import rotated


class Airframe(ABC):
    """A rigid body with rotors, whose state travels as a pose and a twist."""

    turning_axes: tuple[int, ...]  # of the body: 0 for roll, 1 for pitch, 2 for yaw

    def __init__(self, mass: float, gravity: float, hubs: Array) -> None:
        self.mass, self.gravity = mass, gravity
        self.hubs = hubs  # (rotors, 3) m, body frame

    @property
    def reach(self) -> float:
        """m from the centre of mass to a rotor, on average."""
        return float(np.linalg.norm(self.hubs, axis=1).mean())

    @cached_property
    def drawn_hubs(self) -> Array:
        return stacked(self.hubs)

    @abstractmethod
    def to_rigid_body(self, state: Array) -> Array:
        """World position, quaternion (w, x, y, z), body velocity and body rates: (13,)."""

    @abstractmethod
    def from_rigid_body(self, body: Array) -> Array:
        """The inverse of `to_rigid_body`."""

    @abstractmethod
    def world_force(self, state: Array, acceleration: Array) -> Array:
        """The force that adds `acceleration` to the system's: (3,) N, world frame."""

    def outline(self, state: Array) -> Array:
        body = self.to_rigid_body(state)
        hubs = rotated(body[3:7], self.drawn_hubs)
        return body[:3] + np.stack([np.zeros_like(hubs), hubs], axis=1)


class Rotorcraft(System):
    """A system that has an airframe."""

    defaults: ClassVar[Mapping[str, Any]] = {"sim.floor": 0.0, "sim.start": (0.0, 0.0, 1.0), "goal": (2.0, 2.0, 2.0)}

    @cached_property
    @abstractmethod
    def airframe(self) -> Airframe: ...

    # For a subclass that was written against release 0.1, where these were the system's own.

    def rotor_hubs(self) -> Array:
        return self.airframe.hubs

    def to_rigid_body(self, state: Array) -> Array:
        return self.airframe.to_rigid_body(state)

    def from_rigid_body(self, body: Array) -> Array:
        return self.airframe.from_rigid_body(body)

    def world_force(self, state: Array, acceleration: Array) -> Array:
        return self.airframe.world_force(state, acceleration)
