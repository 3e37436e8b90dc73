"""How the controller and the target node get what the learner has learned, without ever waiting for it."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from rcl_interfaces.msg import ParameterValue
from rcl_interfaces.srv import GetParameters
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import UInt8MultiArray, UInt32

from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.inbox import take
from hmpc_ros.nodes.messages.weights import WEIGHTS_TOPIC, read_weights, read_weights_message
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.model import Model

NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_SILENCE = 0.25  # s without a model that came unasked, after which the announcements count again
_PATIENCE = 0.5  # s before an unanswered request is made again
_MAP_PERIOD, _MAP_PATIENCE = 1.0, 3.0  # s between requests for the map; and before one is given up
_MAX_PENDING = 20  # requests; a busy learner answers late, and its answer still counts


class WeightsClient:
    """Our learner sends each model unasked, which costs a fifth of a call. One that is only announced is fetched."""

    def __init__(self, node: FlightNode) -> None:
        self._like = node.model
        self._stream = node.create_unserved_subscription(UInt8MultiArray, WEIGHTS_TOPIC, NEWEST)
        self._versions = node.create_unserved_subscription(UInt32, "model_version", LATCHED)
        self._client, self._request = node.create_client(GetParameters, "get_weights"), GetParameters.Request()
        self._wanted = False
        self._pending: list[Any] = []  # futures, the oldest first
        self._asked, self._streamed = 0.0, -math.inf  # s
        self._last_streamed = self._last_fetched = -1  # versions
        self.announced = 0

    def take(self) -> tuple[int, Model] | None:
        """The newest version and model, if one has come. Raises an `HmpcError` for one that cannot be read."""
        if letter := take(self._stream):
            self._streamed, self._wanted = time.monotonic(), False
            self._forget(len(self._pending))
            version, model = read_weights_message(letter.raw, self._like)
            is_new, self._last_fetched = version != self._last_fetched, -1
            self.announced = self._last_streamed = version
            return (version, model) if is_new else None
        return self._fetch() if time.monotonic() - self._streamed > _SILENCE else None

    def _fetch(self) -> tuple[int, Model] | None:
        if letter := take(self._versions):
            self.announced = deserialize_message(letter.raw, UInt32).data
            self._wanted, self._last_streamed = self._wanted or self.announced != self._last_streamed, -1
        reply = None
        if answered := [index for index, future in enumerate(self._pending) if future.done()]:
            reply = self._pending[answered[-1]].result().values
            self._forget(answered[-1] + 1)
        is_due = time.monotonic() - self._asked > _PATIENCE if self._pending else self._wanted
        if is_due and self._client.service_is_ready():
            self._forget(len(self._pending) + 1 - _MAX_PENDING)
            self._pending.append(self._client.call_async(self._request))
            self._asked, self._wanted = time.monotonic(), False
        if reply is None:
            return None
        self._last_fetched, model = read_weights(reply, self._like)
        return self._last_fetched, model

    def _forget(self, count: int) -> None:
        for _ in range(count):
            self._client.remove_pending_request(self._pending.pop(0))


class MapClient:
    """Keeps `map` as the learner has it, for the picture. It asks only while `update` is called, and never waits."""

    def __init__(self, node: FlightNode) -> None:
        self._client, self._system = node.create_client(GetParameters, "get_weights"), node.model.system
        self._request = GetParameters.Request(names=["map_terms", "map_patches"])
        self._pending: Any = None
        self._asked = -np.inf
        self.map = node.model.map

    def update(self) -> bool:
        """Whether a reply has come."""
        waited = time.monotonic() - self._asked
        if self._pending is not None and self._pending.done():
            reply, self._pending = self._pending.result().values, None
            self.map = self._read(reply)
            return True
        if waited > (_MAP_PERIOD if self._pending is None else _MAP_PATIENCE):
            self._asked = time.monotonic()
            if self._pending is not None:
                self._client.remove_pending_request(self._pending)
            self._pending = self._client.call_async(self._request) if self._client.service_is_ready() else None
        return False

    def _read(self, reply: Sequence[ParameterValue]) -> ForceMap | None:
        """A learner of the user's own may know no map, or answer anything. The controller says what is wrong."""
        if len(reply) == len(self._request.names) and reply[1].double_array_value:
            with suppress(HmpcError):
                patches = ForceMap.of_rows(reply[0].string_array_value, np.frombuffer(reply[1].double_array_value))
                return None if patches.defect(self._system) else patches
        return None
