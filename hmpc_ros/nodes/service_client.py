"""Calls the controller's services, for a user without `ros2` and for `hmpc bench autopilot`.

`python -m hmpc_ros.nodes.service_client [NAMESPACE]` calls each service that a line of its input names. It answers with
a line of JSON: whether that succeeded, the message, the autopilot's tuning as the bridge has read it, and the service.
`land` and `stop` wait for no earlier reply, so theirs may come first.
"""

import json
import os
import select
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import rclpy
from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

from hmpc_ros.nodes.base import LATCHED
from hmpc_ros.nodes.messages.autopilot import STANDING_TOPIC, Standing

_DISCOVERY, _PATIENCE = 3.0, 30.0  # s for the service to be found; and to answer
_TICK = 0.02  # s between looks at the input, while a call is open
_STARTS, _ENDINGS = ("takeoff", "arm"), ("land", "stop")


@dataclass(eq=False)
class _Call:
    service: str
    deadline: float | None = None  # None until it is its turn
    reply: Future | None = None  # None until it is sent


class _Calls:
    def __init__(self, node: Node) -> None:
        self.open: list[_Call] = []
        self._standing = Standing()
        self._clients = {name: node.create_client(Trigger, name) for name in (*_STARTS, *_ENDINGS)}
        node.create_subscription(String, STANDING_TOPIC, self._follow, LATCHED)

    def add(self, service: str) -> None:
        if service not in self._clients:
            self._answer(service, False, f"Write one of {', '.join(self._clients)}.")
            return
        if service in _ENDINGS:  # what it overtakes must not start a flight after it
            for call in [call for call in self.open if call.service in _STARTS and call.reply is None]:
                self._close(call, False, f"It was called off by {service}.")
        self.open.append(_Call(service))

    def update(self, now: float) -> None:
        for call in list(self.open):
            if call.service in _STARTS and call is not self.open[0]:
                continue
            client, call.deadline = self._clients[call.service], call.deadline or now + _DISCOVERY
            if call.reply is None and client.service_is_ready():
                call.reply, call.deadline = client.call_async(Trigger.Request()), now + _PATIENCE
            elif call.reply is not None and (response := call.reply.result()):
                self._close(call, response.success, response.message)
            elif now > call.deadline:
                self._close(call, False, "The controller does not answer.")

    def _follow(self, message: String) -> None:
        self._standing = Standing.read(message)

    def _close(self, call: _Call, success: bool, message: str) -> None:
        self.open.remove(call)
        self._answer(call.service, success, message)

    def _answer(self, service: str, success: bool, message: str) -> None:
        print(json.dumps([success, message, self._standing.tuning, service]), flush=True)


def _serve(namespace: str = "") -> None:
    rclpy.init()
    node = rclpy.create_node("service_client", namespace=namespace)
    calls, unfinished, has_input = _Calls(node), b"", True
    while has_input or calls.open:
        # Unbuffered, since select cannot see a line that waits in a buffer.
        if has_input and select.select([sys.stdin], [], [], 0 if calls.open else None)[0]:
            has_input = bool(data := os.read(sys.stdin.fileno(), 4096))
            *lines, unfinished = (unfinished + (data or b"\n" * bool(unfinished))).split(b"\n")
            for line in lines:
                calls.add(line.decode(errors="replace").strip())
        calls.update(time.monotonic())
        if calls.open:
            rclpy.spin_once(node, timeout_sec=_TICK)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        _serve(*sys.argv[1:2])
