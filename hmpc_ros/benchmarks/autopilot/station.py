"""The benchmark's ground station: it watches the truth and the estimate, and plays the motion capture and the pilot."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.autopilot.link.packets import Message, Packets, mavlink
from hmpc_ros.autopilot.link.ports import Address, open_port
from hmpc_ros.benchmarks.autopilot.simulator import (
    CONSOLE,
    SAMPLE_PERIOD,
    Conditions,
    Ports,
    Simulator,
    Truth,
    free_port,
    listening_url,
)
from hmpc_ros.benchmarks.autopilot.track import Track
from hmpc_ros.errors import HmpcError
from hmpc_ros.frames import world
from hmpc_ros.systems.rotations import heading_of, rotated

_STATION_ID = 255  # the only one whose sticks ArduPilot takes
_SILENCE = 20.0  # s of wall time, after which the simulator has died
_SLOWING = 1.0  # s for a new speed to take effect
_CENTRED = (0, 0, 500, 0)  # pitch, roll, throttle and yaw sticks
_UNKNOWN = [math.nan] * 21  # a covariance
_CONJUGATE, _AXIS = np.array([1, -1, -1, -1]), np.array([0.0, 0.0, 1.0])


class Station:
    """Its clock is the autopilot's, and runs only within `wait`."""

    def __init__(self, simulator: Simulator, conditions: Conditions, out: Path) -> None:
        self.simulator, self.modes, self.track = simulator, simulator.firmware.modes, Track()
        self.ports = Ports(free_port(), free_port())
        self.time, self.is_armed, self.mode = 0.0, False, -1
        self.heading = 0.0  # rad from east, the true one
        self.has_pilot = False  # whose sticks are centred
        self.each_sample: Callable[[], None] = lambda: None
        self.encoder = mavlink.MAVLink(self, _STATION_ID, mavlink.MAV_COMP_ID_MISSIONPLANNER)
        self.ids = 0, 0  # the autopilot's system and component
        self._has_mocap, self._out = conditions.mocap, out
        self._handlers: dict[int, Callable[[Message], None]] = {
            simulator.clock_message: self._on_clock,
            simulator.truth_message: self._on_truth,
            mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED: self._on_estimate,
            mavlink.MAVLINK_MSG_ID_HEARTBEAT: self._on_heartbeat,
            mavlink.MAVLINK_MSG_ID_STATUSTEXT: lambda message: self.remark(message.text.strip()),
        }
        self._port, self._packets = open_port(listening_url(self.ports.station)), Packets(self._handlers)
        self._address: Address = None
        self._home: Truth | None = None
        self._mocap_shift, self._mocap_resets = np.zeros(3), 0
        self._greeted = -math.inf

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Whether `until` came true in that time."""
        end = self.time + seconds
        while not until():
            if self.time >= end:
                return False
            if not (received := self._port.receive(_SILENCE)):
                raise HmpcError(f"The simulator is silent. What it printed is in {self._out / CONSOLE}.")
            for data, self._address in received:
                for message in self._packets.read(data, is_whole=True):
                    self._handlers[message.get_msgId()](message)
        return True

    def remark(self, text: str) -> None:
        self.track.remarks.append((self.time, text))

    def command(self, number: int, *values: float) -> None:
        self.encoder.command_long_send(*self.ids, number, 0, *values, *[0.0] * (7 - len(values)))

    def switch(self, mode: int) -> bool:
        """Whether the autopilot has entered it."""
        arguments = self.simulator.firmware.mode_arguments(mode)
        self.command(mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, *arguments)
        return self.wait(1, lambda: self.mode == mode)

    def shift_mocap(self, jump: tuple[float, float, float]) -> None:
        """Move the motion capture's origin and say so, which makes the estimator reset."""
        self._mocap_shift += world(jump)
        self._mocap_resets += 1

    def write(self, packet: bytes) -> None:
        """For the encoder."""
        self._port.send(packet, self._address)

    def close(self) -> None:
        self._port.close()
        self.track.save(self._out)

    def _on_clock(self, message: Message) -> None:
        if message.get_msgId() == mavlink.MAVLINK_MSG_ID_SYSTEM_TIME:
            self.time = message.time_boot_ms / 1e3
        else:
            self.time = message.ts1 / 1e9
            if self._has_mocap:  # PX4 takes the motion capture's stamps only from a clock that it has measured
                self.encoder.timesync_send(message.ts1, message.ts1)

    def _on_estimate(self, message: Message) -> None:
        self.track.estimate.append((message.time_boot_ms / 1e3, *world((message.x, message.y, message.z))))

    def _on_heartbeat(self, message: Message) -> None:
        if message.autopilot == mavlink.MAV_AUTOPILOT_INVALID:  # the bridge's, which the autopilot has passed on
            return
        self.ids = message.get_srcSystem(), message.get_srcComponent()
        self.is_armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        if message.custom_mode != self.mode:
            self.mode = message.custom_mode
            self.track.modes.append((self.time, self.mode))
            self.remark(f"mode: {self.simulator.firmware.mode_name(self.mode)}")
        if not self.track.truth:
            self._ask_for_streams()
        if self.time - self._greeted >= 1:
            self._greeted = self.time
            self.encoder.heartbeat_send(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0)

    def _ask_for_streams(self) -> None:
        clock, truth = self.simulator.clock_message, self.simulator.truth_message
        for number in (clock, truth, mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED, mavlink.MAVLINK_MSG_ID_HEARTBEAT):
            period = self.simulator.clock_period if number == clock else SAMPLE_PERIOD
            self.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, number, period * 1e6)

    def _on_truth(self, message: Message) -> None:
        """It has no stamp, so it gets that of the clock's last message."""
        truth = self.simulator.read_truth(message)
        position = self._from_home(truth)
        self.track.truth.append((self.time, *world(position.tolist()), rotated(truth.attitude, _AXIS)[2]))
        self.track.clocks.append((self.time, time.monotonic()))
        self.heading = math.pi / 2 - heading_of(*truth.attitude)
        if self._has_mocap:
            self._send_mocap(position + self._mocap_shift, truth)
        if self.has_pilot:
            self.encoder.manual_control_send(self.ids[0], *_CENTRED, 0)
        self.each_sample()

    def _from_home(self, truth: Truth) -> Array:
        home = self._home = self._home or truth
        north = math.radians(self.simulator.earth_radius)  # m/deg
        return np.subtract(truth[:3], home[:3]) * [north, north * math.cos(math.radians(home.latitude)), -1]

    def _send_mocap(self, position: Array, truth: Truth) -> None:
        frames = self.simulator.mocap_frame, mavlink.MAV_FRAME_BODY_FRD
        motion = *position, truth.attitude, *rotated(truth.attitude * _CONJUGATE, truth.velocity), *_UNKNOWN[:3]
        source = self._mocap_resets, mavlink.MAV_ESTIMATOR_TYPE_VISION  # PX4 fuses no other type
        self.encoder.odometry_send(round(self.time * 1e6), *frames, *motion, _UNKNOWN, _UNKNOWN, *source)


@contextmanager
def simulation(simulator: Simulator, conditions: Conditions, out: Path) -> Iterator[Station]:
    """Start the simulator, with a station that watches it. Their files go into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    with closing(Station(simulator, conditions, out)) as station, simulator.running(station.ports, conditions, out):
        if name := simulator.speed_parameter:
            station.wait(simulator.warm_up)
            station.encoder.param_set_send(*station.ids, name.encode(), conditions.speed, mavlink.MAV_PARAM_TYPE_REAL32)
            station.wait(_SLOWING)
        yield station
