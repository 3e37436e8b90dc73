"""What all four nodes share: settings as parameters, quality of service, diagnostics and the loop."""

import gc
import json
import time
from collections.abc import Callable, Mapping
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from hmpc_ros.arguments import make_settings
from hmpc_ros.assembly import first_model
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.graph import parameter_values
from hmpc_ros.schema import declared
from hmpc_ros.settings import Settings

try:  # a third of the CPU time of the default executor
    from rclpy.experimental import EventsExecutor as Executor
except ImportError:
    Executor = SingleThreadedExecutor

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class FlightNode(Node):
    """A subclass converts messages, calls one core object, and publishes."""

    idle_period = 0.05  # s; `idle` is called at least this often

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        parameters: dict[str, Any] = self.get_parameters_by_prefix("")
        given = {key: parameter.value for key, parameter in parameters.items()}
        self.settings = make_settings({key: value for key, value in given.items() if key not in _ROS_OWN})
        self._declare_settings(given)
        self.model = first_model(self.settings)
        self.finished = False
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._last_times: dict[str, float] = {}

    def idle(self) -> None:
        """Called between callbacks."""

    def close(self) -> None:
        """Called once, before the process ends."""

    def stream_qos(self, depth: int, publishing: bool = False) -> QoSProfile:
        """For `state` and `command`. We offer reliable and ask for best-effort, which matches every peer."""
        if self.settings.lockstep and self.settings.plant == "sim":  # nothing may be lost, even during discovery
            return QoSProfile(depth=200, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        return QoSProfile(
            depth=depth, reliability=ReliabilityPolicy.RELIABLE if publishing else ReliabilityPolicy.BEST_EFFORT
        )

    def due(self, what: str, period: float, at_first: bool = True) -> bool:
        """True once in each `period` of wall time."""
        now = time.monotonic()
        if now - self._last_times.setdefault(what, now - period if at_first else now) < period:
            return False
        self._last_times[what] = now
        return True

    def warn(self, topic: str, text: str) -> None:
        """Log a warning, at most once in two seconds for each `topic`."""
        if self.due(f"warning {topic}", 2.0):
            self.get_logger().warning(text)

    def say_awaited(self, topic: str, kind: type) -> None:
        if self.due("awaited", 2.0, at_first=False):
            name = f"{kind.__module__.partition('.')[0]}/{kind.__name__}"
            self.get_logger().info(f"Waiting for {self.resolve_topic_name(topic)} ({name}).")

    def report(self, level: bytes, message: str, values: Mapping[str, Any]) -> None:
        entries = [
            KeyValue(key=key, value=f"{value:.6g}" if isinstance(value, float) else str(value))
            for key, value in values.items()
        ]
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=message,
            hardware_id=self.get_namespace(),
            values=entries,
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)

    def offer_trigger(self, name: str, action: Callable[[], str]) -> None:
        """A `std_srvs/Trigger` service. It answers with what `action` returns, or with its `HmpcError`."""

        def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = action(), True
            except HmpcError as error:
                response.message = str(error)
            return response

        self.create_service(Trigger, name, answer)

    def _declare_settings(self, given: Mapping[str, Any]) -> None:
        fields = dict(declared(Settings))
        for name, value in parameter_values(self.settings).items():
            description = fields[name].description if name in fields else "A constant of the system."
            if name in given:
                self.undeclare_parameter(name)
            # ROS has no nulls and no nested lists, so those stay text.
            native = isinstance(value, bool | int | float | str) or _is_flat(value)
            descriptor = ParameterDescriptor(description=description or "", read_only=True)
            self.declare_parameter(name, value if native else json.dumps(value), descriptor, ignore_override=True)


_ROS_OWN = ("use_sim_time", "start_type_description_service")


def _is_flat(value: Any) -> bool:
    return isinstance(value, list) and {type(entry) for entry in value} in ({int}, {float}, {str})


def spin(make_node: Callable[[], FlightNode], should_stop: Callable[[], bool]) -> None:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = make_node(), Executor()
        executor.add_node(node)
        gc.freeze()  # a full collection over all that was imported would take several periods
        try:
            while not (should_stop() or node.finished):
                executor.spin_once(node.idle_period)
                node.idle()
        finally:
            node.close()
            executor.shutdown()
            node.destroy_node()
    finally:
        rclpy.try_shutdown()
