"""Real-time scheduling for the threads between a state and its command, where Linux allows it."""

import os
from contextlib import suppress
from pathlib import Path


def claim_priority(priority: int, receivers: str | None = None) -> int:
    """For the calling thread, and for those whose names begin with `receivers`. Returns what it got, or 0.

    Threads that it starts later are ordinary ones.
    """
    if not priority:
        return 0
    try:
        policy, level = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority)
        os.sched_setscheduler(0, policy, level)
    except (AttributeError, OSError):
        return 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # it has just ended
            if receivers and name.read_text().startswith(receivers):
                os.sched_setscheduler(int(name.parent.name), policy, level)
    return priority
