"""The plant node: a simulated vehicle behind `state` and `command`."""

import time

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from hmpc_ros.arrays import Array
from hmpc_ros.assembly import make_plant
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.messages import CommandMessages, state_messages
from hmpc_ros.nodes.wire import NANOSECONDS

_LOCKSTEP_START = NANOSECONDS  # a stamp of zero would mean "now"
_AUDIENCE_PATIENCE = 10.0  # s
_MAX_CATCH_UP = 1.0  # s; a longer stall, such as a suspended laptop, is not simulated


class PlantNode(FlightNode):
    """The vehicle is held still until the first command, as if by a hand."""

    def __init__(self) -> None:
        super().__init__("plant")
        settings = self.settings
        self._plant = make_plant(settings, self.model)
        self._states, self._commands = state_messages(self.model.system), CommandMessages(self.model.system)
        self._period = round(NANOSECONDS / settings.rate)
        self._born = time.monotonic()
        self._command: Array | None = None
        self._released = self._was_timed_out = False
        self._publisher = self.create_publisher(
            self._states.message_type, "state", self.stream_qos(10, publishing=True)
        )
        self.create_subscription(JointState, "command", self._on_command, self.stream_qos(5), raw=True)
        if settings.lockstep:
            self._stamp, self._clock_publisher = _LOCKSTEP_START, self.create_publisher(Clock, "/clock", 10)
            self._advance_to_next_report(self._plant.measure())
        else:
            self._stamp, self._ticked = time.time_ns(), time.monotonic_ns()
            self.create_timer(1 / settings.rate, self._tick)

    def _on_command(self, raw: bytes) -> None:
        try:
            stamp, command = self._commands.read(raw)
        except HmpcError as error:
            return self.warn("command", f"Dropped a command. {error}")
        self._command, self._released = command, True
        if self.settings.lockstep and stamp == self._stamp and not self._flight_is_over():
            self._advance_to_next_report(self._step(1))
        return None

    def _flight_is_over(self) -> bool:
        return 0 < self.settings.duration <= self._plant.time

    def _tick(self) -> None:
        # Time does not wait: after a stall, the vehicle has moved on under its last command.
        periods = max(round((time.monotonic_ns() - self._ticked) / self._period - 0.25), 0)
        self._ticked += periods * self._period
        if periods and (state := self._step(periods)) is not None and self._has_audience():
            self._publisher.publish(self._states.write(self._stamp, state))

    def _has_audience(self) -> bool:
        if self._released or self._publisher.get_subscription_count() >= self.settings.sim.audience:
            return True
        return time.monotonic() - self._born > _AUDIENCE_PATIENCE

    def _step(self, periods: int) -> Array | None:
        self._stamp += periods * self._period
        if self._released:
            self._plant.step(self._command, min(periods * self._period / NANOSECONDS, _MAX_CATCH_UP))
            self._command = None
        if self._plant.timed_out and not self._was_timed_out:
            self.warn("timeout", f"No command for {self.settings.sim.timeout:g} s, so the actuators are off.")
        self._was_timed_out = self._plant.timed_out
        return self._plant.measure()

    def _advance_to_next_report(self, state: Array | None) -> None:
        while state is None:  # a lost state gets no answer to wait for
            state = self._step(1)
        self._report = self._states.write(self._stamp, state)
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(self._stamp, NANOSECONDS)
        self._clock_publisher.publish(clock)
        self._publisher.publish(self._report)
        self._reported = time.monotonic()

    def idle(self) -> None:
        if not self._released:
            self.say_awaited("command", JointState)
        if self.settings.lockstep and time.monotonic() - self._reported > 0.1:  # for a node that has just joined
            self._publisher.publish(self._report)
            self._reported = time.monotonic()
