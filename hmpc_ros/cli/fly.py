"""Start the plant, the controller, the learner and the target node, each in its own process.

hmpc fly mismatch:=gusty reference:=figure8 duration:=30 out:=runs/first
hmpc fly plant:=external
hmpc fly plant:=mavlink reference:=figure8
"""

import argparse
import signal
import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from hmpc_ros.nodes.launching.graph import prepare_graph
from hmpc_ros.nodes.launching.processes import RunningGraph
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings, parse_assignments
from hmpc_ros.settings.reference import settings_help

_PLAIN_PERIOD = 2.0  # s between status lines where there is no terminal to redraw one in
_BUSY = 0.02  # of the steps, that miss their deadline
_MODE_STYLES = {  # as in rviz2
    "waiting": "dim",
    "on the ground": "dim",
    "taking off": "green",
    "degraded": "yellow",
    "landing": "cyan",
    "stopped": "red",
    "crashed": "bold red",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", nargs="*", metavar="name:=value", help="any of the settings below")
    parser.epilog = settings_help()


def run(arguments: argparse.Namespace) -> int:
    settings = make_settings(parse_assignments(arguments.settings))
    code, status = fly_nodes(settings)
    if status.get("time"):
        print(f"Flew {status['time']:.1f} s. {summary_line(status)}")
        if learned := status.get("learner", {}).get("learned"):
            print(f"Learned: {learned}.")
        if settings.out:
            print(saved_line(Path(settings.out)))
    return code


def fly_nodes(settings: Settings) -> tuple[int, dict[str, Any]]:
    """Fly until `duration` or a signal. Returns the exit code, and the last status."""
    graph, console = prepare_graph(settings), Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    status: dict[str, Any] = {}
    signals: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: signals.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    if settings.mismatch == "fitted" and settings.plant == "sim":
        timing = f"{1000 * settings.sim.delay:.0f} ms of delay and {1000 * settings.sim.lag:.0f} ms of lag"
        console.print(f"mismatch:=fitted: the simulated vehicle has the fitted constants, {timing}.")
    console.print(f"Starting {', '.join(process.name for process in graph)}. Ctrl-C ends the flight.")
    printed, said = time.monotonic(), ""
    with (
        Live(console=console, auto_refresh=False, transient=True) as live,
        RunningGraph(graph, console.print, status.update) as running,
    ):
        while running.exit_code is None and not signals:
            running.poll(0.1)
            if "controller" not in status:
                continue
            if console.is_terminal:
                line, mode = Text(status_line(status), no_wrap=True, overflow="ellipsis"), status["controller"]["state"]
                line.highlight_words([mode], _MODE_STYLES.get(mode, "none"))
                live.update(line, refresh=True)
            elif time.monotonic() - printed > _PLAIN_PERIOD and (plain := status_line(status)) != said:
                printed, said = time.monotonic(), plain
                console.print(said)
    # A second Ctrl-C comes as the first one is still being dealt with, and must not undo the quiet exit.
    for number, handler in handlers.items():
        signal.signal(number, signal.SIG_IGN if signals else handler)
    return running.exit_code or 0, status | {"interrupted": bool(signals)}


def status_line(status: dict[str, Any]) -> str:
    controller, learner = status["controller"], status.get("learner", {})
    line = (
        f"{status['time']:5.1f} s  {controller['state']:<8} error {100 * float(controller['tracking_error_m']):5.1f} cm"
        f"  step {float(controller['step_time_ms']):.2f} ms  model {controller['model_version']}"
    )
    if ghost := status.get("ghost"):
        line += f"  plain MPC {100 * float(ghost['tracking_error_m']):5.1f} cm"
    if learner.get("paused"):
        line += "  learning paused"
    elif nominal := float(learner.get("prediction_error_nominal", 0)):
        line += f"  unexplained {float(learner['prediction_error_with_residual']):.2f} of {nominal:.2f}"
    return line


def summary_line(status: dict[str, Any]) -> str:
    controller = status.get("controller")
    if not controller:
        return ""
    missed, steps = int(controller["missed_deadlines"]), int(controller["steps"])
    passed_over = int(controller.get("passed_over", 0))
    ending = f" {passed_over} more states got no answer." if passed_over else ""
    if has_crashed(status):
        ending += " The vehicle crashed."
        if missed + passed_over > _BUSY * steps:
            ending += " The computer may be too busy for the rate: free a core, or simulate with lockstep:=true."
    return (
        f"Last error {100 * float(controller['tracking_error_m']):.1f} cm, with model {controller['model_version']}. "
        f"A step of {controller['planner']} took {float(controller['step_time_ms']):.2f} ms, and "
        f"{missed} of {steps} missed their deadline.{ending}"
    )


def has_crashed(status: dict[str, Any]) -> bool:
    return bool(status.get("controller", {}).get("state") == "crashed")


def saved_line(folder: Path) -> str:
    names = sorted(path.name for path in folder.expanduser().glob("[!.]*"))
    return f"Saved in {folder}: {', '.join(names) or 'nothing'}."
