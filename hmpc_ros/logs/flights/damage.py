"""Garbage within a flight's log: values that no vehicle gives, in any unit that the rest of the log could be in."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.transform import Rotation

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.attitude import NORM_TOLERANCE
from hmpc_ros.logs.flights.columns import firmware_of, recognise
from hmpc_ros.logs.flights.firmware.base import MAX_RATE
from hmpc_ros.logs.flights.motion import FAST_IN_METRES
from hmpc_ros.logs.flights.rotors import command_meaning
from hmpc_ros.logs.headers import listing
from hmpc_ros.logs.options import LogOptions
from hmpc_ros.logs.reader import Log
from hmpc_ros.logs.resample import runs

MAX_SPEED, MAX_FORCE = 200.0, 320.0  # m/s; and m/s², which is a sensor's 32 g
# The thrust, in full throttles: ArduPilot's angle boost can ask for so much. Then the body rates.
MAX_SETPOINTS = (10.0, MAX_RATE, MAX_RATE, MAX_RATE)
_MAX_NUMBER = 1e15  # Larger ones are cut to this, so that their squares stay finite.
_MAX_COMMAND = 1e6  # in any unit, even electrical rpm
_MAX_OVER_USUAL = 20  # A racer's full thrust is 15 times its weight.
_MAX_TILT = 1000.0  # in degrees or in radians, after any flips
_JUMP = 1.0  # m or rad. A shorter step is never a jump.
_MOVING = 0.2  # m/s or rad/s
# A logged velocity may pass three times the pose's own by so much.
_SPEED_SLACK, _RATE_SLACK = 20.0, 10.0  # m/s, rad/s
_LAG = 0.1  # s, over which the pose's rate of change is taken
_MARGIN = 0.2  # s, left out on each side of damage that lasts
_SHORTEST = 1.0  # s between two jumps. A longer stretch may be a flight from another origin.


class _Vectors(NamedTuple):
    time: Array  # (n,) s
    values: Array  # (n, columns), all finite

    @property
    def size(self) -> Array:
        return np.maximum(self.values.max(axis=1), -self.values.min(axis=1))


class _Motion(NamedTuple):
    time: Array  # (n,) s
    rate: Array  # (n,) of the pose, in its unit a second
    scale: float = 1.0  # its units in a metre, at most


def without_damage(log: Log) -> Log:
    """A log whose columns are not known is left as it is."""
    with log.without_notes():
        columns = recognise(log)[1]
        found = {what: time for what, time in _damaged_times(log, columns) if len(time)}
    if not found:
        return log
    times = np.unique(np.concatenate([*found.values()]))
    cuts = np.flatnonzero(np.diff(times) > 2 * _MARGIN)
    spans = np.column_stack([times[np.append(0, cuts + 1)], times[np.append(cuts, -1)]])
    # Where damage lasts, the other columns and its first values may only look right. A lone value is one bad cell.
    cells = {name: time for what, time in found.items() for name in _columns_of(what, columns)}
    rest = log.without(spans[spans[:, 1] > spans[:, 0]] + [-_MARGIN, _MARGIN], cells)
    when = [f"from {start:.2f} to {end:.2f} s" if end > start else f"at {start:.2f} s" for start, end in spans]
    problem = f"is damaged {listing(when, 8)}, with impossible values of the {', '.join(found)}."
    if rest is None:
        raise HmpcError(f"{log.source}: {problem} Nothing else is left. Check the columns, or give another log.")
    log.note(f"The log {problem} That is left out, and the rest is used.")
    return rest


def _columns_of(what: str, columns: LogOptions) -> Sequence[str]:
    """None for an autopilot's setpoints, which are mended where they are read."""
    named = {"attitude": columns.quaternion or columns.euler, "angular velocity": columns.body_rates}
    return named[what] if what in named else getattr(columns, what, ())


def _damaged_times(log: Log, columns: LogOptions) -> Iterator[tuple[str, Array]]:
    names = [*columns.position, *columns.quaternion, *columns.euler, *columns.velocity, *columns.body_rates]
    with suppress(HmpcError):  # in one pass
        log.load([*names, *columns.accelerometer, *columns.commands])
    moving = turning = None
    if position := _vectors(log, columns.position):
        moving, wrong = _judged_position(position, is_in_metres=log.in_si or bool(log.unit(columns.position[0])))
        yield "position", position.time[wrong]
    if (len(columns.quaternion) == 4 or len(columns.euler) == 3) and (
        attitude := _vectors(log, columns.quaternion or columns.euler)
    ):
        turning, wrong = _judged_attitude(attitude, is_euler=not columns.quaternion)
        yield "attitude", attitude.time[wrong]
    if moving and (velocity := _vectors(log, columns.velocity)):
        yield "velocity", _against_pose(velocity, moving, _SPEED_SLACK, MAX_SPEED)
    if turning and (gyro := _vectors(log, columns.body_rates)):
        yield "angular velocity", _against_pose(gyro, turning, _RATE_SLACK, MAX_RATE)
    if force := _vectors(log, columns.accelerometer):
        yield "accelerometer", _beyond(force, max(MAX_FORCE, MAX_FORCE / 9.81 * float(np.median(force.size))))
    if commands := _vectors(log, columns.commands):
        yield "commands", _beyond(commands, _command_limit(log, columns, commands, moving))
    if firmware := firmware_of(log):
        with suppress(HmpcError):
            limits = zip(firmware.setpoints(), MAX_SETPOINTS, strict=False)
            yield "setpoints", np.concatenate([[], *(each.time[np.abs(each.values) > most] for each, most in limits)])


def _vectors(log: Log, names: Sequence[str]) -> _Vectors | None:
    try:
        if not names or any(log.times(name) is not log.times(names[0]) for name in names):
            return None
        values = np.column_stack([log.column(name, si=True) for name in names])
    except HmpcError:
        return None
    time = log.times(names[0])
    if not (known := np.isfinite(values).all(axis=1)).all():
        time, values = time[known], values[known]
    return _Vectors(time, values.clip(-_MAX_NUMBER, _MAX_NUMBER, out=values)) if len(time) > 10 else None


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _intervals(time: Array) -> Array:
    """s. Stamps that come in bunches do not make a step fast."""
    steps = np.diff(time)
    return steps.clip(min=np.quantile(steps, 0.9))


def _lag(time: Array) -> int:
    return int(np.clip(round(_LAG / np.quantile(np.diff(time), 0.9)), 1, len(time) // 2))


def _judged_position(position: _Vectors, is_in_metres: bool) -> tuple[_Motion, Array]:
    time, values = position
    steps, intervals, lag = np.diff(values, axis=0), _intervals(time), _lag(time)
    lengths = _lengths(steps)
    # Garbage is rough, and a flight in millimetres is fast but smooth.
    is_smooth = _lengths(np.diff(steps, axis=0)) < lengths[1:] / 2
    is_small_unit = not is_in_metres and np.mean(is_smooth & (lengths > FAST_IN_METRES * intervals)[1:]) > 0.02
    scale = 1000.0 if is_small_unit else 1.0
    wrong = _between_jumps(position, lengths > scale * np.maximum(_JUMP, MAX_SPEED * intervals))
    speed = _lengths(values[lag:] - values[:-lag]) / (time[lag:] - time[:-lag])
    kept = ~(wrong[lag:] | wrong[:-lag])
    return _Motion(((time[lag:] + time[:-lag]) / 2)[kept], speed[kept], scale), wrong


def _judged_attitude(attitude: _Vectors, is_euler: bool) -> tuple[_Motion | None, Array]:
    time, values = attitude
    if is_euler:
        wrong = np.abs(values[:, :2]).max(axis=1) > _MAX_TILT
        steps = np.abs(np.diff(values, axis=0)).max(axis=1)
        # Read as radians, degrees step by tens where the vehicle turns. They are asked for elsewhere.
        if np.mean((np.abs(values[1:, :2]).max(axis=1) > np.pi) & (steps < 20) & ~wrong[1:]) > 0.02:
            values = np.radians(values)
        values, usable = Rotation.from_euler("xyz", values).as_quat(), ~wrong
    else:
        norms = _lengths(values)
        usable = np.abs(norms - 1) < NORM_TOLERANCE
        wrong = ~usable & (norms > 0)  # zeros mark a lost attitude
        values /= np.where(usable, norms, 1)[:, None]
    if usable.sum() <= max(wrong.sum(), 10):  # the columns are no attitude
        return None, np.zeros(len(time), bool)
    if not usable.all():
        time, values = time[usable], values[usable]
    angles = 2 * np.arccos(np.abs(np.einsum("ij,ij->i", values[1:], values[:-1])).clip(max=1))
    intervals = _intervals(time)
    # A crash may turn the vehicle over between two samples, and leave it lying.
    astray = _between_jumps(_Vectors(time, values), angles > np.maximum(_JUMP, MAX_RATE * intervals), may_freeze=True)
    wrong[usable] = astray
    # Step by step, since a flip turns by more than half a turn within the lag.
    kept = ~(astray[1:] | astray[:-1])
    return _Motion(time[1:][kept], (angles / np.diff(time).clip(min=intervals / 2))[kept]), wrong


def _between_jumps(pose: _Vectors, jumps: Array, may_freeze: bool = False) -> Array:
    """The rows of each stretch between jumps that is short or frozen. One jump alone is an estimator's reset."""
    wrong = np.zeros(len(pose.time), bool)
    if jumps.any():
        for start, stop in pairwise([0, *(np.flatnonzero(jumps) + 1), len(wrong)]):
            is_frozen = stop - start < len(wrong) / 2 and (pose.values[start:stop] == pose.values[start]).all()
            wrong[start:stop] = (is_frozen and not may_freeze) or pose.time[stop - 1] - pose.time[start] < _SHORTEST
    return wrong


def _against_pose(logged: _Vectors, pose: _Motion, slack: float, most: float) -> Array:
    """Agile flight is fast in the pose too, and a wrong unit is too large by one factor throughout."""
    if len(pose.time) < 2:
        return logged.time[:0]
    own = np.interp(logged.time, pose.time, pose.rate)
    moves = own > _MOVING * pose.scale
    ratio = float(np.median(_lengths(logged.values)[moves] / own[moves])) if moves.sum() > 0.02 * len(own) else 1.0
    nearby = np.interp(logged.time, pose.time, maximum_filter1d(pose.rate, 4 * _lag(pose.time) + 1))
    return _beyond(logged, max(ratio, 1.0) * np.minimum(pose.scale * most, pose.scale * slack + 3 * nearby))


def _command_limit(log: Log, columns: LogOptions, commands: _Vectors, moving: _Motion | None) -> float:
    if log.kind == "rosbag2" and not log.options.commands:  # ours may be a small thrust beside large rates
        return _MAX_COMMAND
    size = commands.size
    weights = ((size > 0) & (size < _MAX_COMMAND)).astype(float)
    if moving and len(moving.time):  # On the ground, where most of a log may be, rotors idle far below their flight.
        weights *= np.interp(commands.time, moving.time, (moving.rate / (_MOVING * moving.scale)).clip(1e-4, 1))
    if not weights.any():
        return _MAX_COMMAND if (size < _MAX_COMMAND).any() else np.inf
    order = np.argsort(size)
    usual = float(size[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]])
    with suppress(HmpcError):
        limits = command_meaning(log, columns, columns.commands)[1]
        if limits and usual <= limits[1]:
            return 2 * limits[1]
    return min(_MAX_OVER_USUAL * usual, _MAX_COMMAND)


def _beyond(vectors: _Vectors, limit: float | Array) -> Array:
    """The times past `limit`. Values that run away, as extrapolated ones do, are followed back to where they began."""
    size = vectors.size
    wrong, is_near = size > limit, size > limit / 2
    if wrong.any():
        stops_falling = np.flatnonzero(np.append(True, size[1:] <= size[:-1]))  # going back from a row
        stops_rising = np.flatnonzero(np.append(size[1:] >= size[:-1], True))
        for rows in runs(wrong.copy()):
            if rows.start and is_near[rows.start - 1]:
                wrong[stops_falling[np.searchsorted(stops_falling, rows.start, "right") - 1] : rows.start] = True
            if rows.stop < len(size) and is_near[rows.stop]:
                wrong[rows.stop : stops_rising[np.searchsorted(stops_rising, rows.stop)] + 1] = True
    return vectors.time[wrong]
