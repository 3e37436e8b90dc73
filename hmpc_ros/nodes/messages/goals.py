"""Targets and trajectories, to and from ROS messages."""

from array import array
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped
from rclpy.serialization import serialize_message
from std_msgs.msg import Header

from hmpc_ros.arrays import Array
from hmpc_ros.control.course import reference_through
from hmpc_ros.control.references import MAX_POINTS, Reference, Target, Waypoints
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.streaming import MovingPoint
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.messages.states import WORLD, point, quaternion
from hmpc_ros.nodes.messages.wire import NANOSECONDS, Reader, Writer, restamped
from hmpc_ros.systems.goals import HEADING
from hmpc_ros.systems.rotations import facing, heading_of

# The configured reference is marked, and a goal with such a mark never displaces another.
DEFAULT, RESTORED = "hmpc/default", "hmpc/restored"  # as the first of a trajectory's joint_names
DEFAULT_STAMP = 1  # ns, as a target's stamp
FIRST_HOLD = "hmpc/first_hold"  # how the controller says that nobody has asked for anything yet
MOVING = "hmpc/moving"  # how the controller says that a single point is one of a stream
_AT_ONCE = 2048  # points that are written in one piece
_WIDTHS = (7, 6, 6)  # doubles in a point's transform, velocity and acceleration


class TrajectoryMessage(NamedTuple):
    stamp: int  # ns
    names: list[str]
    waypoints: Waypoints

    @property
    def mark(self) -> str:
        return self.names[0] if self.names else ""

    def as_reference(self, safety: SafetySettings, origin: int = 0) -> Reference:
        """What the controller announced, on a clock that starts at the stamp `origin`."""
        start = (self.stamp - origin) / NANOSECONDS
        if self.mark == MOVING:
            return MovingPoint(self.waypoints, start, safety)
        reference = reference_through(self.waypoints, start)
        if len(self.waypoints.times) > 1:
            return reference
        # The way to a target is routed round obstacles, and a trajectory never is.
        return Target(reference.points[0], reference.at(np.array([start]))[0, HEADING])


def _check_frame(frame: str) -> None:
    if frame.strip().lstrip("/") not in ("", WORLD):
        raise HmpcError(f"The frame {frame!r:.40} is unknown. Use {WORLD}, or leave frame_id empty.")


def read_target(raw: bytes) -> tuple[int, Target]:
    reader = Reader(raw)
    _check_frame(reader.frame)
    x, y, z, qx, qy, qz, qw = reader.doubles(7)
    return reader.stamp, Target((x, y, z), heading_of(qw, qx, qy, qz) + 0 * (qx + qy + qz + qw))


def target_message(position: Sequence[float] | Array, heading: float, stamp: int) -> bytes:
    pose = Pose(position=point(position), orientation=quaternion(facing(heading)))
    return restamped(serialize_message(PoseStamped(header=Header(frame_id=WORLD), pose=pose)), stamp).tobytes()


def mark_of(raw: bytes) -> str:
    """A trajectory's first joint name."""
    reader = Reader(raw)
    return reader.string() if reader.count() else ""


def read_trajectory(raw: bytes) -> TrajectoryMessage:
    """Of several joints, the first is the vehicle."""
    reader = Reader(raw)
    _check_frame(reader.frame)
    names, count = reader.strings(), reader.count()
    if not 0 < count <= MAX_POINTS:
        raise HmpcError(f"The trajectory has {count} points. Send 1 to {MAX_POINTS}, in pieces if need be.")
    # Each row: where the point's three counts are, where its three sequences are, where its time is, the counts.
    layouts = _layouts(reader, count)
    if not layouts[:, 7].all():
        raise HmpcError("A point of the trajectory has no transform. Give each one a translation.")
    words = np.frombuffer(raw, reader.order + "i4", len(raw) // 4)
    numbers = np.frombuffer(raw, reader.order + "f8", (len(raw) - 4) // 8, 4)

    def column(sequence: int, width: int) -> Array | None:
        present = layouts[:, 7 + sequence] > 0
        starts = np.where(present, (layouts[:, 3 + sequence] - 4) // 8, 0)
        values = numbers[starts[:, None] + np.arange(width)]
        return values.astype(float) if present.all() else None

    poses = column(0, 7)
    assert poses is not None
    times = words[layouts[:, 6] // 4] + words[layouts[:, 6] // 4 + 1] / NANOSECONDS
    headings = 2 * np.arctan2(poses[:, 5], poses[:, 6])
    return TrajectoryMessage(reader.stamp, names, Waypoints(times, poses[:, :3], column(1, 3), column(2, 3), headings))


def _layouts(reader: Reader, count: int) -> Array:
    def walk() -> list[int]:
        count_places, starts, counts = [], [], []
        for width in _WIDTHS:
            counts.append(reader.count())
            count_places.append(reader.offset - 4)
            starts.append(reader.skip_doubles(width * counts[-1]))
        reader.offset += 8
        return [*count_places, *starts, reader.offset - 8, *counts]

    rows = [walk() for _ in range(min(count, 3))]
    if count > 3:
        # Points are nearly always of one shape. Then the rest need no walk, only a check of their counts.
        stride = np.array([rows[2][0] - rows[1][0]] * 7 + [0] * 3)
        guess = np.vstack([rows[0], rows[1] + np.arange(count - 1)[:, None] * stride])
        words = np.frombuffer(reader.raw, reader.order + "i4", len(reader.raw) // 4)
        fits = guess[2].tolist() == rows[2] and stride[0] % 8 == 0 and guess[-1, 6] + 8 <= len(reader.raw)
        if fits and (words[guess[:, :3] // 4] == guess[:, 7:]).all():
            return guess
    flat = array("q", chain(*rows))
    for _ in range(count - len(rows)):
        flat.extend(walk())
    return np.frombuffer(flat, np.int64).reshape(count, -1)


def trajectory_message(waypoints: Waypoints, stamp: int, names: Sequence[str] = ()) -> bytes:
    """Written by NumPy, since rclpy would take several periods over a pattern's 800 points."""
    writer = Writer(stamp, WORLD)
    writer.count(len(names))
    writer.strings(*names)
    writer.count(len(waypoints.times))
    parts = [bytes(writer.raw)]
    # The first point's padding depends on the names. All the others begin as it ends.
    for first, end in pairwise([0, *range(1, len(waypoints.times), _AT_ONCE), None]):
        rows = Waypoints(*(None if part is None else part[first:end] for part in waypoints))  # type: ignore[arg-type]
        parts.append(_points(rows, sum(map(len, parts))))
    return b"".join(parts)  # which lets other threads run


def _points(waypoints: Waypoints, offset: int) -> bytes:
    times, positions, velocities, accelerations, headings = waypoints
    halves = np.zeros(len(times)) if headings is None else np.asarray(headings) / 2
    poses = np.column_stack([positions, np.zeros((len(times), 2)), np.sin(halves), np.cos(halves)])
    words = [np.empty((len(times), 0), "<i4")]  # of four bytes, a row for each point
    for width, values in zip(_WIDTHS, (poses, velocities, accelerations), strict=True):
        words.append(np.full((len(times), 1), values is not None, "<i4"))
        if values is not None:
            is_aligned = (offset + 4 * sum(part.shape[1] for part in words)) % 8 == 4  # after the encapsulation
            numbers = np.zeros((len(times), width), "<f8")
            numbers[:, : np.shape(values)[1]] = values
            words += [np.zeros((len(times), 0 if is_aligned else 1), "<i4"), numbers.view("<i4")]
    seconds, nanoseconds = np.divmod(np.rint(np.asarray(times) * NANOSECONDS).astype(np.int64), NANOSECONDS)
    return np.hstack([*words, np.column_stack([seconds, nanoseconds]).astype("<i4")]).tobytes()


def single_point(position: Sequence[float] | Array, heading: float = 0.0) -> Waypoints:
    return Waypoints(np.zeros(1), np.array([position]), headings=np.array([heading]))
