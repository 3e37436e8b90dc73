"""The target node: offers the configured reference, draws the flight, records it, and ends it after `duration`."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, WrenchStamped
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.msg import ParameterEvent
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import BatteryState, JointState
from std_msgs.msg import Bool, Header, UInt32
from trajectory_msgs.msg import MultiDOFJointTrajectory
from visualization_msgs.msg import MarkerArray

from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.audience import Audience
from hmpc_ros.nodes.base import LATCHED, OK, WARN, FlightNode
from hmpc_ros.nodes.display import FRAME_PERIOD, Display
from hmpc_ros.nodes.flight_time import FlightTime
from hmpc_ros.nodes.inbox import Inbox, Letter
from hmpc_ros.nodes.launching.graph import STATUS_VARIABLE
from hmpc_ros.nodes.messages.autopilot import BATTERY_TOPIC, LANDED_TOPIC
from hmpc_ros.nodes.messages.diagnostics import read_reports
from hmpc_ros.nodes.messages.goals import DEFAULT, DEFAULT_STAMP, read_trajectory, target_message
from hmpc_ros.nodes.messages.obstacles import OBSTACLES_TOPIC
from hmpc_ros.nodes.messages.outlook import HEARD_TOPIC
from hmpc_ros.nodes.messages.programme import PROGRAMME_TOPIC, programme_message
from hmpc_ros.nodes.messages.states import CommandMessages, state_messages
from hmpc_ros.nodes.messages.wire import Reader
from hmpc_ros.nodes.obstacles import HEARD
from hmpc_ros.nodes.signals import ENGAGED_TOPIC, RESET_TOPIC, AnyPublisher
from hmpc_ros.settings.assembly.controller import programme
from hmpc_ros.systems.goals import HEADING

_LOG_PERIOD = 0.04  # s of flight between lines of the state log
_UNWATCHED, _BACKLOG = 0.2, 4.0  # s between two looks, while nobody needs a picture; s of states that wait out a stall
_VERSIONS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_MAX_SILENCE = 30.0  # s past `duration`, after which a flight that never began is given up


class TargetNode(FlightNode):
    idle_period = FRAME_PERIOD

    def __init__(self) -> None:
        super().__init__("target")
        settings, system = self.settings, self.model.system
        self._states, self._commands = state_messages(system), CommandMessages(system)
        self._inbox, self._is_watching = Inbox(self), False
        self._time, self._display, self._audience = FlightTime(), Display(self, self._inbox), Audience(self)
        self._stamp: int | None = None  # of the latest state
        self._logged = -math.inf  # s of flight
        self._targets = self.create_publisher(PoseStamped, "target", 5)
        self._trajectories = self.create_publisher(MultiDOFJointTrajectory, "trajectory", 5)
        self._relayed: tuple[Publisher, bytes] | None = None
        self._listeners = 0  # that it was last sent to
        self._signals: list[AnyPublisher] = []
        self._started = self._heard = time.monotonic()
        self._reports: dict[str, Mapping[str, str]] = {}
        self._archive = None
        if settings.out:
            from hmpc_ros.nodes.archive import Archive

            truth = settings.mismatch if settings.plant == "sim" else settings.plant
            self._archive = Archive(
                Path(settings.out).expanduser(),
                f"{system.name}, {truth}, residual {settings.residual}",
                system.airframe.drawn_hubs if system.airframe else None,
            )
            for topic, kind in (
                ("target", PoseStamped),
                ("trajectory", MultiDOFJointTrajectory),
                ("markers", MarkerArray),
                (OBSTACLES_TOPIC, MarkerArray),
            ):
                self._archive.add_topic(self.resolve_topic_name(topic), kind, latched=False)
        needs_all = self._archive or settings.duration  # otherwise the newest state is all that counts
        self._backlog = self.stream_qos(round(_BACKLOG * settings.rate) + 10 if needs_all else 1)
        self._watch("state", self._states.message_type, self._backlog, self._on_state)
        self._watch("/diagnostics", DiagnosticArray, 50, self._on_diagnostics)
        self.create_subscription(MultiDOFJointTrajectory, "reference", self._on_reference, LATCHED, raw=True)
        if self._archive:
            self._watch_all()
            self._watch("plan", PathMessage, 30, lambda raw: None)
            self._watch("model_version", UInt32, _VERSIONS, lambda raw: None)
            heard = partial(self._record, self.resolve_topic_name(OBSTACLES_TOPIC))
            self.create_subscription(MarkerArray, HEARD_TOPIC, heard, HEARD, raw=True)
            bridged = [(LANDED_TOPIC, Bool), (BATTERY_TOPIC, BatteryState)] if settings.plant == "mavlink" else []
            for topic, kind in [(ENGAGED_TOPIC, Bool), (RESET_TOPIC, Header), *bridged]:
                self._archive.add_topic(name := self.resolve_topic_name(topic), kind, latched=False)
                self._signals.append(AnyPublisher(self, kind, topic, partial(self._record, name)))
        self.create_publisher(ParameterEvent, PROGRAMME_TOPIC, LATCHED).publish(programme_message(programme(settings)))

    def _watch_all(self) -> None:
        """What only a picture or a recording needs. Nobody sends some of it until then."""
        self._is_watching = True
        self._watch("command", JointState, self._backlog, self._on_command)
        self._watch("learned_force", WrenchStamped, 10, self._on_force)
        self._display.onlooker.listen(self._inbox)

    def _watch(self, topic: str, kind: type, qos: Any, take: Callable[[bytes], None]) -> None:
        name = self.resolve_topic_name(topic)
        if self._archive:
            self._archive.add_topic(name, kind, latched=qos is _VERSIONS)

        def callback(letter: Letter) -> None:
            try:  # noqa: SIM105  `suppress` takes longer than most of these
                take(letter.raw)
            except HmpcError:
                pass  # the controller says what is wrong with a message
            self._record(name, letter.raw, letter.received)

        self._inbox.subscribe(kind, topic, callback, qos)

    def _record(self, name: str, raw: bytes, received: int = 0) -> None:
        if self._archive:
            self._archive.write(name, (self._stamp or 0) if self.settings.lockstep else received or time.time_ns(), raw)

    def _on_state(self, raw: bytes) -> None:
        stamp, state = self._states.read(raw)
        if not self._states.is_usable(state):
            return
        self._time.note_state(stamp, is_flying=bool(self._display.reference or self.settings.lockstep))
        self._stamp, self._display.vehicle, self._heard = stamp, (stamp, state), time.monotonic()
        flown = self._time.witnessed
        if self._archive and self._display.reference and flown - self._logged > _LOG_PERIOD - 1e-6:
            self._logged = flown
            display, pose = self._display, self.model.system.world_pose(state)
            view = display.onlooker.view(stamp, state, display.command)
            self._archive.log(flown, pose, display.sighting(stamp, state).setpoint, view)

    def _on_command(self, raw: bytes) -> None:
        self._display.command = self._commands.read(raw)[1]

    def _on_force(self, raw: bytes) -> None:
        self._display.force = np.array(Reader(raw).doubles(3))

    def _on_diagnostics(self, raw: bytes) -> None:
        for report in read_reports(raw):
            if report.hardware_id == self.get_namespace():
                self._reports[name := report.name.rpartition("/")[2]] = report.values
                if name == "controller":
                    self._display.show_report(report.message, report.values)

    def _on_reference(self, raw: bytes) -> None:
        self._inbox.deliver()  # what came before it
        try:
            message = read_trajectory(raw)
            reference = message.as_reference(self.settings.safety)
        except HmpcError:
            return
        self._display.show_reference(reference)
        if len(message.waypoints.times) == 1:
            pose = reference.points[0], reference.at(np.zeros(1))[0, HEADING]
            self._record(self.resolve_topic_name("target"), target_message(*pose, message.stamp))
            relayed = self._targets, target_message(*pose, DEFAULT_STAMP)
        else:
            self._record(self.resolve_topic_name("trajectory"), raw)
            relayed = self._trajectories, raw
        is_configured = message.mark == DEFAULT and self.settings.reference != "hold"
        self._relayed, self._listeners = relayed if is_configured else None, 0

    def _relay(self) -> None:
        """The configured reference, for each new listener to the goal topics. The controller ignores it."""
        if self._relayed:
            publisher, raw = self._relayed
            before, self._listeners = self._listeners, publisher.get_subscription_count()
            if self._listeners > before:
                publisher.publish(raw)

    def idle(self) -> None:
        self._inbox.deliver()
        if frame := self._display.update(recording=bool(self._archive)):
            self._record(self.resolve_topic_name("markers"), frame)
        if self._display.viewers and not self._is_watching:
            self._watch_all()
        left = self.settings.duration - self._time.flown if self.settings.duration else math.inf
        is_prompt = self._display.is_live or self._audience.is_waiting
        self.idle_period = max(min(FRAME_PERIOD if is_prompt else _UNWATCHED, left), 1 / self.settings.rate)
        if not self.due("idle", 0.02):
            return
        if self._audience.is_waiting:
            self._audience.update()
        self._relay()
        for topic in self._signals:
            topic.look()
        if self.due("status", 0.19):
            self._time.keep()
            self._tell_status()
        if self._archive and self.due("flush", 0.39):
            self._archive.flush()
            if self._archive.error and self.due("trouble", 30):
                self.warn("disk", self._archive.error)
        self._check_duration()

    def _tell_status(self) -> None:
        if self.due("report", 1.0):
            trouble = self._archive.error if self._archive else ""
            self.report(WARN if trouble else OK, trouble or "running", {"flight_time_s": self._time.flown})
        if descriptor := os.environ.get(STATUS_VARIABLE):
            with suppress(OSError):
                os.write(int(descriptor), json.dumps({"time": self._time.flown, **self._reports}).encode() + b"\n")

    def _check_duration(self) -> None:
        duration, flown, silence = self.settings.duration, self._time.flown, time.monotonic() - self._heard
        if duration and not flown and time.monotonic() - self._started > duration + _MAX_SILENCE:
            raise HmpcError(f"Nothing flew. Check that {self.resolve_topic_name('state')} is published, with stamps.")
        states_ended = flown and not self.settings.lockstep and silence > max(duration - flown, 1.0)
        self.finished = bool(duration and (flown >= duration - 1e-6 or states_ended))

    def close(self) -> None:
        self._inbox.deliver()
        self._time.keep()
        self._tell_status()
        if self._archive:
            self._archive.close(replace(self.model, map=self._display.learned.map))
            if self._archive.error:
                self.get_logger().error(self._archive.error)
