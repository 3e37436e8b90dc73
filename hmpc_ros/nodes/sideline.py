"""A thread for messages and calls that may be large or many, so that no state waits behind them."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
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
_PATIENCE = 0.2  # of a period, that the main thread waits for what it has asked for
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
        self._is_relieved = self._may_ask = False
        self._asked, self._fetched = SimpleQueue[bool](), SimpleQueue[list[Delivery]]()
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
        """Call it often. While it `is_wanted`, small messages are dealt with in this call, and so none lags behind.

        The thread still takes them, since one may prove large.
        """
        self._is_relieved, awaits_answer = is_wanted, is_wanted and self._may_ask
        if self._may_ask:
            self._may_ask = False
            self._asked.put(is_wanted)
        if awaits_answer or not self._fetched.empty():
            with suppress(Empty):
                waiting, self._may_ask = self._fetched.get(timeout=_PATIENCE / self._node.settings.rate), True
                for callback, letter in waiting:
                    callback(letter)

    def close(self) -> None:
        self._is_closed = True
        self._asked.put(False)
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
                waiting, worked = self._fetch_when_asked(), time.thread_time()
                self._deliver(waiting)
            for service, on_main_thread in self._services:
                if service.handle.pointer in called:
                    answer = partial(_answer, service)
                    self._node.on_main_thread(answer) if on_main_thread else answer()
            now, before, worked = time.monotonic(), worked, time.thread_time()
            rested = min(max(rested, now - _BURST / _SHARE) + (worked - before) / _SHARE, now + _LONGEST_REST)
            if rested > now:
                time.sleep(rested - now + _BURST / 4)  # or it would wake for each message

    def _fetch_when_asked(self) -> list[Delivery]:
        """Until it is no longer relieved, or a large message has come. Returns what is left to deliver."""
        self._fetched.put([])
        while self._asked.get():
            waiting = in_order_of_arrival(self._topics, bulk.take)
            if any(len(letter.raw) > _SMALL for _, letter in waiting):
                return waiting
            self._fetched.put(waiting)
        return []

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
