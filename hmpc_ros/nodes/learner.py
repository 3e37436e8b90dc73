"""The learner node: watches `state` and `command`, and serves the model that it has admitted."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from geometry_msgs.msg import WrenchStamped
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import JointState
from std_msgs.msg import Int64MultiArray, UInt8MultiArray, UInt32

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import unused_name
from hmpc_ros.learning.online.pace import Pace, Unanswered
from hmpc_ros.learning.online.pairing import Pairing
from hmpc_ros.nodes.autopilot import await_tuning
from hmpc_ros.nodes.base import LATCHED, OK, WARN, FlightNode
from hmpc_ros.nodes.hosts import is_remote
from hmpc_ros.nodes.inbox import Inbox, Letter
from hmpc_ros.nodes.lockstep import PROGRESS_TOPIC
from hmpc_ros.nodes.messages.states import WORLD, CommandMessages, state_messages, vector
from hmpc_ros.nodes.messages.weights import WEIGHTS_TOPIC, weights_message, weights_reply
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.signals import Signals
from hmpc_ros.nodes.weights_clients import NEWEST
from hmpc_ros.residuals.model_file import load_model, save_model
from hmpc_ros.residuals.wording import describe
from hmpc_ros.settings.assembly.learner import make_learner

_CHORES, _REPORTING, _AUTOSAVE, _TELLING = 0.1, 0.25, 2.0, 10.0  # s between two of each
_DISK_WARNING, _HOSTS = 30.0, 2.0  # s before it is repeated; between looks at where the publishers run
_QUEUE = 400  # messages that wait out a stall
_SLACK, _SHORTEST_SLEEP = 0.002, 0.004  # s: by which a command may come later than expected; between two looks
_BEHIND, _HOPELESS = 0.15, 1.0  # s of work on one batch of states: it cannot keep up; it drops the rest


class LearnerNode(FlightNode):
    def __init__(self) -> None:
        super().__init__("learner")
        if self.settings.plant == "mavlink":
            await_tuning(self)
        settings, system = self.settings, self.model.system
        self._learner, self._pairing = make_learner(settings, self.model), Pairing()
        self._states, self._commands = state_messages(system), CommandMessages(system)
        self._latest: tuple[int, Array, Array] | None = None  # stamp, state, command
        self._paired: deque[tuple[int, Array, Array | None]] = deque(maxlen=_QUEUE)
        self._learner.between_replays = self._give_way
        self._pace, self._unanswered = Pace(settings.rate), Unanswered()
        self._remote = {"state": False, "command": False}  # a network's delays say nothing of this computer
        self._answered = 0  # ns on the system clock, when the last command came
        self._paced = self._fetched = 0.0  # s: when the pace was last reviewed; and the states that wait were fetched
        self._has_skipped = False
        self._engaged: bool | None = None
        self._announced, self._told = 0, ""
        self._background = ThreadPoolExecutor(max_workers=1)
        self._saving: Future[None] | None = None
        self._save_lock, self._trouble = threading.Lock(), ""
        self._path = Path(settings.out).expanduser() / "model.json" if settings.out else None
        if self._path and self._path.exists():  # an old flight's folder is refused, so this node has been restarted
            try:
                self._learner.reset(load_model(self._path, type(system)))
            except HmpcError as error:  # to end here would end the flight
                self.warn("disk", f"Learning starts again from the first model. {error}")

        self._versions = self.create_publisher(UInt32, "model_version", LATCHED)
        self._weights = self.create_publisher(UInt8MultiArray, WEIGHTS_TOPIC, NEWEST)
        self._forces = self.create_publisher(WrenchStamped, "learned_force", 1)
        self._progress = self.create_publisher(Int64MultiArray, PROGRESS_TOPIC, LATCHED) if settings.lockstep else None
        self.create_service(GetParameters, "get_weights", self._get_weights)
        self.offer_trigger("save_model", self._save_now)
        self.offer_trigger("reset_learner", self._reset)
        self._signals = Signals(self, self._tell_engaged, self._learner.announce_reset, self._learn)
        self._inbox = Inbox(self)
        self._inbox.subscribe(self._states.message_type, "state", self._on_state, self.stream_qos(_QUEUE))
        self._inbox.subscribe(JointState, "command", self._on_command, self.stream_qos(_QUEUE))

    def _on_state(self, letter: Letter) -> None:
        try:
            stamp, state = self._states.read(letter.raw)
        except HmpcError:
            return  # the controller says what is wrong with it
        self._pairing.add_state(stamp, state)
        if letter.sent:  # not every middleware stamps its messages
            self._unanswered.add(stamp, (letter.received if self._remote["state"] else letter.sent) / NANOSECONDS)
        if self._progress:
            self._learn()

    def _on_command(self, letter: Letter) -> None:
        try:
            stamp, command = self._commands.read(letter.raw)
        except HmpcError as error:
            return self.warn("command", f"Dropped a command. {error}")
        self._pairing.add_command(stamp, command)
        self._answered = letter.received
        if not self._remote["command"] and (answer := self._unanswered.answer(stamp, letter.sent / NANOSECONDS)):
            self._pace.note_answer(letter.received / NANOSECONDS, *answer)
        return self._learn() if self._progress else None

    def _tell_engaged(self, engaged: bool) -> None:
        if engaged != self._engaged and not self.settings.lockstep:  # the states that wait came before this
            self._catch_up()
        self._engaged = engaged
        self._learner.tell(engaged)

    def _give_way(self) -> None:
        """Between two pieces of work. Under a quota that the nodes share, those would use up the controller's time."""
        if self.settings.lockstep:
            return
        now = time.monotonic()
        if rest := self._pace.rest(now, time.thread_time()):
            time.sleep(min(rest, 2 * _CHORES))
        if now - self._paced > _CHORES / 2:
            self._inbox.deliver()
            self._review_pace()

    def _review_pace(self) -> None:
        learner, self._paced = self._learner, time.monotonic()
        self._pace.review(self._paced, is_behind=self._backlog() > _BEHIND and self._pace.allowance == 1)
        learner.may_train, learner.slowdown = self._pace.effort

    def _backlog(self) -> float:
        """s for which the oldest state that is ready has waited."""
        return time.monotonic() - self._fetched if self._paired else 0.0

    def _catch_up(self) -> None:
        self._inbox.deliver()
        self._learn()

    def _learn(self) -> None:
        self._paired += self._pairing.pairs()
        self._fetched = time.monotonic()
        while self._paired and self._signals.are_in(self._paired[0][0]):
            if self._backlog() > _HOPELESS and not self._progress:  # a model of what is long past would mislead
                self._paired.clear()
                self._pace.note_loss(time.monotonic())
                break
            stamp, state, command = self._paired.popleft()
            if self._adds_nothing(command):
                continue
            self._learner.observe(stamp / NANOSECONDS, state, command)
            if command is not None:
                self._latest = (stamp, state, command) if self._states.is_usable(state) else self._latest
                if self._progress:
                    self._announce()
                    self._progress.publish(Int64MultiArray(data=[stamp, self._announced]))
            self._give_way()
        self._announce()

    def _adds_nothing(self, command: Array | None) -> bool:
        """A controller in haste answers every second state. The one between can then be done without."""
        self._has_skipped = command is None and self._learner.slowdown > 1 and not self._has_skipped
        return self._has_skipped

    def _announce(self) -> None:
        if self._learner.version != self._announced:
            self._announced = self._learner.version
            self._weights.publish(weights_message(self._learner.admitted_model(), self._announced))
            self._versions.publish(UInt32(data=self._announced % 2**32))

    def _keep_up(self) -> None:
        """Learn from all that has come, and sleep until there is enough for the next model."""
        self._catch_up()
        self._review_pace()
        waited = (time.time_ns() - self._answered) / NANOSECONDS
        left = self._learner.until_update - waited + _SLACK if 0 <= waited < _CHORES else _CHORES / 2
        self.idle_period = min(max(left, _SHORTEST_SLEEP), 2 * _CHORES)

    def _get_weights(self, request: GetParameters.Request, response: GetParameters.Response) -> GetParameters.Response:
        response.values = weights_reply(self._learner.admitted_model(), self._learner.version, request.names)
        return response

    def _reset(self) -> str:
        self._learner.reset()
        self._announce()
        return "Forgot all that was learned in this flight."

    def _save_now(self) -> str:
        path = self._path or unused_name(Path("model.json").resolve())
        with self._save_lock:
            save_model(self._learner.admitted_model(), path)
        return str(path.resolve())

    def _save_quietly(self) -> None:
        try:
            self._save_now()
            self._trouble = ""
        except HmpcError as error:
            self._trouble = str(error)

    def idle(self) -> None:
        if not self.settings.lockstep:
            self._keep_up()
        if not self.due("idle", _CHORES):
            return
        self._signals.look()
        if self.due("hosts", _HOSTS):
            self._remote = {topic: is_remote(self, topic, own="model_version") for topic in self._remote}
        if self._path and (self._saving is None or self._saving.done()) and self.due("autosave", _AUTOSAVE):
            self._saving = self._background.submit(self._save_quietly)
        if self._trouble and self.due("trouble", _DISK_WARNING):
            self.warn("disk", self._trouble)
        self._publish_force()
        if self.due("report", _REPORTING):
            self._report()
        if self.due("tell", _TELLING, at_first=False) and self._learned() != self._told:
            self._tell()

    def _learned(self) -> str:
        """Only a sparse residual's terms can be read one by one. Beside a network, they share its work."""
        return describe(self._learner.admitted_model()) if self.settings.residual == "sparse" and self._latest else ""

    def _tell(self) -> None:
        self._told = self._learned()
        if self._told:
            self.get_logger().info(f"Learned so far: {self._told}.")

    def _publish_force(self) -> None:
        model = self._learner.admitted_model()
        if self._latest and model.system.airframe and self._forces.get_subscription_count():
            stamp, state, command = self._latest
            message = WrenchStamped()
            message.header.frame_id = WORLD
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, NANOSECONDS)
            message.wrench.force = vector(model.system.airframe.world_force(state, model.correction(state, command)))
            self._forces.publish(message)

    def _report(self) -> None:
        learner, model = self._learner, self._learner.admitted_model()
        paused = learner.paused
        values = {
            "residual": self.settings.residual,
            "model_version": learner.version,
            "refused_candidates": learner.refusals,
            "prediction_error_nominal": learner.errors[0],
            "prediction_error_with_residual": learner.errors[1],
            "delay_s": float(model.delay),
            "lag_s": float(model.lag),
            "learned": self._learned(),
            "learning": bool(self._latest and not paused and self.settings.residual != "none"),
            "paused": paused,
            "rollbacks": learner.rollbacks,
            "training": learner.may_train,
            "slowdown": learner.slowdown,
        }
        activity = f"paused: {paused}" if paused else "learning"
        if not self._latest:
            activity = f"waiting for {self.resolve_topic_name('state')} and its command"
        self.report(WARN if self._trouble else OK, self._trouble or activity, values)

    def close(self) -> None:
        self._tell()
        if self._path:
            self._save_quietly()
            if self._trouble:
                self.get_logger().error(self._trouble)
        self._background.shutdown()
