"""One flight of the three nodes and a bare echo node, in real time, against a vehicle with a stopwatch."""

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hmpc_ros.benchmarks.realtime.usage import cpu_seconds, quota_for, resident_megabytes
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.launching.graph import Process, prepare_graph
from hmpc_ros.nodes.launching.processes import RunningGraph
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.assembly.controller import make_controller
from hmpc_ros.settings.assembly.plant import make_plant
from hmpc_ros.settings.vehicle import first_model

if TYPE_CHECKING:
    from hmpc_ros.nodes.latency_probe import Measurement

NODES = "controller", "learner", "target"
SETTLING = 5.0  # s of flight that are not scored: the figure-eight gathers speed, and learning begins
_SEED = 40  # nothing was developed on it
_MAX_START = 60.0  # s
_LAST = 0.1  # s at the end, whose commands may not have been fetched


class Outcome(NamedTuple):
    found: "Measurement"
    start: int  # ns: the stamps that are scored
    end: int
    cores: dict[str, float]  # the share of one, that each process took between them
    megabytes: dict[str, float]
    slowdown: float  # the learner's, at the end

    @property
    def longest_stall(self) -> float:
        """s between two of the vehicle's states, through which it flew on under one command."""
        return float(np.diff(self.found.stamps).max() / 1e9)

    @property
    def rms(self) -> float:
        """m from the reference."""
        stamps, positions = np.array(self.found.stamps), np.array(self.found.positions)
        times, wanted = stamps / 1e9, np.full(positions.shape, np.nan)
        for reference in self.found.references:  # each piece of the pattern, from its start on
            wanted[times >= reference.start] = reference.at(times[times >= reference.start])[:, :3]
        return float(np.sqrt(np.square(positions - wanted).sum(axis=1)[stamps >= self.start].mean()))


def trial_settings(**values: Any) -> Settings:
    usual = {"plant": "external", "mismatch": "gusty", "reference": "figure8", "rviz": False, "seed": _SEED}
    return make_settings(usual | values, namespace=f"/latency_{os.getpid()}_{time.monotonic_ns()}")


def fly_trial(
    settings: Settings, goes_on: Callable[[float], bool], watches: str = "", share: float | None = None
) -> Outcome:
    """`goes_on` is asked with the seconds since the vehicle was let go. The nodes get that `share` of a core in all."""
    echo = Process("echo", [sys.executable, "-m", "hmpc_ros.nodes.latency_probe"], settings.namespace, is_node=False)
    graph, model = [*prepare_graph(settings), echo], first_model(settings)
    from hmpc_ros.nodes.latency_probe import measure  # after the check that there is a ROS

    make_controller(settings, model)  # compiles the kernel, if this is the first run
    plant, born, status = make_plant(settings, model), time.monotonic(), dict[str, Any]()
    start, before = 0, dict[str, float]()
    with RunningGraph(graph, lambda line: None, status.update) as running, ExitStack() as held:
        pids = {name: child.pid for name, child in running.children.items()}
        hold = held.enter_context(quota_for([pids[name] for name in NODES], share)) if share else None

        def between() -> bool:
            nonlocal hold, start
            running.poll(0)
            if {name: child.pid for name, child in running.children.items()} != pids:
                raise HmpcError("A node ended during the measurement. Check that hmpc fly works.")
            if hold and plant.time:
                hold()
                hold = None
            if plant.time >= SETTLING and not start:
                start = time.time_ns()
                before.update({name: cpu_seconds(pid) for name, pid in pids.items()})
            if not plant.time and time.monotonic() - born > _MAX_START:
                raise HmpcError("The nodes gave no answer. Check that hmpc fly works.")
            if goes_on(plant.time) or not start:
                return True
            cores.update(
                {name: 1e9 * (cpu_seconds(pid) - before[name]) / (time.time_ns() - start) for name, pid in pids.items()}
            )
            return False

        cores: dict[str, float] = {}
        found = measure(plant, settings, between, watches, lambda: {"learner", "controller"} <= status.keys())
        megabytes = {name: resident_megabytes(pid) for name, pid in pids.items()}
    slowdown = float(status.get("learner", {}).get("slowdown", math.nan))
    return Outcome(found, start, found.stamps[-1] - round(1e9 * _LAST), cores, megabytes, slowdown)
