"""Unbroken stretches of flight, with the accelerations that were measured in them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, lfilter, sosfiltfilt

from hmpc_ros.arrays import Array
from hmpc_ros.learning.fitting.crash import before_crash
from hmpc_ros.learning.fitting.ground import may_be_resting, supported
from hmpc_ros.learning.fitting.sampling import force_band, response_band
from hmpc_ros.logs.flights.attitude import rotation_of
from hmpc_ros.logs.flights.reader import LoggedFlight
from hmpc_ros.logs.resample import runs
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.actuators.timing import delivered_around, mean_decay
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.airframe import Rotorcraft
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY
from hmpc_ros.systems.rotations import uprightness

BAND = 5.0  # Hz. Accelerations are fitted and scored below this.
MIN_SEGMENT = 1.0  # s
_SLOW = 0.5  # Hz. Below this, the commands mostly answer disturbances that no log shows.
_MAX_CUTOFF = 0.4  # cycles a sample, which keeps a slow log's filter under the Nyquist frequency
SETTLING = 0.2  # s at a segment's start, in which unknown earlier commands still act
_PERIOD = 0.01  # s. Faster logs are averaged down to about this.
_MAX_SEGMENT = 120.0  # s. Longer stretches are cut, which bounds the memory.
_LIVELIEST = 90.0  # s of flight from which the constants are found
_PIECE, _LIVELY = 10.0, 0.9  # s, and the quantile of its angular accelerations that a piece is ranked by
_BATTERY_WINDOW = 2.0  # s
_MAX_ACCELERATION = 150.0  # m/s². More is a crash or a jump of the estimate.


@dataclass(frozen=True)
class FitSegment:
    """Evenly sampled. A command holds from its row to the next."""

    period: float  # s
    time: Array  # (n,) s from the log's start
    commands: Array  # (n, controls), as logged
    volts: Array | None  # (n,)
    states: Array  # (n, state size)
    measured: Array  # (n, accelerations), by central differences
    hovering: Array  # (n, accelerations), had the thrust equalled the weight and nothing else acted
    # These are in the body frame, whatever the system.
    twist: Array  # (n, 6): velocity and rates
    specific_force: Array  # (n, 3) m/s²
    turning: Array  # (n, 3) rad/s²
    _: KW_ONLY
    # Hz below which the log shows the answer to a command: in turning, and in force. 0 if it does not at all.
    response_band: float = math.inf
    force_band: float = math.inf

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "FitSegment":
        return replace(self, **{name: value[rows] for name, value in vars(self).items() if np.ndim(value)})

    def acting(self, controls: Array, delay: float, lag: float) -> Array:
        """What the actuators delivered during each measured acceleration."""
        return delivered_around(controls, self.period, delay, lag)

    def fed_back(self, values: Array, lag: float) -> Array:
        """A measured signal after the lag. It runs straight from row to row, and has no delay."""
        if not lag:
            return values
        share = mean_decay(self.period / lag)
        kept = math.exp(-self.period / lag)
        return values[0] + lfilter([1 - share, share - kept], [1, -kept], values - values[0], axis=0)

    def effective(self, model: Model, delivered: Array) -> Array:
        """The controls that would do the same with no lag. Behind a rate loop, it is the loop's error that lags."""
        if not model.system.actuator_model.has_rate_loop:
            return delivered
        feedback = self.states @ model.system.actuator_model.feedback
        return delivered + feedback - self.fed_back(feedback, model.lag)

    def controls(self, model: Model) -> Array:
        return self.effective(model, self.acting(model.controls_of(self.commands, self.volts), model.delay, model.lag))

    def smooth(self, values: Array, cutoff: float | None = None) -> Array:
        """A zero-phase Butterworth low-pass: at BAND, or as far as the log shows every acceleration."""
        cutoff = cutoff or min(BAND, self.force_band, self.response_band or BAND)
        sections = _butterworth(4, min(cutoff * self.period, _MAX_CUTOFF))
        return sosfiltfilt(sections, values, axis=0, padlen=len(self) // 8)

    def quick(self, values: Array) -> Array:
        """Without their slow part."""
        slow = sosfiltfilt(_butterworth(2, _SLOW * self.period), values, axis=0, padtype="even", padlen=len(self) - 1)
        return values - slow

    def settled(self, values: Array) -> Array:
        return values[round(SETTLING / self.period) :]


@lru_cache(maxsize=64)
def _butterworth(order: int, cutoff: float) -> Array:
    return butter(order, cutoff, fs=1, output="sos")


def angular_axes(system: System) -> Array:
    """Which of a rotorcraft's accelerations are angular: the last ones."""
    assert system.airframe
    return np.arange(len(system.velocities))[::-1] < len(system.airframe.turning_axes)


def segments_of(flight: LoggedFlight, system: Rotorcraft, notes: list[str] | None = None) -> list[FitSegment]:
    """What can be fitted of a flight: all but the ground, crashes, impacts, and scraps under MIN_SEGMENT.

    `notes` is told when it crashed.
    """
    factor = max(round(_PERIOD / flight.period), 1)
    period, wholes, crashes = factor * flight.period, [], []
    for logged in flight.segments:
        # Each of the states that are averaged is followed by its own run of commands.
        ahead = uniform_filter1d(logged.commands, factor, axis=0, origin=-(factor // 2), mode="nearest")
        parts = logged.time, logged.states, ahead, logged.voltage
        time, bodies, commands, volts = (None if part is None else _averaged(part, factor) for part in parts)
        assert time is not None and bodies is not None and commands is not None
        if len(time) * period < MIN_SEGMENT:
            continue
        whole = segment_of(system, period, time, bodies, commands, volts)
        upright, speed = uprightness(*bodies[:, ATTITUDE].T[1:3]), np.linalg.norm(bodies[:, BODY_VELOCITY], axis=1)
        load = np.linalg.norm(whole.specific_force, axis=1) / system.constants.gravity
        if rows := before_crash(upright, speed, load, _effort(flight, commands), period):
            wholes.append(replace(whole[:rows], response_band=response_band(flight), force_band=force_band(flight)))
        if rows < len(time):
            crashes.append(f"from {time[rows]:.0f} s to {time[-1]:.0f} s")
    if crashes and notes is not None:
        notes.append(
            f"Left out a crash, {' and '.join(crashes)}: it turns over, lies on its side or falls under thrust."
        )
    if not wholes:
        return []
    segments, efforts = [], [_effort(flight, whole.commands) for whole in wholes]
    lifts = [whole.specific_force[:, 2] - system.constants.gravity for whole in wholes]
    on_ground = supported([whole.twist[:, :3] for whole in wholes], lifts, efforts, period)
    for whole, grounded in zip(wholes, on_ground, strict=True):
        impacts = np.abs(whole.specific_force).max(axis=1) >= _MAX_ACCELERATION
        usable = ~may_be_resting(system, whole.states) & ~grounded & ~impacts
        usable[1:-1] &= usable[:-2] & usable[2:]
        usable[[0, -1]] = False
        segments += [part for run in runs(usable) for part in cut(whole[run], _MAX_SEGMENT)]
    return [segment for segment in segments if len(segment) * period >= MIN_SEGMENT]


def segment_of(
    system: Rotorcraft, period: float, time: Array, bodies: Array, commands: Array, volts: Array | None
) -> FitSegment:
    level = None if volts is None else _battery_level(volts, period)
    return FitSegment(period, time, commands, level, *_motion(system, period, bodies))


def _battery_level(volts: Array, period: float) -> Array:
    """The mean over the recent past. Quick dips follow the commands, so they belong to the thrust curve's shape."""
    ends, sums = np.arange(len(volts)) + 1, np.append(0.0, np.cumsum(volts))
    starts = np.maximum(ends - math.ceil(_BATTERY_WINDOW / period - 1e-6), 0)
    return (sums[ends] - sums[starts]) / (ends - starts)


def _effort(flight: LoggedFlight, commands: Array) -> Array:
    if flight.sends_rates:
        return commands[:, 0]
    return np.abs(commands - (flight.command_range or (0.0,))[0]).sum(axis=1)


def _averaged(values: Array, factor: int) -> Array:
    """The mean of each `factor` rows."""
    count = len(values) // factor - (factor > 1)
    return np.asarray(sum(values[offset::factor][: max(count, 0)] for offset in range(factor))) / factor


def _motion(system: Rotorcraft, period: float, bodies: Array) -> tuple[Array, ...]:
    """A segment's fields from `states` on."""
    bodies[:, ATTITUDE] /= np.linalg.norm(bodies[:, ATTITUDE], axis=1, keepdims=True)
    to_world, velocity, rates = rotation_of(bodies[:, ATTITUDE]), bodies[:, BODY_VELOCITY], bodies[:, BODY_RATES]
    # Differenced in the world frame, where a gyro that disagrees with the attitude does no harm.
    world_acceleration = np.gradient(to_world.apply(velocity), period, axis=0)
    turning = np.gradient(rates, period, axis=0)
    up = np.array([0, 0, system.constants.gravity])
    force = to_world.apply(world_acceleration + up, inverse=True)
    if system.state_size == bodies.shape[1]:  # its state is a rigid body's, with the velocities in the body frame
        linear = to_world.apply(world_acceleration, inverse=True) - np.cross(rates, velocity)
        states, measured = bodies, np.hstack([linear, turning])
        hovering = np.hstack([linear - force + up, 0 * turning])
    else:  # it keeps to a plane, with its velocities in the world frame
        states = np.array([system.airframe.from_rigid_body(body) for body in bodies])
        measured, tilt = np.gradient(states[:, system.velocity_part], period, axis=0), states[:, 2]
        hovering = system.constants.gravity * np.column_stack([-np.sin(tilt), np.cos(tilt) - 1, 0 * tilt])
    return states, measured, hovering, np.hstack([velocity, rates]), force, turning


def settled(segments: Sequence[FitSegment], parts: Iterable[Array]) -> Array:
    """A part for each segment, joined."""
    return np.vstack([*map(FitSegment.settled, segments, parts)])


def duration(segments: Sequence[FitSegment]) -> float:
    return sum(len(segment) * segment.period for segment in segments)


def cut(segment: FitSegment, longest: float) -> list[FitSegment]:
    edges = np.linspace(0, len(segment), math.ceil(duration([segment]) / longest) + 1).round().astype(int)
    return [segment[start:end] for start, end in pairwise(edges)]


def between(segments: Sequence[FitSegment], start: float, end: float) -> list[FitSegment]:
    """The part of a flight from one share of its duration to another."""
    total, kept, before = sum(map(len, segments)), [], 0
    for segment in segments:
        kept.append(segment[max(round(start * total) - before, 0) : max(round(end * total) - before, 0)])
        before += len(segment)
    return [segment for segment in kept if duration([segment]) >= MIN_SEGMENT]


def liveliest(segments: Sequence[FitSegment], seconds: float = _LIVELIEST) -> list[FitSegment]:
    """About so many seconds of flight: all of it, or else the pieces that turn the hardest."""
    if duration(segments) <= seconds:
        return list(segments)
    pieces = [piece for segment in segments for piece in cut(segment, _PIECE)]
    pieces.sort(key=lambda piece: -np.quantile(np.abs(piece.smooth(piece.turning)), _LIVELY))
    return pieces[: np.searchsorted(np.cumsum([duration([piece]) for piece in pieces]), seconds) + 1]
