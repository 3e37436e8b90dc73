"""The nodes of `hmpc fly plant:=mavlink`, beside a simulator, and the user who calls their services."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from hmpc_ros.autopilot.tuning import Tuning
from hmpc_ros.benchmarks.autopilot.flight import BOOT_TIME, CLIMB_TIME
from hmpc_ros.benchmarks.autopilot.relay import relaying
from hmpc_ros.benchmarks.autopilot.simulator import free_port, listening_url
from hmpc_ros.benchmarks.autopilot.station import Station
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.launching.graph import prepare_graph
from hmpc_ros.nodes.launching.processes import RunningGraph
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import make_settings

_FIXED = {"plant", "reference", "duration", "out", "namespace", "mavlink.url"}
_HEIGHT = 3.0  # m; with stock noise PX4's height is up to 1 m wrong, and the pattern would touch the ground
_RETRY = 1.0  # s between calls of a service that is refused
_REPLY_TIME = 40.0  # s, longer than the client waits


def flight_settings(values: Mapping[str, Any], **fixed: Any) -> Settings:
    """The user's `values`, over what the benchmark flies by default."""
    for name in _FIXED.intersection(values):
        raise HmpcError(f"The benchmark chooses {name} itself. Leave it out of --set.")
    usual = {"mavlink.set_parameters": True, "safety.takeoff_height": _HEIGHT, "rviz": False}
    return make_settings({**usual, **values}, plant="mavlink", reference="figure8", duration=0, **fixed)


class Companion:
    def __init__(self, station: Station, settings: Settings, cut: Event, stack: ExitStack) -> None:
        self.station, self.settings, self.link_is_cut = station, settings, cut
        self.restarts_nodes = True
        self.tuning: Tuning | None = None
        self._status: dict[str, Any] = {}
        graph = prepare_graph(settings)
        self._graph = stack.enter_context(RunningGraph(graph, station.remark, self._status.update))
        self._client = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "hmpc_ros.nodes.service_client", graph[0].namespace],
                env=os.environ | graph[0].environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        )
        stack.callback(self._client.terminate)
        station.each_sample = self._supervise

    def call(self, service: str, patience: float = 0.0) -> bool:
        """Whether it succeeded. While it is refused, it is called again for `patience` seconds."""
        station, requests, replies = self.station, self._client.stdin, self._client.stdout
        assert requests and replies
        end = station.time + patience
        while True:
            requests.write(f"{service}\n".encode())
            has_replied = station.wait(_REPLY_TIME, lambda: select.select([replies], [], [], 0)[0])
            if not (line := has_replied and replies.readline()):
                raise HmpcError(f"The {service} service could not be called. Check that hmpc fly works.")
            succeeded, message, tuning, _ = json.loads(line)
            self.tuning = Tuning(*tuning) if tuning else self.tuning
            station.remark(f"{service}: {message}")
            if succeeded or station.time >= end:
                return bool(succeeded)
            station.wait(_RETRY)

    def take_off(self) -> bool:
        """Whether the climb has ended, and so the pattern has begun."""
        station = self.station
        station.wait(station.simulator.warm_up - station.time)
        return (
            self.call("takeoff", BOOT_TIME)
            and station.wait(CLIMB_TIME, lambda: self._state == "taking off")
            and station.wait(CLIMB_TIME, lambda: self._state != "taking off")
        )

    def kill(self, node: str) -> None:
        self._graph.children[node].kill()

    @property
    def _state(self) -> str:
        return str(self._status.get("controller", {}).get("state"))

    def _supervise(self) -> None:
        if self.restarts_nodes:
            self._graph.poll(0)
        if self._graph.exit_code is not None:
            said = [text for _, text in self.station.track.remarks if text.startswith("error: ")]
            raise HmpcError(said[-1].removeprefix("error: ") if said else "The nodes ended. Check that hmpc fly works.")


@contextmanager
def companion(station: Station, values: Mapping[str, Any], out: Path, can_be_cut: bool = False) -> Iterator[Companion]:
    """The nodes record into `out`. A link that can be cut has a relay in it."""
    with ExitStack() as stack:
        port, cut = station.ports.companion, Event()
        if can_be_cut:
            stack.enter_context(relaying(station.ports.companion, port := free_port(), cut))
        fixed = {"mavlink.url": listening_url(port), "namespace": f"bench_{os.getpid()}_{port}", "out": str(out)}
        yield Companion(station, flight_settings(values, **fixed), cut, stack)
