"""UDP, TCP and serial ports behind one interface. None blocks, and one that breaks is opened again."""

import os
import select
import socket
import stat
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

import serial

from hmpc_ros.autopilot.settings import Endpoint, endpoint
from hmpc_ros.errors import HmpcError

Address = tuple[str, int] | None  # of a datagram's sender; a stream has none
_CHUNK = 65_536  # bytes
_MAX_READS = 64  # at once, so that a flood cannot keep the caller from its time-outs
_REOPENING, _CONNECTING = 0.5, 0.3  # s between attempts; and that a connection may take
_UNDELIVERED = 500  # ms after which TCP gives up, or it would deliver old orders to a vehicle that a pilot now flies


class Port(ABC):
    trouble = ""  # why it is not open

    @abstractmethod
    def receive(self, timeout: float) -> list[tuple[bytes, Address]]:
        """What has come, as soon as anything has."""

    @abstractmethod
    def send(self, packet: bytes, address: Address) -> None:
        """What cannot be sent at once is lost, since a late command is worse than none."""

    @abstractmethod
    def close(self) -> None: ...


class Datagrams(Port):
    def __init__(self, where: Endpoint) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._remote = (socket.gethostbyname(where.place), where.number) if where.kind == "udpout" else None
        if self._remote is None:
            self._socket.bind((where.place, where.number))
        self._is_connected = False
        self._socket.setblocking(False)

    def receive(self, timeout: float) -> list[tuple[bytes, Address]]:
        received: list[tuple[bytes, Address]] = []
        if select.select([self._socket], [], [], timeout)[0]:
            with suppress(OSError):  # nothing is left, or nobody listens at the other end
                while len(received) < _MAX_READS:
                    received.append(self._socket.recvfrom(_CHUNK))
        return received

    def send(self, packet: bytes, address: Address) -> None:
        with suppress(OSError):
            if self._remote:
                if not self._is_connected:  # from then on, only that address is heard. It needs the network to be up
                    self._socket.connect(self._remote)
                    self._is_connected = True
                self._socket.send(packet)
            elif address:
                self._socket.sendto(packet, address)

    def close(self) -> None:
        self._socket.close()


class Stream(Port):
    def __init__(self, where: Endpoint) -> None:
        self._where = where
        self._file: Any = None
        self._next_attempt = 0.0

    @abstractmethod
    def _open(self) -> Any:
        """Something with a descriptor that does not block."""

    def receive(self, timeout: float) -> list[tuple[bytes, Address]]:
        try:
            if self._file is None:
                if time.monotonic() < self._next_attempt:
                    time.sleep(timeout)
                    return []
                self._next_attempt = time.monotonic() + _REOPENING
                self._file, self.trouble = self._open(), ""
            if not select.select([self._file], [], [], timeout)[0]:
                return []
            if data := os.read(self._file.fileno(), _CHUNK):
                return [(data, None)]
            self.trouble = "the other end has closed it"
        except BlockingIOError:
            return []
        except (OSError, ValueError) as error:  # pyserial refuses a baud rate with the latter
            self.trouble = _reason(error)
        self._drop()
        return []

    def send(self, packet: bytes, address: Address) -> None:
        with suppress(OSError, ValueError):  # reading finds out if it has broken
            if file := self._file:
                os.write(file.fileno(), packet)

    def close(self) -> None:
        self._drop()

    def _drop(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


class Tcp(Stream):
    def __init__(self, where: Endpoint) -> None:
        super().__init__(where)
        self._address = socket.gethostbyname(where.place), where.number
        self._server = socket.create_server(self._address) if where.kind == "tcpin" else None
        if self._server:
            self._server.setblocking(False)

    def _open(self) -> socket.socket:
        opened = self._server.accept()[0] if self._server else socket.create_connection(self._address, _CONNECTING)
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(AttributeError):  # only Linux has it
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNDELIVERED)
        opened.setblocking(False)
        return opened

    def close(self) -> None:
        super().close()
        if self._server:
            self._server.close()


class Serial(Stream):
    def __init__(self, where: Endpoint) -> None:
        super().__init__(where)
        with suppress(FileNotFoundError):  # it may be plugged in later
            if not stat.S_ISCHR(Path(where.place).stat().st_mode):
                raise OSError("it is not a serial port")

    def _open(self) -> serial.Serial:
        return serial.Serial(self._where.place, self._where.number, timeout=0, exclusive=True)


def open_port(url: str) -> Port:
    where = endpoint(url)
    try:
        if where.kind == "serial":
            return Serial(where)
        return Tcp(where) if where.kind.startswith("tcp") else Datagrams(where)
    except (OSError, UnicodeError) as error:
        raise HmpcError(
            f"mavlink.url: {url} cannot be opened: {_reason(error)}. Correct it, or end the program that uses it."
        ) from None


def _reason(error: Exception) -> str:
    number = getattr(error, "errno", None) or 0
    return (os.strerror(number) if number > 0 else getattr(error, "strerror", None) or str(error)).lower()
