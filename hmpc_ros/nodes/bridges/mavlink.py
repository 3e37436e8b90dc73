"""The mavlink node: PX4 or ArduPilot behind `state` and `command`."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import numpy as np
from sensor_msgs.msg import BatteryState, JointState
from std_msgs.msg import Bool, Header, String

from hmpc_ros.autopilot.authority import Request
from hmpc_ros.autopilot.bridge import Bridge, Report
from hmpc_ros.autopilot.estimate import Estimate
from hmpc_ros.autopilot.link.ports import open_port
from hmpc_ros.autopilot.phase import Order, Phase
from hmpc_ros.autopilot.telemetry import Battery
from hmpc_ros.autopilot.tuning import Tuning, collective, hover_mismatch
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes import dds
from hmpc_ros.nodes.base import ERROR, LATCHED, OK, WARN, FlightNode
from hmpc_ros.nodes.launching.runtime import graph_file
from hmpc_ros.nodes.messages.autopilot import BATTERY_TOPIC, LANDED_TOPIC, STANDING_TOPIC, Standing, order_service
from hmpc_ros.nodes.messages.states import BODY, WORLD, CommandMessages, state_messages
from hmpc_ros.nodes.messages.wire import NANOSECONDS
from hmpc_ros.nodes.priority import claim_priority
from hmpc_ros.nodes.replies import Reply, offer_slow_trigger
from hmpc_ros.nodes.signals import ENGAGED_TOPIC, RESET_TOPIC
from hmpc_ros.settings.vehicle import first_model, tuned

_LOOKING, _REPORTING = 0.025, 0.5  # s between looks at the bridge; and between reports
_LASTING, _REMINDING = 4.0, 15.0  # s before a hindrance is logged; and before it is again
_PARTING = 2.0  # s for the autopilot to confirm that it has taken over
_UNLINEARISED = "It takes the thrust for linear in the motors' signal, so any curve is left to the learner."


class MavlinkNode(FlightNode):
    """A thread of its own reads the link, so that a state is published as soon as it has come."""

    idle_period = _LOOKING

    def __init__(self) -> None:
        super().__init__("mavlink")
        settings, system = self.settings, self.model.system
        if settings.plant != "mavlink":
            raise HmpcError("The mavlink node needs plant:=mavlink, as do the others. Add it.")
        self._states, self._commands = state_messages(system), CommandMessages(system)
        self._state_publisher = self.create_publisher(
            self._states.message_type, "state", self.stream_qos(10, publishing=True)
        )
        self._resets = self.create_publisher(Header, RESET_TOPIC, 10)
        self._engaged, self._landed = (
            self.create_publisher(Bool, name, LATCHED) for name in (ENGAGED_TOPIC, LANDED_TOPIC)
        )
        self._batteries = self.create_publisher(BatteryState, BATTERY_TOPIC, 10)
        self._standings = self.create_publisher(String, STANDING_TOPIC, LATCHED)
        self._standing: Standing | None = None
        self._battery: Battery | None = None
        self._told: set[str] = set()
        self._mismatch, self._reminder = "", time.monotonic() + _LASTING
        self._replies: list[tuple[Request, Reply]] = []

        self._memory = _Memory()
        link = settings.mavlink.model_copy(update={"system": settings.mavlink.system or self._memory.system})
        self._port = open_port(link.url)
        self._bridge = Bridge(self._port, link, settings.rate, self._on_state, self._memory.was_engaged)
        self.create_subscription(JointState, "command", self._on_command, self.stream_qos(1), raw=True)
        for order in get_args(Order):
            offer_slow_trigger(self, order_service(order), partial(self._ask, order))
        self._is_open, self._thread = True, ThreadPoolExecutor(max_workers=1)
        self._listening: Any = None

    def begin(self) -> None:
        """Above the controller's, so that a command is passed on while that still prepares the next."""
        if priority := self.settings.priority:
            self.priority = claim_priority(priority + 1, dds.RECEIVERS) or claim_priority(priority, dds.RECEIVERS)

    def _listen(self) -> None:
        claim_priority(self.priority)
        while self._is_open:
            self._bridge.poll()

    def _on_state(self, estimate: Estimate, is_reset: bool) -> None:
        if is_reset:
            header = Header(frame_id=WORLD)
            header.stamp.sec, header.stamp.nanosec = divmod(estimate.stamp, NANOSECONDS)
            self._resets.publish(header)
        self._state_publisher.publish(self._states.write(estimate.stamp, np.array(estimate.rigid_body())))

    def _on_command(self, raw: bytes) -> None:
        try:
            stamp, command = self._commands.read(raw)
        except HmpcError as error:
            return self.warn("command", f"Dropped a command. {error}")
        if b"thrust" not in raw:  # rotor forces would pass for full thrust
            return self.warn("command", "Dropped a command that names no thrust. Give every node plant:=mavlink.")
        return self._bridge.command(stamp, collective(self.model, command.clip(*self.model.system.limits)).tolist())

    def _ask(self, order: Order, reply: Reply) -> None:
        self._replies.append((self._bridge.ask(order), reply))

    def _answer(self, request: Request, reply: Reply) -> None:
        reason = "" if request.succeeded else self._bridge.explain(request)
        if reason:
            self.get_logger().warning(f"Refused {request.order}. {reason}")
        reply(not reason, reason)

    def idle(self) -> None:
        self._listening = self._listening or self._thread.submit(self._listen)
        if not self.due("look", _LOOKING):
            return
        if self._listening.done():
            self._listening.result()  # raises what has ended it
        finished = [reply for reply in self._replies if reply[0].succeeded is not None]
        self._pass_on(self._bridge.report())
        for reply in finished:
            self._replies.remove(reply)
            self._answer(*reply)

    def _pass_on(self, report: Report) -> None:
        before, memory, status = self._standing, self._memory, report.status
        if status and report.tuning:
            memory.keep(report)
        standing = Standing(report.phase, status.landed if status else None, memory.tuning, report.hindrance)
        if standing != before:
            self._standing = standing
            self._standings.publish(standing.message())
            if not before or (before.phase, before.landed) != (standing.phase, standing.landed):
                self._publish_signals(standing)
        if report.battery and report.battery is not self._battery:
            self._publish_battery(report.battery)
        self._log(report, before or Standing())
        if standing != before or self.due("report", _REPORTING):
            self._publish_signals(standing)
            self._report(report)

    def _publish_signals(self, standing: Standing) -> None:
        self._engaged.publish(Bool(data=standing.phase is Phase.ENGAGED))
        if standing.landed is not None:
            self._landed.publish(Bool(data=standing.landed))

    def _publish_battery(self, battery: Battery) -> None:
        self._battery, unknown = battery, math.nan
        message = BatteryState(voltage=battery.voltage, current=-battery.current, percentage=battery.charge)
        message.temperature = message.charge = message.capacity = message.design_capacity = unknown
        message.header.stamp, message.header.frame_id = self.get_clock().now().to_msg(), BODY
        message.present = battery.voltage > 0
        self._batteries.publish(message)

    def _log(self, report: Report, before: Standing) -> None:
        logger, tuning = self.get_logger(), self._memory.tuning
        for note in self._bridge.take_notes():
            if note.is_warning:
                logger.warning(note.words)
            else:
                logger.debug(note.words)
        if tuning and report.firmware and not self._told:
            self._told.add(found := f"{report.firmware} is system {report.system}, and hovers at {tuning.hover:.2f}.")
            logger.info(f"{found} {'It linearises the thrust.' if tuning.curve else _UNLINEARISED}")
            self._mismatch = hover_mismatch(first_model(tuned(self.settings, tuning)), tuning)
        for advice in self._advice(report):
            if advice not in self._told and self._told:
                self._told.add(advice)
                logger.warning(advice)
        if report.phase is not before.phase and report.reason:
            logger.info(f"{report.phase.value.capitalize()}: {report.reason}.")
        now = time.monotonic()
        if not report.hindrance:
            self._reminder = now + _LASTING
        elif now > self._reminder:
            self._reminder = now + _REMINDING
            logger.warning(report.hindrance)

    def _advice(self, report: Report) -> list[str]:
        return [*report.advice, *filter(None, [self._mismatch])]

    def _report(self, report: Report) -> None:
        status, advice, tuning = report.status, self._advice(report), self._memory.tuning
        values = {
            "autopilot": report.firmware,
            "system": report.system,
            "mode": report.mode,
            "armed": status.armed if status else "unknown",
            "landed": status.landed if status else "unknown",
            "engaged": report.phase is Phase.ENGAGED,
            "state_rate_hz": report.state_rate,
            "round_trip_s": "unknown" if report.round_trip is None else report.round_trip,
            "hover_thrust": tuning.hover if tuning else "unknown",
            "thrust_curve": tuning.curve if tuning else "unknown",
            "advice": " ".join(advice),
        }
        message = report.hindrance or f"{report.phase.value}{report.reason and ': '}{report.reason}"
        self.report(ERROR if report.hindrance else WARN if advice else OK, message, values)

    def close(self) -> None:
        self._is_open = False
        self._thread.shutdown()
        self._bridge.release("the flight was interrupted")
        deadline = time.monotonic() + _PARTING
        while (report := self._bridge.report()).phase is Phase.LEAVING and time.monotonic() < deadline:
            self._bridge.poll()
        self._port.close()
        self._pass_on(report)
        if report.phase is Phase.LEAVING:
            self.get_logger().error("The autopilot has not confirmed that it holds. Take over with the radio.")


class _Memory:
    """What a bridge that is restarted within a graph must know: which vehicle, its first tuning, and who flew it."""

    def __init__(self) -> None:
        self._path = graph_file("autopilot")
        self.system, self.was_engaged = 0, False
        self.tuning: Tuning | None = None
        with suppress(OSError, ValueError, TypeError):
            if self._path:
                self.system, self.was_engaged, tuning = json.loads(self._path.read_text())
                self.tuning = Tuning(*tuning)

    def keep(self, report: Report) -> None:
        is_engaged = report.phase in (Phase.STARTING, Phase.ENGAGED, Phase.LEAVING) and report.status is not None
        system = report.system if report.phase is Phase.ENGAGED else self.system
        if self.tuning and (system, is_engaged) == (self.system, self.was_engaged):
            return
        self.system, self.was_engaged, self.tuning = system, is_engaged, self.tuning or report.tuning
        with suppress(OSError):  # the controller says so if the folder cannot be written
            if self._path:
                draft = self._path.with_suffix(".draft")
                draft.write_text(json.dumps([self.system, self.was_engaged, self.tuning]))
                draft.replace(self._path)
