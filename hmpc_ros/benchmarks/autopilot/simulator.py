"""A firmware's software-in-the-loop simulator, run from a build that it never writes to."""

import ctypes
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from hmpc_ros.arrays import Array
from hmpc_ros.autopilot.firmware.base import Firmware
from hmpc_ros.errors import HmpcError

LOOPBACK = "127.0.0.1"
CONSOLE = "simulator.txt"
SAMPLE_PERIOD = 0.02  # s, which is as fast as ArduPilot takes motion capture
_GRACE = 5.0  # s for a simulator to close its log
_PR_SET_PDEATHSIG = 1  # of Linux's prctl
_promised_ports: deque[int] = deque(maxlen=16)  # more than one flight takes


@dataclass(frozen=True)
class Conditions:
    mocap: bool = False  # the truth is the estimator's only source of position
    wind: float = 0.0  # m/s, steady, from the north
    quadratic: bool = False  # thrust goes with the signal's square, unknown to the autopilot, and hover is unchanged
    parameters: Mapping[str, float] = field(default_factory=dict)  # the autopilot's, where they are not stock
    speed: float = 1.0  # of the simulation, over real time


class Ports(NamedTuple):
    """The simulator sends MAVLink to these UDP ports on loopback."""

    station: int
    companion: int


class Truth(NamedTuple):
    latitude: float  # deg
    longitude: float  # deg
    altitude: float  # m
    velocity: Array  # (3,) m/s, north-east-down
    attitude: Array  # (w, x, y, z), from forward-right-down to north-east-down


def free_port(kind: socket.SocketKind = socket.SOCK_DGRAM) -> int:
    """Not one that was lately handed out either, since its user may not have opened it yet."""
    while True:
        with socket.socket(socket.AF_INET, kind) as probe:
            probe.bind((LOOPBACK, 0))
            if (port := int(probe.getsockname()[1])) not in _promised_ports:
                _promised_ports.append(port)
                return port


def listening_url(port: int) -> str:
    return f"udpin:{LOOPBACK}:{port}"


class Simulator(ABC):
    name: ClassVar[str]
    firmware: ClassVar[Firmware]
    program: ClassVar[str]  # its path within a build
    log_pattern: ClassVar[str]
    warm_up: ClassVar[float]  # s from boot until its estimator has settled
    speed_parameter: ClassVar[str] = ""  # if it has one, it hurries through its warm-up
    truth_message: ClassVar[int]
    clock_message: ClassVar[int]  # one with the time, which is sent just before the truth
    clock_period: ClassVar[float]  # s
    earth_radius: ClassVar[float]  # m, with which it turns distances into angles
    mocap_frame: ClassVar[int]  # the MAV_FRAME in which it takes external odometry
    pilot_mode: ClassVar[int]  # in which centred sticks hold the position
    needs_takeoff_command: ClassVar[bool]  # since it ignores position setpoints on the ground
    setpoint_age: ClassVar[float]  # s; how old a position setpoint is on average while it is in force
    tuned: ClassVar[dict[str, dict[str, float]]]  # its position controller's parameters, for each kind of estimate

    def __init__(self, build: Path) -> None:
        self.build = build

    @abstractmethod
    def prepare(self, folder: Path, ports: Ports, conditions: Conditions) -> list[list[str]]:
        """Write its configuration into `folder`, and return the commands to run there."""

    @abstractmethod
    def read_truth(self, message: Any) -> Truth: ...

    @contextmanager
    def running(self, ports: Ports, conditions: Conditions, out: Path) -> Iterator[None]:
        """In a temporary folder. What it printed and logged ends up in `out`."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hmpc-firmware-")))
            console = stack.enter_context((out / CONSOLE).open("wb"))
            stack.callback(self._keep_logs, folder, out)
            for command in self.prepare(folder, ports, conditions):
                stack.callback(_stop, _start(command, folder, console))
            yield

    def _keep_logs(self, folder: Path, out: Path) -> None:
        for log in folder.glob(self.log_pattern):
            shutil.move(log, out)


def _start(command: Sequence[str], folder: Path, console: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=console, stderr=console, preexec_fn=_end_with_parent
        )
    except OSError as error:
        raise HmpcError(f"{command[0]}: cannot be run ({error.strerror}). Build it for this machine.") from error


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE)
    process.kill()
    process.wait()
