"""The ghost node: keeps a vehicle under plain MPC in step with the simulated one. It commands nothing."""

from contextlib import suppress

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Float64MultiArray, Int64
from trajectory_msgs.msg import MultiDOFJointTrajectory

from hmpc_ros.arrays import Array
from hmpc_ros.control.mission import Mode
from hmpc_ros.control.obstacles.bodies import TIME
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, OK, FlightNode
from hmpc_ros.nodes.launching.graph import GHOST_TOPIC, LAUNCH_TOPIC
from hmpc_ros.nodes.messages.goals import TrajectoryMessage, read_trajectory
from hmpc_ros.nodes.messages.outlook import KNOWN_TOPIC, read_known
from hmpc_ros.nodes.messages.states import state_messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.simulation.ghost import ERROR_WINDOW, Ghost


class GhostNode(FlightNode):
    def __init__(self) -> None:
        super().__init__("ghost")
        self._ghost, self._states = Ghost(self.settings), state_messages(self.model.system)
        self._launched: int | None = None  # the stamp at which the plant's time began
        self._reference: TrajectoryMessage | None = None
        self._latest: tuple[int, Array] | None = None
        self._known = b""
        self._controller = f"{self.get_namespace().rstrip('/')}/controller"
        self.create_subscription(Int64, LAUNCH_TOPIC, self._on_launch, LATCHED)
        self.create_subscription(MultiDOFJointTrajectory, "reference", self._on_reference, LATCHED, raw=True)
        self.create_subscription(Float64MultiArray, KNOWN_TOPIC, self._on_known, LATCHED, raw=True)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        self.create_subscription(self._states.message_type, "state", self._on_state, self.stream_qos(1), raw=True)
        self._publisher = self.create_publisher(self._states.message_type, GHOST_TOPIC, 1)

    def _on_launch(self, message: Int64) -> None:
        self._launched = message.data
        self._ghost.restart()
        self._on_known(self._known)
        self._follow()

    def _on_reference(self, raw: bytes) -> None:
        with suppress(HmpcError):
            self._reference = read_trajectory(raw)
            self._follow()

    def _on_known(self, raw: bytes) -> None:
        self._known = raw
        if raw and self._launched is not None:
            known = read_known(raw)
            known.rows[:, TIME] -= self._launched / NANOSECONDS
            self._ghost.avoid(known)

    def _follow(self) -> None:
        if self._reference and self._launched is not None:
            self._ghost.follow(self._reference.as_reference(self.settings.safety, self._launched))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name == self._controller:
                self._ghost.mirror(Mode(status.message.partition(":")[0]))

    def _on_state(self, raw: bytes) -> None:
        with suppress(HmpcError):  # the controller says what is wrong with it
            self._latest = self._states.read(raw)

    def idle(self) -> None:
        latest, self._latest = self._latest, None
        if latest and self._launched is not None and latest[0] >= self._launched and self._states.is_usable(latest[1]):
            stamp, state = latest
            if not self._ghost.keep_up((stamp - self._launched) / NANOSECONDS, state):
                self.warn("behind", "The ghost was too far behind to catch up, so it sets out from the vehicle.")
            self._publisher.publish(self._states.write(stamp, self._ghost.state))
        elif self._launched is None and self.due("at the start", 0.2):
            self._publisher.publish(self._states.write(0, self._ghost.state))
        if self.due("report", 0.25) and (errors := self._ghost.errors()):
            values = {"tracking_error_m": self._ghost.error, "vehicle_rms_error_m": errors[0], "rms_error_m": errors[1]}
            self.report(OK, "plain MPC", values)

    def close(self) -> None:
        if errors := self._ghost.errors():
            self.get_logger().info(
                f"RMS error in the last {ERROR_WINDOW:g} s: {100 * errors[0]:.1f} cm in this flight, "
                f"and {100 * errors[1]:.1f} cm under plain MPC."
            )
