"""The controller node: one command for each state."""

import math
import time
from collections.abc import Callable
from functools import partial

from nav_msgs.msg import Path
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from hmpc_ros.arrays import Array
from hmpc_ros.control.haste import Haste
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes import dds
from hmpc_ros.nodes.announcer import Announcer
from hmpc_ros.nodes.autopilot import LAND_CALLED, STOP_CALLED, AutopilotOrders
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.goals import GoalInbox
from hmpc_ros.nodes.health import Health
from hmpc_ros.nodes.inbox import take
from hmpc_ros.nodes.lockstep import Barrier
from hmpc_ros.nodes.messages.states import CommandMessages, path_template, state_messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS, Reader
from hmpc_ros.nodes.obstacles import ObstacleInbox
from hmpc_ros.nodes.outlook_publisher import OutlookPublisher
from hmpc_ros.nodes.priority import claim_priority
from hmpc_ros.nodes.recovery import Recovery
from hmpc_ros.nodes.sideline import Sideline
from hmpc_ros.nodes.signals import Signals
from hmpc_ros.nodes.task_parameters import TaskInbox
from hmpc_ros.nodes.weights_clients import WeightsClient
from hmpc_ros.settings.assembly.controller import make_controller, programme

_QUIET = 0.1  # s without a state, after which chores no longer wait for one
_CHORES, _PLANS = 0.095, 0.09  # s between chores, while nothing happens; and between plans, which are one of those
_WEIGHTS = 0.015  # s between looks for a new model
_NEXT = 1.5  # periods within which a state is the very next
_MOVED = 0.25  # m; a state this far from the first is no repeat of it, whatever its stamp


class ControllerNode(FlightNode):
    def __init__(self) -> None:
        super().__init__("controller")
        self._autopilot = AutopilotOrders(self) if self.settings.plant == "mavlink" else None
        settings, system = self.settings, self.model.system
        self._controller = controller = make_controller(settings, self.model)
        self._mission = mission = controller.mission
        if slow_path := controller.planner.slow_path:
            self.get_logger().warning(slow_path)
        if self.has_own_programme:
            mission.configure(programme(settings))
        self._recovery = Recovery(mission, settings, self.resolve_topic_name("command"), self.get_logger().info)
        self._task = TaskInbox(self, controller.task_parameters, self._recovery)
        self._states, self._commands = state_messages(system), CommandMessages(system)
        self._obstacles, self._outlook = (
            ObstacleInbox(self, controller, self._recovery),
            OutlookPublisher(self, controller),
        )
        self._path, self._health = path_template(settings.planner.horizon + 1), Health(self, controller, self._outlook)
        self._stamp, self._heard = 0, 0.0  # of the last state believed: its stamp in ns, and when it came
        self._believed = self._fetched = 0  # how many states were; the version of the last model
        self._arrived = 0.0  # when any message on `state` last came
        self._was_told_to_stop = False
        self._tidied = self._looked_for_weights = 0.0  # when the chores were last done; and that
        self._news: tuple[object, ...] = ()  # what they then had to tell

        self._command_publisher = self.create_publisher(JointState, "command", self.stream_qos(10, publishing=True))
        self._plan_publisher = self.create_publisher(Path, "plan", 1)
        self._goals = GoalInbox(self, controller, self._recovery, self.has_own_programme)
        self._announcer, self._weights = Announcer(self, controller), WeightsClient(self)
        self._signals = Signals(self, controller.freedom.tell, controller.screen.announce_reset)
        self._barrier = Barrier(self, self._recovery.has_resumed) if settings.lockstep else None
        # A planner that may be slower than the states must answer the newest, not work through a queue.
        self._is_quick = settings.controller == "casadi" and not slow_path
        depth, self._receiver = 5 if self._is_quick else 1, dds.release_port()
        self._state_topic = self.create_subscription(
            self._states.message_type, "state", self._on_state, self.stream_qos(depth), raw=True
        )
        self._haste, self._rested = Haste(1 / settings.rate), 0  # the stamp of the last state that was left unanswered
        self.idle_period = self._haste.longest_sleep
        parameters, orders = Sideline(self, "parameters"), Sideline(self, "orders")
        for service in list(self.services):
            is_order = service.srv_type is Trigger
            (orders if is_order else parameters).adopt(service, on_main_thread=is_order)
        if self._autopilot:
            self._autopilot.attach(controller, self._obey)
            return
        for name, order in (
            ("arm", mission.arm),
            ("takeoff", mission.takeoff),
            ("land", partial(mission.land, LAND_CALLED)),
            ("stop", partial(mission.stop, STOP_CALLED)),
        ):
            orders.adopt(self.offer_trigger(name, partial(self._obey, order)), on_main_thread=True)

    def begin(self) -> None:
        if self._is_quick and not self.settings.lockstep:  # a slow planner would take a core from all else
            self.priority = claim_priority(self.settings.priority, self._receiver)

    def _on_state(self, raw: bytes) -> None:
        self.is_busy = True
        self._take_state(raw)
        self.is_busy = False

    def _take_state(self, raw: bytes) -> None:
        self._arrived = began = time.perf_counter()
        self._haste.note_awake(began, for_state=True)
        try:
            stamp, state = self._states.read(raw)
            if not self._barrier and (newer := self._newer(stamp, began)):
                stamp, state = self._states.read(raw := newer)
        except HmpcError as error:
            if self._mission.is_off:
                self._send(Reader(raw).stamp, self._controller.coast(0.0))
            return self._health.complain(f"a state was dropped. {str(error).rstrip('.')}")
        if self._barrier:
            return self._barrier.hold(stamp, state)
        if self._haste.stride > 1 and self._may_rest(stamp):
            self._rested, self._health.passed_over = stamp, self._health.passed_over + 1
            return None
        self._answer(stamp, state, began)
        return None

    def _newer(self, stamp: int, now: float) -> bytes | None:
        """The newest state, if this one has waited until more have come. A command for it would only be late."""
        haste, controller, newest, passed_over = self._haste, self._controller, None, 0
        if haste.is_late(now, stamp / NANOSECONDS):
            while passed_over < self._state_topic.qos_profile.depth and (letter := take(self._state_topic)):
                newest, passed_over = letter.raw, passed_over + 1
        stride, self._health.passed_over = haste.stride, self._health.passed_over + passed_over
        haste.note_state(now, passed_over)
        controller.is_hurried = haste.is_hurried
        if haste.stride != stride:
            controller.expect_period(haste.stride / stride)
            if haste.stride > 1:
                self.warn("haste", "The computer is too busy, so only every second state is answered. Lower rate.")
        return newest

    def _may_rest(self, stamp: int) -> bool:
        """In haste, the last command stays in force for every second state, unless that comes again."""
        is_next = 0 < stamp - self._stamp < _NEXT * NANOSECONDS / self.settings.rate
        is_flying = self._mission.in_flight and not self._mission.awaits_state
        is_brief = not self._controller.is_stale((_NEXT + 1) / self.settings.rate)
        return is_next and stamp != self._rested and is_flying and is_brief

    def _answer(self, stamp: int, state: Array, began: float) -> Array | None:
        controller, before = self._controller, self._controller.screen.stamp
        if self._states.is_usable(state):
            self._recovery.note_state(stamp / NANOSECONDS)
            self._goals.note_state(stamp)
            self._obstacles.note_state()
        command = controller.command(stamp / NANOSECONDS, state, self._waited(stamp, state, began))
        self._send(stamp, command)
        took = time.perf_counter() - began
        if controller.screen.stamp == before:
            if not self._states.is_usable(state):
                self._health.complain(controller.screen.fault)
            elif stamp == 0 and self.due("unstamped", 5.0, at_first=False):
                self.warn("state", "The states' stamps stay at zero, so they count as repeats. Set header.stamp.")
            controller.review()  # a repeated state may have begun the mission
            return command
        self._stamp, self._heard, self._believed = stamp, began, self._believed + 1
        self._health.note_state(None if command is None else took)
        # Now is the longest time until the next state, so everything else happens now.
        controller.review()
        if self._barrier or began - self._looked_for_weights > _WEIGHTS:
            self._looked_for_weights = began
            self._take_weights()
        news = self._mission.mode, self._mission.reference
        if self._barrier or news != self._news or began - self._tidied > _CHORES:
            self._news = news
            self._do_chores()
        elif self._obstacles.are_any:
            self._mind_obstacles()
        self._signals.fetch()
        return command

    def _waited(self, stamp: int, state: Array, now: float) -> float:
        """A vehicle may repeat a state until it is answered: its first, or in lock-step any."""
        if self._barrier or stamp != self._stamp:
            return 0.0
        screen, system = self._controller.screen, self._controller.system
        is_first = self._believed <= 1 and not math.dist(system.locate(state), screen.position) > _MOVED
        return 0.0 if is_first else now - self._heard

    def _send(self, stamp: int, command: Array | None) -> None:
        if command is not None:
            self._command_publisher.publish(self._commands.write(stamp, command))

    def idle(self) -> None:
        if self._autopilot:
            self._autopilot.update()
        if self._barrier:
            self._step_in_turn(self._barrier)
        now = time.perf_counter()
        self._haste.note_awake(now, for_state=False)
        age, stale = now - self._heard, self._controller.is_stale(now - self._heard)
        if not stale and age < _QUIET:
            return
        if not self._barrier and (letter := take(self._state_topic)):  # it is this process that has stalled
            self._on_state(letter.raw)
            if self._heard > now:
                return
        if now - self._arrived > 1 and not (self._barrier and self._barrier.is_holding):
            self.say_awaited("state", self._states.message_type)
        may_coast = (self._heard or (self._was_told_to_stop and self._mission.is_off)) and not self._barrier
        if stale and may_coast and self.due("coast", 0.01):
            self._send(self._stamp, self._controller.coast(age))
        self._take_weights()
        self._goals.update()
        self._do_chores()

    def _step_in_turn(self, barrier: Barrier) -> None:
        self._take_weights()
        # The target node must not miss the start, since it counts the duration and may bring the programme.
        may_start = self._goals.offered or self._mission.reference or self.settings.reference == "hold"
        has_goal = bool(may_start or self._recovery.has_resumed or self._mission.is_off)
        if not (admitted := barrier.admitted(self._fetched, has_goal, self._signals.are_in)):
            return
        stamp, state = admitted
        if (command := barrier.answer_to(stamp)) is not None and not self._mission.is_off:
            self._send(stamp, command)  # how often a state is repeated is chance, so the controller sees it once
        else:
            barrier.note_answer(stamp, self._answer(stamp, state, time.perf_counter()))

    def _take_weights(self) -> None:
        try:
            if (taken := self._weights.take()) is None:
                return
            self._fetched, model = taken
            refusal = self._controller.offer(model)
        except HmpcError as error:
            refusal = str(error)
            self._mission.fault(f"a model was refused: {refusal}")
        if refusal:
            self._health.refused_models += 1
            self.warn("model", f"Refused model {self._weights.announced}, and kept the one in use: {refusal}.")
        else:
            self._health.model_version = self._fetched

    def _obey(self, order: Callable[[], None]) -> str:
        self._recovery.order(order)
        if self._mission.is_off:
            self._was_told_to_stop = True
            self._send(self._stamp, self._controller.coast(0.0))
        self._recovery.keep(at_once=True)
        self._do_chores()
        return self._mission.mode.value

    def _do_chores(self) -> None:
        controller, mission = self._controller, self._mission
        self._tidied = time.perf_counter()
        self._recovery.keep()
        self._task.update()
        self._signals.look()
        self._mind_obstacles()
        if self._believed:
            self._announcer.update(self._stamp, self._goals.source, self._goals.as_sent)
        self._health.update(self._recovery.trouble)
        is_watched = self._health.steps and not mission.is_idle and self._plan_publisher.get_subscription_count()
        if is_watched and self.due("plan", _PLANS):
            positions = controller.system.locate(controller.planner.states)
            if math.isfinite(positions.sum()):
                self._plan_publisher.publish(self._path.filled(self._stamp, positions.ravel()))

    def _mind_obstacles(self) -> None:
        self._obstacles.update(self._believed > 0)
        self._outlook.update(self._believed > 0)

    def close(self) -> None:
        self._announcer.close()
        self._recovery.close()
        self._obstacles.close()
