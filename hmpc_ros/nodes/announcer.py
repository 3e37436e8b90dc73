"""The controller's `reference`: the goal in force, for whoever draws or records it."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from trajectory_msgs.msg import MultiDOFJointTrajectory

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.course import Course, interim_of
from hmpc_ros.control.goal import Source
from hmpc_ros.control.manoeuvres import Descent
from hmpc_ros.control.references import Reference, Target
from hmpc_ros.control.streaming import MovingPoint
from hmpc_ros.nodes import bulk
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.messages import goals as messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS, restamped

_PERIOD = 0.05  # s between announcements, at least
_MANY, _EACH = 2000, 4e-5  # points; and s for each, between announcements of so many. Every listener must read them.
_SHORT = 10_000  # bytes
_BELOW = 0.1  # m under safety.ground, from which the real ground is evidently lower
_LABELS = {Source.FIRST_HOLD: [messages.FIRST_HOLD], Source.PROGRAMME: [messages.DEFAULT]}


class Announcer:
    def __init__(self, node: FlightNode, controller: Controller) -> None:
        self._node, self._screen, self._mission = node, controller.screen, controller.mission
        self._publisher = node.create_publisher(MultiDOFJointTrajectory, "reference", LATCHED)
        self._announced: tuple[object, ...] = ()
        self._thread = ThreadPoolExecutor(max_workers=1)  # a long trajectory takes periods to send
        self._sending: Future[None] | None = None

    def update(self, stamp: int, source: Source, as_sent: tuple[bytes, int] | None) -> None:
        """`stamp` is that of the last state believed, and `source` says how to label the goal.

        `as_sent` is its message and its start, where there is one, which saves writing it again.
        """
        reference = self._mission.reference
        if (reference is None and self._announced) or (isinstance(reference, Course) and interim_of(reference)):
            return  # a course is announced once it has its times
        bottom = self._bottom() if isinstance(reference, Descent) else None
        announcement = reference, source, bottom
        if announcement == self._announced or not self._is_free() or not self._node.due("announce", _PERIOD):
            return
        points = 0 if reference is None else len(reference.points)
        if points > _MANY and not self._node.due("announce many", points * _EACH):
            return
        self._announced, labels = announcement, _LABELS.get(source, [])
        write = partial(restamped, *as_sent) if as_sent else partial(self._message, reference, bottom, stamp, labels)
        is_long = points > 1 or bool(as_sent and len(as_sent[0]) > _SHORT)
        if is_long and not self._node.settings.lockstep:
            self._sending = self._thread.submit(lambda: bulk.publish(self._publisher, write()))
        else:
            bulk.publish(self._publisher, write())

    def close(self) -> None:
        self._thread.shutdown()

    def _is_free(self) -> bool:
        if self._sending and self._sending.done():
            self._sending = self._sending.result()
        return self._sending is None

    def _bottom(self) -> float:
        """A descent has no end, so it is announced as the place where it is expected to end, and then where it did."""
        height, ground = self._screen.position[2], self._node.settings.safety.ground
        if self._mission.is_off and self._mission.reason == "landed":
            return math.inf
        return ground + min(math.floor(height + _BELOW - ground), 0)

    def _message(self, reference: Reference | None, bottom: float | None, stamp: int, labels: list[str]) -> bytes:
        if reference is None:  # it is not flying yet
            return messages.trajectory_message(messages.single_point(self._screen.position), stamp, labels)
        if isinstance(reference, MovingPoint):
            time = round(reference.time * NANOSECONDS)
            return messages.trajectory_message(reference.waypoint, time, [messages.MOVING])
        if isinstance(reference, Descent) and bottom is not None:
            place = *reference.points[0, :2], self._screen.position[2] if bottom == math.inf else bottom
            return messages.trajectory_message(messages.single_point(place, reference.heading), stamp, labels)
        start = stamp if isinstance(reference, Target) else round(reference.start * NANOSECONDS)
        return messages.trajectory_message(reference.waypoints, start, labels)
