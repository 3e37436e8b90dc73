"""Holds the simulated flight back until it can be seen."""

import math
import time
from typing import Any

from rcl_interfaces.srv import ListParameters
from std_msgs.msg import Empty

from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.launching.graph import GHOST_TOPIC, WATCHED_TOPIC, awaited

_PAUSE = 1.0  # s for which the first drawing is shown before anything moves
_PATIENCE, _PATIENCE_WITHOUT_RVIZ = 25.0, 6.0  # s; rviz2's node appears well before its window


class Audience:
    """Tells the simulated plant when rviz2 is drawing and the ghost is ready, so that the start is seen."""

    def __init__(self, node: FlightNode) -> None:
        self._node, self._born = node, time.monotonic()
        self._publisher = node.create_publisher(Empty, WATCHED_TOPIC, LATCHED)
        self._answer: Any = None
        self._start = math.inf  # on the monotonic clock
        self.is_waiting = True

    def update(self) -> None:
        node, now = self._node, time.monotonic()
        if self._start == math.inf:
            wants_rviz = "rviz2" in awaited()
            is_coming = not wants_rviz or any(name.startswith("rviz") for name in node.get_node_names())
            if wants_rviz and not self._is_drawing():
                late, patience = "rviz2", _PATIENCE if is_coming else _PATIENCE_WITHOUT_RVIZ
            elif "ghost" in awaited() and not node.count_publishers(node.resolve_topic_name(GHOST_TOPIC)):
                late, patience = "the ghost", _PATIENCE
            else:
                late, patience, self._start = "", math.inf, now + _PAUSE * wants_rviz
            if now - self._born > patience:
                node.warn("audience", f"Starting without {late}, which is not ready after {patience:g} s.")
                self._start = now
        if now >= self._start:
            self._publisher.publish(Empty())
            self.is_waiting = False

    def _is_drawing(self) -> bool:
        """rviz2 subscribes long before its window is up, but serves its parameters only between two frames."""
        node = self._node
        if self._answer is None:
            for peer in node.get_subscriptions_info_by_topic(node.resolve_topic_name("markers")):
                if peer.node_name.startswith("rviz"):
                    self._ask(f"{peer.node_namespace.rstrip('/')}/{peer.node_name}/list_parameters")
        return self._answer is not None and self._answer.done()

    def _ask(self, service: str) -> None:
        client = next((client for client in self._node.clients if client.srv_name == service), None)
        client = client or self._node.create_client(ListParameters, service)
        if client.service_is_ready():
            self._answer = client.call_async(ListParameters.Request())
