"""A thread for messages and calls that may be large or many, so that no state waits behind them."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import QoSProfile
from rclpy.service import Service
from rclpy.subscription import Subscription

from hmpc_ros.nodes import bulk
from hmpc_ros.nodes.base import FlightNode, Interrupted
from hmpc_ros.nodes.inbox import Delivery, Letter, Topic, in_order_of_arrival, subscribe_promptly

_SHARE = 0.25  # of a core, that a flood gets
_BURST, _LONGEST_REST = 0.02, 0.5  # s: of work that needs no rest; and of one rest
_AT_ONCE = 50  # messages of one topic
_PAUSE = 0.001  # s
_SMALL = 1000  # bytes
_CLOSING = 1.0  # s that the end of the process waits for a callback


class Sideline:
    """Its callbacks run in its own thread, and reach the node's objects through `FlightNode.on_main_thread`.

    What comes faster than it is dealt with is dropped by the middleware, oldest first. In lock-step nothing can be
    late, and the node's executor serves all of it, in order.
    """

    def __init__(self, node: FlightNode, name: str) -> None:
        self._node, self._is_closed = node, False
        self._topics: list[Topic] = []
        self._services: list[tuple[Service, bool]] = []
        self._changed = GuardCondition(None, None, node.context)
        self._is_relieved = self._is_parked = False
        self._returned = SimpleQueue[list[Delivery]]()  # by the main thread, which wakes this one
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        node.sidelines.append(self)

    def subscribe(
        self, kind: type, topic: str, callback: Callable[[Letter], None], qos: QoSProfile | int, **options: Any
    ) -> None:
        if self._node.settings.lockstep:
            subscribe_promptly(self._node, kind, topic, callback, qos, **options)
        else:
            subscription = self._node.create_unserved_subscription(kind, topic, qos, **options)
            self._topics = [*self._topics, (subscription, callback)]
            self._changed.trigger()

    def adopt(self, service: Service, on_main_thread: bool = False) -> None:
        """Before the node spins. A callback `on_main_thread` runs there, but never many in a row."""
        if not self._node.settings.lockstep:
            service.callback_group = self._node.unserved
            self._services.append((service, on_main_thread))

    def start(self) -> None:
        if not self._node.settings.lockstep:
            self._thread.start()

    def relieve(self, is_wanted: bool) -> None:
        """Call it often. While it `is_wanted`, each topic's newest message is dealt with in this call, if it is small.

        Then none waits for the thread to get its turn. A large one ends that.
        """
        self._is_relieved = is_wanted
        if not self._is_parked:
            return

        def take(subscription: Subscription) -> Letter | None:
            letter = bulk.take(subscription) if self._is_relieved else None
            if letter and len(letter.raw) > _SMALL:
                self._is_relieved = False
            return letter

        waiting = in_order_of_arrival(self._topics, take)
        if self._is_relieved:
            for callback, letter in sorted(dict(waiting).items(), key=lambda pair: pair[1].received):
                callback(letter)
        else:
            self._is_parked = False
            self._returned.put(waiting)

    def close(self) -> None:
        self._is_closed = True
        self._returned.put([])
        self._changed.trigger()
        if self._thread.is_alive():
            self._thread.join(_CLOSING)

    def _run(self) -> None:
        try:
            self._serve()
        except Interrupted:
            pass
        except Exception as error:  # it ends the node, as it would from any other callback
            self._node.failure = error

    def _serve(self) -> None:
        topics, wait_set, rested, worked = None, None, -math.inf, time.thread_time()
        while not self._is_closed:
            if wait_set is None or topics is not self._topics:
                topics, context = self._topics, self._node.context.handle
                wait_set = rclpy_implementation.WaitSet(len(topics), 1, 0, 0, len(self._services), 0, context)
            wait_set.clear_entities()
            wait_set.add_guard_condition(self._changed.handle)
            for subscription, _ in topics:
                wait_set.add_subscription(subscription.handle)
            for service, _ in self._services:
                wait_set.add_service(service.handle)
            wait_set.wait(-1)
            called = wait_set.get_ready_entities("service")
            ready = wait_set.get_ready_entities("subscription")
            heard = [topic for topic in topics if topic[0].handle.pointer in ready]
            self._deliver(in_order_of_arrival(heard, self._take, _AT_ONCE))
            if self._is_relieved:
                self._is_parked = True
                self._deliver(self._returned.get())
            for service, on_main_thread in self._services:
                if service.handle.pointer in called:
                    answer = partial(_answer, service)
                    self._node.on_main_thread(answer) if on_main_thread else answer()
            now, before, worked = time.monotonic(), worked, time.thread_time()
            rested = min(max(rested, now - _BURST / _SHARE) + (worked - before) / _SHARE, now + _LONGEST_REST)
            if rested > now:
                time.sleep(rested - now + _BURST / 4)  # or it would wake for each message

    def _deliver(self, waiting: list[Delivery]) -> None:
        for callback, letter in waiting:
            self._give_way()
            if not self._is_closed:
                callback(letter)

    def _take(self, subscription: Subscription) -> Letter | None:
        self._give_way()
        return bulk.take(subscription)

    def _give_way(self) -> None:
        """Or the main thread would wait for the interpreter's lock after each of its many calls into C."""
        while self._node.is_busy and not self._is_closed:
            time.sleep(_PAUSE)


def _answer(service: Any) -> None:
    with service.handle:
        request, header = service.handle.service_take_request(service.srv_type.Request)
    if header is not None:
        service.send_response(service.callback(request, service.srv_type.Response()), header)
