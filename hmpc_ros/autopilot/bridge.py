"""The bridge to an autopilot, without ROS. One thread calls `poll`, and any other may call the rest."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hmpc_ros.autopilot.authority import Request
from hmpc_ros.autopilot.estimate import Estimate
from hmpc_ros.autopilot.firmware.base import HEARTBEAT_PERIOD
from hmpc_ros.autopilot.firmware.registry import FIRMWARES
from hmpc_ros.autopilot.link.packets import mavlink
from hmpc_ros.autopilot.link.peer import Peer
from hmpc_ros.autopilot.link.ports import Port
from hmpc_ros.autopilot.phase import Order, Phase
from hmpc_ros.autopilot.session import Session
from hmpc_ros.autopilot.settings import MavlinkSettings
from hmpc_ros.autopilot.telemetry import STATUS_LIFE, Battery, Status, Text
from hmpc_ros.autopilot.tuning import Tuning

_TICK = 0.01  # s between looks at the time-outs
_MAX_QUOTES = 4  # of the autopilot's warnings, in one reply
_NOTES = 100
_WANTED = {
    *(number for each in FIRMWARES.values() for number in (*each.state_messages, *each.other_messages)),
    *(
        getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
        for name in ("COMMAND_ACK", "EXTENDED_SYS_STATE", "PARAM_VALUE", "STATUSTEXT", "SYS_STATUS", "TIMESYNC")
    ),
}


class Report(NamedTuple):
    """How things stand."""

    hindrance: str  # why no flight could begin
    phase: Phase = Phase.STANDING_BY
    reason: str = ""  # for that phase
    firmware: str = ""
    system: int = 0
    status: Status | None = None
    mode: str = ""
    tuning: Tuning | None = None
    battery: Battery | None = None
    state_rate: float = 0.0  # Hz
    advice: Sequence[str] = ()
    round_trip: float | None = None  # s


class Bridge:
    def __init__(
        self,
        port: Port,
        settings: MavlinkSettings,
        rate: float,
        on_state: Callable[[Estimate, bool], None],
        was_engaged: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`on_state` gets each state, and whether it is the first after a reset."""
        self._port, self._settings, self._rate, self._on_state = port, settings, rate, on_state
        self._was_engaged, self._clock = was_engaged, clock
        self._peer, self._lock = Peer(port, settings.system, _WANTED), threading.Lock()
        self._session: Session | None = None
        self._notes: deque[Text] = deque(maxlen=_NOTES)
        self._polled, self._updated, self._next_beat, self._told = clock(), -math.inf, -math.inf, -math.inf

    def poll(self) -> None:
        """Waits up to _TICK for messages."""
        received = self._port.receive(_TICK)
        with self._lock:
            now = self._clock()
            if now - self._polled > STATUS_LIFE:  # what has queued up would pass for news
                while received and self._clock() - now < STATUS_LIFE / 2:
                    received = self._port.receive(0.0)
                received = []
            self._polled, has_news = now, False
            for message in self._peer.messages(received, now):
                session = self._session or self._begin(now)
                before = session.telemetry.estimate
                if estimate := session.take(message, now):
                    self._on_state(estimate, bool(before and estimate.is_reset_since(before)))
                has_news |= message.get_msgId() == mavlink.MAVLINK_MSG_ID_HEARTBEAT
            if self._session and (has_news or now - self._updated >= _TICK):
                self._updated = now
                self._session.update(now)
            if now >= self._next_beat:
                self._beat(now)

    def command(self, stamp: int, command: Sequence[float]) -> None:
        with self._lock:
            if self._session:
                self._session.command(stamp, command, self._clock())

    def ask(self, order: Order) -> Request:
        """Its `succeeded` is None until it is over."""
        with self._lock:
            now = self._clock()
            if self._session:
                return self._session.ask(order, now)
            return Request(order, now, succeeded=False, reason=self._absence())

    def explain(self, request: Request) -> str:
        """Why it has failed, in the autopilot's own words too."""
        with self._lock:
            texts = self._session.telemetry.texts if self._session else ()
            quotes = [*dict.fromkeys(text.words for text in texts if text.is_warning and text.time >= request.began)]
        return request.reason + (f' It says: "{"; ".join(quotes[:_MAX_QUOTES])}"' if quotes else "")

    def release(self, reason: str) -> None:
        """Go on polling while the phase is LEAVING."""
        with self._lock:
            if self._session:
                self._session.authority.release(reason)

    def report(self) -> Report:
        with self._lock:
            now, session = self._clock(), self._session
            if session is None:
                return Report(self._absence())
            view, telemetry, firmware = session.view, session.telemetry, session.firmware
            return Report(
                (view.objection or view.fault) if view.status else self._absence(),
                session.authority.phase,
                session.authority.reason,
                firmware.name,
                self._peer.ids[0],
                view.status,
                firmware.mode_name(view.status.mode) if view.status else "",
                session.tuning,
                telemetry.battery,
                telemetry.state_rate(now),
                session.advice(now),
                session.round_trip.time,
            )

    def take_notes(self) -> list[Text]:
        """What the user should be told, of ours and of the autopilot's, since the last call."""
        with self._lock:
            notes = [self._notes.popleft() for _ in range(len(self._notes))]
            if session := self._session:
                news = [text for text in session.telemetry.texts if text.time > self._told]
                notes += [text._replace(words=f"{session.firmware.name} says: {text.words}") for text in news]
                self._told = news[-1].time if news else self._told
            return notes

    def _begin(self, now: float) -> Session:
        firmware, may_write = self._peer.firmware, self._settings.set_parameters
        assert firmware is not None
        self._session = Session(self._peer, firmware, self._rate, may_write, self._say, now, self._was_engaged)
        return self._session

    def _say(self, words: str) -> None:
        self._notes.append(Text(self._clock(), True, words))

    def _beat(self, now: float) -> None:
        session = self._session
        self._next_beat = now + (session.heartbeat_period if session else HEARTBEAT_PERIOD)
        poses = session and session.firmware.may_pose_as_ground_station(session.parameters.values)
        for kind in (mavlink.MAV_TYPE_ONBOARD_CONTROLLER, *([mavlink.MAV_TYPE_GCS] if poses else [])):
            self._peer.send(
                mavlink.MAVLink_heartbeat_message(
                    kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3
                )
            )

    def _absence(self) -> str:
        detail = self._port.trouble or ("" if self._session else self._peer.passed_over)
        if self._session:
            return f"The autopilot is not heard on {self._settings.url}{detail and ': '}{detail}. Check the link."
        return f"No autopilot is heard on {self._settings.url}{detail and ': '}{detail}. Start it, or set mavlink.url."
