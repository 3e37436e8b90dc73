"""Pairs each state with the command that answers it. They arrive on two topics, in any order."""

from collections import deque
from collections.abc import Iterator

from hmpc_ros.arrays import Array

_MAX_WAITING = 400  # of each kind, which is four seconds of a stall
_RESTART = 500_000_000  # ns; a stamp further back than this is a restarted clock


class Pairing:
    """Stamps are whole nanoseconds, since a command's must equal its state's."""

    def __init__(self) -> None:
        self._states: deque[tuple[int, Array]] = deque(maxlen=_MAX_WAITING)
        self._commands: dict[int, Array] = {}
        self._last_state = self._last_command = -1

    def add_state(self, stamp: int, state: Array) -> None:
        if stamp < self._last_state - _RESTART:
            self._states.clear()
        if stamp != self._last_state:
            self._states.append((stamp, state))
        self._last_state = stamp

    def add_command(self, stamp: int, command: Array) -> None:
        if stamp < self._last_command - _RESTART:
            self._commands.clear()
        if stamp != self._last_command:  # further commands for one stamp play out a plan while states are missing
            self._commands[stamp] = command
        if len(self._commands) > _MAX_WAITING:
            del self._commands[next(iter(self._commands))]
        self._last_command = stamp

    def pairs(self) -> Iterator[tuple[int, Array, Array | None]]:
        """The states whose fate is known, in order. One that was passed over has no command."""
        while self._states:
            stamp = self._states[0][0]
            if stamp not in self._commands and not any(later in self._commands for later, _ in self._states):
                return
            yield *self._states.popleft(), self._commands.pop(stamp, None)
