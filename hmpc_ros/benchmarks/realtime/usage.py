"""What processes take of the machine, and a quota on that. It needs Linux, and no privileges."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hmpc_ros.errors import HmpcError

_QUOTA_PERIOD = 0.1  # s, the default of Linux's control groups, and so of Docker's --cpus
_POLLING = 0.005  # s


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
            _send(self._pids, signal.SIGSTOP if is_stopped else signal.SIGCONT)


def _send(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def quota_for(pids: Sequence[int], share: float) -> Iterator[Callable[[], object]]:
    """Yields what starts it. It has its own process, since a publisher may wait for a stopped subscriber's lock."""
    command = [sys.executable, "-m", __name__, *map(str, (share, *pids))]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as keeper:
            pipe = keeper.stdin
            assert pipe is not None
            yield lambda: pipe.write(b"!")
    finally:
        _send(pids, signal.SIGCONT)
    if keeper.returncode:
        raise HmpcError("The process that keeps the nodes to their quota was ended early. Run this again.")


def _keep(share: float, pids: Sequence[int]) -> None:
    """From the first byte of its input until that ends."""
    if os.read(0, 1):
        quota = Quota(pids, share)
        try:
            while not select.select([0], [], [], _POLLING)[0]:
                quota.enforce()
        finally:
            quota.lift()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that it lets the nodes go
    with suppress(OSError):  # a node has ended, which the caller reports
        _keep(float(sys.argv[1]), [*map(int, sys.argv[2:])])
