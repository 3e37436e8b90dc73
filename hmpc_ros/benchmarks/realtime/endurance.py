"""`hmpc bench endurance`: the nodes' memory through an hour of recorded flight, in lock-step."""

import math
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console

from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH
from hmpc_ros.benchmarks.realtime.usage import resident_megabytes
from hmpc_ros.benchmarks.tables import print_table, write_table
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.launching.graph import prepare_graph
from hmpc_ros.nodes.launching.processes import RunningGraph
from hmpc_ros.settings.arguments import make_settings

_MINUTES, _QUICK_MINUTES = (1, 2, 5, 10, 20, 30, 40, 50, 60), (0.02, 0.05)
_PROCESSES = "controller", "learner", "target", "plant"


class MemoryRow(NamedTuple):
    minute: float  # of flight
    controller_mb: float  # resident
    learner_mb: float
    target_mb: float
    plant_mb: float
    folder_mb: float  # on disk
    error_cm: float  # RMS of the controller's reports since the last row


def run(out: Path, quick: bool) -> None:
    flight = {"mismatch": "gusty", "reference": "figure8", "lockstep": True, "rviz": False}
    rows, status, lines = list[MemoryRow](), dict[str, Any](), list[str]()
    with tempfile.TemporaryDirectory(prefix="hmpc-bench-") as folder:
        settings = make_settings(ROUGH | flight, out=folder, namespace=f"/endurance_{os.getpid()}")
        with (
            RunningGraph(prepare_graph(settings), lines.append, status.update) as running,
            Console().status("") as shown,
        ):
            pids = [running.children[name].pid for name in _PROCESSES]
            for minute in _QUICK_MINUTES if quick else _MINUTES:
                errors = list[float]()
                while status.get("time", 0.0) < 60 * minute or not errors:
                    running.poll(0.2)
                    if report := status.pop("controller", None):
                        errors.append(float(report["tracking_error_m"]))
                    shown.update(f"Flying minute {status.get('time', 0.0) / 60:.0f}")
                    if set(pids) != {child.pid for child in running.children.values()}:
                        raise HmpcError("\n".join(["A node ended during the flight. The nodes said:", *lines[-20:]]))
                stored = sum(path.stat().st_size for path in Path(folder).rglob("[!.]*.*")) / 1e6
                error = 100 * math.hypot(*errors) / math.sqrt(len(errors))
                controller, learner, target, plant = map(resident_megabytes, pids)
                rows.append(MemoryRow(float(minute), controller, learner, target, plant, stored, error))
    write_table(out / "memory.csv", rows)
    print_table("Memory in the gusty figure-eight", rows)
