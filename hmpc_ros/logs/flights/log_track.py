"""The track of the vehicle in a log, which needs only its pose."""

from pathlib import Path

import numpy as np

from hmpc_ros import frames
from hmpc_ros.arrays import Array
from hmpc_ros.hubs import stacked
from hmpc_ros.logs.flights.columns import firmware_of, recognise
from hmpc_ros.logs.flights.reader import pose_from_ned, pose_signals
from hmpc_ros.logs.flights.track import Track, are_rotors, planar_poses
from hmpc_ros.logs.options import ROTORS, LogOptions
from hmpc_ros.logs.reader import Log, first_present

_TARGETS = ("target.pose.position.{}", "target_{}", "sp_ctrltarget_{}", "vehicle_local_position_setpoint.{}")


def track_of(log: Log) -> Track | None:
    """None for a log of something other than a multirotor."""
    _, columns = recognise(log)
    if columns.position and (columns.quaternion or columns.euler):
        stretches = log.resampled(pose_signals(log, columns), log.period(columns.position[0]))
        poses = [stretch.values for stretch in stretches]
    elif log.kind != "rosbag2" and log.has("x", "y", "theta"):
        stretches = log.segments(["x", "y", "theta"], angles=["theta"], si=True)
        poses = [planar_poses(stretch.values) for stretch in stretches]
    else:
        return None
    if columns.axes == "ned":
        for part in poses:
            pose_from_ned(part)
    time = np.concatenate([np.append(part.time, part.time[-1] + part.period / 2) for part in stretches])[:-1]
    rows = np.concatenate([np.vstack([part, np.full(7, np.nan)]) for part in poses])[:-1]
    target = _target(log, time)
    if target is not None and columns.axes == "ned":
        target = np.column_stack(frames.world(target.T))
    return Track(time, rows[:, :3], rows[:, 3:], target, Path(log.source).stem, rotors=_rotors(log, columns))


def _rotors(log: Log, columns: LogOptions) -> Array | None:
    """Where there are more than four: as an autopilot's parameters place them, or else in a ring."""
    firmware = firmware_of(log)
    count = firmware.rotor_count() if firmware else len(columns.commands)
    if count not in ROTORS[1:]:
        return None
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    layout = firmware and firmware.layout()
    places = layout.places if layout else np.column_stack([np.cos(angles), np.sin(angles)])
    return hubs if are_rotors(hubs := stacked(np.column_stack([places, np.zeros(count)]))) else None


def _target(log: Log, time: Array) -> Array | None:
    """The latest target at each time."""
    names = first_present(log, _TARGETS, "xyz", "xy")
    if not names:
        return None
    log.load(names)
    parts = [
        np.append(np.nan, log.column(name, si=True))[np.searchsorted(log.times(name), time + 1e-9)] for name in names
    ]
    return np.column_stack(parts if len(parts) == 3 else [parts[0], np.zeros(len(time)), parts[1]])
