"""A system's states, commands and plans, to and from ROS messages."""

import math
import re
import struct
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.messages.wire import NANOSECONDS, Reader, Template
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.airframe import Airframe

WORLD, BODY = "map", "base_link"
_Z_DOWN = re.compile(r"(?:(?<![A-Za-z])(?i:ned|frd)(?![A-Z])|(?<=[a-z])(?:NED|FRD|Ned|Frd))(?![a-z])")  # as a word
_FRAMES, _COVARIANCE = 12, 36  # where a header's frame begins, in bytes; the doubles between a pose and its twist
LEAST_QUATERNION = 1e-3  # a shorter one is no rotation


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

    def __init__(self, airframe: Airframe, system: System) -> None:
        self._airframe, self._size, self._template = airframe, system.state_size, Template(self._build, 13)
        self._has_quaternion = system.coordinates[3:7] == ("qw", "qx", "qy", "qz")
        # Of the last message whose frames were found sound: its bytes up to the pose, and where its numbers are.
        self._order, self._frames, self._layout = b"", b"", struct.Struct("")

    @staticmethod
    def _build(body: Sequence[float]) -> Odometry:
        message = Odometry(header=Header(frame_id=WORLD), child_frame_id=BODY)
        message.pose.pose = Pose(position=point(body[:3]), orientation=quaternion(body[3:7]))
        message.twist.twist.linear, message.twist.twist.angular = vector(body[7:10]), vector(body[10:])
        return message

    def write(self, stamp: int, state: Array) -> bytes:
        return self._template.filled(stamp, self._airframe.to_rigid_body(state))

    def read(self, raw: bytes) -> tuple[int, Array]:
        """The stamp in ns, and the state. A zero quaternion or a NaN stays in it, for the screen to name."""
        if not (raw[1:2] == self._order and raw.startswith(self._frames, _FRAMES)):
            self._survey(raw)
        seconds, nanoseconds, x, y, z, qx, qy, qz, qw, *twist = self._layout.unpack_from(raw)
        stamp, length = seconds * NANOSECONDS + nanoseconds, math.hypot(qw, qx, qy, qz)
        if not self._has_quaternion:  # the conversion would hide what is wrong
            if length <= LEAST_QUATERNION:
                raise HmpcError("It has a zero quaternion. Fill in pose.orientation; level is w = 1.")
            if not math.isfinite(length + x + y + z + sum(twist)):
                return stamp, np.full(self._size, math.nan)
        scale = 1 / length if length > LEAST_QUATERNION else 0.0
        body = np.array((x, y, z, qw * scale, qx * scale, qy * scale, qz * scale, *twist))
        return stamp, self._airframe.from_rigid_body(body)

    def _survey(self, raw: bytes) -> None:
        reader = Reader(raw)
        _check_frames(reader.frame, reader.string())
        self._order, self._frames = raw[1:2], raw[_FRAMES : reader.offset]
        self._layout = struct.Struct(f"{reader.order}4xiI{reader.skip_doubles(7) - _FRAMES}x7d{8 * _COVARIANCE}x6d")

    def is_usable(self, state: Array) -> bool:
        values = state.tolist()
        return math.isfinite(sum(values)) and (not self._has_quaternion or any(values[3:7]))


def _check_frames(world: str, body: str) -> None:
    """Only the last part of a name counts, since a robot may be called ned."""
    if _Z_DOWN.search(world.rpartition("/")[2]):
        raise HmpcError(
            f"Its frame_id {world!r:.40} has z down. Convert the pose to z up (ENU: swap x and y, negate z) and the "
            f"twist to x forward, y left, z up (FLU), and send them as {WORLD} and {BODY}."
        )
    if _Z_DOWN.search(body.rpartition("/")[2]):
        raise HmpcError(
            f"Its child_frame_id {body!r:.40} has z down. Convert the attitude and the twist to x forward, y left, "
            f"z up (FLU: negate y and z), and send them as {BODY}."
        )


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

    def is_usable(self, state: Array) -> bool:
        return math.isfinite(sum(state.tolist()))


def state_messages(system: System) -> OdometryStates | JointStates:
    return OdometryStates(system.airframe, system) if system.airframe else JointStates(system)


class CommandMessages:
    def __init__(self, system: System) -> None:
        self._names = list(system.controls)
        count = len(self._names)
        ours = Template(lambda effort: JointState(name=self._names, effort=effort), count, tail=0).filled(
            0, np.zeros(count)
        )
        self._head, self._names_part = ours[:4], ours[_FRAMES : -8 * count]
        self._layout = struct.Struct(f"=4siI{len(self._names_part)}s{count}d")

    def write(self, stamp: int, effort: Array) -> bytes:
        return self._layout.pack(self._head, *divmod(stamp, NANOSECONDS), self._names_part, *effort.tolist())

    def read(self, raw: bytes) -> tuple[int, Array]:
        if len(raw) >= self._layout.size:  # nearly all are laid out as ours
            head, seconds, nanoseconds, names, *efforts = self._layout.unpack_from(raw)
            if head[1] == self._head[1] and names == self._names_part and math.isfinite(sum(efforts)):
                return seconds * NANOSECONDS + nanoseconds, np.array(efforts)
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
