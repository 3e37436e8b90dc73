"""A `std_srvs/Trigger` service that may answer after its callback has returned."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

Reply = Callable[[bool, str], None]  # takes the success and the message. Call it once


def offer_slow_trigger(node: Node, name: str, action: Callable[[Reply], None]) -> None:
    """Jazzy's events executor takes no coroutines. So the action runs where the executor would send the response."""
    service: Any = node.create_service(Trigger, name, lambda _, response: response)
    send = service.send_response

    def act(_: Trigger.Response, header: Any) -> None:
        action(lambda success, message: send(Trigger.Response(success=success, message=message), header))

    service.send_response = act
