"""The benchmarks of the nodes as a whole. What they measure is not judged here."""

import csv
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import pytest
from ros_rig import child

from hmpc_ros.benchmarks.realtime import latency, usage
from hmpc_ros.benchmarks.realtime.trial import Outcome
from hmpc_ros.control.safety import SafetySettings
from hmpc_ros.control.streaming import MovingPoint, PointStream
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.flood_probe import streamed_points
from hmpc_ros.nodes.latency_probe import Measurement


def table_of(kind, name, folder):
    command = [sys.executable, "-m", "hmpc_ros.cli", "bench", kind, "--quick", "--out", str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader((folder / name).read_text().splitlines()))


def test_latency_gives_round_trips_and_each_nodes_cpu_time(tmp_path):
    (row,) = table_of("latency", "cpu.csv", tmp_path)
    nodes = [float(row[f"{name}_percent"]) for name in ("controller", "learner", "target")]
    assert min(nodes) > 0
    assert float(row["nodes_over_echo"]) == pytest.approx(sum(nodes) / float(row["echo_percent"]), rel=1e-3)
    ours, echo = csv.DictReader((tmp_path / "latency.csv").read_text().splitlines())
    assert int(ours["states"]) > int(ours["missed"]) and int(echo["states"]) > int(echo["missed"])


def test_endurance_gives_each_nodes_memory(tmp_path):
    first, last = table_of("endurance", "memory.csv", tmp_path)
    assert all(30 < float(last[f"{name}_mb"]) < 200 for name in ("controller", "learner", "target"))
    assert float(first["minute"]) < float(last["minute"]) and float(last["folder_mb"]) > 0


@pytest.mark.slow
def test_every_flood_is_sent_and_the_controller_outlives_it():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # one in which Fast DDS has read no profile yet
        rows = fresh.submit(latency.fly_floods, 0.5).result()
    assert len(rows) == 22 and all(row.states > row.missed for row in rows)


@pytest.mark.parametrize(("last_ms", "is_told"), [(40, False), (350, True)])
def test_a_flight_whose_vehicle_stalled_is_told_of(last_ms, is_told, capsys):
    found = Measurement(stamps=[ms * 10**6 for ms in (0, 10, 20, last_ms)])
    latency.say_if_stalled("500 Hz", Outcome(found, 0, 0, {}, {}, 1.0))
    assert ("'500 Hz', the simulated vehicle itself stalled for 0." in capsys.readouterr().err) == is_told


def test_the_streamed_flood_is_a_stream():
    stream = PointStream(SafetySettings())
    moving = [stream.add(point, 0.01 * turn, 0.01 * turn) for turn, point in enumerate(3 * streamed_points())]
    assert all(isinstance(point, MovingPoint) for point in moving[1:])


def test_the_vehicle_is_off_shared_memory_and_leaves_the_environment_as_it_was():
    program = """
import os
from hmpc_ros.nodes.latency_probe import _vehicle_node
before, node = dict(os.environ), _vehicle_node("/alone")
print(before == os.environ, "/dev/shm/fast" in open("/proc/self/maps").read())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_quota_stops_a_real_process_and_lets_it_go_whatever_ends_it(rig, is_killed):
    greedy = rig.spawn("greedy", [sys.executable, "-c", "while True: pass"])

    def is_stopped():
        return "(stopped)" in Path(f"/proc/{greedy.pid}/status").read_text()

    ending = pytest.raises(HmpcError, match="ended early") if is_killed else nullcontext()
    with ending, usage.quota_for([greedy.pid], 0.001) as hold:
        hold()
        rig.wait_for(is_stopped)
        if is_killed:
            os.kill(child(SimpleNamespace(pid=os.getpid()), usage.__name__), signal.SIGKILL)
    assert not is_stopped()
    greedy.kill()


def test_a_process_clock_is_that_of_the_process():
    before = time.process_time()
    assert before <= usage.cpu_seconds(os.getpid()) <= time.process_time()


@pytest.mark.parametrize(("wanted", "got"), [(1.5, 0.25), (0.3, 0.25), (0.2, 0.2)])
def test_a_quota_holds_greedy_processes_to_their_share_and_leaves_modest_ones_alone(wanted, got, monkeypatch):
    now, used, last = [0.0], [0.0], [signal.SIGCONT]
    monkeypatch.setattr(usage, "cpu_seconds", lambda pid: used[0] / 2)
    monkeypatch.setattr(usage.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(usage.os, "kill", lambda pid, number: last.append(number))
    quota = usage.Quota([-11, -12], 0.25)
    for _ in range(2000):
        now[0], used[0] = now[0] + 0.005, used[0] + 0.005 * wanted * (last[-1] == signal.SIGCONT)
        quota.enforce()
    quota.lift()
    assert used[0] / now[0] == pytest.approx(got, abs=0.002) and last[-1] == signal.SIGCONT
    assert (signal.SIGSTOP in last) == (wanted > got)
