"""Which columns of a log hold a multirotor's state and commands."""

import re
from collections.abc import Sequence
from typing import Any

from hmpc_ros.logs.flights.firmware.ardupilot import ArduPilot
from hmpc_ros.logs.flights.firmware.base import Firmware
from hmpc_ros.logs.flights.firmware.px4 import Px4
from hmpc_ros.logs.flights.rotors import rotor_columns
from hmpc_ros.logs.options import LogOptions, MissingOption, how_to_say, load_options, over
from hmpc_ros.logs.reader import Log, first_present

_POSITIONS = ("{}", "p{}", "pos_{}", "position_{}", "position.{}", "{}_pos")
_QUATERNIONS = ("q{}", "quat_{}", "quaternion_{}", "orientation_{}", "orientation.{}")
_VELOCITIES = ("v{}", "vel_{}", "velocity_{}", "u{}")
_RATES = ("w{}", "omega_{}", "gyro_{}", "rate_{}", "angular_velocity_{}")
# Lists, as Parquet holds them.
_LISTS = {
    "position": ("position", "pos", "p"),
    "quaternion": ("quaternion", "quat", "q", "orientation"),
    "velocity": ("velocity", "vel", "v"),
    "body_rates": ("angular_velocity", "gyro", "body_rates"),
}
_ALSO = {
    "quaternion": " Unless their names end in w, x, y and z, add --quaternion-order. For angles, use --euler.",
    "commands": " Unless their names say what they are, add --command-kind, or for PWM --command-range 1000,2000.",
}
_FIRMWARE: dict[str, type[Firmware]] = {"ulog": Px4, "dataflash": ArduPilot}  # by the log's format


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
        "commands": rotor_columns(log),
    }
    if found["quaternion"] or not found["euler"]:
        found |= {"euler": (), "quaternion": found["quaternion"] or first_present(log, _QUATERNIONS, "0123", "1234")}
    for role, stems in _LISTS.items():
        places = "0123" if role == "quaternion" else "012"
        listed = first_present(
            log, [f"{stem}[{{}}]" for stem in stems if not log.has(f"{stem}[{len(places)}]")], places
        )
        if not found[role] and not (role == "quaternion" and found["euler"]):
            found[role] = listed
    replaced = {"quaternion", "euler"} if log.options.quaternion or log.options.euler else set()
    guessed = {role: names for role, names in found.items() if not getattr(log.options, role) and role not in replaced}
    if said := "; ".join(f"{role.replace('_', ' ')} {','.join(names)}" for role, names in guessed.items() if names):
        log.note(f"Columns chosen by their names: {said}.")
    return load_options(**guessed)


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
        advice = f"{found}. Name them with {how_to_say(option, example)}.{_ALSO.get(option, '')}"
        raise MissingOption(log.source, advice, log.names)
    return [log.find(name) for name in names]
