"""The controller's side of `target`, `trajectory` and `goal_pose`."""

import time
from collections.abc import Callable
from functools import partial

from geometry_msgs.msg import PoseStamped
from trajectory_msgs.msg import MultiDOFJointTrajectory

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.goal import refusal
from hmpc_ros.control.mission import Mode
from hmpc_ros.control.references import Reference, Target, Trajectory
from hmpc_ros.control.streaming import MovingPoint, PointStream
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.messages import goals as messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS, restamped

_REPEAT = 3.0  # s; the same trajectory again this soon, even once it is over, is `ros2 topic pub` repeating itself
_ON_TRACK = 0.5  # m; within this, the present height is the reference's, so that clicks do not add up its errors
_ANNOUNCING = 0.05  # s between announcements, at least
_OTHER_CLOCK = 86_400  # s; a start this far from the states' stamps was read off another clock


class GoalInbox:
    """Takes goals, and announces the reference in force on `reference`.

    No other node subscribes to the goal topics. So a publisher that waits for one subscriber, as `ros2 topic pub
    --once` does, has waited for the controller.
    """

    def __init__(self, node: FlightNode, controller: Controller) -> None:
        self._node, self._controller, self._supervisor = node, controller, controller.supervisor
        self._publisher = node.create_publisher(MultiDOFJointTrajectory, "reference", LATCHED)
        self._stamp: int | None = None  # of the latest state
        self._user_has_spoken = False
        self._announced: Reference | None = None
        self._accepted: tuple[Reference | None, Callable[[], bytes]] = (None, bytes)
        self._early = self._last_trajectory = b""
        self._last_trajectory_time = 0.0
        self._first_hold: bytes | None = None
        self._stream = PointStream(node.settings.safety)
        for topic, kind, take in (
            ("target", PoseStamped, self._take_target),
            ("goal_pose", PoseStamped, partial(self._take_target, from_rviz=True)),
            ("trajectory", MultiDOFJointTrajectory, self._take_trajectory),
        ):
            node.create_subscription(kind, topic, self._guarded(topic, take), 5, raw=True)

    def note_state(self, stamp: int, position: Callable[[], list[float]]) -> None:
        """Before each state is answered."""
        first, self._stamp = self._stamp is None, stamp
        if self._early:
            early, self._early, self._last_trajectory = self._early, b"", b""
            self._guarded("trajectory", self._take_trajectory)(early)
        point = self._supervisor.reference
        if isinstance(point, MovingPoint) and point.has_expired(stamp / NANOSECONDS) and self._supervisor.takes_orders:
            self._go_to(Target(point.points[0], point.heading), "")
        if first and self._supervisor.reference is None:
            hold = messages.single_point(position())
            self._first_hold = messages.trajectory_message(hold, stamp, [messages.FIRST_HOLD])
            self._publisher.publish(self._first_hold)

    def announce(self) -> None:
        reference = self._supervisor.reference
        if reference in (None, self._announced) or self._stamp is None or not self._node.due("announce", _ANNOUNCING):
            return
        accepted, message = self._accepted
        is_first_hold = self._announced is None and accepted is None and self._supervisor.in_flight
        self._announced = reference
        if reference is accepted:
            self._publisher.publish(message())
        elif reference is not None and not (is_first_hold and self._first_hold):  # the supervisor's own
            place = reference.points[0].copy()
            if self._supervisor.mode is Mode.LANDING:
                place[2] = self._node.settings.safety.ground
            self._user_has_spoken = True
            self._publisher.publish(messages.trajectory_message(messages.single_point(place), self._stamp))

    def _guarded(self, topic: str, take: Callable[[bytes], None]) -> Callable[[bytes], None]:
        def callback(raw: bytes) -> None:
            try:
                take(raw)
            except HmpcError as error:
                self._node.warn(topic, refusal(topic, error))

        return callback

    def _take_target(self, raw: bytes, from_rviz: bool = False) -> None:
        stamp, target = messages.read_target(raw)
        if from_rviz and target.points[0, 2] == 0:  # rviz2's goal tool only knows the ground plane
            if self._stamp is None:
                raise HmpcError("The vehicle's height is not known yet. Send it again once there is a state.")
            controller = self._controller
            height = controller.setpoint[2] if controller.error < _ON_TRACK else controller.screen.position[2]
            target = Target((*target.points[0, :2], height), target.heading)
        if self._go_to(target, messages.DEFAULT if stamp == messages.DEFAULT_STAMP else ""):
            self._early = self._last_trajectory = b""

    def _go_to(self, target: Target, mark: str) -> bool:
        point = messages.single_point(target.points[0], target.heading)
        return self._follow(
            target, mark, lambda: messages.trajectory_message(point, self._stamp or 0, [mark] * bool(mark))
        )

    def _take_trajectory(self, raw: bytes) -> None:
        now, before = time.monotonic(), self._last_trajectory_time
        following = self._supervisor.reference
        under_way = (
            following is self._accepted[0]
            and isinstance(following, Trajectory)
            and self._controller.screen.time < following.end
        )
        if raw == self._last_trajectory and (under_way or now - before < _REPEAT):
            self._last_trajectory_time = now
            return
        message = messages.read_trajectory(raw)
        start = message.stamp
        if self._stamp is None:
            Trajectory(message.waypoints)  # so that a bad one is refused now
            self._early = raw
            return
        if start == 0:
            start = self._stamp
        elif abs(start - self._stamp) > _OTHER_CLOCK * NANOSECONDS and message.mark != messages.RESTORED:
            start += self._stamp - self._node.get_clock().now().nanoseconds
            if abs(start - self._stamp) > _OTHER_CLOCK * NANOSECONDS:
                raise HmpcError("Its stamp is over a day from the states' stamps. Use their clock, or 0 for now.")
        if self._follow(*self._reference_of(message, raw, start, self._stamp)):
            self._last_trajectory, self._last_trajectory_time = raw, now

    def _reference_of(
        self, message: messages.TrajectoryMessage, raw: bytes, start: int, stamp: int
    ) -> tuple[Reference, str, Callable[[], bytes]]:
        """The arguments of `_follow`."""
        waypoints = message.waypoints
        may_be_streamed = len(waypoints.times) == 1 and waypoints.velocities is not None
        if may_be_streamed and (point := self._stream.add(waypoints, start / NANOSECONDS, stamp / NANOSECONDS)):
            time = round(point.time * NANOSECONDS)
            return point, message.mark, lambda: messages.trajectory_message(point.waypoint, time, [messages.MOVING])
        return Trajectory(waypoints, start / NANOSECONDS), message.mark, lambda: restamped(raw, start)

    def _follow(self, reference: Reference, mark: str, announcement: Callable[[], bytes]) -> bool:
        if mark in (messages.DEFAULT, messages.RESTORED) and (
            self._user_has_spoken or not self._supervisor.takes_orders
        ):
            return False
        self._supervisor.follow(reference)
        self._user_has_spoken, self._accepted = mark != messages.DEFAULT, (reference, announcement)
        return True
