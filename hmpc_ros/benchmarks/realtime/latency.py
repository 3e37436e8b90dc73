"""`hmpc bench latency`: from a state being published to its command arriving, and the CPU time that the nodes take."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH
from hmpc_ros.benchmarks.realtime.trial import NODES, SETTLING, Outcome, fly_trial, trial_settings
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.errors import HmpcError

_SECONDS, _QUICK_SECONDS, _FLOOD_SECONDS = 60.0, 4.0, 5.0  # of a flight that are scored; and of each flood
_STALL = 0.1  # s between states, which shows in the tracking error


class Case(NamedTuple):
    values: dict[str, Any]
    is_watched: bool = False  # and recorded
    share: float | None = None  # of a core, for the three nodes


CASES = {
    "exact sensors": Case({}),
    "delay and noise": Case(ROUGH),
    "recorded and drawn": Case(ROUGH, is_watched=True),
    "500 Hz": Case(ROUGH | {"rate": 500}),
    "500 Hz, no priority": Case(ROUGH | {"rate": 500, "priority": 0}),
    "a quarter core": Case(ROUGH | {"priority": 0}, share=0.25),
}


class LatencyRow(NamedTuple):
    round_trip: str
    states: int
    median_ms: float
    p99_ms: float
    missed: int  # that took longer than a period
    worst_ms: float


class CpuRow(NamedTuple):
    flight: str
    controller_percent: float  # of one core
    learner_percent: float
    target_percent: float
    echo_percent: float  # at 100 Hz
    controller_over_echo: float
    nodes_over_echo: float
    error_cm: float
    learner_slowdown: float


def run(out: Path, quick: bool) -> None:
    latencies, usage = list[LatencyRow](), list[CpuRow]()
    with Console().status("", refresh_per_second=0.5) as status:
        for name, case in list(CASES.items())[: 1 if quick else None]:
            status.update(f"Flying: {name}")
            outcome = fly_case(case, _QUICK_SECONDS if quick else _SECONDS)
            latencies += _rows(name, outcome, outcome.start, outcome.end, 1 / case.values.get("rate", 100))
            usage.append(_cpu_row(name, outcome))
            say_if_stalled(name, outcome)
        if not quick:
            status.update("Flying: floods")
            latencies += fly_floods(_FLOOD_SECONDS)
    write_table(out / "latency.csv", latencies)
    write_table(out / "cpu.csv", usage)
    print_table("From state to command, in ms", latencies, ("round trip", "states", "median", "p99", "late", "worst"))
    print_table("CPU time, in percent of a core", [row[:5] for row in usage], ("flight", *NODES, "echo"))
    headings = "flight", "controller / echo", "all / echo", "error, cm", "slowdown"
    print_table("CPU time as ratios, and the tracking", [(row.flight, *row[5:]) for row in usage], headings)
    print(f"Resident memory: {', '.join(f'{name} {size:.0f} MB' for name, size in outcome.megabytes.items())}.")


def say_if_stalled(flight: str, outcome: Outcome) -> None:
    if outcome.longest_stall > _STALL:
        print(
            f"warning: in '{flight}', the simulated vehicle itself stalled for {outcome.longest_stall:.2f} s, so that "
            "row does not describe the nodes. Run this again on an idle computer.",
            file=sys.stderr,
        )


def fly_case(case: Case, seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="hmpc-bench-") as folder:
        settings = trial_settings(**case.values, out=folder if case.is_watched else "")
        watches = "reference markers" if case.is_watched else "reference"
        return fly_trial(settings, lambda flown: flown < SETTLING + seconds, watches, case.share)


def fly_floods(seconds: float) -> list[LatencyRow]:
    settings = trial_settings(**ROUGH)
    command = [sys.executable, "-m", "hmpc_ros.nodes.flood_probe", settings.namespace, str(seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender, ExitStack() as running:
        assert sender.stdin and sender.stdout
        running.callback(sender.kill)
        os.setpriority(os.PRIO_PROCESS, sender.pid, 19)  # as if it were on another computer

        def goes_on(flown: float) -> bool:
            if flown > SETTLING and sender.stdin:
                sender.stdin.close()
            return sender.poll() is None

        outcome, lines = fly_trial(settings, goes_on), sender.stdout.readlines()
    if sender.returncode:
        raise HmpcError("The floods could not be sent. Their error is above.")
    rows = []
    for name, start, end, count in map(json.loads, lines):
        label = f"{name}, {count / seconds:,.0f}/s"
        rows += _rows(label, outcome, start, min(end, outcome.end), 1 / settings.rate)
    return rows


def _rows(name: str, outcome: Outcome, start: int, end: int, period: float) -> list[LatencyRow]:
    peers = {name: outcome.found.ours, "  its bare echo node": outcome.found.echo}
    return [_row(label, trips.seconds(start, end), period) for label, trips in peers.items()]


def _row(name: str, seconds: Array, period: float) -> LatencyRow:
    median, p99 = (1e3 * np.percentile(seconds, [50, 99], method="higher")).tolist()
    return LatencyRow(name, len(seconds), median, p99, int((seconds > period).sum()), 1e3 * float(seconds.max()))


def _cpu_row(name: str, outcome: Outcome) -> CpuRow:
    *nodes, echo = (100 * outcome.cores[each] for each in (*NODES, "echo"))
    controller, learner, target = nodes
    ratios = controller / echo, sum(nodes) / echo
    return CpuRow(name, controller, learner, target, echo, *ratios, 100 * outcome.rms, outcome.slowdown)
