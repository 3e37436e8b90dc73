"""Keeps the autopilot's messages coming."""

from collections import Counter
from collections.abc import Mapping

from hmpc_ros.autopilot.link.packets import Message, mavlink
from hmpc_ros.autopilot.link.peer import Peer

ENOUGH_RATE = 0.7  # of what was asked for
_COUNTING = 1.0  # s


class Streams:
    """A request may be lost, a reboot forgets it, and a ground station on the same link may overrule it."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._periods: Mapping[int, float] = {}
        self._counts, self._since = Counter[int](), 0.0

    def take(self, message: Message) -> None:
        self._counts[message.get_msgId()] += 1

    def keep(self, periods: Mapping[int, float], now: float) -> None:
        """`periods` are in s, by message id. Asks for each that is new, or that comes too seldom."""
        elapsed = now - self._since
        if periods == self._periods and elapsed < _COUNTING:
            return
        for number, period in periods.items():
            if period != self._periods.get(number) or self._counts[number] < int(ENOUGH_RATE * elapsed / period):
                self._peer.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, number, round(period * 1e6))
        self._periods, self._counts, self._since = periods, Counter(), now
