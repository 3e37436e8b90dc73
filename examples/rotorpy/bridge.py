"""A node that puts a RotorPy quadrotor behind `state` and `command`. It imports nothing from hmpc_ros.

    python examples/rotorpy/bridge.py
    hmpc fly plant:=external config:=rotorpy reference:=figure8

To connect another vehicle, copy this file and replace `Vehicle`. docs/how-to/bridge.md is the guide.
One that can be disarmed or taken over should also publish `engaged`, and one whose estimator resets, `estimator_reset`.
"""

import rclpy  # isort: skip. The ROS wheels restart the interpreter on this import, so it comes before the slow ones.
import math
import signal
import sys
import time
from typing import Any

from geometry_msgs.msg import Point, Quaternion, Vector3
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from vehicle import GUSTS, PERIOD, WIND, Vehicle, parameters_of

# The controller names its efforts, so a bridge can refuse newtons where it expects rad/s.
NAMES = {"forces": ["rotor1", "rotor2", "rotor3", "rotor4"], "rates": ["thrust", "roll_rate", "pitch_rate", "yaw_rate"]}
OFF = [0.0] * 4
PERIOD_NS = round(PERIOD * 1e9)
MAX_CATCH_UP = 3  # periods; a simulator that is later than this runs slow, and does not fly on blind
LISTENERS = 3  # in lock-step: the controller, the learner and the target node


class Bridge(Node):
    """The vehicle is held still until the first command, as if by a hand."""

    def __init__(self) -> None:
        super().__init__("rotorpy")
        self._output = self._parameter("output", "forces", "forces or rates, as the controller's.")
        self._lockstep = self._parameter("lockstep", False, "Wait for each command, and publish /clock.")
        self._timeout = float(self._parameter("timeout", 0.6, "Seconds without a command that switch the rotors off."))
        parameters = parameters_of(self._parameter("vehicle", "hummingbird", "One of VEHICLES in vehicle.py."))
        if gain := self._parameter("rate_gain", 0.0, "Gain of the rate loop, in 1/s. 0 keeps the vehicle's."):
            parameters["k_w"] = float(gain)
        self._vehicle = Vehicle(
            parameters,
            self._output,
            self._parameter("seed", 0, "Seeds the gusts."),
            self._parameter("wind", list(WIND), "Mean wind in map, in m/s."),
            float(self._parameter("gusts", GUSTS, "Standard deviation of level gusts, in m/s.")),
        )
        self._effort: list[float] | None = None
        self._commanded = 0.0  # the vehicle's time at the last command
        self._stamp = 10**9 if self._lockstep else self.get_clock().now().nanoseconds  # of the present state
        self._ticked = time.monotonic()

        self._states = self.create_publisher(Odometry, "state", 10)
        self.create_subscription(JointState, "command", self._on_command, qos_profile_sensor_data)
        if self._lockstep:
            self._clock_publisher = self.create_publisher(Clock, "/clock", 10)
            self.create_timer(0.25, self._repeat_state)
        else:
            self.create_timer(PERIOD, self._tick)

    def _parameter(self, name: str, default: Any, description: str) -> Any:
        # Dynamic typing lets `timeout:=1` stand for 1.0.
        is_number = isinstance(default, float | list)
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=is_number)
        return self.declare_parameter(name, default, descriptor).value

    def _on_command(self, message: JointState) -> None:
        names, effort = NAMES[self._output], list(message.effort)
        if len(effort) != 4 or not all(map(math.isfinite, effort)) or list(message.name) not in ([], names):
            self.get_logger().error(
                f"Dropped a command: it needs a finite effort for each of {', '.join(names)}. "
                f"Does the controller have output:={self._output} too?",
                throttle_duration_sec=2.0,
            )
            return
        self._effort, self._commanded = effort, self._vehicle.time
        if self._lockstep and Time.from_msg(message.header.stamp).nanoseconds == self._stamp:
            self._ticked = time.monotonic()
            self._advance()
            self._publish_state()

    def _tick(self) -> None:
        if self._effort is None:
            self.get_logger().info("Waiting for: hmpc fly plant:=external", throttle_duration_sec=5.0)
        late = time.monotonic() - self._ticked
        periods = round(late / PERIOD - 0.25)
        self._ticked += periods * PERIOD
        if periods > MAX_CATCH_UP and self._effort is not None:
            self.get_logger().warning("Behind real time. Try lockstep:=true.", throttle_duration_sec=10.0)
            periods = MAX_CATCH_UP
        for _ in range(periods):
            self._advance()
        if periods > 0:
            self._publish_state()

    def _repeat_state(self) -> None:
        """Begin the lock-step once nobody would miss the first state, and keep it going when a message is lost."""
        if self._effort is None and self._states.get_subscription_count() < LISTENERS:
            self._ticked = time.monotonic()
            self.get_logger().info("Waiting for: hmpc fly plant:=external lockstep:=true", throttle_duration_sec=5.0)
        elif time.monotonic() - self._ticked > (1.0 if self._effort is None else 0.2):
            self._publish_state()

    def _advance(self) -> None:
        self._stamp += PERIOD_NS
        if self._effort is None:
            return
        if self._effort is not OFF and self._vehicle.time - self._commanded >= self._timeout:
            # A real vehicle should hand over to its autopilot's own failsafe here.
            self.get_logger().error(f"No command for {self._timeout:g} s, so the rotors are off.")
            self._effort = OFF
        self._vehicle.advance(self._effort)

    def _publish_state(self) -> None:
        truth, state = self._vehicle.truth, Odometry(child_frame_id="base_link")
        # The stamp says when the state was true, not when it was sent.
        state.header.stamp, state.header.frame_id = Time(nanoseconds=self._stamp).to_msg(), "map"
        state.pose.pose.position = filled(Point, truth["x"])
        state.pose.pose.orientation = filled(Quaternion, truth["q"])
        # Odometry's twist is in the body frame. RotorPy's velocity, like most estimators', is in the world's.
        state.twist.twist.linear = filled(Vector3, self._vehicle.body_velocity())
        state.twist.twist.angular = filled(Vector3, truth["w"])
        if self._lockstep:
            self._clock_publisher.publish(Clock(clock=state.header.stamp))
        self._states.publish(state)


def filled(kind: type, values: Any) -> Any:
    return kind(**dict(zip("xyzw", map(float, values), strict=False)))


def main() -> None:
    signals = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        bridge = Bridge()
    except (ValueError, rclpy.exceptions.ParameterException) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    executor = rclpy.get_global_executor()
    executor.add_node(bridge)
    while not signals:
        executor.spin_once(0.1)
    bridge.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
