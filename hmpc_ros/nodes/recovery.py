"""Which mission a controller takes up as it starts, and when it stores its own. It imports no ROS."""

import hashlib
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hmpc_ros.control.goal import Source
from hmpc_ros.control.journal import ENDING, Entry, Journal, programme_values, read_entry
from hmpc_ros.control.mission import Mission, MissionRecord, Mode
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.launching import runtime
from hmpc_ros.settings import Settings
from hmpc_ros.settings.assembly.controller import programme

EXPIRY = 30.0  # s without a controller, after which a vehicle is no longer taken to be on its way
_CLOCK_SLACK = 0.5  # s by which a state may be late
_SIGN_OF_LIFE, _GOALS = 1.0, 0.1  # s between records: at most; and at least, while only the goal changes
_UNTRUSTED = MissionRecord(Mode.WAITING, "waiting to be armed", False, Source.SAFETY, None, None, None)
_GOALS_IN_WORDS = {
    Source.FIRST_HOLD: "its first hold",
    Source.PROGRAMME: "the configured reference",
    Source.USER: "your last goal",
    Source.SAFETY: "a hold",
    Source.CLIMB: "its climb",
}


def record_kind(topic: str) -> str:
    """The end of the file's name. A vehicle is known by the ROS domain and the full name of its `command`."""
    domain = os.environ.get("ROS_DOMAIN_ID", "").strip().lstrip("0")
    return f"{hashlib.sha256(f'{domain} {topic}'.encode()).hexdigest()[:16]}.json"


class Recovery:
    """A respawn within a graph always resumes. Any other controller does so if it is evidently the same flight."""

    def __init__(self, mission: Mission, settings: Settings, topic: str, say: Callable[[str], None]) -> None:
        self._mission, self._say, self._fresh = mission, say, mission.record()
        self._flight = {"system": settings.system, "output": settings.output, **programme_values(programme(settings))}
        self.has_resumed = self.has_adopted = False  # any mission; that of a controller outside this graph
        self._stamp: float | None = None
        self._early_orders: list[Callable[[], object]] | None = None  # while an adopted mission awaits its first state
        self._kept: tuple[object, ...] = ()
        self._kept_at, self._error = -math.inf, ""
        self._journal: Journal | None = None
        self.path: Path | None = None  # of the record
        self.taken_up: Path | None = None  # that of the last controller, if this may be the same flight
        owner, kind = runtime.graph_owner() or runtime.new_owner(), record_kind(topic)
        try:
            path, orphans = runtime.runtime_folder() / f"{owner}.{kind}", runtime.orphans(owner, kind)
        except HmpcError as error:
            self._error = str(error)
            return
        is_respawn = os.path.lexists(path)
        if is_respawn or orphans:
            self._take_up(path if is_respawn else orphans[0], is_respawn)
        self._journal, self.path = Journal(path, self._flight), path
        self._orphans = orphans
        self._journal.store(mission.record(), self._stamp)

    @property
    def trouble(self) -> str:
        error = self._journal.error if self._journal else self._error
        return error and f"{error}, so a restarted controller would not resume this mission. Set XDG_RUNTIME_DIR."

    def order(self, action: Callable[[], object]) -> None:
        """Carry out a user's order. It stands, even if the first state shows the resumed mission to be another's."""
        if self._early_orders is not None:
            self._early_orders.append(action)
        action()

    def note_state(self, stamp: float) -> None:
        """Before each usable state is answered."""
        before, self._stamp = self._stamp, stamp
        if (orders := self._early_orders) is None:
            return
        self._early_orders = None
        if before is not None and stamp < before - _CLOCK_SLACK:
            self._say("The states' clock has gone back, so this is another flight after all. Starting afresh.")
            self._mission.goal.programme, self.has_resumed = None, False
            self._mission.resume(self._fresh)
            for action in orders:
                with suppress(HmpcError):
                    action()

    def keep(self, at_once: bool = False) -> None:
        """After each state and each order. Only the latter, and the end of a flight, wait for the disk."""
        if self._journal is None:
            return
        mission, waited = self._mission, time.monotonic() - self._kept_at
        mode = Mode.FLYING if mission.in_flight else mission.mode
        kept = mode, mission.armed, mission.goal.source, mission.goal.programme, mission.reference
        is_new_mode = kept[:2] != self._kept[:2]
        if at_once or is_new_mode or waited > (_SIGN_OF_LIFE if kept == self._kept else _GOALS):
            is_urgent = at_once or (is_new_mode and mode in ENDING)
            (self._journal.store if is_urgent else self._journal.note)(mission.record(), self._stamp)
            self._kept, self._kept_at = kept, time.monotonic()
            if self._orphans and self._journal.path.exists():
                while self._orphans:
                    runtime.discard(self._orphans.pop().name.partition(".")[0])

    def close(self) -> None:
        """The file stays. A graph's is removed by whoever started the graph."""
        if self._journal:
            self.keep(at_once=True)
            self._journal.close()

    def _take_up(self, path: Path, is_respawn: bool) -> None:
        self.taken_up = path if is_respawn else None
        try:
            entry = read_entry(path)
        except HmpcError as error:
            self._say(f"{error} The last mission is unknown, so no command is sent until arm or takeoff is called.")
            return self._mission.resume(_UNTRUSTED)
        if not is_respawn and (difference := self._difference(entry)):
            return self._say(f"Starting afresh. The last controller's mission is not resumed, since {difference}.")
        record = entry.record
        self._mission.resume(record, is_adopted=not is_respawn)
        self._stamp, self._early_orders = entry.stamp, None if is_respawn else []
        self.has_resumed, self.has_adopted, self.taken_up = True, not is_respawn, path
        if self._mission.is_off:
            detail = f" ({record.reason}). Call arm or takeoff to fly again"
        elif record.mode is Mode.LANDING or not record.armed:
            detail = f" ({record.reason})"
        else:
            detail = f", with {_GOALS_IN_WORDS[record.source]}"
        return self._say(f"Resumed the last controller's mission: {record.mode.value}{detail}.")

    def _difference(self, entry: Entry) -> str:
        if changed := [name for name, value in self._flight.items() if entry.flight.get(name) != value]:
            return f"it had another {' and '.join(changed)}"
        if entry.record.mode not in ENDING and (age := abs(time.time() - entry.written)) > EXPIRY:
            return f"it is {age:.0f} s old"
        return ""
