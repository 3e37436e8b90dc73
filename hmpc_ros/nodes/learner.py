"""The learner node: watches `state` and `command`, and serves the model that it has admitted."""

import sys
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from geometry_msgs.msg import WrenchStamped
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import JointState
from std_msgs.msg import Int64MultiArray, UInt32

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import unused_name
from hmpc_ros.learning.online.pairing import Pairing
from hmpc_ros.nodes.autopilot import await_tuning
from hmpc_ros.nodes.base import LATCHED, OK, WARN, FlightNode
from hmpc_ros.nodes.lockstep import PROGRESS_TOPIC
from hmpc_ros.nodes.messages.states import WORLD, CommandMessages, state_messages, vector
from hmpc_ros.nodes.messages.weights import weights_reply
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.signals import Signals
from hmpc_ros.residuals.model_file import load_model, save_model
from hmpc_ros.residuals.wording import describe
from hmpc_ros.settings.assembly.learner import make_learner

_CHORES, _REPORTING, _AUTOSAVE, _TELLING = 0.1, 0.25, 2.0, 10.0  # s between two of each
_DISK_WARNING, _TORCH_WARNING = 30.0, 600.0  # s before each is repeated
_QUEUE = 300  # messages that wait out a stall
_THREAD_SLICE = 2e-4  # s. With Python's 5 ms, each callback would wait for the importing thread several times over.
_TORCH_AFTER = 50  # models; importing torch stalls the process, which must not happen in the first seconds of learning
_MAX_LOAD = 0.5  # share of the time spent learning, past which training the hidden layers is put off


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
        self._announced, self._busy, self._told = 0, 0.0, ""
        self._learner.may_train = settings.lockstep
        self._background = ThreadPoolExecutor(max_workers=2)
        self._torch: Future[Any] | None = None
        self._saving: Future[None] | None = None
        self._save_lock, self._trouble = threading.Lock(), ""
        self._path = Path(settings.out).expanduser() / "model.json" if settings.out else None
        if self._path and self._path.exists():  # an old flight's folder is refused, so this node has been restarted
            try:
                self._learner.reset(load_model(self._path, type(system)))
            except HmpcError as error:  # to end here would end the flight
                self.warn("disk", f"Learning starts again from the first model. {error}")

        self._versions = self.create_publisher(UInt32, "model_version", LATCHED)
        self._forces = self.create_publisher(WrenchStamped, "learned_force", 1)
        self._progress = self.create_publisher(Int64MultiArray, PROGRESS_TOPIC, LATCHED) if settings.lockstep else None
        self.create_service(GetParameters, "get_weights", self._get_weights)
        self.offer_trigger("save_model", self._save_now)
        self.offer_trigger("reset_learner", self._reset)
        self._signals = Signals(self, self._learner.tell, self._learner.announce_reset, self._learn)
        self.create_subscription(self._states.message_type, "state", self._on_state, self.stream_qos(_QUEUE), raw=True)
        self.create_subscription(JointState, "command", self._on_command, self.stream_qos(_QUEUE), raw=True)

    def _on_state(self, raw: bytes) -> None:
        try:
            self._pairing.add_state(*self._states.read(raw))
        except HmpcError:
            return  # the controller says what is wrong with it
        self._learn()

    def _on_command(self, raw: bytes) -> None:
        try:
            self._pairing.add_command(*self._commands.read(raw))
        except HmpcError as error:
            return self.warn("command", f"Dropped a command. {error}")
        return self._learn()

    def _learn(self) -> None:
        began = time.monotonic()
        self._paired += self._pairing.pairs()
        while self._paired and self._signals.are_in(self._paired[0][0]):
            stamp, state, command = self._paired.popleft()
            self._learner.observe(stamp / NANOSECONDS, state, command)
            self._announce()
            if command is not None:
                self._latest = (stamp, state, command) if self._states.is_usable(state) else self._latest
                if self._progress:
                    self._progress.publish(Int64MultiArray(data=[stamp, self._announced]))
        self._busy += time.monotonic() - began

    def _announce(self) -> None:
        if self._learner.version != self._announced:
            self._announced = self._learner.version
            self._versions.publish(UInt32(data=self._announced % 2**32))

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
        if not self.due("idle", _CHORES):
            return
        self._announce()
        self._signals.look()
        if self.settings.residual == "mlp" and not self.settings.lockstep:
            self._pace_training()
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

    def _pace_training(self) -> None:
        if self._torch is None and self._announced > _TORCH_AFTER:
            sys.setswitchinterval(_THREAD_SLICE)
            self._torch = self._background.submit(import_module, "hmpc_ros.learning.training")
        if self._torch is None or not self._torch.done():
            return
        if (error := self._torch.exception()) and self.due("no torch", _TORCH_WARNING):
            self.warn("torch", f"The hidden layers stay as they are, since torch failed to load: {error}")
        self._learner.may_train, self._busy = not error and self._busy < _MAX_LOAD * _CHORES, 0.0

    def _publish_force(self) -> None:
        model = self._learner.admitted_model()
        if self._latest and model.system.airframe:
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
