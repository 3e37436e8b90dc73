"""Calls the controller's services, for a user without `ros2` and for `hmpc bench autopilot`.

`python -m hmpc_ros.nodes.service_client [NAMESPACE]` calls each service that a line of its input names. It answers with
a line of JSON: whether that succeeded, the message, and the autopilot's tuning as the bridge has read it.
"""

import json
import sys
from contextlib import suppress

import rclpy
from std_msgs.msg import String
from std_srvs.srv import Trigger

from hmpc_ros.nodes.base import LATCHED
from hmpc_ros.nodes.messages.autopilot import STANDING_TOPIC, Standing

_DISCOVERY, _PATIENCE = 3.0, 30.0  # s for the service to be found; and to answer


def _serve(namespace: str = "") -> None:
    rclpy.init()
    node, standings = rclpy.create_node("service_client", namespace=namespace), [Standing()]
    node.create_subscription(String, STANDING_TOPIC, lambda message: standings.append(Standing.read(message)), LATCHED)
    clients = {name: node.create_client(Trigger, name) for name in ("takeoff", "arm", "land", "stop")}
    for line in sys.stdin:
        client, response = clients.get(line.strip()), None
        if client is None:
            response = Trigger.Response(message=f"Write one of {', '.join(clients)}.")
        elif client.wait_for_service(_DISCOVERY):
            reply = client.call_async(Trigger.Request())
            rclpy.spin_until_future_complete(node, reply, timeout_sec=_PATIENCE)
            response = reply.result()
        response = response or Trigger.Response(message="The controller does not answer.")
        print(json.dumps([response.success, response.message, standings[-1].tuning]), flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        _serve(*sys.argv[1:2])
