"""The controller node: one command for each state."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from nav_msgs.msg import Path
from sensor_msgs.msg import JointState

from hmpc_ros.control.mission import Mode
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import ERROR, OK, WARN, FlightNode
from hmpc_ros.nodes.goals import GoalInbox
from hmpc_ros.nodes.lockstep import Barrier
from hmpc_ros.nodes.messages.states import CommandMessages, path_template, state_messages
from hmpc_ros.nodes.messages.weights import WeightsClient, read_weights
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.settings.assembly.controller import make_controller

_QUIET = 0.1  # s without a state, after which chores no longer wait for one
_LEVELS = {Mode.FLYING: OK, Mode.STOPPED: ERROR}


class ControllerNode(FlightNode):
    idle_period = 0.015

    def __init__(self) -> None:
        super().__init__("controller")
        settings, system = self.settings, self.model.system
        self._controller = make_controller(settings, self.model)
        self._supervisor = supervisor = self._controller.supervisor
        if slow_path := self._controller.planner.slow_path:
            self.get_logger().warning(slow_path)
        self._states, self._commands = state_messages(system), CommandMessages(system)
        self._path = path_template(settings.planner.horizon + 1)
        self._stamp, self._heard = 0, 0.0  # of the last state answered: its stamp in ns, and when it came
        self._step_times: deque[float] = deque(maxlen=500)
        self._steps = self._missed = self._version = self._fetched = self._refused = 0
        self._mode = Mode.WAITING

        self._command_publisher = self.create_publisher(JointState, "command", self.stream_qos(10, publishing=True))
        self._plan_publisher = self.create_publisher(Path, "plan", 1)
        self._goals, self._weights = GoalInbox(self, self._controller), WeightsClient(self)
        self._barrier = Barrier(self) if settings.lockstep else None
        # A planner that may be slower than the states must answer the newest, not work through a queue.
        depth = 5 if settings.controller == "casadi" and not slow_path else 1
        self.create_subscription(self._states.message_type, "state", self._on_state, self.stream_qos(depth), raw=True)
        self.offer_trigger("arm", partial(self._obey, supervisor.arm))
        self.offer_trigger("land", partial(self._obey, partial(supervisor.land, "the land service was called")))
        self.offer_trigger("stop", partial(self._obey, partial(supervisor.stop, "the stop service was called")))

    def _on_state(self, raw: bytes) -> None:
        began = time.perf_counter()
        try:
            stamp, state = self._states.read(raw)
        except HmpcError as error:
            return self.warn("state", f"Dropped a state. {error}")
        if np.isfinite(state[0]):
            self._goals.note_state(stamp, lambda: np.nan_to_num(self.model.system.locate(state)).tolist())
        if self._barrier:
            return self._barrier.hold(stamp, state)
        return self._answer(stamp, state, began)

    def _answer(self, stamp: int, state: np.ndarray, began: float) -> None:
        controller, before = self._controller, self._controller.screen.time
        command = controller.command(stamp / NANOSECONDS, state)
        if command is not None:
            self._command_publisher.publish(self._commands.write(stamp, command))
        took = time.perf_counter() - began
        if controller.screen.time == before:
            if stamp == 0 and self.due("unstamped", 5.0, at_first=False):
                self.warn("state", "The states' stamps stay at zero, so they count as repeats. Set header.stamp.")
            return
        self._stamp, self._heard = stamp, began
        if command is not None:
            self._step_times.append(took)
            self._steps += 1
            self._missed += took > 1 / self.settings.rate
        # Now is the longest time until the next state, so everything else happens now.
        controller.review()
        self._take_weights()
        self._publish_slow_topics()

    def idle(self) -> None:
        age = time.perf_counter() - self._heard
        if self._barrier:
            self._take_weights()
            has_goal = self._supervisor.reference is not None or self.settings.reference == "hold"
            if admitted := self._barrier.admitted(self._fetched, has_goal):
                self._answer(*admitted, time.perf_counter())
        stale = self._controller.is_stale(age)
        if not stale and age < _QUIET:
            return
        if age > 1 and not (self._barrier and self._barrier.is_holding):
            self.say_awaited("state", self._states.message_type)
        coasting = stale and self._heard and not self._barrier and self.due("coast", 0.01)
        if coasting and (command := self._controller.coast(age)) is not None:
            self._command_publisher.publish(self._commands.write(self._stamp, command))
        self._take_weights()
        self._publish_slow_topics()

    def _take_weights(self) -> None:
        if (reply := self._weights.take()) is None:
            return
        try:
            self._fetched, model = read_weights(reply, self.model)
            refusal = self._controller.offer(model)
        except HmpcError as error:
            refusal = str(error)
            self._supervisor.fault(f"a model was refused: {refusal}")
        if refusal:
            self._refused += 1
            self.warn("model", f"Refused model {self._weights.announced}, and kept the one in use: {refusal}.")
        else:
            self._version = self._fetched

    def _obey(self, order: Callable[[], None]) -> str:
        order()
        self._publish_slow_topics()
        return self._supervisor.mode.value

    def _publish_slow_topics(self) -> None:
        controller, mode, reason = self._controller, self._supervisor.mode, self._supervisor.reason
        self._goals.announce()
        changed, self._mode = mode is not self._mode, mode
        if changed and (mode is not Mode.DEGRADED or self.due("degraded", 2.0)):
            self.get_logger().info(f"{mode.value.title()}{reason and ': '}{reason}.")
        if changed or self.due("report", 0.2):
            times = np.sort(self._step_times or [0.0]) * 1e3
            values = {
                "state": mode.value,
                "step_time_ms": times[len(times) // 2],
                "step_time_p99_ms": times[len(times) * 99 // 100],
                "steps": self._steps,
                "missed_deadlines": self._missed,
                "tracking_error_m": controller.error,
                "model_version": self._version,
                "refused_models": self._refused,
                "planner": self.settings.controller + (" (slow path)" if controller.planner.slow_path else ""),
            }
            self.report(_LEVELS.get(mode, WARN), f"{mode.value}{reason and ': '}{reason}", values)
        elif self._steps and mode is not Mode.STOPPED and self.due("plan", 0.1):
            positions = controller.system.locate(controller.planner.states)
            if np.isfinite(positions).all():
                self._plan_publisher.publish(self._path.filled(self._stamp, positions.ravel()))
