"""From a state being published to its command arriving, across processes and with the learner training."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.launching.graph import Process, prepare_graph
from hmpc_ros.nodes.launching.processes import RunningGraph
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly.controller import make_controller
from hmpc_ros.settings.assembly.plant import make_plant
from hmpc_ros.settings.vehicle import first_model

_DEADLINE = 0.01  # s
_SETTLING = 100  # states after the first answer, while the other processes are still starting
_MAX_START = 60.0  # s


class LatencyRow(NamedTuple):
    round_trip: str
    states: int
    median_ms: float
    p99_ms: float
    missed: int


def _row(name: str, seconds: Array) -> LatencyRow:
    median, p99 = 1e3 * np.percentile(seconds, [50, 99], method="higher")
    return LatencyRow(name, len(seconds), float(median), float(p99), int((seconds > _DEADLINE).sum()))


def _resident_megabytes(pid: int) -> str:
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return f"{pages * os.sysconf('SC_PAGESIZE') / 1e6:.0f} MB"
    return "unknown"


def run(out: Path, quick: bool) -> None:
    namespace = f"/latency_{os.getpid()}"
    settings = make_settings(plant="external", mismatch="gusty", reference="figure8", namespace=namespace, rviz=False)
    echo = Process("echo", [sys.executable, "-m", "hmpc_ros.nodes.latency_probe"], namespace, is_node=False)
    graph, model = [*prepare_graph(settings), echo], first_model(settings)
    from hmpc_ros.nodes.latency_probe import measure  # after the check that there is a ROS

    make_controller(settings, model)  # compiles the kernel, if this is the first run
    plant, started = make_plant(settings, model), time.perf_counter()
    with RunningGraph(graph, print, lambda status: None) as running:

        def going_on() -> bool:
            running.poll(0)
            return running.exit_code is None and (plant.time > 0 or time.perf_counter() - started < _MAX_START)

        ours, echoes, swaps = measure(plant, namespace, 8.0 if quick else 60.0, going_on)
        memory = {name: _resident_megabytes(child.pid) for name, child in running.children.items()}
    both = sorted(ours.answered.keys() & echoes.answered.keys())
    stamps = [stamp for stamp in ours.sent if both and stamp > both[0]][_SETTLING:-1]
    if not stamps:
        raise HmpcError("The nodes gave no answer. Check that hmpc fly works.")
    # A model is fetched within a period of its announcement, and first used in the period after that.
    near_swap = np.convolve([stamp in swaps for stamp in stamps], [1, 1])[: len(stamps)] > 0
    rows = [_row("bare echo node", echoes.seconds(stamps)), _row("controller", ours.seconds(stamps))]
    rows += [_row("controller at a swap of weights", ours.seconds(stamps)[near_swap])] if near_swap.any() else []
    write_table(out / "latency.csv", rows)
    print_table("From state to command, at 100 Hz", rows)
    median, p99 = (time / rows[0].median_ms for time in (rows[1].median_ms, rows[1].p99_ms))
    print(f"Over the echo's median: {median:.1f} times at the median, and {p99:.1f} at the 99th percentile.")
    print(f"Resident memory: {', '.join(f'{name} {size}' for name, size in memory.items())}.")
