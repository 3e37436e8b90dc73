"""The settings of the link to an autopilot."""

import re
from typing import NamedTuple

from pydantic import field_validator

from hmpc_ros.schema import Section, setting

_NETWORK = re.compile(r"(udpin|udpout|udp|tcpin|tcp):([\w.-]+):(\d{1,5})", re.ASCII)
_SERIAL = re.compile(r"(/[^,\0]+)(?:,(\d{1,8}))?", re.ASCII)
_BAUD, _MAX_PORT = 115_200, 65_535  # pymavlink's default


class Endpoint(NamedTuple):
    kind: str  # udpin, udpout, tcpin, tcp or serial
    place: str  # a host or a device
    number: int  # its port or its baud rate


def endpoint(url: str) -> Endpoint:
    """pymavlink's spelling, without the forms that replay a file or run a program."""
    if (found := _NETWORK.fullmatch(url)) and 0 < int(found[3]) <= _MAX_PORT:
        return Endpoint("udpin" if found[1] == "udp" else found[1], found[2], int(found[3]))
    if (found := _SERIAL.fullmatch(url)) and (baud := int(found[2] or _BAUD)):
        return Endpoint("serial", found[1], baud)
    raise ValueError("write udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT, tcpin:HOST:PORT or /dev/PORT,BAUD")


class MavlinkSettings(Section):
    url: str = setting(
        "udpin:127.0.0.1:14540", "The autopilot: udpin, udpout, tcp or tcpin, then :HOST:PORT; or /dev/PORT,BAUD."
    )
    system: int = setting(0, "The vehicle's MAVLink system id. 0 takes the only one on the link.", ge=0, le=255)
    set_parameters: bool = setting(False, "Write the advised values to the autopilot's parameters, while disarmed.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        endpoint(url)
        return url
