"""The controller's side of `target`, `trajectory` and `goal_pose`, and of the target node's programme."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseStamped
from rcl_interfaces.msg import ParameterEvent
from trajectory_msgs.msg import MultiDOFJointTrajectory

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.course import Course, reference_through
from hmpc_ros.control.goal import Programme, Source, refusal
from hmpc_ros.control.manoeuvres import Hold
from hmpc_ros.control.references import Reference, Target, Trajectory, Waypoints
from hmpc_ros.control.streaming import MovingPoint, PointStream
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.inbox import Letter
from hmpc_ros.nodes.messages import goals as messages
from hmpc_ros.nodes.messages.programme import PROGRAMME_TOPIC, read_programme
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.recovery import Recovery
from hmpc_ros.nodes.sideline import Sideline

_REPEAT = 3.0  # s; the same trajectory again this soon, even once it is over, is `ros2 topic pub` repeating itself
_ON_TRACK = 0.5  # m; within this, the present height is the reference's, so that clicks do not add up its errors
_OTHER_CLOCK = 86_400  # s; a start this far from the states' stamps was read off another clock


class _Heard(NamedTuple):
    raw: bytes
    message: messages.TrajectoryMessage
    reference: Reference | None  # of several points, inside the fence, and starting at 0
    is_default: bool


class GoalInbox:
    """Takes goals to the mission.

    No other node subscribes to the goal topics. So a publisher that waits for one subscriber, as `ros2 topic pub
    --once` does, has waited for the controller.
    """

    def __init__(self, node: FlightNode, controller: Controller, recovery: Recovery, has_own_programme: bool) -> None:
        self._node, self._controller, self._mission, self._recovery = node, controller, controller.mission, recovery
        self._has_own_programme = has_own_programme
        self.offered: Programme | None = None  # by the target node
        self._stamp: int | None = None  # of the latest state
        self._accepted: Reference | None = None
        self._count = -1  # of the goal that it became
        self._is_default = False  # whether that was marked so
        self._sent: tuple[Reference, tuple[bytes, int]] | None = None  # the last trajectory taken, as in `as_sent`
        self._early: _Heard | None = None  # before the first state
        self._last_trajectory, self._last_trajectory_time = b"", 0.0
        self._stream = PointStream(node.settings.safety)
        self._sideline = Sideline(node, "goals")
        for topic, kind, hear in (
            ("target", PoseStamped, self._hear_target),
            ("goal_pose", PoseStamped, partial(self._hear_target, from_rviz=True)),
            ("trajectory", MultiDOFJointTrajectory, self._hear_trajectory),
        ):
            self._sideline.subscribe(kind, topic, partial(self._guarded, topic, hear), 5)
        node.create_subscription(ParameterEvent, PROGRAMME_TOPIC, self._take_programme, LATCHED)

    @property
    def source(self) -> Source:
        """Where the goal in force came from, to those who listen."""
        is_default = self._is_default and self._mission.goal.count == self._count
        return Source.PROGRAMME if is_default else self._mission.goal.source

    @property
    def as_sent(self) -> tuple[bytes, int] | None:
        """The message of the goal in force and its start in ns, if that is a user's trajectory."""
        return self._sent[1] if self._sent and self._sent[0] is self._mission.reference else None

    def note_state(self, stamp: int) -> None:
        """Before each usable state is answered."""
        self.update()
        self._stamp = stamp
        if self._early:
            early, self._early = self._early, None
            self._guarded("trajectory", self._take_trajectory, early)

    def update(self) -> None:
        """A streamed point belongs to the moment at which it came, so it must not wait for the sideline's turn."""
        self._sideline.relieve(isinstance(self._mission.reference, MovingPoint))

    def _take_programme(self, message: ParameterEvent) -> None:
        try:
            offered = read_programme(message)
            if offered.reference == "goal":
                system = self._controller.system
                self._mission.goal.check(Target(system.locate(system.rest_state(offered.goal))))
        except HmpcError as error:
            return self._node.warn("programme", refusal("target", error))
        is_first, self.offered, goal = self.offered is None, offered, self._mission.goal
        if self._has_own_programme:
            return None
        # A resumed mission's programme may be that of an earlier target node, which the user has since replaced.
        is_outdated = is_first and self._recovery.has_adopted and goal.programme != offered
        if is_outdated or (goal.programme and goal.programme.reference == "hold"):
            goal.programme = None
            if goal.source is Source.PROGRAMME:
                screen = self._controller.screen
                here = Hold(screen.position, self._controller.system.heading(screen.state))
                goal.replace(None if self._mission.awaits_state else here, Source.FIRST_HOLD)
        return self._recovery.order(partial(self._mission.configure, offered))

    def _guarded(self, topic: str, take: Callable[[Any], None], goal: object) -> None:
        try:
            take(goal)
        except HmpcError as error:
            self._node.warn(topic, refusal(topic, error))

    def _takes_default(self) -> bool:
        """A goal that is marked as the default only ends a first hold, or replaces another such goal."""
        mission = self._mission
        has_programme = any(each and each.reference != "hold" for each in (mission.goal.programme, self.offered))
        return mission.takes_orders and not has_programme and self.source in (Source.FIRST_HOLD, Source.PROGRAMME)

    def _hear_target(self, letter: Letter, from_rviz: bool = False) -> None:
        self._node.on_main_thread(partial(self._take_target, *messages.read_target(letter.raw), from_rviz))

    def _take_target(self, stamp: int, target: Target, from_rviz: bool) -> None:
        is_default = stamp == messages.DEFAULT_STAMP
        if is_default and not self._takes_default():
            return
        if from_rviz and target.points[0, 2] == 0:  # rviz2's goal tool only knows the ground plane
            if self._stamp is None:
                raise HmpcError("The vehicle's height is not known yet. Send it again once there is a state.")
            controller = self._controller
            height = controller.setpoint[2] if controller.error < _ON_TRACK else controller.screen.position[2]
            target = Target((*target.points[0, :2], height), target.heading)
        self._follow(target, is_default)
        self._early, self._last_trajectory = None, b""

    def _hear_trajectory(self, letter: Letter) -> None:
        """All that takes longer for a longer one happens here, on the sideline."""
        raw = letter.raw
        is_default = messages.mark_of(raw) in (messages.DEFAULT, messages.RESTORED)  # as old recordings hold it
        if raw == self._last_trajectory and self._node.on_main_thread(self._is_repeat):
            return
        if is_default and not self._node.on_main_thread(self._wants_default):
            return
        message, reference = messages.read_trajectory(raw), None
        if len(message.waypoints.times) > 1:
            self._mission.goal.check(reference := reference_through(message.waypoints))
        self._node.on_main_thread(partial(self._take_trajectory, _Heard(raw, message, reference, is_default)))

    def _wants_default(self) -> bool:
        return not self._early and self._takes_default()

    def _is_repeat(self) -> bool:
        """Of the last trajectory, whose message has come again."""
        now, following = time.monotonic(), self._mission.reference
        is_unfinished = isinstance(following, Trajectory) and self._controller.screen.time < following.end
        under_way = self._mission.goal.count == self._count and (is_unfinished or isinstance(following, Course))
        if is_repeat := under_way or now - self._last_trajectory_time < _REPEAT:
            self._last_trajectory_time = now
        return is_repeat

    def _take_trajectory(self, heard: _Heard) -> None:
        raw, (start, _, waypoints), reference, is_default = heard
        if is_default and not self._wants_default():
            return
        if self._stamp is None:
            if reference is None:
                reference_through(waypoints)  # so that a bad one is refused now
            self._early = heard
            return
        if start == 0:  # a path begins once it has been read
            start = self._stamp
        elif abs(start - self._stamp) > _OTHER_CLOCK * NANOSECONDS:
            start += self._stamp - self._node.get_clock().now().nanoseconds
            if abs(start - self._stamp) > _OTHER_CLOCK * NANOSECONDS:
                raise HmpcError("Its stamp is over a day from the states' stamps. Use their clock, or 0 for now.")
        if reference is None:
            self._follow(self._point(waypoints, start / NANOSECONDS, self._stamp / NANOSECONDS), is_default)
        else:
            timed = reference.starting_at(start / NANOSECONDS) if isinstance(reference, Trajectory) else reference
            self._follow(timed, is_default, is_checked=True)
        self._last_trajectory, self._last_trajectory_time = raw, time.monotonic()
        if isinstance(self._accepted, Trajectory):
            self._sent = self._accepted, (raw, start)

    def _point(self, waypoints: Waypoints, start: float, now: float) -> Reference:
        if waypoints.velocities is not None and (point := self._stream.add(waypoints, start, now)):
            return point
        return reference_through(waypoints, start)

    def _follow(self, reference: Reference, is_default: bool, is_checked: bool = False) -> None:
        self._recovery.order(partial(self._mission.follow, reference, is_checked=is_checked))
        self._accepted, self._count, self._is_default = reference, self._mission.goal.count, is_default
