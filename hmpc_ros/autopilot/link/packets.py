"""Finds MAVLink packets among bytes.

pymavlink's own parser decodes every message, and trusts the length of a corrupt one. Here only the wanted ones are
decoded, and the search goes on one byte after a false start.
"""

import re
from collections.abc import Container, Iterator
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

Message = Any  # pymavlink's
_START = re.compile(b"[\xfd\xfe]")
_VERSION_2, _SIGNED = 0xFD, 1
_HEADER_1, _HEADER_2, _CHECKSUM, _SIGNATURE = 6, 10, 2, 13  # bytes


class Packets:
    def __init__(self, wanted: Container[int]) -> None:
        self._wanted, self._decode = wanted, mavlink.MAVLink(None).decode
        self._rest = b""

    def read(self, data: bytes, is_whole: bool) -> Iterator[Message]:
        """In a stream, all waits for a packet that has begun. In a datagram, which `is_whole`, only that packet does.

        An adapter from a serial port to UDP cuts its datagrams anywhere.
        """
        data, self._rest, at = self._rest + data, b"", 0
        while found := _START.search(data, at):
            start, at = found.start(), found.end()
            number, header, size = _outline(data[start : start + _HEADER_2])
            end = start + size
            if end > len(data):
                self._rest = self._rest or data[start:]
                if not is_whole:
                    return
            elif kind := mavlink.mavlink_map.get(number):
                checked = start + header + data[start + 1]
                checksum = mavlink.x25crc(data[start + 1 : checked] + bytes([kind.crc_extra])).crc
                if checksum == int.from_bytes(data[checked : checked + _CHECKSUM], "little"):
                    at, self._rest = end, b""
                    if number in self._wanted:
                        yield self._decode(bytearray(data[start:end]))
            elif size and (end == len(data) or _START.match(data, end)):  # of another dialect, so it cannot be checked
                at = end


def _outline(head: bytes) -> tuple[int | None, int, int]:
    """The message's id, and the sizes of its header and of all of it: zero if this is unlikely to be a packet."""
    header = _HEADER_2 if head[0] == _VERSION_2 else _HEADER_1
    if len(head) < header:
        return None, header, header
    if header == _HEADER_1:
        return head[5], header, (header + head[1] + _CHECKSUM) * (head[5] in mavlink.mavlink_map)
    if head[2] > _SIGNED or head[9]:  # no dialect has an id of over 16 bits
        return None, header, 0
    return int.from_bytes(head[7:], "little"), header, header + head[1] + _CHECKSUM + _SIGNATURE * head[2]
