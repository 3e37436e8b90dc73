"""Subscriptions that wake nobody. Their messages wait in the middleware until the node fetches them."""

import sys
from collections.abc import Callable, Sequence
from time import time_ns
from typing import Any, NamedTuple

from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

from hmpc_ros.nodes.base import FlightNode


class Letter(NamedTuple):
    raw: bytes
    sent: int  # ns on the publisher's system clock, or 0 if the middleware does not say
    received: int  # ns on ours


Topic = tuple[Subscription, Callable[[Letter], None]]
Delivery = tuple[Callable[[Letter], None], Letter]


def letter_of(raw: bytes, sent: int = 0, received: int = 0) -> Letter:
    return Letter(raw, sent, received or time_ns())


def take(subscription: Subscription) -> Letter | None:
    """The oldest message that waits."""
    if taken := subscription.handle.take_message(subscription.msg_type, True):
        return letter_of(taken[0], taken[1]["source_timestamp"], taken[1]["received_timestamp"])
    return None


def subscribe_promptly(
    node: FlightNode, kind: type, topic: str, callback: Callable[[Letter], None], qos: QoSProfile | int, **options: Any
) -> Subscription:
    """The executor delivers each message as it comes."""

    def deliver(raw: bytes) -> None:
        callback(letter_of(raw))

    return node.create_subscription(kind, topic, deliver, qos, raw=True, **options)


def in_order_of_arrival(
    topics: Sequence[Topic], take: Callable[[Subscription], Letter | None], most: int = sys.maxsize
) -> list[Delivery]:
    """What waits, each with its callback. Even in a flood, no topic gives more than its depth, or `most`."""
    waiting = []
    for subscription, callback in topics:
        for _ in range(min(subscription.qos_profile.depth, most)):
            if (letter := take(subscription)) is None:
                break
            waiting.append((callback, letter))
    return sorted(waiting, key=lambda pair: pair[1].received)


class Inbox:
    """To wake for a message costs more than to deal with most. So a node that is in no hurry takes several at once.

    In lock-step others wait for it, and each message is delivered as it comes.
    """

    def __init__(self, node: FlightNode) -> None:
        self._node = node
        self._topics: list[Topic] = []

    def subscribe(self, kind: type, topic: str, callback: Callable[[Letter], None], qos: QoSProfile | int) -> None:
        if self._node.settings.lockstep:
            subscribe_promptly(self._node, kind, topic, callback, qos)
        else:
            self._topics.append((self._node.create_unserved_subscription(kind, topic, qos), callback))

    def deliver(self) -> None:
        for callback, letter in in_order_of_arrival(self._topics, take):
            callback(letter)
