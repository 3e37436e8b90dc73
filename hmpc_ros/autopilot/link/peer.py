"""The one vehicle that we listen and talk to, among whatever else is on the link."""

import math
from collections.abc import Iterable, Iterator

from hmpc_ros.autopilot.firmware.base import Firmware
from hmpc_ros.autopilot.firmware.registry import firmware_of
from hmpc_ros.autopilot.link.packets import Message, Packets, mavlink
from hmpc_ros.autopilot.link.ports import Address, Port

_GONE = 3.0  # s without a heartbeat, which comes each second
_STRANGER = 254  # our system id until the vehicle's is known; ArduPilot would take 255 for its ground station


class Peer:
    """It is known by its system id, its component id and its address. Once chosen, it is never given up."""

    def __init__(self, port: Port, system: int, wanted: Iterable[int]) -> None:
        """`system` is the id to wait for, or 0 for the first multirotor."""
        self._port, self._named = port, system
        self._packets = Packets({mavlink.MAVLINK_MSG_ID_HEARTBEAT, *wanted})
        self._encoder = mavlink.MAVLink(self, system or _STRANGER, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self.firmware: Firmware | None = None
        self.ids = 0, 0  # system and component
        self.passed_over = ""  # the last autopilot that was not the one to wait for
        self._address: Address = None
        self._heard = -math.inf
        self._rivals: dict[tuple[int, Address], tuple[float, float]] = {}  # when each was first and last heard

    def messages(self, received: Iterable[tuple[bytes, Address]], now: float) -> Iterator[Message]:
        for data, address in received:
            for message in self._packets.read(data, is_whole=address is not None):
                ids = message.get_srcSystem(), message.get_srcComponent()
                if message.get_msgId() == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                    self._meet(message, ids, address, now)
                if self.firmware and (ids, address) == (self.ids, self._address):
                    yield message

    def rival(self, now: float) -> int | None:
        """The system id of another multirotor that the settings may mean just as well."""
        self._rivals = {key: times for key, times in self._rivals.items() if now - times[1] < _GONE}
        return next((system for system, _ in self._rivals), None)

    def send(self, message: Message) -> None:
        self._encoder.send(message)

    def command(self, number: int, *values: float) -> None:
        self.send(mavlink.MAVLink_command_long_message(*self.ids, number, 0, *values, *[0.0] * (7 - len(values))))

    def write(self, packet: bytes) -> None:
        """For the encoder."""
        self._port.send(packet, self._address)

    def _meet(self, heartbeat: Message, ids: tuple[int, int], address: Address, now: float) -> None:
        system, firmware = ids[0], firmware_of(heartbeat)
        if heartbeat.autopilot == mavlink.MAV_AUTOPILOT_INVALID or not system:  # a ground station, a camera, a radio
            return
        if firmware is None:
            self.passed_over = f"system {system} is not a multirotor with PX4 or ArduPilot"
        elif self._named not in (0, system):
            self.passed_over = f"system {system} is there, but mavlink.system is {self._named}"
        elif self.firmware is None:
            self.firmware, self.ids, self._address, self._heard = firmware, ids, address, now
            self._encoder.srcSystem = system  # a companion computer is a part of its vehicle
        elif (ids, address) == (self.ids, self._address):
            self._heard = now
        else:
            first, _ = self._rivals.get((system, address), (now, now))
            self._rivals[system, address] = first, now
            # A router that restarts sends from a new port. A second vehicle would have been heard beside the first.
            is_ours = ids == self.ids and firmware is self.firmware and _host(address) == _host(self._address)
            if is_ours and first > self._heard and now - self._heard > _GONE:
                self._address, self._heard = address, now
                del self._rivals[system, address]


def _host(address: Address) -> str | None:
    return address[0] if address else None
