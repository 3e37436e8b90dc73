"""The ROS side of `hmpc bench latency`: an external vehicle with a stopwatch, and a node that only echoes.

Both use ordinary rclpy messages, as a user's own node would. `python -m hmpc_ros.nodes.latency_probe` is the echo.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import UInt32

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.base import LATCHED, Executor
from hmpc_ros.nodes.messages.states import state_messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.plants.plant import Plant

_PERIOD = 0.01  # s


@dataclass
class RoundTrips:
    """For each state, the seconds until its command came. Infinite if none did."""

    sent: dict[int, float] = field(default_factory=dict)
    answered: dict[int, float] = field(default_factory=dict)
    command: Array | None = None

    def hear(self, message: JointState) -> None:
        now, stamp = time.perf_counter(), message.header.stamp
        self.answered.setdefault(stamp.sec * NANOSECONDS + stamp.nanosec, now)
        self.command = np.array(message.effort)

    def seconds(self, stamps: list[int]) -> Array:
        return np.array([self.answered.get(stamp, np.inf) - self.sent[stamp] for stamp in stamps])


def measure(
    plant: Plant, namespace: str, duration: float, between: Callable[[], bool]
) -> tuple[RoundTrips, RoundTrips, set[int]]:
    """Fly `plant` in real time. The controller and the echo get each state in turn, half a period apart.

    Returns their round trips, and the stamps that a new model was announced after. `between` returns whether to go on.
    """
    rclpy.init()
    try:
        node, executor = rclpy.create_node("latency_probe", namespace=namespace), Executor()
        executor.add_node(node)
        ours, echo, stamp = RoundTrips(), RoundTrips(), time.time_ns()
        swaps: set[int] = set()
        senders = []
        for prefix, trips in (("", ours), ("echo/", echo)):
            node.create_subscription(JointState, f"{prefix}command", trips.hear, qos_profile_sensor_data)
            senders.append(
                partial(_send, node.create_publisher(Odometry, f"{prefix}state", qos_profile_sensor_data), trips)
            )
        node.create_subscription(UInt32, "model_version", lambda _: swaps.add(stamp), LATCHED)
        write, due = state_messages(plant.system).write, time.perf_counter()
        while plant.time < duration and between():
            message = deserialize_message(write(stamp, plant.state), Odometry)
            for send in senders:
                due = max(due + _PERIOD / 2, time.perf_counter())
                while (left := due - time.perf_counter()) > 0:
                    executor.spin_once(left)
                send(stamp, message)
            while stamp not in echo.answered and (left := due + _PERIOD / 3 - time.perf_counter()) > 0:
                executor.spin_once(left)
            if ours.answered:
                plant.step(ours.command, _PERIOD)
            stamp += round(_PERIOD * NANOSECONDS)
        executor.shutdown()
        return ours, echo, swaps
    finally:
        rclpy.try_shutdown()


def _send(publisher: rclpy.publisher.Publisher, trips: RoundTrips, stamp: int, message: Odometry) -> None:
    trips.sent[stamp] = time.perf_counter()
    publisher.publish(message)


def _echo() -> None:
    rclpy.init()
    node, executor = rclpy.create_node("echo"), Executor()
    publisher = node.create_publisher(JointState, "echo/command", 10)

    def answer(state: Odometry) -> None:
        publisher.publish(JointState(header=state.header, effort=[0.0] * 4))

    node.create_subscription(Odometry, "echo/state", answer, qos_profile_sensor_data)
    executor.add_node(node)
    with suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        while rclpy.ok():
            executor.spin_once(0.1)


if __name__ == "__main__":
    _echo()
