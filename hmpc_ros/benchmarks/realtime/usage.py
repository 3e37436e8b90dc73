"""What processes take of the machine, and a quota on that. It needs Linux, and no privileges."""

import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path

_QUOTA_PERIOD = 0.1  # s, the default of Linux's control groups, and so of Docker's --cpus


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. The clock's number is that of clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


class Quota:
    """Holds processes to a share of one core, as a control group does: once they have used a period's worth, all of
    them stand still until the next. What they overran by is owed. Call `enforce` every few milliseconds.
    """

    def __init__(self, pids: Sequence[int], share: float) -> None:
        self._pids, self._allowance = pids, share * _QUOTA_PERIOD
        self._renewed, self._limit = time.monotonic(), self._used() + self._allowance
        self._is_stopped = False

    def enforce(self) -> None:
        used = self._used()
        while time.monotonic() - self._renewed >= _QUOTA_PERIOD:
            self._renewed, self._limit = self._renewed + _QUOTA_PERIOD, min(self._limit, used) + self._allowance
        self._stop(used >= self._limit)

    def lift(self) -> None:
        self._stop(False)

    def _used(self) -> float:
        return sum(map(cpu_seconds, self._pids))

    def _stop(self, is_stopped: bool) -> None:
        if is_stopped != self._is_stopped:
            self._is_stopped = is_stopped
            for pid in self._pids:
                os.kill(pid, signal.SIGSTOP if is_stopped else signal.SIGCONT)
