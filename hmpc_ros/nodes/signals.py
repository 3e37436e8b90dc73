"""`engaged` and `estimator_reset`: what a vehicle may say besides its state."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from std_msgs.msg import Bool, Header, Int64MultiArray

from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.inbox import Letter, in_order_of_arrival, subscribe_promptly, take
from hmpc_ros.nodes.messages.wire import NANOSECONDS, Reader
from hmpc_ros.nodes.sideline import Sideline
from hmpc_ros.settings import Settings

ENGAGED_TOPIC, RESET_TOPIC = "engaged", "estimator_reset"
# Topics keep no order among each other. So in lock-step, the simulated plant says here what goes with each state:
# its stamp, `engaged` or UNSAID, and whether it is the first of a new frame.
CUE_TOPIC, UNSAID = "_cue", -1
_DEPTH, _CUES = 10, 1000  # messages
_BOOL = 4  # its byte in a serialized message
_FLOOD, _BURST = (
    1200,
    0.05,
)  # messages a second, of which each subscription gets a copy; and s of that, which may come at once
_TOGETHER = 0.05  # s within which the same message again is a copy
_LOOKING, _LOOKING_AGAIN = 0.1, 1.0  # s between looks for a latched publisher; and while there are as many as before


def is_cued(settings: Settings) -> bool:
    sim = settings.sim
    return settings.lockstep and settings.plant == "sim" and bool(sim.sends_engaged or sim.estimator.resets)


class AnyPublisher:
    """Hears a topic, whether it is sent best-effort, reliably or latched.

    No one subscription does. That for latched messages waits for such a publisher, since others would warn of it.
    """

    def __init__(
        self,
        node: FlightNode,
        kind: type,
        topic: str,
        take: Callable[[bytes], None],
        depth: int = _DEPTH,
        sideline: Sideline | None = None,
    ) -> None:
        self._sideline, self._served = sideline, list[Subscription]()
        self._is_flooded, self._owed = False, 0  # ns: until when the messages so far would last, at the rate of a flood
        self._node, self._kind, self._topic, self._take, self._depth = node, kind, topic, take, depth
        self._name, self._hears_latched = node.resolve_topic_name(topic), False
        self._last, self._last_heard, self._publishers = b"", 0, 0
        self._subscribe(reliability=ReliabilityPolicy.RELIABLE)  # first, for one that waits for a single subscriber
        self._subscribe(reliability=ReliabilityPolicy.BEST_EFFORT)

    def look(self) -> None:
        node = self._node
        self.fetch()
        if self._hears_latched or not node.due(self._name, _LOOKING):
            return
        before, self._publishers = self._publishers, node.count_publishers(self._name)
        if not self._publishers or (self._publishers == before and not node.due(f"{self._name} again", _LOOKING_AGAIN)):
            return
        for peer in node.get_publishers_info_by_topic(self._name):
            if peer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL and not self._hears_latched:
                self._subscribe(reliability=peer.qos_profile.reliability, durability=DurabilityPolicy.TRANSIENT_LOCAL)
                self._hears_latched = True

    def fetch(self) -> None:
        """After a flood, the executor no longer serves it."""
        if self._is_flooded:
            for callback, letter in in_order_of_arrival([(each, self._pass_on) for each in self._served], take):
                callback(letter)

    def _subscribe(self, **policies: Any) -> None:
        quiet, qos = SubscriptionEventCallbacks(use_default_callbacks=False), QoSProfile(depth=self._depth, **policies)
        if self._sideline:
            return self._sideline.subscribe(self._kind, self._topic, self._pass_on, qos, event_callbacks=quiet)
        self._served.append(
            subscribe_promptly(self._node, self._kind, self._topic, self._hear, qos, event_callbacks=quiet)
        )
        return None

    def _hear(self, letter: Letter) -> None:
        self._pass_on(letter)
        node, now = self._node, time.monotonic_ns()
        self._owed = max(self._owed, now) + NANOSECONDS // (_FLOOD * len(self._served))
        if self._owed - now > _BURST * NANOSECONDS and node.executor and not node.settings.lockstep:
            for subscription in self._served:
                subscription.callback_group = node.unserved
            self._is_flooded, self._owed = True, 0
            node.executor.wake()
            node.warn(self._name, f"{self._name} comes too often to be heard at once. Send it at {_FLOOD} Hz at most.")

    def _pass_on(self, letter: Letter) -> None:
        if letter.raw != self._last or abs(letter.received - self._last_heard) > _TOGETHER * NANOSECONDS:
            self._last, self._last_heard = letter.raw, letter.received
            self._take(letter.raw)


class Signals:
    """Passes both on to a controller or a learner. Call `look` now and then, and `are_in` before each state."""

    def __init__(
        self,
        node: FlightNode,
        tell: Callable[[bool], None],
        announce_reset: Callable[[float], None],
        on_cue: Callable[[], None] = lambda: None,
    ) -> None:
        self._tell, self._announce_reset, self._on_cue = tell, announce_reset, on_cue
        self._is_cued, self._cued = is_cued(node.settings), -1
        self._cues: dict[int, tuple[int, int]] = {}
        self._topics = []
        if self._is_cued:
            node.create_subscription(Int64MultiArray, CUE_TOPIC, self._take_cue, node.stream_qos(1))
        if not (self._is_cued and node.settings.sim.sends_engaged):
            self._topics.append(AnyPublisher(node, Bool, ENGAGED_TOPIC, self._take_engaged))
        if not (self._is_cued and node.settings.sim.estimator.resets):
            self._topics.append(AnyPublisher(node, Header, RESET_TOPIC, self._take_reset))

    def look(self) -> None:
        for topic in self._topics:
            topic.look()

    def fetch(self) -> None:
        for topic in self._topics:
            topic.fetch()

    def are_in(self, stamp: int) -> bool:
        """Whether all that goes with this state has been passed on."""
        if not self._is_cued:
            return True
        engaged, is_reset = self._cues.pop(stamp, (UNSAID, 0))
        if engaged != UNSAID:
            self._tell(bool(engaged))
        if is_reset:
            self._announce_reset(stamp / NANOSECONDS)
        return self._cued >= stamp

    def _take_engaged(self, raw: bytes) -> None:
        self._tell(bool(raw[_BOOL]))

    def _take_reset(self, raw: bytes) -> None:
        self._announce_reset(Reader(raw).stamp / NANOSECONDS)

    def _take_cue(self, message: Int64MultiArray) -> None:
        stamp, engaged, is_reset = message.data
        if stamp < self._cued:  # the plant has restarted
            self._cues.clear()
        self._cues[stamp], self._cued = (engaged, is_reset), stamp
        if len(self._cues) > _CUES:
            del self._cues[next(iter(self._cues))]
        self._on_cue()
