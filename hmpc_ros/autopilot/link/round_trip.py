"""How long the link takes, there and back."""

import statistics
from collections import deque

from hmpc_ros.autopilot.link.packets import Message, mavlink
from hmpc_ros.autopilot.link.peer import Peer

_PERIOD = 0.2  # s between requests, which a router also passes on to a slow radio
_AWAITED, _KEPT = 50, 5  # requests that may yet be answered; and answers, of which two may be outliers


class RoundTrip:
    """Both firmwares return a TIMESYNC at once, with our stamp in it."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._stamps: deque[int] = deque(maxlen=_AWAITED)  # ns
        self._times: deque[float] = deque(maxlen=_KEPT)

    @property
    def time(self) -> float | None:
        """s, or None until the autopilot has answered."""
        return statistics.median_low(self._times) if self._times else None

    def ask(self, now: float) -> None:
        """If that is due."""
        if not self._stamps or now - self._stamps[-1] * 1e-9 >= _PERIOD:
            self._stamps.append(round(now * 1e9))
            self._peer.send(mavlink.MAVLink_timesync_message(0, self._stamps[-1]))

    def take(self, message: Message, now: float) -> None:
        if message.tc1 and message.ts1 in self._stamps:  # or else it is a request, or the answer to another's
            self._times.append(now - message.ts1 * 1e-9)
