"""The controller's side of `obstacles`."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from rclpy.qos import DurabilityPolicy, QoSProfile
from visualization_msgs.msg import MarkerArray

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.obstacles.store import ObstacleStore
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.messages.obstacles import OBSTACLES_TOPIC, read_changes
from hmpc_ros.nodes.messages.outlook import HEARD_TOPIC
from hmpc_ros.nodes.neighbours import Neighbours
from hmpc_ros.nodes.recovery import Recovery
from hmpc_ros.nodes.sideline import Sideline
from hmpc_ros.nodes.signals import AnyPublisher
from hmpc_ros.planning.limits.obstacles import MAX_OBSTACLES

HEARD = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # for a recorder that is found late
_SHARE, _REST = 0.2, 0.6  # of a period: that reading may take after a state; and from one such start to the next
_MAX_QUEUED = 2_000_000  # bytes: ten messages of a thousand markers
_STORING = 0.2  # s between two writes
_NO_CLOCK = -1e9  # s; time counts from here until the first state, which is then evidently on another clock


class ObstacleInbox:
    """As with goals, no other node subscribes. So a publisher that waits for one subscriber has waited for this."""

    def __init__(self, node: FlightNode, controller: Controller, recovery: Recovery) -> None:
        self._node, self._controller, self._recovery, self._known = node, controller, recovery, controller.obstacles
        self._queue: deque[bytes] = deque()
        self._queued, self._started = 0, time.monotonic()  # bytes; s
        self._queuing = threading.Lock()
        self._work: Iterator[None] | None = None
        self._store = recovery.path and ObstacleStore(self._known, recovery.path.with_suffix(".obstacles"))
        self._stored = b""  # by the last controller, until the first state shows whether this is the same flight
        if self._store and recovery.taken_up:
            with suppress(OSError):
                self._stored = recovery.taken_up.with_suffix(".obstacles").read_bytes()
                self._store.put(self._stored)
        self._recorder = node.create_publisher(MarkerArray, HEARD_TOPIC, HEARD)
        self._topic = AnyPublisher(
            node, MarkerArray, OBSTACLES_TOPIC, self._hear, MAX_OBSTACLES, Sideline(node, "obstacles")
        )
        self._neighbours = Neighbours(node, controller)

    def note_state(self) -> None:
        """Before each usable state is answered."""
        if self._stored and self._store:
            stored, self._stored = self._stored, b""
            try:
                if self._recovery.has_resumed or not self._recovery.has_adopted:
                    self._store.restore(stored)
                    self._node.get_logger().info(f"Kept the last controller's {len(self._known)} obstacles.")
            except HmpcError as error:
                self._node.warn("stored obstacles", str(error))

    def update(self, has_state: bool) -> None:
        """Go on reading for a part of a period. In lock-step, read all."""
        node = self._node
        self._topic.look()
        if self._stored:
            return
        now = self._controller.screen.time if has_state else _NO_CLOCK + time.monotonic() - self._started
        self._known.advance(now)
        # States that have piled up are answered first, or reading would keep the controller behind.
        if self._is_reading and (node.settings.lockstep or node.due("read obstacles", _REST / node.settings.rate)):
            deadline = time.perf_counter() + _SHARE / node.settings.rate
            while self._is_reading and (node.settings.lockstep or time.perf_counter() < deadline):
                self._read_on()
        if has_state:
            self._neighbours.update()
        self._known.advance(now)
        if self._store and node.due("store obstacles", _STORING):
            self._store.note()

    def close(self) -> None:
        if self._store and not self._stored:
            self._store.close()

    def _hear(self, raw: bytes) -> None:
        """On the sideline."""
        lost = []
        with self._queuing:
            if self._queue and raw == self._queue[-1]:
                return
            self._queue.append(raw)
            self._queued += len(raw)
            while self._queued > _MAX_QUEUED and len(self._queue) > 1:
                lost.append(self._queue.popleft())
                self._queued -= len(lost[-1])
        if lost:
            self._node.warn("flood", "Obstacles come faster than they are read, so some are lost. Send fewer.")

    @property
    def are_any(self) -> bool:
        """Whether `update` should follow every state."""
        return bool(self._work or self._queue or self._known.bodies.names)

    @property
    def _is_reading(self) -> bool:
        return bool(self._work or self._queue)

    def _read_on(self) -> None:
        """One short piece of work."""
        if self._work is None:
            with self._queuing:
                self._queued -= len(self._queue[0])
                self._work = self._take(self._queue.popleft())
        try:
            next(self._work)
        except StopIteration:
            self._work = None

    def _take(self, raw: bytes) -> Iterator[None]:
        node, known = self._node, self._known
        try:
            changes = yield from read_changes(raw)
        except HmpcError as error:
            node.warn("obstacle message", f"Refused a message on obstacles, and kept those that are known. {error}")
            return
        if complaint := changes.complaint:
            node.warn(f"obstacle {changes.fault}", complaint)
        yield
        known.forget(changes.removed(known.sighted.names))
        if left_out := known.sight(changes.sightings):
            node.warn("obstacle count", f"Refused {left_out} new obstacles, past {MAX_OBSTACLES:,}. Delete some first.")
        yield
        if len(raw) <= _MAX_QUEUED:
            self._recorder.publish(raw)
