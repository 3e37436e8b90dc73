"""A small autopilot in front of our own simulator. It shares no code with the bridge, and acts as the firmwares do."""

import math
import struct

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from hmpc_ros.autopilot.bridge import Bridge
from hmpc_ros.autopilot.link.ports import Port
from hmpc_ros.autopilot.settings import MavlinkSettings

PERIOD = 0.01
HOVER = 0.42
TO_NED, TO_FRD = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), Rotation.from_matrix(np.diag([1, -1, -1]))
MODES = {
    "px4": {"ours": 0x60000, "hold": 0x3040000, "land": 0x6040000, "pilot": 0x30000},
    "ardupilot": {"ours": 4, "hold": 17, "land": 9, "pilot": 5},
}
STOCK = {
    "px4": {
        "MPC_THR_HOVER": HOVER,
        "COM_OF_LOSS_T": 1.0,
        "COM_OBL_RC_ACT": 0,
        "NAV_DLL_ACT": 0,
        "MC_YAWRATE_MAX": 90.0,
    },
    "ardupilot": {"MOT_THST_HOVER": HOVER, "GUID_OPTIONS": 1, "GUID_TIMEOUT": 3.0, "ATC_ANGLE_BOOST": 1},
}
ADVISED = {"px4": {"COM_OF_LOSS_T": 0.3, "COM_OBL_RC_ACT": 5}, "ardupilot": {"GUID_OPTIONS": 9, "GUID_TIMEOUT": 0.3}}


class Autopilot:
    """Without a `plant`, its `state` is whatever the test makes it. In its own modes it stands still, or sinks."""

    def __init__(self, kind, system=1, plant=None, advised=True, **parameters):
        self.kind, self.plant, self._is_px4 = kind, plant, kind == "px4"
        self.parameters = STOCK[kind] | (ADVISED[kind] if advised else {}) | parameters
        self.state = plant.state if plant else np.array([0.0, 0, 0, 1, *[0] * 9])
        self.armed, self.landed, self.intended, self.failsafe = False, True, "pilot", None
        self.refuses, self.has_position, self.has_radio, self.resets = set(), True, False, 0
        self.time, self.heard, self.setpoint, self.steered = 0.0, [], np.zeros(4), -math.inf
        self.target = None  # ArduPilot's attitude target
        self.detects_landing = True
        self._steps, self._output, self._streams = 0, b"", set()
        self._link = mavlink.MAVLink(self, system, 1)
        self._link.robust_parsing = True

    @property
    def mode(self):
        return self.failsafe or self.intended

    def commands(self, number):
        return [each for each in self.heard if each.get_type() == "COMMAND_LONG" and each.command == number]

    def count(self, kind):
        return sum(each.get_type() == kind for each in self.heard)

    def fly_by_hand(self):
        self.armed, self.landed, self.state[2] = True, False, 2.0

    def switch(self, mode):
        """As the pilot does, or a command."""
        lacks_stream = self._is_px4 and mode == "ours" and self.armed and self._has_timed_out()
        if mode in self.refuses or lacks_stream:
            return False
        self.intended, self.failsafe, self.setpoint = mode, None, self.setpoint * (mode != "ours")
        return True

    def write(self, packet):
        self._output += packet

    def receive(self, data):
        for message in self._link.parse_buffer(data) or ():
            self.heard.append(message)
            if getattr(message, "target_system", None) == self._link.srcSystem or message.get_type() == "TIMESYNC":
                getattr(self, f"_on_{message.get_type().lower()}")(message)

    def step(self):
        """Returns what it sends."""
        self._steps, self.time = self._steps + 1, self.time + PERIOD
        if self._is_px4:  # it comes back by itself
            is_lost = self.armed and self.intended == "ours" and self._has_timed_out()
            self.failsafe = ("hold" if self.parameters["COM_OBL_RC_ACT"] == 5 else "pilot") if is_lost else None
        self._move()
        if self._steps % 100 == 1:
            self._send_heartbeat()
        if self._steps % 10 == 0 and mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE in self._streams:
            self._link.extended_sys_state_send(0, 1 if self.landed else 2)
        if self._steps % 10 == 0 and mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS in self._streams:
            self._link.estimator_status_send(0, 8 * self.has_position, *[0.0] * 8)
        if self._steps % 50 == 45 and mavlink.MAVLINK_MSG_ID_SYS_STATUS in self._streams:
            sensors = [mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER * self.has_radio] * 3
            self._link.sys_status_send(*sensors, 0, 15_800, 1250, 80, 0, 0, 0, 0, 0, 0)
        if self._steps % 5 == 0 and mavlink.MAVLINK_MSG_ID_ATTITUDE_TARGET in self._streams and self.target:
            self._link.attitude_target_send(0, 0, as_autopilot(np.r_[0, 0, 0, self.target, [0] * 6])[1], 0, 0, 0, 0)
        self._send_state()
        output, self._output = self._output, b""
        return output

    def _has_timed_out(self):
        return self.time - self.steered > self.parameters["COM_OF_LOSS_T"]

    def _move(self):
        if self.armed and self.mode == "ours":
            self.landed &= self.setpoint[0] <= (HOVER / 2 if self._is_px4 else 0)
            if self.plant and (self.landed or self.setpoint.any()):
                self.plant.step(self.setpoint, PERIOD)
                self.state = self.plant.state
        elif self.armed and self.mode == "land":
            self.state[2] = max(self.state[2] - 2 * PERIOD, 0)
            self.landed = self.state[2] == 0 and self.detects_landing
        if self.plant and not (self.armed and self.mode == "ours"):
            self.state[7:] = 0

    def _send_heartbeat(self):
        firmware = mavlink.MAV_AUTOPILOT_PX4 if self._is_px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
        status = mavlink.MAV_STATE_CRITICAL if self.failsafe else mavlink.MAV_STATE_ACTIVE
        self._link.heartbeat_send(2, firmware, 1 + 128 * self.armed, MODES[self.kind][self.mode], status)

    def _send_state(self):
        if not self._streams & {mavlink.MAVLINK_MSG_ID_ODOMETRY, mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED}:
            return
        if (key := self.state.tobytes()) != getattr(self, "_key", None):  # SciPy is slow
            self._key, self._converted = key, as_autopilot(self.state)
        (position, attitude, velocity, rates), stamp, unknown = self._converted, self._steps * 10, [math.nan] * 21
        if self._is_px4:
            self._link.odometry_send(
                stamp * 1000, 1, 1, *position, attitude, *velocity, *rates, unknown, unknown, self.resets
            )
        else:
            self._link.attitude_quaternion_send(stamp, *attitude, *rates)
            self._link.local_position_ned_send(stamp, *position, *velocity)

    def _on_timesync(self, message):
        self._link.timesync_send(self._steps * 10**7, message.ts1)

    def _on_set_attitude_target(self, message):
        assert message.type_mask == 128
        self.steered, (x, y) = self.time, self.state[4:6]
        boost = 1 / (1 - 2 * (x * x + y * y)) if self.parameters.get("ATC_ANGLE_BOOST") else 1
        if self.mode == "ours":
            rates = message.body_roll_rate, -message.body_pitch_rate, -message.body_yaw_rate
            self.setpoint = np.array([message.thrust * boost, *rates])

    def _on_param_request_read(self, message):
        if (value := self.parameters.get(message.param_id)) is not None:
            is_integer = isinstance(value, int)
            sent = struct.unpack("f", struct.pack("i", value))[0] if is_integer and self._is_px4 else value
            self._link.param_value_send(message.param_id.encode(), sent, 6 if is_integer else 9, 900, 1)

    def _on_param_set(self, message):
        kind, value = type(self.parameters[message.param_id]), message.param_value
        value = struct.unpack("i", struct.pack("f", value))[0] if kind is int and self._is_px4 else value
        self.parameters[message.param_id] = kind(round(value, 6))
        self._on_param_request_read(message)

    def _on_command_long(self, message):
        accepted = True
        if message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            self._streams.add(message.param1)
        elif message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            self._send_heartbeat()
        elif message.command == mavlink.MAV_CMD_DO_SET_MODE:
            number = int(message.param2) << 16 | int(message.param3) << 24 if self._is_px4 else message.param2
            accepted = self.switch(next(name for name, each in MODES[self.kind].items() if each == number))
        elif message.param1 and "arming" in self.refuses:
            accepted = False
            self._link.statustext_send(mavlink.MAV_SEVERITY_CRITICAL, b"Compass not calibrated")
        elif accepted := bool(message.param1 or self.landed or message.param2 == 21196):
            self.armed, self.landed, self.setpoint = bool(message.param1), True, np.zeros(4)
        self._link.command_ack_send(message.command, 0 if accepted else 4)


def as_autopilot(state):
    """Position, attitude, world velocity and rates, in north-east-down and forward-right-down."""
    attitude = Rotation.from_quat(np.roll(state[3:7], -1))
    return (
        TO_NED.apply(state[:3]),
        np.roll((TO_NED * attitude * TO_FRD).as_quat(), 1),
        TO_NED.apply(attitude.apply(state[7:10])),
        TO_FRD.apply(state[10:]),
    )


class Bench(Port):
    """A bridge and some autopilots on one link, in simulated time. Each autopilot has an address of its own."""

    def __init__(self, *autopilots, **settings):
        self.autopilots, self.settings = list(autopilots), MavlinkSettings(**settings)
        self.time, self.states, self.resets, self.noise = 0.0, [], [], []
        self.command = None  # what the controller answers each state with
        self.is_up = self.is_down = True  # whether the link works in each direction
        self.restart()

    def restart(self, was_engaged=False):
        self.bridge = Bridge(self, self.settings, 1 / PERIOD, self._on_state, was_engaged, lambda: self.time)

    @property
    def phase(self):
        return self.bridge.report().phase.name

    def receive(self, timeout):
        if not timeout:
            return []
        self.time += PERIOD
        sent = [(each.step(), ("127.0.0.1", port)) for port, each in enumerate(self.autopilots)]
        return [*self.noise, *sent] if self.is_down else []

    def send(self, packet, address):
        if address and self.is_up:
            self.autopilots[address[1]].receive(packet)

    def close(self):
        pass

    def run(self, seconds):
        for _ in range(round(seconds / PERIOD)):
            self.bridge.poll()
            if self.command is not None and self.states:
                self.bridge.command(self.states[-1].stamp, self.command)

    def ask(self, order):
        """Returns why it was refused, if it was."""
        request = self.bridge.ask(order)
        while request.succeeded is None:
            self.run(PERIOD)
        return "" if request.succeeded else self.bridge.explain(request)

    def _on_state(self, estimate, is_reset):
        self.states.append(estimate)
        if is_reset:
            self.resets.append(estimate.stamp)
