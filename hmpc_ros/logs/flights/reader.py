"""A multirotor's flight from any log, in this package's conventions and SI units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hmpc_ros import frames
from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.attitude import attitude_signals, make_continuous
from hmpc_ros.logs.flights.columns import firmware_of, recognise, required
from hmpc_ros.logs.flights.damage import MAX_FORCE, MAX_SETPOINTS, MAX_SPEED, without_damage
from hmpc_ros.logs.flights.firmware.base import MAX_RATE, Firmware, Layout
from hmpc_ros.logs.flights.motion import ATTITUDE, MIN_SAMPLES, POSITION, RATES, VELOCITY, check_axes, complete_motion
from hmpc_ros.logs.flights.needs import with_other_needs
from hmpc_ros.logs.flights.rotors import check_range, command_meaning
from hmpc_ros.logs.flights.sampling import Sampling, fill_attitude, fill_velocity, mended, rate_within
from hmpc_ros.logs.formats.contents import ENGAGED, RESETS
from hmpc_ros.logs.options import ROTORS, CommandKind, LogOptions, MissingOption, how_to_say
from hmpc_ros.logs.reader import Log, read_log
from hmpc_ros.logs.resample import Signal, runs

_FINEST = 0.004  # s between the rows of an autopilot's flight, however fast its log is
_MAX_POSITION = 1e6  # m. Beyond this, an autopilot's value is damage.
_MAX_SAG = 2.0  # the factor by which a battery's voltage may differ from its usual one
_MARGIN = 0.5  # s on each side of a flight, within which the slowest signal has a sample
_ANY_RATE = 100.0  # Hz, at which a table whose time is not known is searched for what else it needs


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
    origin: str  # "recording", "px4", "ardupilot", "nanobench" or "table"
    period: float  # s
    segments: Sequence[FlightSegment]
    command_kind: CommandKind  # forces are in N, speeds in rad/s where the log gives a unit, the rest as logged
    command_range: tuple[float, float] | None  # of normalised commands
    notes: Sequence[str]
    sends_rates: bool = False  # whether the commands are a thrust and body rates
    sampling: Sampling | None = None  # of an autopilot's log
    layout: Layout | None = None  # of more than four rotors, where an autopilot's parameters give it

    @property
    def duration(self) -> float:
        return self.period * sum(len(segment.time) for segment in self.segments)


def read_flight(
    path: str | Path,
    options: LogOptions = LogOptions(),  # noqa: B008  (it is frozen)
    rotors: Sequence[int] = (4,),
    accept_rates: bool = False,
) -> LoggedFlight:
    """The airborne parts of a log. `rotors` lists the counts to accept; 2 is the planar quadrotor, in the x-z plane."""
    log, firmware = open_flight(path, options, rotors)
    has_motors = options.commands or (firmware and firmware.rotor_count() in rotors and firmware.columns().commands)
    if accept_rates and firmware and not has_motors:
        return flight_of_setpoints(firmware)
    return flight_of_commands(log, rotors, accept_rates)


def open_flight(path: str | Path, options: LogOptions, rotors: Sequence[int]) -> tuple[Log, Firmware | None]:
    """A log without its damage, and an autopilot's without the ground, where its rates and its tuning may differ."""
    try:
        log = read_log(path, options)
    except MissingOption as need:  # of time
        try:
            log = without_damage(
                read_log(path, options.model_copy(update={"rate": _ANY_RATE, "start": 0, "end": None}))
            )
        except HmpcError:
            raise need from None
        raise with_other_needs(need, log, rotors) from None
    firmware = firmware_of(log)
    if firmware and options.min_height is None and firmware.airborne(log.time) is not None:
        airborne: Any = firmware.airborne
        log = log.narrowed(lambda time: airborne(time - _MARGIN) | airborne(time) | airborne(time + _MARGIN))
    log = without_damage(log)
    return log, firmware_of(log)


def flight_of_commands(log: Log, rotors: Sequence[int], accept_rates: bool) -> LoggedFlight:
    """With the commands that the options name, or else those that are usual for the log."""
    try:
        return _flight_of_commands(log, rotors, accept_rates)
    except MissingOption as need:
        raise with_other_needs(need, log, rotors) from None


def _flight_of_commands(log: Log, rotors: Sequence[int], accept_rates: bool) -> LoggedFlight:
    (origin, columns), firmware = recognise(log), firmware_of(log)
    if firmware and not log.options.commands and (count := firmware.rotor_count()) not in rotors:
        fix = f"Use --output rates, or in Python rotors=[{count}]" if count in ROTORS else "Use --output rates"
        raise HmpcError(f"{log.source}: has {count} rotors, whose commands are not read. {fix}.")
    if firmware and not columns.commands:
        raise HmpcError(f"{log.source}: has no known motors. Name them with {how_to_say('commands', 'm1,m2,m3,m4')}.")
    commands = required(log, columns.commands, "commands", "m1,m2,m3,m4", rotors)
    sends_rates = origin == "recording" and not log.options.commands and any("_rate" in name for name in commands)
    if sends_rates and not accept_rates:
        raise HmpcError(
            f"{log.source}: its commands are a thrust and body rates, not what the rotors did. Use the autopilot's log."
        )
    kind, limits = command_meaning(log, columns, commands)
    log.load([*commands, *_state_columns(log, columns)])
    held = [log.signal(name, held=True, si=kind != "normalised") for name in commands]
    if firmware:
        held = [firmware.rotor_command(mended(signal, 2 * limits[1] if limits else np.inf)) for signal in held]
    period, segments, sampling = _segments(log, origin, columns, held, firmware)
    check_range(log, max(segment.commands.max() for segment in segments), limits)
    if sampling:
        log.note(f"Each signal keeps its rate: {sampling.described('motors')}.")
    layout = _layout(firmware) if firmware and not log.options.commands else None
    return LoggedFlight(log.source, origin, period, segments, kind, limits, log.notes, sends_rates, sampling, layout)


def flight_of_setpoints(firmware: Firmware) -> LoggedFlight:
    """With an autopilot's thrust setpoint from 0 to 1 and its rate setpoints as the commands."""
    log = firmware.log
    origin, columns = recognise(log)
    if not (setpoints := firmware.setpoints()):
        raise HmpcError(f"{log.source}: has no rate setpoints of a multirotor. {firmware.faster_logging}")
    firmware.note_parameters()
    held = [*map(mended, setpoints, MAX_SETPOINTS)]
    period, segments, sampling = _segments(log, origin, columns, held, firmware)
    assert sampling
    log.note(f"Each signal keeps its rate: {sampling.described('setpoints')}.")
    for segment in segments:
        segment.commands[:, 0] = segment.commands[:, 0].clip(0, 1)
        segment.commands[:, 1:] = np.column_stack(frames.body(segment.commands[:, 1:].T))
    flight = LoggedFlight(log.source, origin, period, segments, "normalised", (0.0, 1.0), log.notes, True, sampling)
    return replace(flight, layout=_layout(firmware))


def _layout(firmware: Firmware) -> Layout | None:
    return firmware.layout() if firmware.rotor_count() in ROTORS[1:] else None


def _state_columns(log: Log, columns: LogOptions) -> list[str]:
    vectors = [
        name
        for option in ("velocity", "body_rates", "accelerometer")
        if (names := getattr(columns, option))
        for name in required(log, names, option, "NAME,NAME,NAME")
    ]
    return [*columns.position, *columns.quaternion, *columns.euler, *filter(None, [columns.voltage]), *vectors]


def _segments(
    log: Log, origin: str, columns: LogOptions, commands: list[Signal], firmware: Firmware | None
) -> tuple[float, list[FlightSegment], Sampling | None]:
    def checked(signals: list[Signal], limit: float) -> list[Signal]:
        return [mended(signal, limit) for signal in signals] if firmware else signals

    log.load(_state_columns(log, columns))
    pose = checked(pose_signals(log, columns), _MAX_POSITION)
    # Where a velocity is missing, the position keeps its place until it is derived.
    velocity = checked(_signals(log, columns.velocity), MAX_SPEED) or pose[POSITION]
    gyro = checked(_signals(log, columns.body_rates), MAX_RATE) or pose[POSITION]
    state, force = [*pose, *velocity, *gyro], checked(_signals(log, columns.accelerometer), MAX_FORCE)
    period, validity = log.period(columns.position[0]), _recorded_validity(log)
    if firmware:
        between_commands = float(np.median(np.diff(commands[0].time))) if len(commands[0].time) > 1 else period
        fastest = min([between_commands, *map(log.period, [*columns.body_rates[:1], *columns.accelerometer[:1]])])
        period, validity = min(period, max(fastest, _FINEST)), firmware.validity()
    signals, pieces = [*state, *commands, *force], []
    for stretch in log.resampled(signals + validity, period, MIN_SAMPLES):
        states, sent, measured = np.hsplit(stretch.values[:, : len(signals)], [len(state), len(state) + len(commands)])
        states[:, ATTITUDE] /= np.linalg.norm(states[:, ATTITUDE], axis=1, keepdims=True)
        if firmware and columns.body_rates and columns.rates_frame != "world":
            fill_attitude(stretch.time, states, pose[3], gyro[0])
        if firmware and force and columns.velocity and columns.velocity_frame == "world":
            fill_velocity(stretch.time, states, measured, velocity[0], force[0])
        pieces.append(FlightSegment(stretch.time, states, sent, None, measured if force else None))
    complete_motion(log, columns, [piece.states for piece in pieces], period)
    _to_our_axes(log, columns, pieces, firmware)
    segments = _with_voltage(log, columns, _airborne(log, origin, columns, pieces, firmware))
    if not firmware:
        return period, segments, None
    times = [segment.time for segment in segments]
    sampling = Sampling(
        commands=rate_within(commands[0], times),
        gyro=rate_within(gyro[0] if columns.body_rates else pose[3], times),
        attitude=rate_within(pose[3], times),
        velocity=rate_within(velocity[0], times) if firmware.has_velocity() else 0.0,
        accelerometer=rate_within(force[0], times) if force else 0.0,
        remedy=firmware.faster_logging,
    )
    return period, segments, sampling


def pose_signals(log: Log, columns: LogOptions) -> list[Signal]:
    """The position and the quaternion, in the log's own axes."""
    return _signals(log, required(log, columns.position, "position", "x,y,z")) + attitude_signals(log, columns)


def pose_from_ned(poses: Array) -> None:
    """Turn rows that start with a position and a quaternion from north-east-down into east-north-up, in place."""
    poses[:, POSITION] = np.column_stack(frames.world(poses[:, POSITION].T))
    poses[:, ATTITUDE] = np.column_stack(frames.attitude(poses[:, ATTITUDE].T))
    poses[:, ATTITUDE] /= np.linalg.norm(poses[:, ATTITUDE], axis=1, keepdims=True)
    make_continuous(poses[:, ATTITUDE])


def _signals(log: Log, names: Sequence[str]) -> list[Signal]:
    return [log.signal(name, si=True) for name in names]


def _recorded_validity(log: Log) -> list[Signal]:
    """Signals with gaps where a recording's vehicle does not obey, or its estimate jumps."""
    signals = []
    if log.kind == "rosbag2" and log.has(ENGAGED) and not (engaged := log.column(ENGAGED) > 0).all():
        if not engaged.any():
            raise HmpcError(f'{log.source}: "engaged" is never true, so no command was obeyed. Give another flight.')
        log.note(f'Left out {np.count_nonzero(~engaged)} samples for which "engaged" is false.')
        signals.append(log.derived_signal(ENGAGED, np.where(engaged, 0.0, np.nan)))
    if log.kind == "rosbag2" and log.has(RESETS):
        counter = log.signal(RESETS)
        log.note('The flight is split where "estimator_reset" announces a jump.')
        signals.append(replace(counter, gaps=counter.gaps | (np.diff(counter.values) != 0)))
    return signals


def _to_our_axes(log: Log, columns: LogOptions, pieces: Sequence[FlightSegment], firmware: Firmware | None) -> None:
    if columns.axes == "ned":
        log.note("North-east-down and forward-right-down are turned into east-north-up and forward-left-up.")
        for piece in pieces:
            pose_from_ned(piece.states)
            for vectors in (piece.states[:, VELOCITY], piece.states[:, RATES], piece.accelerometer):
                if vectors is not None:
                    vectors[:] = np.column_stack(frames.body(vectors.T))
    states = max((piece.states for piece in pieces), key=len)
    is_guessed = log.kind != "rosbag2" and (not firmware or log.options.quaternion or log.options.euler)
    if is_guessed and np.median(states[:, 4] ** 2 + states[:, 5] ** 2) > 0.5:
        raise HmpcError(
            f"{log.source}: the vehicle is upside down most of the time. Check --quaternion-order and --axes."
        )
    check_axes(log, columns, states[:, 2])


def _airborne(
    log: Log, origin: str, columns: LogOptions, pieces: Sequence[FlightSegment], firmware: Firmware | None
) -> list[FlightSegment]:
    if columns.min_height is not None:
        rule = f"above {columns.min_height:g} m"
        masks = [piece.states[:, 2] > columns.min_height for piece in pieces]
    elif firmware and (flying := firmware.airborne(np.concatenate([piece.time for piece in pieces]))) is not None:
        rule = f"armed and airborne by {firmware.name}'s land detector"
        masks = np.split(flying, np.cumsum([len(piece.time) for piece in pieces])[:-1])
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
    """A battery changes slowly and is logged seldom, so its gaps split nothing. A reading holds until the next, since
    a prediction must not know that one.
    """
    if columns.voltage is None:
        return segments
    if not (log.column(columns.voltage) > 0).any():
        log.note(f'"{columns.voltage}" holds no voltage, and is left out.')
        return segments
    volts = log.signal(columns.voltage, held=True, si=True)
    time, values = volts.time[volts.values > 0], volts.values[volts.values > 0]

    def held(at: Array) -> Array:
        return values[(np.searchsorted(time, at + 1e-6) - 1).clip(0)]

    usual = np.median(np.concatenate([held(segment.time) for segment in segments]))
    if (wrong := np.abs(np.log(values / usual)) > np.log(_MAX_SAG)).any() and not wrong.all():
        log.note(
            f'"{columns.voltage}" is far from its usual {usual:.3g} V in {wrong.sum()} rows, from {time[wrong][0]:.2f} '
            f"to {time[wrong][-1]:.2f} s. There the reading before is kept."
        )
        time, values = time[~wrong], values[~wrong]
    return [replace(segment, voltage=held(segment.time)) for segment in segments]
