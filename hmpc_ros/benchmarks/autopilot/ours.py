"""Our flight of the figure-eight, from `takeoff` to `land`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.autopilot.companion import companion
from hmpc_ros.benchmarks.autopilot.flight import Flight, landed
from hmpc_ros.benchmarks.autopilot.simulator import Conditions, Simulator
from hmpc_ros.benchmarks.autopilot.station import simulation
from hmpc_ros.control.references import Path as Reference
from hmpc_ros.control.references import Trajectory, Waypoints
from hmpc_ros.logs.formats.bag_storage import messages
from hmpc_ros.settings.vehicle import first_model, tuned

_AT_LIMIT = 0.01  # of a command's range
_Piece = tuple[float, Trajectory]  # with when it was announced; an estimator's reset brings one in the new frame


def fly_ours(
    simulator: Simulator, conditions: Conditions, values: Mapping[str, Any], duration: float, out: Path
) -> Flight:
    with simulation(simulator, conditions, out) as station, companion(station, values, out / "nodes") as nodes:
        if not nodes.take_off():
            return Flight()
        end = station.time + duration
        station.wait(duration)
        has_landed = nodes.call("land") and landed(station)
    assert nodes.tuning
    pieces, commands = _recorded(out / "nodes")
    if not pieces:
        return Flight()
    start = end - duration
    flown = commands[(start <= commands[:, 0]) & (commands[:, 0] <= end), 1:]
    low, high = first_model(tuned(nodes.settings, nodes.tuning)).system.limits
    is_at_limit = np.minimum(flown - low, high - flown) <= _AT_LIMIT * (high - low)
    flight = Flight.of(station.track, _Announced(pieces), start, duration, has_landed)
    return flight._replace(at_limit=tuple(is_at_limit.mean(axis=0).tolist()))


def announced_pattern(folder: Path) -> Reference | None:
    """From the nodes' recording, once they have ended."""
    pieces, _ = _recorded(folder)
    return _Announced(pieces) if pieces else None


class _Announced:
    """The pattern, from the overlapping pieces in which the controller has announced it."""

    def __init__(self, pieces: list[_Piece]) -> None:
        self._pieces = pieces

    def at(self, times: Array) -> Array:
        setpoints = self._pieces[0][1].at(times)
        for since, piece in self._pieces[1:]:
            setpoints[times >= since] = piece.at(times[times >= since])
        return setpoints


def _recorded(folder: Path) -> tuple[list[_Piece], Array]:
    """The pattern's pieces, and a row for each command: its stamp, then its values."""
    types, pieces, commands = get_typestore(Stores.ROS2_JAZZY), [], []
    for file in sorted(folder.glob("recording*/*.mcap")):
        for topic, _, raw in messages(file, []):
            if topic.name.endswith("/command"):
                command: Any = types.deserialize_cdr(raw, topic.type_name)
                commands.append((_seconds(command.header.stamp), *command.effort))
            elif topic.name.endswith("/trajectory"):
                announced = commands[-1][0] if commands else 0.0
                pieces.append((announced, _trajectory(types.deserialize_cdr(raw, topic.type_name))))
    return pieces, np.array(commands)


def _trajectory(message: Any) -> Trajectory:
    times = np.array([_seconds(point.time_from_start) for point in message.points])
    vectors = [(p.transforms[0].translation, p.velocities[0].linear, p.accelerations[0].linear) for p in message.points]
    motion = np.array([[(vector.x, vector.y, vector.z) for vector in three] for three in vectors])
    return Trajectory(Waypoints(times, *motion.swapaxes(0, 1)), _seconds(message.header.stamp))


def _seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec / 1e9)
