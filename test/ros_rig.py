"""Starts real nodes in their own processes, and talks to them over DDS as any other program would."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker

from hmpc_ros.nodes.launching.graph import prepare_graph
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly.plant import make_plant
from hmpc_ros.settings.vehicle import first_model

PATIENCE = 90  # s; only a failing test waits this long
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def nanoseconds(stamp):
    return stamp.sec * 10**9 + stamp.nanosec


def odometry(stamp, state):
    message = Odometry()
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 10**9)
    pose, twist = message.pose.pose, message.twist.twist
    values = iter(map(float, state))
    for part, axes in (
        (pose.position, "xyz"),
        (pose.orientation, "wxyz"),
        (twist.linear, "xyz"),
        (twist.angular, "xyz"),
    ):
        for axis in axes:
            setattr(part, axis, next(values))
    return message


def pose(x, y, z, frame="", w=1.0):
    message = PoseStamped()
    message.header.frame_id, message.pose.orientation.w = frame, w
    message.pose.position.x, message.pose.position.y, message.pose.position.z = float(x), float(y), float(z)
    return message


def marker(number=0, place=(0, 0, 0), size=(1, 1, 1), frame="map", stamp=0, lifetime=0, **fields):
    message = Marker(**{"id": number, "type": Marker.SPHERE, "pose": pose(*place).pose} | fields)
    message.header.frame_id, (message.scale.x, message.scale.y, message.scale.z) = frame, map(float, size)
    for field, seconds in ((message.header.stamp, stamp), (message.lifetime, lifetime)):
        field.sec, field.nanosec = divmod(round(seconds * 1e9), 10**9)
    return message


def position_of(message):
    position = message.pose.pose.position
    return np.array([position.x, position.y, position.z])


def child(parent, node):
    """The number of a graph's process."""
    for listing in Path(f"/proc/{parent.pid}/task").glob("*/children"):
        for pid in listing.read_text().split():
            if node.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return int(pid)
    return None


def shares_memory(parent, node):
    """If it does, a program that joins can block it for 0.33 s."""
    return "/dev/shm/fast" in Path(f"/proc/{child(parent, node)}/maps").read_text()


class Rig:
    """One namespace: a node of the test's own, and the processes that it has started."""

    def __init__(self, folder):
        self.namespace, self.folder = f"/test_{uuid.uuid4().hex[:8]}", folder
        self.node = rclpy.create_node("probe", namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.heard, self.reports, self.processes = defaultdict(list), defaultdict(dict), {}
        self._publishers, self._graph = {}, {}
        self._log = folder / f"{self.namespace[1:]}.txt"
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def runtime_files(self):
        return sorted(self.folder.glob("hmpc_ros-*/*"))

    def spawn(self, name, command, **environment):
        environment = os.environ | {"XDG_RUNTIME_DIR": str(self.folder)} | environment
        with self._log.open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.folder, env=environment, start_new_session=True
            )
        return self.processes[name]

    def fly(self, *arguments, **environment):
        command = [sys.executable, "-m", "hmpc_ros.cli", "fly", f"namespace:={self.namespace}", "rviz:=false"]
        return self.spawn("fly", [*command, *arguments], **environment)

    def configure(self, **values):
        self.settings = make_settings({"rviz": False} | values, namespace=self.namespace)
        self._graph = {process.name: process for process in prepare_graph(self.settings)}

    def start(self, *names, more_arguments=()):
        for name in names:
            process = self._graph[name]
            arguments = ["--ros-args", "-r", f"__ns:={self.namespace}", *process.ros_arguments(), *more_arguments]
            self.spawn(name, [*process.command, *arguments], **process.environment)

    def start_alone(self, name, *words, **environment):
        command = [sys.executable, "-m", "hmpc_ros.nodes", name, "--ros-args", "-r", f"__ns:={self.namespace}"]
        return self.spawn(name, [*command, *words], **environment)

    def kill(self, name):
        self.processes[name].kill()
        self.processes.pop(name).wait()
        self.reports.pop(name, None)

    def listen(self, kind, topic, qos=100):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def publisher(self, kind, topic, qos=10):
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, qos)
        return self._publishers[topic]

    def publish(self, topic, message):
        """Returns once the subscriber's process has it."""
        publisher = self.publisher(type(message), topic)
        self.wait_for(publisher.get_subscription_count)
        publisher.publish(message)
        assert publisher.wait_for_all_acked(rclpy.duration.Duration(seconds=PATIENCE))

    def call(self, service, request=None, kind=Trigger):
        client = self.node.create_client(kind, service)
        self.wait_for(client.service_is_ready)
        futures, asked = [], [-np.inf]

        def ask_again():  # Fast DDS drops a reply if the server has not yet discovered this new client
            if time.monotonic() - asked[0] > 3:
                futures.append(client.call_async(request or kind.Request()))
                asked[0] = time.monotonic()
            self.spin(0.02)

        self.wait_for(lambda: any(future.done() for future in futures), ask_again)
        return next(future.result() for future in futures if future.done())

    def wait_for(self, condition, meanwhile=None, pause=0.0):
        """`meanwhile` is done again and again while waiting, and a message is awaited for `pause` seconds after it."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting; the nodes said:\n{self.output}"
            if meanwhile:
                meanwhile()
            self._executor.spin_once(pause if meanwhile else 0.02)

    def spin(self, timeout):
        self._executor.spin_once(timeout)

    def leave(self):
        """Before `close`: Fast DDS can crash when it shuts down among peers that were killed a moment ago."""
        self._executor.shutdown()
        self.node.destroy_node()

    def close(self):
        for process in self.processes.values():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _on_diagnostics(self, message):
        for status in message.status:
            if status.hardware_id == self.namespace:
                values = {entry.key: entry.value for entry in status.values}
                self.reports[status.name.rpartition("/")[2]] = values | {"message": status.message}


class Vehicle:
    """An external quadrotor in lock-step: it publishes best-effort, and waits for the answer to each state."""

    def __init__(self, rig, **true_settings):
        self._rig, self._settings = rig, make_settings({"mismatch": "none", **true_settings})
        self._publisher = rig.publisher(Odometry, "state", qos_profile_sensor_data)
        self.commands = rig.listen(JointState, "command", qos_profile_sensor_data)
        self.restart(stamp=100 * 10**9)

    def restart(self, stamp):
        self.plant, self.stamp = make_plant(self._settings, first_model(self._settings)), stamp
        self.commands.clear()

    @property
    def position(self):
        return self.plant.state[:3]

    def send(self, stamp, state):
        self._publisher.publish(odometry(stamp, state))

    def step(self):
        sent, state = [-np.inf], self.plant.measure()

        def repeat_state():
            if time.monotonic() - sent[0] > 0.1:  # discovery may not be over, and best-effort may lose it
                self.send(self.stamp, state)
                sent[0] = time.monotonic()

        def answers():
            return [command for command in self.commands[-5:] if nanoseconds(command.header.stamp) == self.stamp]

        self._rig.wait_for(answers, repeat_state, pause=0.02)
        effort = np.array(answers()[0].effort)
        low, high = self.plant.system.limits
        assert ((effort >= low) & (effort <= high)).all()
        self.advance(effort)
        return effort

    def advance(self, effort=None):
        self.plant.step(effort, 0.01)
        self.stamp += 10**7

    def fly(self, seconds):
        return np.array([self.step() for _ in range(round(100 * seconds))])

    def fly_until(self, condition):
        self._rig.wait_for(condition, self.step)

    def fly_to(self, place, tolerance=0.01):
        self.fly_until(lambda: np.abs(np.r_[self.position - place, self.plant.state[7:]]).max() < tolerance)
