"""Subscriptions that wake nobody. Their messages wait in the middleware until the node fetches them."""

from collections.abc import Callable
from operator import itemgetter
from time import time_ns
from typing import NamedTuple

from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

from hmpc_ros.nodes.base import FlightNode


class Letter(NamedTuple):
    raw: bytes
    sent: int  # ns on the publisher's system clock, or 0 if the middleware does not say
    received: int  # ns on ours


def letter_of(raw: bytes, sent: int = 0, received: int = 0) -> Letter:
    return Letter(raw, sent, received or time_ns())


def take(subscription: Subscription) -> Letter | None:
    """The oldest message that waits."""
    if taken := subscription.handle.take_message(subscription.msg_type, True):
        return letter_of(taken[0], taken[1]["source_timestamp"], taken[1]["received_timestamp"])
    return None


class Inbox:
    """To wake for a message costs more than to deal with most. So a node that is in no hurry takes several at once.

    In lock-step others wait for it, and each message is delivered as it comes.
    """

    def __init__(self, node: FlightNode) -> None:
        self._node = node
        self._topics: list[tuple[Subscription, Callable[[Letter], None]]] = []

    def subscribe(self, kind: type, topic: str, callback: Callable[[Letter], None], qos: QoSProfile | int) -> None:
        if self._node.settings.lockstep:

            def deliver(raw: bytes) -> None:
                callback(letter_of(raw))

            self._node.create_subscription(kind, topic, deliver, qos, raw=True)
        else:
            self._topics.append((self._node.create_unserved_subscription(kind, topic, qos), callback))

    def deliver(self) -> None:
        """All that waits, in the order in which it came."""
        waiting = []
        for subscription, callback in self._topics:
            for _ in range(subscription.qos_profile.depth):  # a flood must not keep it here
                if (letter := take(subscription)) is None:
                    break
                waiting.append((letter.received, callback, letter))
        for _, callback, letter in sorted(waiting, key=itemgetter(0)):
            callback(letter)
