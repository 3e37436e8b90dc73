"""Which columns of a log hold a multirotor's state and commands."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.firmware.ardupilot import ArduPilot
from hmpc_ros.logs.flights.firmware.base import Firmware
from hmpc_ros.logs.flights.firmware.px4 import Px4
from hmpc_ros.logs.headers import listing
from hmpc_ros.logs.options import ROTORS, LogOptions, how_to_say, load_options, over
from hmpc_ros.logs.reader import Log, first_present

_POSITIONS = ("{}", "p{}", "pos_{}", "position_{}", "position.{}", "{}_pos")
_QUATERNIONS = ("q{}", "quat_{}", "quaternion_{}", "orientation_{}", "orientation.{}")
_VELOCITIES = ("v{}", "vel_{}", "velocity_{}", "u{}")
_RATES = ("w{}", "omega_{}", "gyro_{}", "rate_{}", "angular_velocity_{}")
_COMMANDS = ("rotor{}", "motor{}", "m{}", "c{}", "u{}", "f{}", "force{}", "thrust{}", "cmd{}", "pwm{}", "rpm{}")
_FIRMWARE: dict[str, type[Firmware]] = {"ulog": Px4, "dataflash": ArduPilot}  # by the log's format
_LIKENESS = np.array([3.0, 4.0])  # the most by which a rotor's mean command, and its mean change, differ from others'


def firmware_of(log: Log) -> Firmware | None:
    return _FIRMWARE[log.kind](log) if log.kind in _FIRMWARE else None


def recognise(log: Log) -> tuple[str, LogOptions]:
    """Where the log is from, and the user's options completed with what that implies."""
    nanobench = load_options("nanobench")
    if firmware := firmware_of(log):
        origin, known = firmware.origin, firmware.columns()
    elif log.kind == "rosbag2":
        origin, known = "recording", _recording(log)
    elif log.has(*nanobench.position, *nanobench.quaternion, *nanobench.commands, *nanobench.accelerometer):
        origin, known = "nanobench", nanobench
        log.note("The columns are those of NanoBench's Crazyflie flights, and are read as --format nanobench.")
        log.set_units({name: unit for name, unit in known.units.items() if not log.unit(name)})
    else:
        origin, known = "table", _by_usual_names(log)
    return origin, over(_without_replaced(known, log.options), log.options)


def _without_replaced(known: LogOptions, chosen: LogOptions) -> LogOptions:
    """What is known of a column says nothing of the one that the user chose instead."""
    stale: dict[str, Any] = {}
    if chosen.euler or chosen.quaternion:
        stale |= {"quaternion": (), "euler": (), "quaternion_order": None}
    if chosen.velocity:
        stale |= {"velocity_frame": None}
    if chosen.command_kind not in (None, known.command_kind):
        stale |= {"command_range": None}
    return known.model_copy(update=stale)


def _by_usual_names(log: Log) -> LogOptions:
    found = {
        "position": first_present(log, _POSITIONS, "xyz"),
        "quaternion": first_present(log, _QUATERNIONS, "wxyz"),
        "euler": ("roll", "pitch", "yaw") if log.has("roll", "pitch", "yaw") else (),
        "velocity": first_present(log, _VELOCITIES, "xyz"),
        "body_rates": first_present(log, _RATES, "xyz") or first_present(log, ["{}"], "pqr"),
        "commands": _numbered_commands(log),
    }
    if found["quaternion"] or not found["euler"]:
        found |= {"euler": (), "quaternion": found["quaternion"] or first_present(log, _QUATERNIONS, "0123", "1234")}
    replaced = {"quaternion", "euler"} if log.options.quaternion or log.options.euler else set()
    guessed = {role: names for role, names in found.items() if not getattr(log.options, role) and role not in replaced}
    if said := "; ".join(f"{role.replace('_', ' ')} {','.join(names)}" for role, names in guessed.items() if names):
        log.note(f"Columns chosen by their names: {said}.")
    return load_options(**guessed)


def _numbered_commands(log: Log) -> tuple[str, ...]:
    """Four, and then up to the last that resembles them: further outputs may be unused, or drive a gimbal."""
    for first in (0, 1):
        for pattern in _COMMANDS:
            names = [pattern.format(first + rotor) for rotor in range(ROTORS[-1] + 1)]
            if log.has(*(four := names[: ROTORS[0]])):
                names = list(takewhile(log.has, names))
                while len(names) > len(four) and not _is_like(log, names[-1], four):
                    names.pop()
                return tuple(names)
    return ()


def _is_like(log: Log, name: str, rotors: Sequence[str]) -> bool:
    """In its level and in how restless it is, for as long as it runs."""

    def traits(column: str) -> tuple[float, float]:
        values = log.column(column)
        values = values[np.isfinite(values)]
        values = values[: np.flatnonzero(np.diff(values)).max(initial=-1) + 2]
        return (np.abs(values).mean(), np.abs(np.diff(values)).mean()) if len(values) > 1 else (0.0, 0.0)

    try:
        own, usual = np.array(traits(name)), np.median([traits(rotor) for rotor in rotors], axis=0)
    except HmpcError:  # it holds no numbers
        return False
    return bool(((usual / _LIKENESS < own) & (own < usual * _LIKENESS)).all())


def _recording(log: Log) -> LogOptions:
    ending = ".pose.pose.position.x"
    topics = [name.removesuffix(ending) for name in log.names if name.endswith(ending)]
    values: dict[str, Any] = {"axes": "enu"}
    if topics:
        state = "state" if "state" in topics else topics[0]
        if state != "state" and not log.options.position:
            log.note(f'There is no topic "state", so the odometry of "{state}" is read.')
        values["position"] = first_present(log, [f"{state}.pose.pose.position.{{}}"], "xyz")
        values["quaternion"] = first_present(log, [f"{state}.pose.pose.orientation.{{}}"], "wxyz")
        values["velocity"] = first_present(log, [f"{state}.twist.twist.linear.{{}}"], "xyz")
        values["body_rates"] = first_present(log, [f"{state}.twist.twist.angular.{{}}"], "xyz")
        values["velocity_frame"] = "body"
    if not log.options.commands:
        efforts = [name for name in log.names if re.fullmatch(r"command\.(.+\.effort|effort\[\d+\])", name)]
        values |= {"commands": efforts, "command_kind": "force"}
    return load_options(**values)


def required(log: Log, names: Sequence[str], option: str, example: str, counts: Sequence[int] = ()) -> list[str]:
    """The headers of `names`, which must be as many as those of `example`."""
    wanted = counts or [example.count(",") + 1]
    if len(names) not in wanted:
        allowed = f"{wanted[0]} to {max(wanted)}" if max(wanted) > wanted[0] + 2 else wanted[0]
        found = f"has {len(names)} columns for {option}, not {allowed}" if names else f"has no known {option} columns"
        raise HmpcError(
            f"{log.source}: {found}. Name them with {how_to_say(option, example)}. It has: {listing(log.names)}."
        )
    return [log.find(name) for name in names]
