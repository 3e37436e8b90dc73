"""Unbroken stretches of flight, with the accelerations that were measured in them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfiltfilt

from hmpc_ros.arrays import Array
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.logs.flights.reader import LoggedFlight
from hmpc_ros.logs.resample import runs
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.actuators.timing import delivered_evenly
from hmpc_ros.systems.multirotor.airframe import Rotorcraft
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY
from hmpc_ros.systems.screen import may_be_resting

BAND = 5.0  # Hz. Accelerations are fitted and scored below this.
MIN_LEG = 1.0  # s
_PERIOD = 0.01  # s. Faster logs are averaged down to about this.
_MAX_LEG = 120.0  # s. Longer stretches are cut, which bounds the memory.
_PIECE = 10.0  # s
_BATTERY_WINDOW = 2.0  # s
_MAX_ACCELERATION = 150.0  # m/s². More is a crash or a jump of the estimate.


@dataclass(frozen=True)
class Leg:
    """Evenly sampled. A command holds from its row to the next."""

    period: float  # s
    time: Array  # (n,) s from the log's start
    states: Array  # (n, state size)
    commands: Array  # (n, controls), as logged
    volts: Array | None  # (n,)
    measured: Array  # (n, accelerations), by central differences
    body: Array  # (n, 6): body velocity and body rates, whatever the system
    felt: Array  # (n, 6): specific force and angular acceleration in the body frame, whatever the system

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Leg":
        return replace(self, **{name: value[rows] for name, value in vars(self).items() if np.ndim(value)})

    def delivered(self, controls: Array, delay: float, lag: float) -> Array:
        """The actuators' mean output over each interval."""
        return delivered_evenly(controls, self.period, delay, lag)

    def acting(self, controls: Array, delay: float, lag: float) -> Array:
        """Their mean output over the two intervals that each measured acceleration spans."""
        output = self.delivered(controls, delay, lag)
        return (output + np.vstack([output[:1], output[:-1]])) / 2

    def controls(self, model: Model) -> Array:
        return self.acting(model.controls_of(self.commands, self.volts), model.delay, model.lag)

    def smooth(self, values: Array, cutoff: float = BAND, order: int = 4) -> Array:
        """A zero-phase Butterworth low-pass."""
        return sosfiltfilt(_butterworth(order, min(cutoff * self.period, 0.4)), values, axis=0, padlen=len(self) // 8)

    def quick(self, values: Array) -> Array:
        """Without what is slower than 0.5 Hz, where the commands mostly answer disturbances that no log shows."""
        return values - sosfiltfilt(
            _butterworth(2, 0.5 * self.period), values, axis=0, padtype="even", padlen=len(self) - 1
        )


@lru_cache(maxsize=64)
def _butterworth(order: int, cutoff: float) -> Array:
    return butter(order, cutoff, fs=1, output="sos")


def legs_of(flight: LoggedFlight, system: Rotorcraft) -> list[Leg]:
    """What can be fitted of a flight: all but the ground, impacts, and scraps shorter than MIN_LEG."""
    factor = max(round(_PERIOD / flight.period), 1)
    period, legs = factor * flight.period, []
    for segment in flight.segments:
        # Each of the states that are averaged is followed by its own run of commands.
        ahead = uniform_filter1d(segment.commands, factor, axis=0, origin=-(factor // 2), mode="nearest")
        parts = segment.time, segment.states, ahead, segment.voltage
        time, bodies, commands, volts = (None if part is None else _averaged(part, factor) for part in parts)
        assert time is not None and bodies is not None and commands is not None
        if len(time) * period < MIN_LEG:
            continue
        whole = _leg(system, period, time, bodies, commands, None if volts is None else _charge(volts, period))
        usable = ~may_be_resting(system, whole.states) & (np.abs(whole.felt[:, :3]).max(axis=1) < _MAX_ACCELERATION)
        usable[1:-1] &= usable[:-2] & usable[2:]
        usable[[0, -1]] = False
        legs += [part for rows in runs(usable) for part in cut(whole[rows], _MAX_LEG)]
    return [leg for leg in legs if len(leg) * period >= MIN_LEG]


def _averaged(values: Array, factor: int) -> Array:
    """The mean of each `factor` rows."""
    count = len(values) // factor - (factor > 1)
    return np.asarray(sum(values[offset::factor][: max(count, 0)] for offset in range(factor))) / factor


def _charge(volts: Array, period: float) -> Array:
    """The voltage's slow part. Its quick dips follow the commands, so they belong to the thrust curve's shape."""
    return uniform_filter1d(volts, round(_BATTERY_WINDOW / period) | 1, mode="nearest")


def _leg(system: Rotorcraft, period: float, time: Array, bodies: Array, commands: Array, volts: Array | None) -> Leg:
    bodies[:, ATTITUDE] /= np.linalg.norm(bodies[:, ATTITUDE], axis=1, keepdims=True)
    to_world, velocity, rates = rotation_of(bodies[:, ATTITUDE]), bodies[:, BODY_VELOCITY], bodies[:, BODY_RATES]
    # Differenced in the world frame, where a gyro that disagrees with the attitude does no harm.
    world_acceleration = np.gradient(to_world.apply(velocity), period, axis=0)
    turning = np.gradient(rates, period, axis=0)
    force = to_world.apply(world_acceleration + np.array([0, 0, system.constants.gravity]), inverse=True)
    if isinstance(system, PlanarQuadrotor):
        states = np.array([system.airframe.from_rigid_body(body) for body in bodies])
        measured = np.gradient(states[:, system.velocity_part], period, axis=0)
    else:
        linear = to_world.apply(world_acceleration, inverse=True) - np.cross(rates, velocity)
        states, measured = bodies, np.hstack([linear, turning])
    return Leg(period, time, states, commands, volts, measured, bodies[:, 7:], np.hstack([force, turning]))


def duration(legs: Sequence[Leg]) -> float:
    return sum(len(leg) * leg.period for leg in legs)


def cut(leg: Leg, longest: float) -> list[Leg]:
    edges = np.linspace(0, len(leg), math.ceil(duration([leg]) / longest) + 1).round().astype(int)
    return [leg[start:end] for start, end in pairwise(edges)]


def between(legs: Sequence[Leg], start: float, end: float) -> list[Leg]:
    """The part of a flight from one share of its duration to another."""
    total, kept, before = sum(map(len, legs)), [], 0
    for leg in legs:
        kept.append(leg[max(round(start * total) - before, 0) : max(round(end * total) - before, 0)])
        before += len(leg)
    return [leg for leg in kept if duration([leg]) >= MIN_LEG]


def liveliest(legs: Sequence[Leg], seconds: float) -> list[Leg]:
    """About so many seconds of flight: all of it, or else the pieces that turn the hardest."""
    if duration(legs) <= seconds:
        return list(legs)
    pieces = [piece for leg in legs for piece in cut(leg, _PIECE)]
    pieces.sort(key=lambda piece: -np.quantile(np.abs(piece.smooth(piece.felt[:, 3:])), 0.9))
    return pieces[: np.searchsorted(np.cumsum([duration([piece]) for piece in pieces]), seconds) + 1]
