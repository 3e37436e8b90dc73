"""What all four nodes share: settings as parameters, quality of service, diagnostics and the loop."""

import gc
import inspect
import io
import json
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, redirect_stderr, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import numpy.ma  # noqa: F401  np.median would import it in flight, and that can take 0.3 s
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import LoggingSeverity, get_logger_effective_level, set_logger_level
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.service import Service
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from std_srvs.srv import Trigger

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import read_text
from hmpc_ros.logs.recording.flight_folder import taking_part
from hmpc_ros.nodes.launching.graph import CLAIMED_VARIABLE, LONG_VARIABLE, MODEL_COPY, parameter_values
from hmpc_ros.nodes.launching.ros_arguments import RosArguments, explain_rcl_error, log_arguments
from hmpc_ros.nodes.launching.runtime import graph_file
from hmpc_ros.nodes.messages.diagnostics import Report, report_message
from hmpc_ros.schema import declared
from hmpc_ros.settings import Settings
from hmpc_ros.settings.names import Layer, last_value
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.yaml_text import MAX_BYTES

if TYPE_CHECKING:
    from hmpc_ros.nodes.sideline import Sideline

try:  # a third of the CPU time of the default executor
    from rclpy.experimental import EventsExecutor as Executor
except ImportError:
    Executor = SingleThreadedExecutor

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_LOCKSTEP_DEPTH = 200  # messages that are kept for a node that is discovered late
_REPEAT_PERIOD = 2.0  # s before the same thing is logged again
_THREAD_SLICE = 2e-4  # s that the main thread waits for another to give way. Python's own is half a period.
Result = TypeVar("Result")
_until_exit = ExitStack()  # closed by `spin`, also when a node fails half-built


class Interrupted(Exception):
    """The process is to end while its node is still being built, or while a thread waits for it."""


class FlightNode(Node):
    """A subclass converts messages, calls one core object, and publishes."""

    idle_period = 0.05  # s; `idle` is called at least this often
    should_stop: Callable[[], bool] = staticmethod(lambda: False)  # set by `spin`

    def __init__(self, name: str) -> None:
        arguments, in_graph = RosArguments.of(sys.argv[1:]), CLAIMED_VARIABLE in os.environ
        # A graph's nodes all get the same arguments, so one of them gives the notes on those.
        with redirect_stderr(io.StringIO() if in_graph and name != "controller" else sys.stderr):
            layers = arguments.layers(name, shared=in_graph)
            if long_file := os.environ.get(LONG_VARIABLE):
                layers.append(Layer(list(json.loads(read_text(long_file, MAX_BYTES)).items())))
            copy = graph_file(MODEL_COPY)  # the user's own file may have been renamed or replaced since the start
            kept = [Layer([("model", str(copy))])] if copy and copy.is_file() else []
            self.settings = arguments.settings(name, [*layers, *kept])
        is_implied = self.settings.plant != "sim" and self.settings.reference == "hold"
        is_given = last_value(layers, "reference") or ("reference" in self.settings.model_fields_set and not is_implied)
        self.has_own_programme = bool(in_graph or is_given)  # or else a lone controller waits for the target node's
        _until_exit.enter_context(taking_part(self.settings.out, name, claimed=in_graph))
        describes_types = last_value(layers, "start_type_description_service") not in (False, "no", "off")
        own = {"use_sim_time": self.settings.use_sim_time, "start_type_description_service": describes_types}
        self.unserved = ReentrantCallbackGroup()  # of what the executor leaves alone
        super().__init__(name, parameter_overrides=[Parameter(key, value=value) for key, value in own.items()])
        self._declare_settings({"model": last_value(layers, "model", "")} if kept else {})
        self.model = first_model(self.settings)
        self.finished = self.is_closing = False
        self.is_busy = False  # with a state. The sidelines wait for that.
        self.priority = 0  # real-time
        self.sidelines: list[Sideline] = []
        self.failure: Exception | None = None  # in one of those
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._last_times: dict[str, float] = {}

    @property
    def subscriptions(self) -> Iterator[Subscription]:
        """What the executor serves. A simulator may send /clock at 1 kHz, so `get_clock` fetches that when needed.

        A timer must therefore run on a steady clock.
        """
        return (
            each
            for each in super().subscriptions
            if each.topic != "/clock" and each.callback_group is not self.unserved
        )

    @property
    def services(self) -> Iterator[Service]:
        return (service for service in super().services if service.callback_group is not self.unserved)

    def create_unserved_subscription(
        self, kind: type, topic: str, qos: QoSProfile | int, **options: Any
    ) -> Subscription:
        """Whoever asks for it takes its messages."""
        return self.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=self.unserved, raw=True, **options
        )

    def on_main_thread(self, action: Callable[[], Result]) -> Result:
        """Do it between two callbacks, and wait for that."""
        if threading.current_thread() is threading.main_thread():
            return action()
        future: Future[Result] = Future()

        def act() -> None:
            try:
                future.set_result(action())
            except Exception as error:
                future.set_exception(error)

        if self.executor and not self.is_closing:
            self.executor.create_task(act)
        while not wait([future], FlightNode.idle_period).done:
            if self.is_closing:
                raise Interrupted
        return future.result()

    def get_clock(self) -> Clock:
        for subscription in super().subscriptions:
            if subscription.topic == "/clock":
                with subscription.handle:
                    taken = subscription.handle.take_message(subscription.msg_type, False)
                if taken:
                    subscription.callback(taken[0])
        return super().get_clock()

    def begin(self) -> None:
        """Called once, when all is set up."""

    def idle(self) -> None:
        """Called between callbacks."""

    def close(self) -> None:
        """Called once, before the process ends."""

    def spin_until(self, condition: Callable[[], bool], meanwhile: Callable[[], None]) -> None:
        """For a node that cannot be built without a message."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        try:
            while not condition():
                if FlightNode.should_stop():
                    raise Interrupted
                meanwhile()
                executor.spin_once(FlightNode.idle_period)
        finally:
            executor.remove_node(self)
            executor.shutdown()

    def stream_qos(self, depth: int, publishing: bool = False) -> QoSProfile:
        """For `state` and `command`. We offer reliable and ask for best-effort, which matches every peer."""
        if self.settings.lockstep and self.settings.plant == "sim":  # nothing may be lost, even during discovery
            return QoSProfile(depth=_LOCKSTEP_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        return QoSProfile(
            depth=depth, reliability=ReliabilityPolicy.RELIABLE if publishing else ReliabilityPolicy.BEST_EFFORT
        )

    def due(self, what: str, period: float, at_first: bool = True) -> bool:
        """True once in each `period` of wall time."""
        now = time.monotonic()
        if now - self._last_times.setdefault(what, -math.inf if at_first else now) < period:
            return False
        self._last_times[what] = now
        return True

    def warn(self, topic: str, text: str) -> None:
        """Log a warning, but not too often for one `topic`."""
        if self.due(f"warning {topic}", _REPEAT_PERIOD):
            self.get_logger().warning(text)

    def say_awaited(self, topic: str, kind: type) -> None:
        if self.due("awaited", _REPEAT_PERIOD, at_first=False):
            name = f"{kind.__module__.partition('.')[0]}/{kind.__name__}"
            self.get_logger().info(f"Waiting for {self.resolve_topic_name(topic)} ({name}).")

    def report(self, level: bytes, message: str, values: Mapping[str, Any]) -> None:
        texts = {key: f"{value:.6g}" if isinstance(value, float) else str(value) for key, value in values.items()}
        report = Report(level, self.get_fully_qualified_name(), message, self.get_namespace(), texts)
        stamp = self.get_clock().now().nanoseconds if self.settings.use_sim_time else time.time_ns()
        self._diagnostics.publish(report_message(stamp, report))

    def offer_trigger(self, name: str, action: Callable[[], str]) -> Service:
        """A `std_srvs/Trigger` service. It answers with what `action` returns, or with its `HmpcError`."""

        def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = action(), True
            except HmpcError as error:
                response.message = str(error)
            return response

        return self.create_service(Trigger, name, answer)

    def _declare_settings(self, as_given: dict[str, Any]) -> None:
        fields = dict(declared(Settings))
        for name, value in (parameter_values(self.settings) | as_given).items():
            # rclpy declares use_sim_time. A task's parameters are the controller's alone, since they change.
            if not (self.has_parameter(name) or name.startswith("task_parameters.")):
                description = fields[name].description if name in fields else "A constant of the system."
                descriptor = ParameterDescriptor(description=description or "", read_only=True)
                self.declare_parameter(name, as_parameter(value), descriptor)


def as_parameter(value: Any) -> Any:
    """ROS has no nulls, no nested or mixed lists and no integers past 64 bits, so those stay text."""
    entries = value if isinstance(value, list) else [value]
    types = {type(entry) for entry in entries}
    is_native = types in ({bool}, {float}, {str}) or (types == {int} and max(map(abs, entries)) < 2**63)
    return value if is_native else json.dumps(value)


def _start_ros() -> None:
    words = [sys.argv[0], *RosArguments.of(sys.argv[1:]).for_rcl, *log_arguments()]
    set_logger_level("rcl", LoggingSeverity.FATAL)  # or it would report a bad argument before we do
    try:
        rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise explain_rcl_error(error) from None
    if get_logger_effective_level("rcl") == LoggingSeverity.FATAL:
        set_logger_level("rcl", LoggingSeverity.UNSET)


def spin(make_node: Callable[[], FlightNode], should_stop: Callable[[], bool]) -> None:
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it copes with a read-only home, but says so at length
    _start_ros()
    FlightNode.should_stop = staticmethod(should_stop)
    with _until_exit, suppress(Interrupted):
        _until_exit.callback(rclpy.try_shutdown)
        node, executor = make_node(), Executor()
        executor.add_node(node)
        inspect.stack()  # as the first log line would: it indexes every module, which takes five periods
        gc.freeze()  # a full collection over all that was imported would take several periods
        sys.setswitchinterval(_THREAD_SLICE)
        try:
            for sideline in node.sidelines:
                sideline.start()
            node.begin()
            while not (should_stop() or node.finished):
                executor.spin_once(node.idle_period)
                node.idle()
                if node.failure:
                    raise node.failure
        finally:
            node.is_closing = True
            for sideline in node.sidelines:
                sideline.close()
            node.close()
            executor.shutdown()
            node.destroy_node()
