"""The conversation with an autopilot that has been found: streams, parameters, and what the authority asks of it."""

import math
from collections.abc import Callable, Sequence

from hmpc_ros import frames
from hmpc_ros.autopilot.authority import Authority, Request, View
from hmpc_ros.autopilot.estimate import Estimate
from hmpc_ros.autopilot.firmware.base import LONGEST_TIMEOUT, Firmware
from hmpc_ros.autopilot.gyro_lead import GyroLead
from hmpc_ros.autopilot.link.packets import Message, mavlink
from hmpc_ros.autopilot.link.peer import Peer
from hmpc_ros.autopilot.link.round_trip import RoundTrip
from hmpc_ros.autopilot.parameters import Parameters
from hmpc_ros.autopilot.phase import Order, Phase
from hmpc_ros.autopilot.streams import ENOUGH_RATE, Streams
from hmpc_ros.autopilot.telemetry import Telemetry
from hmpc_ros.autopilot.tuning import Tuning

_POLLING = 0.1  # s between requests for a heartbeat, since PX4 sends none when its mode changes
_REREADING = 5.0  # s between requests for the parameters
_SETTLING = 1.5  # s of listening, in which a second vehicle would have been heard
_SLOW_STREAMS = {mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE: 0.1, mavlink.MAVLINK_MSG_ID_SYS_STATUS: 0.5}  # s
_LEAST_RATE = 20.0  # Hz
_LONGEST_TRIP = 0.1  # s there and back; with more, the swing from which the controller times its delay is violent
_RATE_SETTLING, _LASTING = 0.8, 3.0  # s for which states must be slow, before that is an objection; and advice
_MAX_COMMAND_AGE = 0.7e9  # ns by the states' clock; the controller plays out a plan for 0.5 s under one stamp
_FORCE = 21196  # MAVLink's word for disarming whatever the landed state is
_RATES_ONLY = mavlink.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE
_REFUSABLE = {mavlink.MAV_CMD_DO_SET_MODE: "mode", mavlink.MAV_CMD_COMPONENT_ARM_DISARM: "arming"}
_TWINS = "Two vehicles on the link have the system id {}. Give each its own."
_NOT_REFUSED = mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_IN_PROGRESS


class Session:
    def __init__(
        self,
        peer: Peer,
        firmware: Firmware,
        rate: float,
        may_write: bool,
        say: Callable[[str], None],
        now: float,
        was_engaged: bool,
    ) -> None:
        self._peer, self.firmware, self._rate, self._may_write, self._say = peer, firmware, rate, may_write, say
        self.telemetry, self.parameters = Telemetry(firmware), Parameters(peer, firmware)
        self.round_trip, self._streams = RoundTrip(peer), Streams(peer)
        self.authority = Authority(firmware, self, say, was_engaged)
        self.view, self._gyro_lead = View(), GyroLead()
        self.tuning: Tuning | None = None  # as it was first read
        self._began, self._has_flown = now, was_engaged
        self._kept_up = now  # when the states last came as fast as asked for, or not at all
        self._times: dict[str, float] = {}

    def take(self, message: Message, now: float) -> Estimate | None:
        """Returns the state that `message` completes."""
        self._streams.take(message)
        if message.get_msgId() == mavlink.MAVLINK_MSG_ID_PARAM_VALUE:
            self.parameters.take(message)
        elif message.get_msgId() == mavlink.MAVLINK_MSG_ID_TIMESYNC:
            self.round_trip.take(message, now)
        elif message.get_msgId() == mavlink.MAVLINK_MSG_ID_COMMAND_ACK:
            is_to_us = message.target_system in (0, self._peer.ids[0]) and message.target_component in (
                0,
                mavlink.MAV_COMP_ID_ONBOARD_COMPUTER,
            )
            if not is_to_us:
                return None
            if message.result not in _NOT_REFUSED and message.command in _REFUSABLE:
                self.authority.refused("mode" if message.command == mavlink.MAV_CMD_DO_SET_MODE else "arming", now)
        estimate = self.telemetry.take(message, now)
        return estimate and self._gyro_lead.corrected(estimate, self.firmware.gyro_delay(self.parameters.values))

    def ask(self, order: Order, now: float) -> Request:
        if order != "land" and self.authority.phase in (Phase.STANDING_BY, Phase.LANDING):
            self.parameters.refresh()
            self._times["parameters"] = now
        return self.authority.ask(order, now)

    def command(self, stamp: int, command: Sequence[float], now: float) -> None:
        """`stamp` is that of the state that it answers."""
        if (latest := self.telemetry.estimate) and abs(latest.stamp - stamp) < _MAX_COMMAND_AGE:
            self.authority.command(command, now)

    def update(self, now: float) -> None:
        self.view = self._look(now)
        self.authority.update(self.view, now)
        self._has_flown |= self.authority.phase is Phase.ENGAGED
        self.parameters.ask(now)
        self.round_trip.ask(now)
        if self._is_due("poll", _POLLING, now):
            self._peer.command(mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAVLINK_MSG_ID_HEARTBEAT)
            self._keep_parameters(now)
            self._keep_streams(now)

    def advice(self, now: float) -> list[str]:
        """What does not stand in the way of a flight, but should be changed."""
        rules = [] if self._has_fixes(now) else self.parameters.broken_rules
        found = [self.parameters.complaint(rule) for rule in rules if not rule.blocks]
        if failsafe := self.firmware.failsafe_advice(self.parameters.values, self._peer.ids[0]):
            found.append(failsafe)
        if self.round_trip.time is None and self.tuning and now - self._began > _LASTING:
            found.append("The link's delay is unknown, since TIMESYNC is not answered. Let your router pass it.")
        if now - self._kept_up > _LASTING:
            found.append(f"States come more slowly than rate asks for. {self.firmware.more_states}; or lower rate.")
        return found

    @property
    def heartbeat_period(self) -> float:
        """s. Until the parameters are read, a failsafe with any time-out may be watching us."""
        wanted = self.firmware.heartbeat_period(self.parameters.values, self._peer.ids[0]) if self.tuning else 0.0
        return max(wanted, _POLLING)

    # What the authority asks for.

    def steer(self, command: Sequence[float], now: float) -> None:
        estimate = self.telemetry.estimate
        assert estimate is not None
        thrust = min(max(command[0], 0.0), 1.0) * self.firmware.thrust_factor(
            self.parameters.values, estimate.uprightness
        )
        self._peer.send(
            mavlink.MAVLink_set_attitude_target_message(
                estimate.stamp // 1_000_000 % 2**32,
                *self._peer.ids,
                _RATES_ONLY,
                (1.0, 0.0, 0.0, 0.0),
                *frames.body(self.telemetry.windup.unwound(command[1:], now)),
                thrust,
            )
        )

    def set_mode(self, mode: int) -> None:
        arguments = self.firmware.mode_arguments(mode)
        self._peer.command(mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, *arguments)

    def arm(self) -> None:
        self._peer.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)

    def disarm(self, force: bool) -> None:
        self._peer.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 0, _FORCE * force)

    def _look(self, now: float) -> View:
        telemetry, firmware, values = self.telemetry, self.firmware, self.parameters.values
        status, estimate = telemetry.status(now), telemetry.estimate
        outage = min(max(values.get(firmware.timeout_name, math.inf), _POLLING), LONGEST_TIMEOUT)
        is_engaged = self.authority.phase is Phase.ENGAGED
        return View(
            status,
            self._fault(now, outage),
            "" if is_engaged else self._objection(now),
            "" if is_engaged else self._unchecked(now),
            estimate.position[2] if estimate else 0.0,
            telemetry.is_overturned,
            outage,
            firmware.spool_time(values),
            telemetry.has_touched_down,
        )

    def _fault(self, now: float, outage: float) -> str:
        telemetry = self.telemetry
        if now - telemetry.estimated > outage:
            return "No states come from the autopilot. Check the link, and wait until it has a position."
        if telemetry.has_two_clocks(now):
            return _TWINS.format(self._peer.ids[0])
        if not telemetry.has_position:
            return "The autopilot's estimator has no position. Wait for its GNSS or its motion capture."
        return "The autopilot does not hear us. Check the link." if telemetry.is_deaf(now) else ""

    def _objection(self, now: float) -> str:
        parameters = self.parameters
        if (rival := self._peer.rival(now)) is not None and not self._has_flown:
            if rival == self._peer.ids[0]:
                return _TWINS.format(rival)
            return f"Systems {self._peer.ids[0]} and {rival} are both on the link. Name yours with mavlink.system."
        if broken := [rule for rule in parameters.broken_rules if rule.blocks]:
            shortcut = " Or start with mavlink.set_parameters:=true." * all(rule.advised for rule in broken)
            return " ".join(map(parameters.complaint, broken)) + ("" if self._may_write else shortcut)
        if (trip := self.round_trip.time or 0.0) > _LONGEST_TRIP:
            return (
                f"The link takes {trip:.2f} s there and back, and {_LONGEST_TRIP} s is the most to fly with. "
                "Wire the computer to the autopilot, with no radio or buffering router between."
            )
        if self.tuning is None:
            return "The autopilot's parameters have not been read yet."
        if (rate := self.telemetry.state_rate(now)) < _LEAST_RATE and now - self._kept_up > _RATE_SETTLING:
            return f"Only {rate:.0f} states come each second. {self.firmware.more_states}."
        return ""

    def _unchecked(self, now: float) -> str:
        if unread := self.parameters.unread:
            return f"The autopilot has not sent {unread[0]}. Check that the link works both ways."
        return "The link is too new. Call again." if now - self._began < _SETTLING or self._has_fixes(now) else ""

    def _has_fixes(self, now: float) -> bool:
        status = self.telemetry.status(now)
        is_ours = (self._has_flown or self._peer.rival(now) is None) and not self.telemetry.has_two_clocks(now)
        return bool(self._may_write and status and not status.armed and is_ours and self.parameters.fixes)

    def _keep_parameters(self, now: float) -> None:
        parameters = self.parameters
        if parameters.unread:
            self._times["parameters"] = now
            return
        if self.tuning is None and all(rule.advised or not rule.blocks for rule in parameters.broken_rules):
            self.tuning = self.firmware.tuning(parameters.values)
        if now - self._began > _SETTLING and self._has_fixes(now):
            for name, value in parameters.write_fixes(now).items():
                self._say(f"Setting {name} to {value:g}. It was {parameters.values[name]:g}.")
        elif self.authority.phase is Phase.STANDING_BY and self._is_due("parameters", _REREADING, now):
            parameters.refresh()

    def _keep_streams(self, now: float) -> None:
        firmware, period = self.firmware, self.firmware.state_period(self.parameters.values, self._rate)
        if self.view.fault or self.telemetry.state_rate(now) >= ENOUGH_RATE * self._rate:
            self._kept_up = now
        states = dict.fromkeys(firmware.state_messages, period)
        self._streams.keep({**states, **_SLOW_STREAMS, **firmware.other_messages}, now)

    def _is_due(self, what: str, period: float, now: float) -> bool:
        if now - self._times.get(what, -math.inf) < period:
            return False
        self._times[what] = now
        return True
