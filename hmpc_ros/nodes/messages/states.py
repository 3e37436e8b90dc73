"""A system's states, commands and plans, to and from ROS messages."""

import math
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.messages.wire import Reader, Template
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.airframe import Airframe

WORLD, BODY = "map", "base_link"


def point(values: Sequence[float] | Array) -> Point:
    return Point(x=float(values[0]), y=float(values[1]), z=float(values[2]))


def vector(values: Sequence[float] | Array) -> Vector3:
    return Vector3(x=float(values[0]), y=float(values[1]), z=float(values[2]))


def quaternion(values: Sequence[float] | Array) -> Quaternion:
    """From our order, (w, x, y, z)."""
    return Quaternion(w=float(values[0]), x=float(values[1]), y=float(values[2]), z=float(values[3]))


class OdometryStates:
    """A flying body's state: its pose in `map`, and its twist in `base_link`."""

    message_type: type = Odometry

    def __init__(self, airframe: Airframe, state_size: int) -> None:
        self._airframe, self._size, self._template = airframe, state_size, Template(self._build, 13)

    @staticmethod
    def _build(body: Sequence[float]) -> Odometry:
        message = Odometry(header=Header(frame_id=WORLD), child_frame_id=BODY)
        message.pose.pose = Pose(position=point(body[:3]), orientation=quaternion(body[3:7]))
        message.twist.twist.linear, message.twist.twist.angular = vector(body[7:10]), vector(body[10:])
        return message

    def write(self, stamp: int, state: Array) -> bytes:
        return self._template.filled(stamp, self._airframe.to_rigid_body(state))

    def read(self, raw: bytes) -> tuple[int, Array]:
        """The stamp in ns, and the state. It is all NaN where the quaternion is no rotation."""
        reader = Reader(raw)
        reader.string()
        x, y, z, qx, qy, qz, qw = reader.doubles(7)
        reader.skip_doubles(36)
        twist, length = reader.doubles(6), math.hypot(qw, qx, qy, qz)
        if not (length > 1e-3 and math.isfinite(length + x + y + z + sum(twist))):
            return reader.stamp, np.full(self._size, math.nan)
        body = np.array((x, y, z, qw / length, qx / length, qy / length, qz / length, *twist))
        return reader.stamp, self._airframe.from_rigid_body(body)


class JointStates:
    """Any other state: a joint for each coordinate. Velocities that do not pair up are joints of their own."""

    message_type: type = JointState

    def __init__(self, system: System) -> None:
        self._paired = len(system.coordinates) == len(system.velocities)
        self._names = list(system.coordinates if self._paired else system.coordinates + system.velocities)
        size = len(self._names)
        self._template = Template(
            lambda state: JointState(name=self._names, position=state[:size], velocity=state[size:]),
            system.state_size,
            tail=4 if self._paired else 8,  # the lengths of the empty arrays
        )

    def write(self, stamp: int, state: Array) -> bytes:
        return self._template.filled(stamp, state)

    def read(self, raw: bytes) -> tuple[int, Array]:
        """Joints are found by name where all of ours are there, and are otherwise taken in order."""
        reader = Reader(raw)
        names = reader.strings()
        parts = [reader.doubles(reader.count()) for _ in range(1 + self._paired)]
        named = set(self._names) <= set(names)
        if any(len(part) != len(names if named else self._names) for part in parts):
            wanted = "a position and a velocity" if self._paired else "a position"
            raise HmpcError(f"A state needs {wanted} for each of the joints {', '.join(self._names)}.")
        order = [names.index(name) for name in self._names] if named else range(len(self._names))
        return reader.stamp, np.array([part[index] for part in parts for index in order])


def state_messages(system: System) -> OdometryStates | JointStates:
    return OdometryStates(system.airframe, system.state_size) if system.airframe else JointStates(system)


class CommandMessages:
    def __init__(self, system: System) -> None:
        self._names = list(system.controls)
        self.write = Template(
            lambda effort: JointState(name=self._names, effort=effort), len(self._names), tail=0
        ).filled

    def read(self, raw: bytes) -> tuple[int, Array]:
        reader = Reader(raw)
        reader.strings()
        *_, effort = (reader.doubles(reader.count()) for _ in range(3))
        if len(effort) != len(self._names) or not math.isfinite(sum(effort)):
            raise HmpcError(f"A command needs a finite effort for each of {', '.join(self._names)}.")
        return reader.stamp, np.array(effort)


def path_template(nodes: int) -> Template:
    """Takes the positions, flattened."""

    def build(numbers: Sequence[float]) -> Path:
        header = Header(frame_id=WORLD)
        poses = [PoseStamped(header=header, pose=Pose(position=point(numbers[3 * k :]))) for k in range(nodes)]
        return Path(header=header, poses=poses)

    return Template(build, 3 * nodes)
