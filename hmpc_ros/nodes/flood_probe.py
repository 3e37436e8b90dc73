"""The largest and the most frequent messages that the controller may be sent, one kind after another.

`python -m hmpc_ros.nodes.flood_probe NAMESPACE SECONDS` waits for the end of its input, then sends each kind for so
long. After each it prints a line of JSON: the kind, its start and end in ns, and its messages' count.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import Point, Pose, PoseStamped, Vector3
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.node import Node
from rclpy.serialization import serialize_message
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from trajectory_msgs.msg import MultiDOFJointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from hmpc_ros.control.references import MAX_POINTS, Waypoints
from hmpc_ros.nodes.launching.graph import parameter_values
from hmpc_ros.nodes.messages.goals import target_message, trajectory_message
from hmpc_ros.planning.limits.obstacles import MAX_OBSTACLES
from hmpc_ros.settings import Settings

_HOME = np.array([0.0, 0.0, 1.0])  # m, where the vehicle starts
_PAUSE, _DISCOVERY = 1.0, 20.0  # s between two kinds; and for the controller to be found
_LARGE, _LARGE_PERIOD = 1_000_000, 0.25  # bytes; and s between such messages, which otherwise never arrive whole
_STREAMED = 15  # pairs of points before a long trajectory
_CALLS = 10  # that are open at once, which is a service's queue
Flood = tuple[Callable[[], None], int]  # sends one message; and its size in bytes


def streamed_points() -> list[Waypoints]:
    """Two that make a stream when they take turns. For that, their positions must differ."""
    velocity = np.array([[0.0, 0.01, 0.0]])
    return [Waypoints(np.zeros(1), _HOME + seconds * velocity, velocity) for seconds in (0.0, 1.0)]


def _circle(radius: float) -> Waypoints:
    times = 0.02 * np.arange(MAX_POINTS)
    ring = radius * np.column_stack([np.cos(times), np.sin(times), 0 * times])
    return Waypoints(times, _HOME + ring - ring[0], np.cross([0, 0, 1], ring), -ring)


def _markers(count: int, points: int, height: float) -> bytes:
    places = np.random.default_rng(0).uniform(5, 50, (count, 2)).tolist()
    poses = (Pose(position=Point(x=x, y=y, z=height)) for x, y in places)
    shared = {"type": Marker.SPHERE, "scale": Vector3(x=1.0, y=1.0, z=1.0), "points": [Point()] * points}
    return serialize_message(MarkerArray(markers=[Marker(id=id, pose=pose, **shared) for id, pose in enumerate(poses)]))


def _await(is_found: Callable[[], object]) -> None:
    deadline = time.monotonic() + _DISCOVERY
    while not is_found() and time.monotonic() < deadline:
        time.sleep(0.05)


def _publishing(node: Node, kind: type, topic: str, messages: list[bytes]) -> Flood:
    """They take turns, since a repeat would be passed over."""
    publisher, turns = node.create_publisher(kind, topic, 1), cycle(messages)
    _await(publisher.get_subscription_count)
    return lambda: publisher.publish(next(turns)), max(map(len, messages))


def _calling(node: Node, calls: list[tuple[type, str, Any]]) -> Flood:
    clients = [(node.create_client(kind, name), request) for kind, name, request in calls]
    _await(lambda: all(client.service_is_ready() for client, _ in clients))
    turns, open_calls = cycle(clients), list[Any]()

    def call() -> None:
        client, request = next(turns)
        open_calls.append(client.call_async(request))
        if len(open_calls) >= _CALLS:
            rclpy.spin_until_future_complete(node, open_calls.pop(0), timeout_sec=1.0)

    return call, len(serialize_message(calls[0][2]))


def _repeatedly(send: Callable[[], None], count: int) -> None:
    for _ in range(count):
        time.sleep(0.01)
        send()


def _floods(node: Node) -> Iterator[tuple[str, Flood]]:
    def trajectories(*given: Waypoints) -> Flood:
        return _publishing(node, MultiDOFJointTrajectory, "trajectory", [trajectory_message(each, 0) for each in given])

    yield "50,000 timed points", trajectories(_circle(0.5), _circle(0.51))
    lines = (np.linspace(_HOME, np.add(_HOME, (x, 0, 0)), MAX_POINTS) for x in (0.5, -0.5))
    yield "50,000 points without times", trajectories(*(Waypoints(np.zeros(MAX_POINTS), line) for line in lines))
    yield "streamed points", trajectories(*streamed_points())
    send, size = trajectories(*streamed_points() * _STREAMED, _circle(0.5))
    yield "a stream, then 50,000 points", (partial(_repeatedly, send, 2 * _STREAMED + 1), size)
    targets = [target_message(np.add(_HOME, (x, 0, 0)), 0.0, 0) for x in (0.0, 0.01)]
    yield "targets", _publishing(node, PoseStamped, "target", targets)
    yield "engaged", _publishing(node, Bool, "engaged", [serialize_message(Bool(data=True))])
    names = list(parameter_values(Settings()))
    services = (DescribeParameters, "controller/describe_parameters"), (GetParameters, "controller/get_parameters")
    yield "all parameters", _calling(node, [(kind, name, kind.Request(names=names)) for kind, name in services])
    yield "calls of arm", _calling(node, [(Trigger, "arm", Trigger.Request())])
    for name, count, points in (
        ("one obstacle", 1, 0),
        ("1,000 obstacles", MAX_OBSTACLES, 0),
        ("heavy markers", 100, 4000),
    ):
        yield name, _publishing(node, MarkerArray, "obstacles", [_markers(count, points, z) for z in (1.0, 1.1)])


def _flood(namespace: str, seconds: str) -> None:
    rclpy.init()
    node = rclpy.create_node("flood_probe", namespace=namespace)  # early, since joining may stall the echo
    sys.stdin.read()
    for name, (send, size) in _floods(node):
        time.sleep(_PAUSE)
        start, count = time.time_ns(), 0
        while time.time_ns() < start + 1e9 * float(seconds):
            send()
            count += 1
            if size > _LARGE:
                time.sleep(_LARGE_PERIOD)
        time.sleep(_PAUSE)  # for what is still being dealt with
        print(json.dumps([name, start, time.time_ns(), count]), flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
        _flood(*sys.argv[1:3])
