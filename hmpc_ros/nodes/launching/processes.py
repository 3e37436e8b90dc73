"""Runs the graph without `ros2 launch`: starts its processes, restarts those that crash, and leaves none behind."""

import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any

from hmpc_ros.nodes.entry import SUPERVISOR_VARIABLE
from hmpc_ros.nodes.launching.graph import STATUS_VARIABLE, Process
from hmpc_ros.nodes.launching.restarts import RestartPolicy
from hmpc_ros.nodes.launching.runtime import discard

_GRACE = 30.0  # s for a node to finish its files


class RunningGraph:
    """A context manager. What the nodes print goes to `on_line`, and the target node's reports to `on_status`."""

    def __init__(
        self, graph: Sequence[Process], on_line: Callable[[str], None], on_status: Callable[[dict[str, Any]], None]
    ) -> None:
        self._graph = {process.name: process for process in graph}
        self._on_line = on_line
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        self.exit_code: int | None = None  # set once the flight is over
        self._restarts = RestartPolicy(on_line)
        self._selector = selectors.DefaultSelector()
        self._partial: dict[int, bytes] = {}
        self._status_end = self._pipe(lambda line: on_status(json.loads(line)))
        self._output_end = self._pipe(on_line)
        os.set_blocking(self._status_end, False)  # a status that cannot be shown must not stall the node

    def __enter__(self) -> "RunningGraph":
        for name in self._graph:
            self._start(name)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if not (error or self._restarts.has_failed):
            discard(next(iter(self._graph.values())).owner)
        for descriptor in (self._status_end, self._output_end, *self._partial):
            os.close(descriptor)
        self._selector.close()

    def poll(self, timeout: float) -> None:
        self._read(timeout)
        for name, child in list(self.children.items()):
            if (code := child.poll()) is not None:
                del self.children[name]
                if self._graph[name].is_node and self.exit_code is None:
                    self.exit_code = self._restarts.flight_exit_code(name, code)
                    if self.exit_code is None:
                        self._start(name)
                elif code and not self._graph[name].is_node:
                    self._on_line(
                        f"{name} ended with code {code}, and the flight goes on. Run {name} alone to see why."
                    )

    def stop(self) -> None:
        for child in self.children.values():
            child.send_signal(signal.SIGINT)
        deadline = time.monotonic() + _GRACE
        while any(child.poll() is None for child in self.children.values()) and time.monotonic() < deadline:
            self._read(0.02)
        for child in self.children.values():
            child.kill()
            child.wait()
        self._read(0)

    def _pipe(self, on_line: Callable[[str], None]) -> int:
        reading, writing = os.pipe()
        self._selector.register(reading, selectors.EVENT_READ, on_line)
        self._partial[reading] = b""
        return writing

    def _read(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            *lines, self._partial[key.fd] = (self._partial[key.fd] + os.read(key.fd, 1 << 16)).split(b"\n")
            for line in lines:
                key.data(line.decode(errors="replace"))

    def _start(self, name: str) -> None:
        process = self._graph[name]
        environment = {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{name}] {message}", **os.environ, **process.environment}
        environment |= {SUPERVISOR_VARIABLE: str(os.getpid()), STATUS_VARIABLE: str(self._status_end)}
        output = self._output_end if process.is_node else subprocess.DEVNULL
        self.children[name] = subprocess.Popen(
            [*process.command, "--ros-args", "-r", f"__ns:={process.namespace}", *process.ros_arguments()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[self._status_end],
        )
