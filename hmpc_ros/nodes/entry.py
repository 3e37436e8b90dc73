"""The start and the end of a node's process. Heavy imports wait until Ctrl-C is handled."""

import io
import os
import signal
import sys
from contextlib import redirect_stderr, suppress
from functools import partial
from importlib import import_module
from pkgutil import iter_modules

from hmpc_ros.nodes import bridges, dds
from hmpc_ros.threads import ONE_THREAD

# Nodes whose lateness harms nothing give way to the controller and the plant. With more, a busy core starves them.
_NICENESS = {"learner": 2, "target": 1, "ghost": 2}
_MODULES = {
    **{name: name for name in ("controller", "learner", "target", "ghost")},
    **{bridge.name: f"bridges.{bridge.name}" for bridge in iter_modules(bridges.__path__)},
    "plant": "bridges.sim",
}
NAMES = tuple(_MODULES)
SUPERVISOR_VARIABLE = "HMPC_SUPERVISOR_PID"  # a node that is given this ends when that process does


def is_orphaned(supervisor: str | None) -> bool:
    return supervisor is not None and os.getppid() != int(supervisor)


def run(name: str) -> int:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    for variable, value in ONE_THREAD.items():
        os.environ.setdefault(variable, value)
    if name in _NICENESS:
        os.nice(_NICENESS[name])
        with suppress(AttributeError, OSError):  # on Linux, waking up then never interrupts a running process
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    supervisor = os.environ.get(SUPERVISOR_VARIABLE)

    def should_stop() -> bool:
        return bool(signals) or is_orphaned(supervisor)

    from hmpc_ros.errors import HmpcError
    from hmpc_ros.nodes.base import FlightNode, spin
    from hmpc_ros.nodes.launching.ros_arguments import RosArguments

    def make_node() -> FlightNode:
        with dds_files:
            return getattr(module, f"{module.__name__.rpartition('.')[2].title()}Node")()

    try:
        with redirect_stderr(io.StringIO()):  # the node gives the notes on its arguments
            states = RosArguments.of(sys.argv[1:]).full_names(name, "state") if name == "controller" else []
        is_in_the_loop = name == "controller" or _MODULES[name].startswith("bridges.")
        dds_files = dds.configure(is_in_the_loop, own_socket=states)
        module = import_module(f"hmpc_ros.nodes.{_MODULES[name]}")
        spin(make_node, should_stop)
    except HmpcError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        # Python restores the default handlers as it exits, and a second Ctrl-C would then kill it.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
    return 0


plant, controller, learner, target = (partial(run, name) for name in ("plant", "controller", "learner", "target"))
mavlink = partial(run, "mavlink")
