"""What the autopilot has said lately."""

import math
from collections import deque
from typing import NamedTuple

from hmpc_ros import frames
from hmpc_ros.autopilot.estimate import Estimate, from_halves, from_odometry
from hmpc_ros.autopilot.firmware.base import Firmware
from hmpc_ros.autopilot.link.packets import Message, mavlink
from hmpc_ros.autopilot.windup import Windup
from hmpc_ros.errors import one_line

STATUS_LIFE = 0.7  # s for which a heartbeat holds, where we can ask for one at any time
_UNASKED_STATUS_LIFE = 2.5  # s, where one comes each second
_DEAF = 1.0  # s without an answer to those requests
_RATE_WINDOW = 1.0  # s
_REWIND = 0.2e9  # ns by which a state is older than the last one, and more than a network would reorder them by
_OVERTURNED, _STILL = 0.5, 0.5  # the cosine of the tilt; m/s and rad/s
_LYING = 0.25  # s; at that tilt a free vehicle is slower than _STILL for half as long at most
_SUNK, _SINKING = 0.1, 0.7  # m; and s, twice what the slowest landing takes for that
_TEXTS, _TEXT_CHUNK = 20, 50  # kept; bytes in one message
_UNKNOWN_VOLTAGE = 0xFFFF
_POSITION_FLAGS = mavlink.ESTIMATOR_POS_HORIZ_REL | mavlink.ESTIMATOR_POS_HORIZ_ABS


class Status(NamedTuple):
    armed: bool
    mode: int
    in_failsafe: bool
    landed: bool
    has_radio: bool


class Battery(NamedTuple):
    """Each is NaN if it is not known."""

    voltage: float  # V
    current: float  # A, drawn
    charge: float  # from 0 to 1


class Text(NamedTuple):
    time: float
    is_warning: bool
    words: str


class Telemetry:
    def __init__(self, firmware: Firmware) -> None:
        self._firmware = firmware
        self.estimate: Estimate | None = None
        self.estimated = -math.inf  # when that came
        self.has_position, self.windup = True, Windup()
        self.battery: Battery | None = None
        self.texts: deque[Text] = deque(maxlen=_TEXTS)
        self._heartbeat: Message = None
        self._beaten = -math.inf
        self._answered: float | None = None  # when a request for a heartbeat last was
        self._landed, self._landed_said = True, -math.inf
        self._has_radio: bool | None = None
        self._rewinds = -math.inf, -math.inf  # when its clock last went back, and the time before
        self._free = -math.inf  # the last time at which it was upright or moving
        self._lowest: tuple[float, float] | None = None  # in its Land mode: a height, and when it sank to that
        self._halves: dict[int, Message] = {}
        self._arrivals: deque[float] = deque()
        self._chunks = ""

    def status(self, now: float) -> Status | None:
        """None if it is not known, or no longer."""
        life, beat = _UNASKED_STATUS_LIFE if self._answered is None else STATUS_LIFE, self._heartbeat
        if now - self._beaten > life or now - self._landed_said > _UNASKED_STATUS_LIFE or self._has_radio is None:
            return None
        armed = bool(beat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        in_failsafe = mavlink.MAV_STATE_CRITICAL <= beat.system_status <= mavlink.MAV_STATE_FLIGHT_TERMINATION
        return Status(armed, beat.custom_mode, in_failsafe, self._landed or not armed, self._has_radio)

    def is_deaf(self, now: float) -> bool:
        return self._answered is not None and now - self._answered > _DEAF

    def has_two_clocks(self, now: float) -> bool:
        """Two vehicles with the same ids behind one router show in no other way. A reboot sets the clock back once."""
        return now - self._rewinds[1] < _RATE_WINDOW

    @property
    def is_overturned(self) -> bool:
        """And at rest."""
        return bool(
            self.estimate and self.estimated - self._free > _LYING and math.hypot(*self.estimate.rates) < _STILL
        )

    @property
    def has_touched_down(self) -> bool:
        """Whether its Land mode has descended, and no longer does. Its own detector takes seconds to agree."""
        return bool(self._lowest and self.estimated - self._lowest[1] > _SINKING)

    def state_rate(self, now: float) -> float:
        """Hz."""
        while self._arrivals and now - self._arrivals[0] > _RATE_WINDOW:
            self._arrivals.popleft()
        return len(self._arrivals) / _RATE_WINDOW

    def take(self, message: Message, now: float) -> Estimate | None:
        """Returns the state that `message` completes."""
        is_asked_for = message.get_msgId() in self._firmware.other_messages
        match message.get_msgId():
            case number if number in self._firmware.state_messages:
                return self._take_state(message, now)
            case mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                self._heartbeat, self._beaten = message, now
            case mavlink.MAVLINK_MSG_ID_COMMAND_ACK if message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
                self._answered = now if message.result == mavlink.MAV_RESULT_ACCEPTED else self._answered
            case mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE if message.landed_state:
                self._landed = message.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND
                self._landed_said = now
            case mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS if is_asked_for:
                self.has_position = bool(message.flags & _POSITION_FLAGS)
            case mavlink.MAVLINK_MSG_ID_ATTITUDE_TARGET if is_asked_for and self.estimate:
                self.windup.take(frames.attitude(message.q), self.estimate, now)
            case mavlink.MAVLINK_MSG_ID_SYS_STATUS:
                self._take_system_status(message)
            case mavlink.MAVLINK_MSG_ID_STATUSTEXT:
                self._take_text(message, now)
        return None

    def _take_state(self, message: Message, now: float) -> Estimate | None:
        if message.get_msgId() == mavlink.MAVLINK_MSG_ID_ODOMETRY:
            estimate: Estimate | None = from_odometry(message)
        else:
            self._halves[message.get_msgId()] = message
            halves = [self._halves.get(number) for number in self._firmware.state_messages]
            estimate = from_halves(*halves) if all(half is not None for half in halves) else None
        if estimate is None or not estimate.is_sound or (self.estimate and estimate.stamp == self.estimate.stamp):
            return None
        self._halves.clear()
        if self.estimate and self.estimate.stamp - estimate.stamp > _REWIND:
            self._rewinds = now, self._rewinds[0]
        if (
            now - self.estimated > _LYING
            or estimate.uprightness > _OVERTURNED
            or math.hypot(*estimate.velocity) > _STILL
        ):
            self._free = now
        self.estimate, self.estimated = estimate, now
        self._follow_landing(estimate.position[2], now)
        self._arrivals.append(now)
        return estimate

    def _follow_landing(self, height: float, now: float) -> None:
        if not self._heartbeat or self._heartbeat.custom_mode != self._firmware.modes.land:
            self._lowest = None
        elif self._lowest is None:
            self._lowest = height, math.inf
        elif height < self._lowest[0] - _SUNK:
            self._lowest = height, now

    def _take_system_status(self, message: Message) -> None:
        working = message.onboard_control_sensors_present & message.onboard_control_sensors_health
        self._has_radio = bool(working & mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER)
        self.battery = Battery(
            math.nan if message.voltage_battery == _UNKNOWN_VOLTAGE else message.voltage_battery / 1000,
            math.nan if message.current_battery == -1 else message.current_battery / 100,
            math.nan if message.battery_remaining < 0 else message.battery_remaining / 100,
        )

    def _take_text(self, message: Message, now: float) -> None:
        self._chunks = (self._chunks if message.chunk_seq else "") + message.text
        if len(message.text) < _TEXT_CHUNK or not message.id:
            is_warning = message.severity <= mavlink.MAV_SEVERITY_WARNING
            self.texts.append(Text(now, is_warning, one_line(self._chunks.strip())))
