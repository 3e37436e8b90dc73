"""Firmwares by what their heartbeats say."""

from hmpc_ros.autopilot.firmware.ardupilot import ArduPilot
from hmpc_ros.autopilot.firmware.base import Firmware
from hmpc_ros.autopilot.firmware.px4 import Px4
from hmpc_ros.autopilot.link.packets import Message, mavlink

FIRMWARES = {mavlink.MAV_AUTOPILOT_PX4: Px4(), mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: ArduPilot()}


def firmware_of(heartbeat: Message) -> Firmware | None:
    firmware = FIRMWARES.get(heartbeat.autopilot)
    return firmware if firmware and heartbeat.type in firmware.multirotors else None
