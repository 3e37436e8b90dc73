"""The ROS side of `hmpc bench latency`: an external vehicle with a stopwatch, and a node that only echoes.

The echo uses ordinary rclpy messages, as a user's own node would. `python -m hmpc_ros.nodes.latency_probe` runs it.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import MultiDOFJointTrajectory
from visualization_msgs.msg import MarkerArray

from hmpc_ros.arrays import Array
from hmpc_ros.control.references import Reference
from hmpc_ros.nodes import dds
from hmpc_ros.nodes.base import LATCHED, Executor
from hmpc_ros.nodes.entry import SUPERVISOR_VARIABLE, is_orphaned
from hmpc_ros.nodes.inbox import take
from hmpc_ros.nodes.messages.goals import read_trajectory
from hmpc_ros.nodes.messages.states import CommandMessages, state_messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.priority import claim_priority
from hmpc_ros.plants.plant import Plant
from hmpc_ros.settings import Settings

ECHO_RATE = 100.0  # Hz, whatever the vehicle's
_LISTENERS = 3  # to the states: the controller, the learner and the target node
_NEVER = 2**62  # ns
_STREAM = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


@dataclass
class RoundTrips:
    """In ns on the system clock, by each state's stamp: when it was sent, and when its command reached this process."""

    sent: dict[int, int] = field(default_factory=dict)
    answered: dict[int, int] = field(default_factory=dict)

    def seconds(self, start: float, end: float) -> Array:
        """Of the states with stamps between these. One that was passed over waits for a later state's command."""
        stamps, sent = np.array(list(self.sent.items())).T
        answered = np.minimum.accumulate([self.answered.get(stamp, _NEVER) for stamp in reversed(self.sent)])[::-1]
        return ((answered - sent) / NANOSECONDS)[(start <= stamps) & (stamps < end)]


@dataclass
class Measurement:
    ours: RoundTrips = field(default_factory=RoundTrips)
    echo: RoundTrips = field(default_factory=RoundTrips)
    stamps: list[int] = field(default_factory=list)  # ns, since the vehicle was let go
    positions: list[Array] = field(default_factory=list)  # m, the true ones
    references: list[Reference] = field(default_factory=list)  # as announced, in their order


class _Peer:
    """The controller or the echo. Its commands are fetched, so the stopwatch leaves out this process's waking."""

    def __init__(self, node: Node, prefix: str, trips: RoundTrips, plant: Plant) -> None:
        self._trips, self._read = trips, CommandMessages(plant.system).read
        self._states = node.create_publisher(Odometry, f"{prefix}state", qos_profile_sensor_data)
        self._commands = node.create_subscription(JointState, f"{prefix}command", print, _STREAM)

    @property
    def listeners(self) -> int:
        return int(self._states.get_subscription_count())

    def send(self, stamp: int, raw: bytes) -> None:
        self._trips.sent[stamp] = time.time_ns()
        self._states.publish(raw)

    def latest_command(self) -> Array | None:
        command = None
        while letter := take(self._commands):
            stamp, command = self._read(letter.raw)
            self._trips.answered.setdefault(stamp, letter.received)
        return command


def measure(
    plant: Plant, settings: Settings, between: Callable[[], bool], watches: str, is_ready: Callable[[], bool]
) -> Measurement:
    """Fly `plant` in real time, while `between` says so. The echo gets its states half a period after the controller.

    As in the plant node, the vehicle waits for all to be ready, and time does not wait for a stall. `watches` may name
    the topics "markers" and "reference".
    """
    try:
        node, found = _vehicle_node(settings.namespace), Measurement()
        ours, echo = _Peer(node, "", found.ours, plant), _Peer(node, "echo/", found.echo, plant)
        references = "reference" in watches and node.create_subscription(
            MultiDOFJointTrajectory, "reference", print, LATCHED
        )
        if "markers" in watches:
            node.create_subscription(MarkerArray, "markers", print, 1)
        write, period = state_messages(plant.system).write, round(NANOSECONDS / settings.rate)
        # A vehicle has a processor of its own, so its stopwatch need not wait for the nodes' cores.
        with ThreadPoolExecutor(1) as passing:
            passing.submit(claim_priority, settings.priority and settings.priority + 1, dds.RECEIVERS)
        while between() and not (is_ready() and ours.listeners >= _LISTENERS):
            time.sleep(1 / settings.rate)
        stamp = echoed = time.time_ns()
        while between():
            _sleep_until(stamp + period)
            periods = max((time.time_ns() - stamp) // period, 1)
            stamp += periods * period
            if (command := ours.latest_command()) is not None or found.stamps:
                plant.step(command, periods * period / NANOSECONDS)
                found.stamps.append(stamp)
                found.positions.append(plant.system.locate(plant.state).copy())
            ours.send(stamp, raw := write(stamp, plant.state if (state := plant.measure()) is None else state))
            if stamp - echoed >= NANOSECONDS / ECHO_RATE:
                echoed = stamp
                echo.latest_command()
                if references and (letter := take(references)):
                    found.references.append(read_trajectory(letter.raw).as_reference(settings.safety))
                between()
                _sleep_until(stamp + period // 2)
                echo.send(stamp, raw)
        return found
    finally:
        rclpy.try_shutdown()


def _vehicle_node(namespace: str) -> Node:
    """On UDP, as a bridge is. Fast DDS reads its profile once, so this process must have made no other kind of node."""
    with patch.dict(os.environ), dds.configure(is_in_the_loop=True):  # the nodes of the next trial choose their own
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        return rclpy.create_node("latency_probe", namespace=namespace)


def _sleep_until(nanoseconds: int) -> None:
    time.sleep(max(nanoseconds - time.time_ns(), 0) / NANOSECONDS)


def _echo() -> None:
    rclpy.init()
    node, executor = rclpy.create_node("echo"), Executor()
    publisher = node.create_publisher(JointState, "echo/command", 10)

    def answer(state: Odometry) -> None:
        publisher.publish(JointState(header=state.header, effort=[0.0] * 4))

    node.create_subscription(Odometry, "echo/state", answer, qos_profile_sensor_data)
    executor.add_node(node)
    supervisor = os.environ.get(SUPERVISOR_VARIABLE)
    with suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        while not is_orphaned(supervisor) and rclpy.ok():
            executor.spin_once(0.1)


if __name__ == "__main__":
    _echo()
