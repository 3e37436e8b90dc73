"""A quadrotor's flight from any log, in this package's conventions and SI units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.attitude import attitude_signals, make_continuous, quaternions_of, rotation_of
from hmpc_ros.logs.flights.columns import recognise, required
from hmpc_ros.logs.flights.motion import ATTITUDE, MIN_SAMPLES, POSITION, RATES, VELOCITY, complete_motion
from hmpc_ros.logs.options import CommandKind, LogOptions, how_to_say
from hmpc_ros.logs.reader import Log, read_log
from hmpc_ros.logs.resample import Signal, runs

_NED_TO_ENU = Rotation.from_quat([math.sqrt(0.5), math.sqrt(0.5), 0, 0])
_FLU_TO_FRD = Rotation.from_quat([1, 0, 0, 0])
_KIND_OF_UNIT: dict[str, CommandKind] = {"n": "force", "mn": "force", "rpm": "speed", "rad/s": "speed"}
_RANGE_SLACK = 0.1  # the share of their range by which commands may pass it
_UNDERGROUND = -0.2  # m. A flight that is usually lower may have z pointing down.


@dataclass(frozen=True)
class FlightSegment:
    """Evenly sampled, finite and without a gap."""

    time: Array  # (n,) s from the log's first sample
    states: Array  # (n, 13): world position (z up), quaternion (w, x, y, z) body to world, body velocity, body rates
    commands: Array  # (n, rotors), in the log's order. Row k is in force from time[k] to time[k + 1].
    voltage: Array | None = None  # (n,) V
    accelerometer: Array | None = None  # (n, 3) m/s², specific force in the body frame


@dataclass(frozen=True)
class LoggedFlight:
    source: str
    origin: str  # "recording", "px4", "nanobench" or "table"
    period: float  # s
    segments: Sequence[FlightSegment]
    command_kind: CommandKind  # forces are in N, speeds in rad/s where the log gives a unit, the rest as logged
    command_range: tuple[float, float] | None  # of normalised commands
    notes: Sequence[str]
    sends_rates: bool = False  # whether the commands are a thrust and body rates

    @property
    def duration(self) -> float:
        return self.period * sum(len(segment.time) for segment in self.segments)


def read_flight(
    path: str | Path,
    options: LogOptions = LogOptions(),  # noqa: B008  (it is frozen)
    rotors: Sequence[int] = (4,),
    accept_rates: bool = False,
) -> LoggedFlight:
    """The airborne parts of a log. Add 2 to `rotors` to accept the planar quadrotor, which flies in the x-z plane."""
    log = read_log(path, options)
    origin, columns = recognise(log)
    commands = required(log, columns.commands, "commands", "m1,m2,m3,m4", rotors)
    sends_rates = not log.options.commands and any("_rate" in name for name in commands)
    if sends_rates and not accept_rates:
        raise HmpcError(
            f"{log.source}: its commands are a thrust and body rates, not what the rotors did. Use the autopilot's log."
        )
    kind, limits = _command_meaning(log, columns, commands)
    vectors = {
        option: required(log, names, option, "NAME,NAME,NAME") if (names := getattr(columns, option)) else []
        for option in ("velocity", "body_rates", "accelerometer")
    }
    others = [*columns.position, *columns.quaternion, *columns.euler, *filter(None, [columns.voltage])]
    log.load([*commands, *others, *(name for names in vectors.values() for name in names)])
    pose = pose_signals(log, columns)
    # Where a velocity is missing, the position keeps its place until it is derived.
    motion = [_signals(log, vectors[option]) or pose[POSITION] for option in ("velocity", "body_rates")]
    held = [log.signal(name, held=True, si=kind != "normalised") for name in commands]
    signals = [*pose, *motion[0], *motion[1], *held, *_signals(log, vectors["accelerometer"])]
    period = log.period(columns.position[0])
    stretches = log.resampled(signals + _px4_validity(log, columns), period, MIN_SAMPLES)
    pieces = []
    for stretch in stretches:
        states, rest = stretch.values[:, :13], stretch.values[:, 13 : len(signals)]
        states[:, ATTITUDE] /= np.linalg.norm(states[:, ATTITUDE], axis=1, keepdims=True)
        accelerometer = rest[:, len(commands) :] if vectors["accelerometer"] else None
        pieces.append(FlightSegment(stretch.time, states, rest[:, : len(commands)], None, accelerometer))
    complete_motion(log, columns, [piece.states for piece in pieces], period)
    _to_our_axes(log, columns, pieces)
    segments = _with_voltage(log, columns, _airborne(log, origin, columns, pieces))
    _check_range(log, segments, limits)
    return LoggedFlight(log.source, origin, period, segments, kind, limits, log.notes, sends_rates)


def pose_signals(log: Log, columns: LogOptions) -> list[Signal]:
    """The position and the quaternion, in the log's own axes."""
    return _signals(log, required(log, columns.position, "position", "x,y,z")) + attitude_signals(log, columns)


def pose_from_ned(poses: Array) -> None:
    """Turn rows that start with a position and a quaternion from north-east-down into east-north-up, in place."""
    poses[:, POSITION] = poses[:, [1, 0, 2]] * [1, 1, -1]
    poses[:, ATTITUDE] = quaternions_of(_NED_TO_ENU * rotation_of(poses[:, ATTITUDE]) * _FLU_TO_FRD)
    make_continuous(poses[:, ATTITUDE])


def _signals(log: Log, names: Sequence[str]) -> list[Signal]:
    return [log.signal(name, si=True) for name in names]


def _command_meaning(
    log: Log, columns: LogOptions, commands: Sequence[str]
) -> tuple[CommandKind, tuple[float, float] | None]:
    kind = columns.command_kind or ("normalised" if columns.command_range else _KIND_OF_UNIT.get(log.unit(commands[0])))
    if kind is None:
        raise HmpcError(
            f"{log.source}: does not say what {', '.join(commands)} are. "
            f"Say force, speed or normalised with {how_to_say('command_kind', 'force')}."
        )
    if kind != "normalised":
        if (unit := log.unit(commands[0])) and _KIND_OF_UNIT.get(unit) != kind:
            raise HmpcError(f'{log.source}: "{commands[0]}" is no {kind} in {unit}. Convert it to N, rad/s or rpm.')
        return kind, None
    limits = columns.command_range or (0.0, 1.0)
    if limits[0] >= limits[1]:
        raise HmpcError(f"The command range {limits[0]:g},{limits[1]:g} is empty. Give the lowest value first.")
    return kind, limits


def _check_range(log: Log, segments: Sequence[FlightSegment], limits: tuple[float, float] | None) -> None:
    highest = max(segment.commands.max() for segment in segments)
    if limits and highest > limits[1] + _RANGE_SLACK * (limits[1] - limits[0]):
        raise HmpcError(
            f"{log.source}: the commands reach {highest:g}, past the range {limits[0]:g} to {limits[1]:g}. "
            f"Give their values at no and at full throttle with {how_to_say('command_range', '1000,2000')}."
        )


def _px4_validity(log: Log, columns: LogOptions) -> list[Signal]:
    """Signals with gaps where PX4's estimator disowns its output, or resets it with a jump."""
    if log.kind != "ulog" or not columns.position[0].startswith("vehicle_local_position."):
        return []
    signals = []
    for name in log.names:
        topic, _, field = name.partition(".")
        if topic == "vehicle_local_position" and field in ("xy_valid", "z_valid", "v_xy_valid", "v_z_valid"):
            valid = log.column(name) > 0
            if not valid.any():
                log.note(f"PX4 never sets {field}, so that part of the state is not to be trusted.")
            elif not valid.all():
                log.note(f"Left out {np.count_nonzero(~valid)} samples for which PX4 does not set {field}.")
                signals.append(log.derived_signal(name, np.where(valid, 0.0, np.nan)))
        elif topic in ("vehicle_local_position", "vehicle_attitude") and field.endswith("reset_counter"):
            counter = log.signal(name, held=True)
            if (resets := np.diff(counter.values) != 0).any():
                log.note(f"The flight is split where {name} counts a jump of the estimate.")
                signals.append(replace(counter, gaps=counter.gaps | resets))
    return signals


def _to_our_axes(log: Log, columns: LogOptions, pieces: Sequence[FlightSegment]) -> None:
    if columns.axes == "ned":
        log.note("North-east-down and forward-right-down are turned into east-north-up and forward-left-up.")
        for piece in pieces:
            pose_from_ned(piece.states)
            for vectors in (piece.states[:, VELOCITY], piece.states[:, RATES], piece.accelerometer):
                if vectors is not None:
                    vectors[:, 1:] *= -1
    states = max((piece.states for piece in pieces), key=len)
    if log.kind != "rosbag2" and np.median(states[:, 4] ** 2 + states[:, 5] ** 2) > 0.5:
        raise HmpcError(
            f"{log.source}: the vehicle is upside down most of the time. Check --quaternion-order and --axes."
        )
    if columns.axes is None and np.quantile(states[:, 2], 0.9) < 0 and np.median(states[:, 2]) < _UNDERGROUND:
        raise HmpcError(
            f"{log.source}: z is below zero throughout, so it may point down. Say ned if so, and enu if it points up, "
            f"with {how_to_say('axes', 'ned')}."
        )


def _airborne(log: Log, origin: str, columns: LogOptions, pieces: Sequence[FlightSegment]) -> list[FlightSegment]:
    landed = "vehicle_land_detected.landed"
    if columns.min_height is not None:
        rule = f"above {columns.min_height:g} m"
        masks = [piece.states[:, 2] > columns.min_height for piece in pieces]
    elif log.has(landed):
        rule, times, flags = "airborne by PX4's land detector", log.times(landed), np.append(1, log.column(landed))
        masks = [flags[np.searchsorted(times, piece.time + 1e-7)] == 0 for piece in pieces]
    else:
        if origin != "recording":
            log.note("Every sample is taken to be airborne. If the log includes the ground, pass --min-height.")
        return list(pieces)
    kept = [
        FlightSegment(**{name: values[rows] for name, values in vars(piece).items() if values is not None})
        for piece, mask in zip(pieces, masks, strict=True)
        for rows in runs(mask)
        if rows.stop - rows.start >= MIN_SAMPLES
    ]
    if not kept:
        raise HmpcError(f"{log.source}: is never {rule}. Say what counts with {how_to_say('min_height', '0.1')}.")
    log.note(f"Kept the {sum(len(part.time) for part in kept)} of {sum(map(len, masks))} samples that are {rule}.")
    return kept


def _with_voltage(log: Log, columns: LogOptions, segments: list[FlightSegment]) -> list[FlightSegment]:
    """A battery changes slowly and is logged seldom, so its gaps split nothing."""
    if columns.voltage is None:
        return segments
    if not (log.column(columns.voltage) > 0).any():
        log.note(f'"{columns.voltage}" holds no voltage, and is left out.')
        return segments
    volts = log.signal(columns.voltage, si=True)
    return [replace(segment, voltage=np.interp(segment.time, volts.time, volts.values)) for segment in segments]
