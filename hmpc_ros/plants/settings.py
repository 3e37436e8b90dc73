"""How rough the simulated plant is."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import field_validator, model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.plants.estimator import EstimatorSettings
from hmpc_ros.schema import Section, Vector3, setting
from hmpc_ros.systems.base import System

_TABLE_SIZE, _TABLE_TOP = 1.0, 0.15  # m; the top is thick enough to stop a fall within one step


class Event(Section):
    """Something that happens to the plant in flight. Each factor multiplies what was there before."""

    at: float = setting(..., "When.", "s", ge=0)
    mass: float = setting(1.0, "Factor on the mass, as when a payload is picked up or dropped.", gt=0)
    actuator: int = setting(1, "Which rotor, or other actuator, counting from 1.", ge=1)
    strength: float = setting(1.0, "Factor on that actuator's output.", ge=0)
    wind: Vector3 | None = setting(None, "The new mean wind.", "m/s")
    ignored: float = setting(0.0, "Our commands are ignored for this long, and a pilot flies the vehicle.", "s", ge=0)
    held: float = setting(0.0, "A hand holds it for this long, while the motors run.", "s", ge=0)
    moved: Vector3 = setting((0.0, 0.0, 0.0), "How far the pilot or the hand moves it meanwhile.", "m")


class Jet(Section):
    """A steady column of air, as from a fan or under another vehicle. It adds to the wind."""

    at: Vector3 = setting(..., "A point on its axis; the middle, if it has a length.", "m")
    velocity: Vector3 = setting(..., "Of the air on its axis, which lies along this.", "m/s")
    width: float = setting(0.3, "Standard deviation of its Gaussian profile.", "m", ge=0.01, le=1000)
    length: float | None = setting(None, "Beyond its ends, it fades as it does across. null is endless.", "m", ge=0)

    @field_validator("velocity")
    @classmethod
    def _check_speed(cls, velocity: Vector3) -> Vector3:
        if not 0 < math.hypot(*velocity) <= 100:
            raise ValueError("a jet's speed must be above 0 and at most 100 m/s")
        return velocity


class LoadSettings(Section):
    mass: float = setting(0.0, "Of a load on a cable under a multirotor's centre. 0 is none.", "kg", ge=0, le=1000)
    length: float = setting(0.5, "Of its cable, which can go slack.", "m", ge=0.05, le=100)
    drag: float = setting(0.003, "Its quadratic drag. The default is a 10 cm ball's.", "N s²/m²", ge=0)

    @model_validator(mode="after")
    def _check_drag(self) -> "LoadSettings":
        if 0 < self.mass < self.drag:  # it would stop within an integration step
            raise ValueError("so light a load would fall at under 3 m/s. Raise its mass, or lower its drag")
        return self


class NoiseSettings(Section):
    position: float = setting(0.0, "Standard deviation of the measured position.", "m", ge=0)
    attitude: float = setting(0.0, "The same for angles.", "rad", ge=0)
    velocity: float = setting(0.0, "The same for the velocity.", "m/s", ge=0)
    rates: float = setting(0.0, "The same for angular rates.", "rad/s", ge=0)


class SimSettings(Section):
    start: Vector3 = setting((0.0, 0.0, 0.0), "Where the plant starts, at rest.", "m")
    start_state: tuple[float, ...] | None = setting(None, "The whole first state, in place of start.")
    floor: float | None = setting(None, "Height of the ground, or null for none. Quadrotors only.", "m")
    slope: float = setting(0.0, "The ground rises along x by this angle, from floor at x = 0.", "deg", ge=-30, le=30)
    table: float = setting(0.0, "Height of a table under the start, 1 m square, above the ground.", "m", ge=0)
    sends_engaged: bool = setting(False, "Say on the engaged topic whether commands are obeyed.")
    audience: int = setting(
        0, "Send no state until this many nodes listen, or for 10 s, so that all see the start.", ge=0
    )
    integrator: Literal["rk4", "euler"] = setting("rk4", "euler is the semi-implicit one.")
    substep: float = setting(0.005, "Longest integration step.", "s", ge=1e-4, le=1)
    timeout: float = setting(0.6, "Without a command for this long, the actuators switch off.", "s", gt=0)
    lag: float = setting(0.0, "The actuators' time constant.", "s", ge=0, le=1)
    braking_lag: float | None = setting(None, "The same while they slow down. null is the lag.", "s", ge=0, le=1)
    delay: float = setting(0.0, "Time for a command to reach the actuators.", "s", ge=0, le=1)
    jitter: float = setting(0.0, "Each command is later by up to this much more.", "s", ge=0, le=1)
    noise: NoiseSettings = NoiseSettings()
    estimator: EstimatorSettings = EstimatorSettings()
    state_loss: float = setting(0.0, "Share of the states that are lost.", ge=0, lt=1)
    command_loss: float = setting(0.0, "Share of the commands that are lost.", ge=0, lt=1)
    wind: Vector3 = setting((0.0, 0.0, 0.0), "Mean wind. It acts through the plant's drag.", "m/s")
    gusts: float = setting(0.0, "Standard deviation of level gusts. Upward ones are half as strong.", "m/s", ge=0)
    jets: tuple[Jet, ...] = setting(
        (), "Columns of air, such as [{at: [1, 0, 1], velocity: [0, 7, 0], width: 0.3}]. They act as the wind does."
    )
    battery_sag: float = setting(0.0, "Share of the actuators' strength that is lost in the end.", ge=0, lt=1)
    battery_time: float = setting(60.0, "Time constant of that loss.", "s", gt=0)
    ground_effect: float = setting(0.0, "Share of extra thrust on the floor. It halves at 0.2 m.", ge=0, le=1)
    rotor_aerodynamics: float = setting(
        0.0, "Strength of a multirotor's inflow, translational lift, rotor drag and flapping. 1 is typical.", ge=0, le=2
    )
    rotor_radius: float | None = setting(
        None, "For those. null is 0.4 of the distance between neighbouring rotors.", "m", ge=0.005, le=5
    )
    load: LoadSettings = LoadSettings()
    events: tuple[Event, ...] = setting(
        (), "A list such as [{at: 10, mass: 1.3}, {at: 15, actuator: 2, strength: 0.7}, {at: 20, wind: [3, 0, 0]}]."
    )

    def first_state(self, system: System) -> Array:
        """A start that is not above the ground stands on it."""
        if self.start_state is not None:
            return np.array(self.start_state)
        if system.airframe and self.start[2] <= (ground := self.ground_at(self.start)):
            return system.airframe.from_rigid_body(self.standing((*self.start[:2], ground), 0.0))
        return system.rest_state(self.start)

    def ground_at(self, position: Sequence[float] | Array) -> float:
        """The height of what is under `position`. A table has no sides, so a vehicle can fly beneath it."""
        if self.floor is None:
            return -math.inf
        ground = self.floor + math.tan(math.radians(self.slope)) * position[0]
        if self.table and max(abs(position[0] - self.start[0]), abs(position[1] - self.start[1])) < _TABLE_SIZE / 2:
            is_start = tuple(position) == self.start
            return ground + self.table * (is_start or position[2] > ground + self.table - _TABLE_TOP)
        return ground

    def standing(self, position: Sequence[float] | Array, heading: float, overturned: bool = False) -> Array:
        """A rigid body at rest on the ground, on its feet or on its back."""
        cos, sin = math.cos(heading / 2), math.sin(heading / 2)
        pitch = (math.pi * overturned - math.radians(self.slope)) / 2
        attitude = math.cos(pitch) * cos, math.sin(pitch) * sin, math.sin(pitch) * cos, math.cos(pitch) * sin
        return np.array([*position, *attitude, 0, 0, 0, 0, 0, 0])
