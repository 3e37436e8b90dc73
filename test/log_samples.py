"""Small logs with known contents, for the tests of the readers and the views."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from hmpc_ros.logs.recording.recorder import Recorder

TYPES = get_typestore(Stores.ROS2_JAZZY)
ODOMETRY, JOINTS, POSE = "nav_msgs/msg/Odometry", "sensor_msgs/msg/JointState", "geometry_msgs/msg/PoseStamped"
STATE_NAMES = ["x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz", "wx", "wy", "wz"]


def real_log(name):
    if "HMPC_DATA" not in os.environ:
        pytest.skip("HMPC_DATA does not name the folder of real logs")
    return Path(os.environ["HMPC_DATA"]) / name


def write_csv(path, columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.17g", ",", header=",".join(columns), comments="")
    return path


class Manoeuvre:
    """A smooth flight that yaws through several turns, with its velocities from tiny central differences."""

    def __init__(self, count=400, period=0.01):
        self.time = time = np.arange(count) * period
        self.position, self.euler = self._position(time), self._euler(time)
        self.rotation = Rotation.from_euler("xyz", self.euler)
        before, after = (Rotation.from_euler("xyz", self._euler(time + step)) for step in (-1e-5, 1e-5))
        self.world_velocity = (self._position(time + 1e-5) - self._position(time - 1e-5)) / 2e-5
        self.quaternion = np.roll(self.rotation.as_quat(), 1, axis=1)
        self.velocity = self.rotation.inv().apply(self.world_velocity)
        self.rates = (before.inv() * after).as_rotvec() / 2e-5
        self.states = np.hstack([self.position, self.quaternion, self.velocity, self.rates])
        self.commands = 0.5 + 0.2 * np.sin(np.outer(time, [1, 2, 3, 4]))

    @staticmethod
    def _position(time):
        return np.column_stack([2 * np.sin(time), np.sin(2 * time), 1.5 + 0.4 * np.cos(time)])

    @staticmethod
    def _euler(time):
        return np.column_stack([0.4 * np.sin(3 * time), 0.3 * np.cos(2 * time), 2.5 * time])

    def columns(self):
        names = ["t", *STATE_NAMES, "rotor1 [N]", "rotor2 [N]", "rotor3 [N]", "rotor4 [N]"]
        return dict(zip(names, [self.time, *self.states.T, *self.commands.T], strict=True))


def _message(type_name, *fields):
    return TYPES.types[type_name](*fields)


def _geometry(name, *fields):
    return _message(f"geometry_msgs/msg/{name}", *fields)


def _header(time):
    return _message("std_msgs/msg/Header", _message("builtin_interfaces/msg/Time", *divmod(ns(time), 10**9)), "map")


def ns(time):
    return round(time * 1e9)


def odometry(time, state):
    pose = _geometry("Pose", _geometry("Point", *state[:3]), _geometry("Quaternion", *np.roll(state[3:7], -1)))
    twist = _geometry("Twist", _geometry("Vector3", *state[7:10]), _geometry("Vector3", *state[10:]))
    parts = _geometry("PoseWithCovariance", pose, np.zeros(36)), _geometry("TwistWithCovariance", twist, np.zeros(36))
    return bytes(TYPES.serialize_cdr(_message(ODOMETRY, _header(time), "base_link", *parts), ODOMETRY))


def joints(time, names, position=(), velocity=(), effort=()):
    arrays = (np.array(values, float) for values in (position, velocity, effort))
    return bytes(TYPES.serialize_cdr(_message(JOINTS, _header(time), list(names), *arrays), JOINTS))


def target(time, position):
    pose = _geometry("Pose", _geometry("Point", *position), _geometry("Quaternion", 0, 0, 0, 1))
    return bytes(TYPES.serialize_cdr(_message(POSE, _header(time), pose), POSE))


def flight_messages(flight, prefix="/", start=100.0, names=("rotor1", "rotor2", "rotor3", "rotor4")):
    """(topic, type, arrival in ns, bytes) of each state and its answer."""
    for time, state, command in zip(flight.time + start, flight.states, flight.commands, strict=True):
        yield f"{prefix}state", ODOMETRY, ns(time), odometry(time, state)
        yield f"{prefix}command", JOINTS, ns(time + 0.002), joints(time, names, effort=command[: len(names)])


def record(folder, messages, flush_every=100):
    recorder = Recorder(folder)
    for number, (topic, type_name, arrival, data) in enumerate(messages, 1):
        recorder.add_topic(topic, type_name, latched=topic.endswith("target"))
        recorder.write(topic, arrival, data)
        if number % flush_every == 0:
            recorder.flush()
    recorder.close()
    return folder


def write_ulog(path, time, topics, every=None, parameters=None):
    """`topics` maps a name to its fields, each (n,) or (n, length). `every` thins some of them to each so many rows."""

    def entry(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    parts = [b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 0)]
    for name, fields in topics.items():
        kinds = [f"float[{values.shape[1]}]" if values.ndim == 2 else "float" for values in fields.values()]
        declared = "".join(f"{kind} {field};" for kind, field in zip(kinds, fields, strict=True))
        parts.append(entry("F", f"{name}:uint64_t timestamp;{declared}".encode()))
    for name, value in (parameters or {}).items():
        parts.append(entry("P", bytes([6 + len(name)]) + f"float {name}".encode() + struct.pack("<f", value)))
    parts += [entry("A", struct.pack("<BH", 0, key) + name.encode()) for key, name in enumerate(topics)]
    tables = [np.column_stack(list(fields.values())).astype("<f4") for fields in topics.values()]
    for row, stamp in enumerate(np.round(1e6 * (time + 20)).astype(int)):
        for key, (name, table) in enumerate(zip(topics, tables, strict=True)):
            if row % (every or {}).get(name, 1) == 0:
                parts.append(entry("D", struct.pack("<HQ", key, stamp) + table[row].tobytes()))
    path.write_bytes(b"".join(parts))
    return path


def write_dataflash(path, time, messages, every=None, parameters=None):
    """`messages` maps a name to its fields, each (n,). "NAME_1" is a second instance. A row with NaN is not logged."""

    def message(kind, layout, *values):
        return b"\xa3\x95" + struct.pack(f"<B{layout}", kind, *values)

    def declared(kind, name, letters, columns):
        length = 3 + sum({"B": 1, "f": 4, "Q": 8, "n": 4, "N": 16, "Z": 64}[letter] for letter in letters)
        return message(128, "BB4s16s64s", kind, length, name.encode(), letters.encode(), columns.encode())

    parts = [declared(128, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")]
    parts += [
        declared(1, "PARM", "QNf", "TimeUS,Name,Value"),
        declared(2, "FMTU", "QBNN", "TimeUS,FmtType,UnitIds,MultIds"),
    ]
    parts += [message(1, "Q16sf", 0, name.encode(), value) for name, value in (parameters or {}).items()]
    kinds = {name: kind for kind, name in enumerate(messages, 3) if "_" not in name}
    for name, kind in kinds.items():
        parts.append(declared(kind, name, "QB" + "f" * len(messages[name]), ",".join(["TimeUS", "I", *messages[name]])))
        parts.append(message(2, "QB16s16s", 0, kind, b"s#", b"F-"))
    tables = {label: np.column_stack(list(fields.values())).astype("<f4") for label, fields in messages.items()}
    for row, stamp in enumerate(np.round(1e6 * (time + 20)).astype(int)):
        for label, table in tables.items():
            name, _, instance = label.partition("_")
            if row % (every or {}).get(name, 1) == 0 and not np.isnan(table[row]).any():
                parts.append(message(kinds[name], "QB", stamp, int(instance or 0)) + table[row].tobytes())
    path.write_bytes(b"".join(parts))
    return path
