"""An autopilot's estimate of its state, in our frames, and the resets in it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hmpc_ros import frames
from hmpc_ros.autopilot.link.packets import Message, mavlink
from hmpc_ros.systems.rotations import heading_of, to_world

_TOGETHER = 6  # ms between a position and an attitude of one state: two of ArduPilot's loops, and rounding
_MAX_GAP = 0.2  # s across which a step can be told from flight
# m and rad. Where resets are counted, a smaller step is one of the velocity alone. Elsewhere it may be a correction.
_COUNTED_STEP, _UNCOUNTED_STEP = (0.02, 0.01), (0.25, 0.1)
_UNIT = 0.1  # by which a quaternion's length may be off
_MAX_STAMP = 2**31 * 10**9  # ns, which a ROS stamp holds


class Estimate(NamedTuple):
    stamp: int  # ns since the autopilot started
    position: Sequence[float]  # m
    attitude: Sequence[float]  # (w, x, y, z)
    velocity: Sequence[float]  # m/s, world frame
    rates: Sequence[float]  # rad/s
    resets: int | None  # the estimator's own count

    @property
    def is_sound(self) -> bool:
        numbers = sum(self.position) + sum(self.velocity) + sum(self.rates)
        return math.isfinite(numbers) and abs(math.hypot(*self.attitude) - 1) < _UNIT and self.stamp < _MAX_STAMP

    @property
    def uprightness(self) -> float:
        """The cosine of the tilt."""
        _, x, y, _ = self.attitude
        return 1 - 2 * (x * x + y * y)

    def rigid_body(self) -> tuple[float, ...]:
        w, x, y, z = self.attitude
        return *self.position, w, x, y, z, *to_world(w, -x, -y, -z, *self.velocity), *self.rates

    def is_reset_since(self, before: "Estimate") -> bool:
        """Whether the origin or the heading has jumped."""
        elapsed = (self.stamp - before.stamp) * 1e-9
        if not 0 < elapsed < _MAX_GAP or (self.resets is not None and self.resets == before.resets):
            return False
        least_shift, least_turn = _UNCOUNTED_STEP if self.resets is None else _COUNTED_STEP
        expected = [place + elapsed * speed for place, speed in zip(before.position, before.velocity, strict=True)]
        (w, x, y, z), (a, b, c, d) = self.attitude, before.attitude
        turn = heading_of(w * a + x * b + y * c + z * d, 0, 0, z * a - w * d + y * b - x * c)
        unexplained = abs(turn) - elapsed * max(math.hypot(*self.rates), math.hypot(*before.rates))
        return math.dist(expected, self.position) > least_shift or unexplained > least_turn


def from_odometry(message: Message) -> Estimate:
    attitude, velocity = frames.attitude(message.q), (message.vx, message.vy, message.vz)
    is_body_frame = message.child_frame_id == mavlink.MAV_FRAME_BODY_FRD
    return Estimate(
        message.time_usec * 1000,
        frames.world((message.x, message.y, message.z)),
        attitude,
        to_world(*attitude, *frames.body(velocity)) if is_body_frame else frames.world(velocity),
        frames.body((message.rollspeed, message.pitchspeed, message.yawspeed)),
        message.reset_counter,
    )


def from_halves(place: Message, turn: Message) -> Estimate | None:
    """Of a LOCAL_POSITION_NED and an ATTITUDE_QUATERNION, if they are of one moment."""
    if abs(apart := turn.time_boot_ms - place.time_boot_ms) > _TOGETHER:
        return None
    position, velocity = (place.x, place.y, place.z), (place.vx, place.vy, place.vz)
    return Estimate(
        turn.time_boot_ms * 1_000_000,
        frames.world([part + apart * 1e-3 * speed for part, speed in zip(position, velocity, strict=True)]),
        frames.attitude((turn.q1, turn.q2, turn.q3, turn.q4)),
        frames.world(velocity),
        frames.body((turn.rollspeed, turn.pitchspeed, turn.yawspeed)),
        None,
    )
