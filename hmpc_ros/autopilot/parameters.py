"""Reads the autopilot's parameters that matter, checks them, and writes the advised values if asked to."""

import math
import struct
from collections import Counter

from hmpc_ros.autopilot.firmware.base import Firmware, Rule
from hmpc_ros.autopilot.link.packets import Message, mavlink
from hmpc_ros.autopilot.link.peer import Peer

_SPACING = 0.02  # s between requests; ArduPilot queues only a few
_REASKING = 0.3  # s before an unanswered one is made again
_ATTEMPTS = 4  # after which an optional parameter is taken not to exist, and a write to have been refused
_MAVLINK_2_HEADER, _MAVLINK_1_HEADER = 10, 6  # bytes


class Parameters:
    def __init__(self, peer: Peer, firmware: Firmware) -> None:
        self._peer, self._firmware = peer, firmware
        self.values: dict[str, float] = {}
        self._types: dict[str, int] = {}
        self._unread = dict.fromkeys((*firmware.required, *firmware.optional), -math.inf)  # and when it was asked for
        self._reads, self._writes = Counter[str](), Counter[str]()
        self._asked = self._written = -math.inf

    @property
    def unread(self) -> list[str]:
        return list(self._unread)

    @property
    def broken_rules(self) -> list[Rule]:
        values = self.values
        return [rule for rule in self._firmware.rules if rule.name in values and not rule.is_met(values[rule.name])]

    def complaint(self, rule: Rule) -> str:
        value = self.values[rule.name]
        fix = f"Set it to {rule.advised(value):g}" if rule.advised else rule.remedy
        return f"{rule.name} is {value:g}: {rule.reason}. {fix}."

    def refresh(self) -> None:
        """Not every change is announced on every link. One that seems not to exist gets one more attempt."""
        for name in (*self._firmware.required, *self._firmware.optional):
            if name in self.values or name not in self._unread:
                self._reads[name] = 0 if name in self.values else _ATTEMPTS - 1
                self._unread[name] = -math.inf

    def take(self, message: Message) -> None:
        name, value = message.param_id, message.param_value
        if name not in (*self._firmware.required, *self._firmware.optional):
            return
        if self._is_bytewise(message.param_type):  # from the packet, since as a float it may be a NaN that changes
            packet = message.get_msgbuf()
            start = _MAVLINK_2_HEADER if packet[0] == mavlink.PROTOCOL_MARKER_V2 else _MAVLINK_1_HEADER
            (value,) = struct.unpack_from("<i", packet, start)
        if math.isfinite(value):
            self.values[name], self._types[name] = float(f"{value:.7g}"), message.param_type
            self._unread.pop(name, None)

    def ask(self, now: float) -> None:
        """For the next that is unread, if one is due."""
        if not self._unread or now - self._asked < _SPACING:
            return
        name = min(self._unread, key=self._unread.__getitem__)
        if now - self._unread[name] < _REASKING:
            return
        if self._reads[name] >= _ATTEMPTS and name not in self._firmware.required:
            del self._unread[name]
            return
        self._asked = self._unread[name] = now
        # While the link or the autopilot is not ready, silence says nothing about a parameter.
        self._reads[name] += self._unread.keys().isdisjoint(self._firmware.required)
        self._peer.send(mavlink.MAVLink_param_request_read_message(*self._peer.ids, name.encode(), -1))

    @property
    def fixes(self) -> dict[str, float]:
        """The advised values that have yet to be written."""
        rules = (rule for rule in self.broken_rules if self._writes[rule.name] < _ATTEMPTS)
        return {rule.name: rule.advised(self.values[rule.name]) for rule in rules if rule.advised}

    def write_fixes(self, now: float) -> dict[str, float]:
        """Returns those that are written for the first time."""
        if now - self._written < _REASKING:
            return {}
        self._written, fixes = now, self.fixes
        for name, value in fixes.items():
            kind = self._types[name]
            sent = struct.unpack("<f", struct.pack("<i", int(value)))[0] if self._is_bytewise(kind) else value
            self._peer.send(mavlink.MAVLink_param_set_message(*self._peer.ids, name.encode(), sent, kind))
            self._writes[name] += 1
            self._unread[name] = now
        return {name: value for name, value in fixes.items() if self._writes[name] == 1}

    def _is_bytewise(self, kind: int) -> bool:
        return self._firmware.has_bytewise_integers and kind != mavlink.MAV_PARAM_TYPE_REAL32
