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


def write_ulog(path, time, topics):
    """`topics` maps a name to its fields, each (n,) or (n, length). All are logged as floats."""

    def entry(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    parts = [b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 0)]
    for name, fields in topics.items():
        kinds = [f"float[{values.shape[1]}]" if values.ndim == 2 else "float" for values in fields.values()]
        declared = "".join(f"{kind} {field};" for kind, field in zip(kinds, fields, strict=True))
        parts.append(entry("F", f"{name}:uint64_t timestamp;{declared}".encode()))
    parts += [entry("A", struct.pack("<BH", 0, key) + name.encode()) for key, name in enumerate(topics)]
    tables = [np.column_stack(list(fields.values())).astype("<f4") for fields in topics.values()]
    for row, stamp in enumerate(np.round(1e6 * (time + 20)).astype(int)):
        parts += [entry("D", struct.pack("<HQ", key, stamp) + table[row].tobytes()) for key, table in enumerate(tables)]
    path.write_bytes(b"".join(parts))
    return path
