"""The simulated state estimator, between the plant's sensors and `state`."""

import math
from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.plants.tones import Tones
from hmpc_ros.schema import Section, Vector3, setting
from hmpc_ros.sensing.frames import FrameShift
from hmpc_ros.systems.base import System
from hmpc_ros.systems.rotations import inverse, rotated

_WANDER_BAND = 0.03, 0.3  # Hz
_BUNCH_SPACING = 1e-4  # s between the stamps of states that arrive together


class Reset(Section):
    """The estimator's frame changes. The vehicle does not move."""

    at: float = setting(..., "When.", "s", ge=0)
    shift: Vector3 = setting((0.0, 0.0, 0.0), "How far the reported position jumps.", "m")
    turn: float = setting(0.0, "How far the reported heading jumps. The frame turns about the vehicle.", "rad")
    announced: bool = setting(True, "Whether the estimator says so.")


class EstimatorSettings(Section):
    velocity_delay: float = setting(0.0, "Age of the reported velocity. Quadrotors only.", "s", ge=0, le=1)
    velocity_lag: float = setting(0.0, "Time constant of a low pass on it.", "s", ge=0, le=1)
    filter_frame: Literal["world", "body"] = setting("world", "The frame in which it is delayed and low-passed.")
    velocity_bias: Vector3 = setting((0.0, 0.0, 0.0), "An error in it, world frame, that the position lacks.", "m/s")
    wander: float = setting(
        0.0, "Deviation of a slow error in the position, which the velocity lacks.", "m", ge=0, le=10
    )
    twist_frame: Literal["body", "world", "mixed"] = setting(
        "body", "body is right. world and mixed are wiring mistakes; mixed leaves the angular rates in the body frame."
    )
    bunch: int = setting(1, "States are held, and stamped on arrival in groups of this many.", ge=1, le=50)
    resets: tuple[Reset, ...] = setting(
        (), "A list such as [{at: 5, shift: [1, 0, 0]}, {at: 9, turn: 0.5, announced: false}]. Quadrotors only."
    )


class Report(NamedTuple):
    stamp: float  # s, on the plant's clock
    state: Array
    announces_reset: bool = False  # this is the first state in a new frame, and the estimator says so


class Estimator:
    def __init__(self, system: System, settings: EstimatorSettings, seed: int = 0) -> None:
        self._settings = settings
        is_exact = settings.model_copy(update={"bunch": 1}).model_dump() == EstimatorSettings().model_dump()
        self._airframe = None if is_exact else system.airframe
        self._resets = deque(sorted(settings.resets, key=lambda reset: reset.at))
        self.frame = FrameShift(0.0, np.zeros(3))  # from the true one
        self._velocities: deque[tuple[float, Array]] = deque()  # as measured, back to `velocity_delay` ago
        self._low_pass: tuple[float, Array, Array] | None = None  # its last time, input and output
        self._wander = Tones(np.random.default_rng([seed, 5]), _WANDER_BAND, settings.wander * system.free_axes)
        self._held: list[Report] = []
        self._periods = 0

    def reports(self, time: float, measured: Array | None) -> list[Report]:
        """What is published at `time`. Call it once a period, with None for a measurement that was lost."""
        if measured is not None:
            self._held.append(self._estimate(time, measured))
        self._periods += 1
        if self._periods % self._settings.bunch:
            return []
        held, self._held = self._held, []
        return [report._replace(stamp=time + n * _BUNCH_SPACING) for n, report in enumerate(held, 1 - len(held))]

    def true_position(self, position: Array) -> Array:
        """Where a point of the estimator's present frame physically is."""
        return self.frame.inverse().moved(position) if self._settings.resets else position

    def in_frame(self, state: Array) -> Array:
        """A true state, in the estimator's present frame."""
        if self._airframe is None or not self._settings.resets:
            return state
        position, attitude, twist = np.split(self._airframe.to_rigid_body(state), [3, 7])
        return self._airframe.from_rigid_body(np.r_[self.frame.moved(position), self.frame.attitude(attitude), twist])

    def _estimate(self, time: float, measured: Array) -> Report:
        if self._airframe is None:
            return Report(time, measured)
        settings = self._settings
        position, attitude, velocity, rates = np.split(self._airframe.to_rigid_body(measured), [3, 7, 10])
        to_body = inverse(attitude)
        if settings.filter_frame == "world":
            velocity = rotated(to_body, self._filtered(time, self._delayed(time, rotated(attitude, velocity))))
        else:
            velocity = self._filtered(time, self._delayed(time, velocity))
        velocity = velocity + rotated(to_body, np.array(settings.velocity_bias))
        if settings.wander:
            position = position + self._wander.at(time) - self._wander.at(0.0)
        announced = self._reset(time, position)
        position, attitude = self.frame.moved(position), self.frame.attitude(attitude)
        if settings.twist_frame != "body":
            velocity = rotated(attitude, velocity)
        if settings.twist_frame == "world":
            rates = rotated(attitude, rates)
        body = np.concatenate([position, attitude, velocity, rates])
        return Report(time, self._airframe.from_rigid_body(body), announced)

    def _reset(self, time: float, position: Array) -> bool:
        """Apply the resets that are due, and return whether one is announced."""
        announced = False
        while self._resets and self._resets[0].at <= time + 1e-9:
            reset, here = self._resets.popleft(), self.frame.moved(position)
            self.frame = self.frame.then(FrameShift.taking(here, here + reset.shift, reset.turn))
            announced |= reset.announced
        return announced

    def _delayed(self, time: float, velocity: Array) -> Array:
        past, then = self._velocities, time - self._settings.velocity_delay
        past.append((time, velocity))
        while len(past) > 1 and past[1][0] <= then:
            past.popleft()
        if past[0][0] >= then:
            return past[0][1]
        (start, first), (end, last) = past[0], past[1]
        return first + (last - first) * (then - start) / (end - start)

    def _filtered(self, time: float, velocity: Array) -> Array:
        """Exact for a velocity that changes linearly between measurements, so the lag is the same at any rate."""
        lag, output = self._settings.velocity_lag, velocity
        if lag and self._low_pass and time > self._low_pass[0]:
            then, before, output = self._low_pass
            behind = lag * (velocity - before) / (time - then)
            output = velocity - behind + (output - before + behind) * math.exp((then - time) / lag)
        self._low_pass = time, velocity, output
        return output
