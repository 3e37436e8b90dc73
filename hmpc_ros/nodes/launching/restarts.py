"""What follows when a node's process ends. The launch files and `hmpc fly` both ask here."""

import signal
import time
from collections import Counter
from collections.abc import Callable

BAD_INPUT = 2  # a node's exit code
_MAX_EARLY_CRASHES, _EARLY = 3, 5.0  # so many in a row, each within so many seconds of the start, end the flight


class RestartPolicy:
    def __init__(self, say: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._say, self._clock, self._began = say, clock, clock()
        self.has_failed = False  # the flight did not end as it should, so its mission is kept for the next
        self._started: dict[str, float] = {}
        self._early_crashes: Counter[str] = Counter()

    def flight_exit_code(self, node: str, code: int) -> int | None:
        """None if the flight goes on, and the node is to be started again."""
        if code == BAD_INPUT or (node == "target" and code == 0):
            self.has_failed |= code != 0
            return code
        early = self._clock() - self._started.get(node, self._began) < _EARLY and code != -signal.SIGKILL
        self._started[node], self._early_crashes[node] = self._clock(), self._early_crashes[node] + 1 if early else 0
        if self._early_crashes[node] >= _MAX_EARLY_CRASHES:
            self._say(f"error: the {node} node keeps failing as it starts. Its messages are above.")
            self.has_failed = True
            return 1
        self._say(f"The {node} node ended with code {code}. Starting it again.")
        return None
