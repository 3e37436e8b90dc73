"""The plant node: a simulated vehicle behind `state` and `command`."""

import time
from collections import deque

from geometry_msgs.msg import Vector3
from rclpy.clock import Clock as NodeClock
from rclpy.clock import ClockType
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Empty, Header, Int64, Int64MultiArray

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.launching.graph import CABLE_TOPIC, LAUNCH_TOPIC, WATCHED_TOPIC, awaited
from hmpc_ros.nodes.messages.states import WORLD, CommandMessages, state_messages, vector
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.signals import CUE_TOPIC, ENGAGED_TOPIC, RESET_TOPIC, UNSAID, is_cued
from hmpc_ros.plants.estimator import Estimator, Report
from hmpc_ros.settings.assembly.plant import make_plant

_LOCKSTEP_START = NANOSECONDS  # a stamp of zero would mean "now"
_AUDIENCE_PATIENCE = 10.0  # s
_TARGET_PATIENCE = 35.0  # s; the target node gives up on rviz2 sooner, so this is for when it is missing itself
_CLOCK_PATIENCE = 2.0  # s for discovering another source of /clock
_ENGAGED_PERIOD = 0.1  # s of flight after which `engaged` is repeated
_MAX_CATCH_UP = 1.0  # s; a longer stall, such as a suspended laptop, is not simulated


class SimNode(FlightNode):
    """The vehicle is held still until the first command, as if by a hand."""

    def __init__(self) -> None:
        super().__init__("plant")
        settings = self.settings
        self._plant = make_plant(settings, self.model)
        self._estimator = Estimator(self._plant.system, settings.sim.estimator, settings.seed)
        self._states, self._commands = state_messages(self.model.system), CommandMessages(self.model.system)
        self._period = round(NANOSECONDS / settings.rate)
        self._born = time.monotonic()
        self._command: Array | None = None
        self._released = self._was_timed_out = False
        self._publisher = self.create_publisher(
            self._states.message_type, "state", self.stream_qos(10, publishing=True)
        )
        self.create_subscription(JointState, "command", self._on_command, self.stream_qos(5), raw=True)
        self._launches, self._launched = self.create_publisher(Int64, LAUNCH_TOPIC, LATCHED), 0
        self._is_watched = not awaited()
        self.create_subscription(Empty, WATCHED_TOPIC, self._on_watched, LATCHED)
        self._clock_publisher = self.create_publisher(Clock, "/clock", 10) if settings.lockstep else None
        self._engaged = self.create_publisher(Bool, ENGAGED_TOPIC, LATCHED) if settings.sim.sends_engaged else None
        self._said: tuple[bool | None, int] = None, 0  # on `engaged`, and at which stamp
        self._resets = self.create_publisher(Header, RESET_TOPIC, 10) if settings.sim.estimator.resets else None
        self._cables = self.create_publisher(Vector3, CABLE_TOPIC, 1) if settings.sim.load.mass else None
        self._cues = (
            self.create_publisher(Int64MultiArray, CUE_TOPIC, self.stream_qos(1)) if is_cued(settings) else None
        )
        # In lock-step: the state that awaits its answer, its stamp, and the rest of its bunch.
        self._report, self._awaited, self._bunch = b"", 0, deque[Report]()
        if settings.lockstep:
            self._stamp = _LOCKSTEP_START
        else:
            self._stamp, self._ticked = time.time_ns(), time.monotonic_ns()
            # Under use_sim_time, the node's own clock would wait for the /clock that this timer sends.
            self.create_timer(1 / settings.rate, self._tick, clock=NodeClock(clock_type=ClockType.STEADY_TIME))

    def _on_watched(self, _: Empty) -> None:
        self._is_watched = True

    def _on_command(self, raw: bytes) -> None:
        try:
            stamp, command = self._commands.read(raw)
        except HmpcError as error:
            return self.warn("command", f"Dropped a command. {error}")
        self._command, self._released = command, True
        if self.settings.lockstep and self._report and stamp == self._awaited and not self._flight_is_over():
            self._advance_to_next_report([] if self._bunch else self._step(1))
        return None

    def _flight_is_over(self) -> bool:
        return 0 < self.settings.duration <= self._plant.time and not self._bunch

    def _tick(self) -> None:
        # Time does not wait: after a stall, the vehicle has moved on under its last command.
        periods = max(round((time.monotonic_ns() - self._ticked) / self._period - 0.25), 0)
        self._ticked += periods * self._period
        if periods:
            reports = self._step(periods)
            for report in reports if self._has_audience() else ():
                self._publish(report)
            self._publish_clock()

    def _publish(self, report: Report) -> tuple[int, bytes]:
        """What goes with a state is sent before it. Returns its stamp and its message."""
        stamp, engaged = self._stamp + round((report.stamp - self._plant.time) * NANOSECONDS), self._plant.engaged
        if self._engaged and (engaged != self._said[0] or stamp - self._said[1] >= _ENGAGED_PERIOD * NANOSECONDS):
            self._said = engaged, stamp
            self._engaged.publish(Bool(data=engaged))
        if self._resets and report.announces_reset:
            header = Header(frame_id=WORLD)
            header.stamp.sec, header.stamp.nanosec = divmod(stamp, NANOSECONDS)
            self._resets.publish(header)
        if self._cues:
            said = UNSAID if engaged is None else int(engaged)
            self._cues.publish(Int64MultiArray(data=[stamp, said, int(report.announces_reset)]))
        if self._cables:
            self._cables.publish(vector(self._estimator.frame.turned(self._plant.load[:3] - self._plant.state[:3])))
        self._publisher.publish(raw := self._states.write(stamp, report.state))
        return stamp, raw

    def _publish_clock(self) -> None:
        if self._clock_publisher:
            clock = Clock()
            clock.clock.sec, clock.clock.nanosec = divmod(self._stamp, NANOSECONDS)
            self._clock_publisher.publish(clock)

    def _has_audience(self) -> bool:
        if self._released:
            return True
        settings, waited = self.settings, time.monotonic() - self._born
        listeners = self._publisher.get_subscription_count() - ("ghost" in awaited())
        # In lock-step nothing is lost on a node that joins late.
        is_heard = settings.lockstep or max(listeners, 0) >= settings.sim.audience or waited > _AUDIENCE_PATIENCE
        return is_heard and (self._is_watched or waited > _TARGET_PATIENCE)

    def _step(self, periods: int) -> list[Report]:
        self._stamp += periods * self._period
        if self._released:
            self._plant.step(self._command, min(periods * self._period / NANOSECONDS, _MAX_CATCH_UP))
            self._command = None
            launched = self._stamp - round(self._plant.time * NANOSECONDS)
            if abs(launched - self._launched) > self._period / 2:  # at first, and after a stall that was skipped
                self._launched = launched
                self._launches.publish(Int64(data=launched))
        if self._plant.timed_out and not self._was_timed_out:
            self.warn("timeout", f"No command for {self.settings.sim.timeout:g} s, so the actuators are off.")
        self._was_timed_out = self._plant.timed_out
        return self._measure()

    def _measure(self) -> list[Report]:
        return self._estimator.reports(self._plant.time, self._plant.measure())

    def _advance_to_next_report(self, reports: list[Report]) -> None:
        """The states of a bunch go one by one, each after the answer to the last."""
        self._bunch += reports
        while not self._bunch:  # a state that is lost or held back gets no answer to wait for
            self._bunch += self._step(1)
        self._publish_clock()
        self._awaited, self._report = self._publish(self._bunch.popleft())
        self._reported = time.monotonic()

    def idle(self) -> None:
        if not self._released and self._is_watched:
            self.say_awaited("command", JointState)
        elif not self._released and self.due("awaited", 5.0, at_first=False):
            self.get_logger().info(f"Waiting for {' and '.join(awaited())}, so that the start is seen.")
        lacks_clock = self.settings.use_sim_time and not self._clock_publisher
        if (
            lacks_clock
            and self.due("clock", _CLOCK_PATIENCE, at_first=False)
            and not self.count_publishers(self.resolve_topic_name("/clock"))
        ):
            self._clock_publisher = self.create_publisher(Clock, "/clock", 10)
        if self.settings.lockstep and not self._report and self._has_audience():
            self._advance_to_next_report(self._measure())
        if self._report and time.monotonic() - self._reported > 0.1:  # for a node that has just joined
            self._publisher.publish(self._report)
            self._reported = time.monotonic()
