"""Long logs at 500 Hz. These take minutes, so they run only with HMPC_SLOW=1. Add -s to see the figures."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zstandard
from log_samples import Manoeuvre, flight_messages, record, write_ulog

pytestmark = pytest.mark.slow

SAMPLES, LAP = 3600 * 500, 6283
READER = """
import re, sys, time
from hmpc_ros.logs.flights.reader import read_flight
import hmpc_ros.logs.formats.bag, hmpc_ros.logs.formats.ulog, scipy.interpolate
def used():
    return time.process_time(), int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000
before = used()
print(read_flight(sys.argv[1]).duration, *before, *used())
"""


def write_table(folder, lap):
    columns = lap.columns()
    rows = [",".join(f"{value:.6f}" for value in row) for row in np.column_stack(list(columns.values())[1:])]
    with (folder / "hour.csv").open("w") as file:
        file.write(",".join(columns) + "\n")
        file.writelines(f"{row / 500:.3f},{rows[row % LAP]}\n" for row in range(SAMPLES))
    return folder / "hour.csv"


def write_recording(folder, lap, samples=SAMPLES):
    messages = list(flight_messages(lap))

    def restamped(number):
        topic, type_name, _, data = messages[number % len(messages)]
        time = 10**9 + number // 2 * 2_000_000
        return topic, type_name, time, data[:4] + struct.pack("<iI", *divmod(time, 10**9)) + data[12:]

    return record(folder, map(restamped, range(2 * samples)), flush_every=500)


def write_compressed_recording(folder, lap, samples):
    (file,) = write_recording(folder, lap, samples).glob("*.mcap")
    file.with_suffix(".mcap.zstd").write_bytes(zstandard.compress(file.read_bytes()))
    file.unlink()
    return folder


def write_px4(folder, lap, samples):
    rows = np.arange(samples) % LAP
    motion = np.hstack([lap.position, lap.world_velocity])[rows].T
    topics = {
        "vehicle_local_position": dict(zip(("x", "y", "z", "vx", "vy", "vz"), motion, strict=True)),
        "vehicle_attitude": {"q": lap.quaternion[rows]},
        "vehicle_angular_velocity": {"xyz": lap.rates[rows]},
        "actuator_motors": {"control": lap.commands[rows]},
    }
    return write_ulog(folder / "log.ulg", np.arange(samples) / 500, topics, every={"vehicle_local_position": 5})


def cost(path):
    """The flight's duration; and s of CPU and MB, after the imports and at the end."""
    output = subprocess.check_output([sys.executable, "-c", READER, str(path)], cwd=Path(__file__).parents[2])
    duration, *used = map(float, output.split())
    return duration, *np.reshape(used, (2, 2))


@pytest.mark.parametrize("write", [write_recording, write_compressed_recording, write_px4])
def test_ten_times_the_flight_takes_ten_times_the_memory(tmp_path, write):
    lap, memory = Manoeuvre(LAP, 4 * np.pi / LAP), []
    for minutes in (1, 10):
        (folder := tmp_path / str(minutes)).mkdir()
        duration, before, after = cost(write(folder, lap, minutes * 60 * 500))
        (seconds, megabytes), size = after - before, sum(file.stat().st_size for file in folder.iterdir())
        print(f"\n{write.__name__}, {minutes} min, {size / 1e6:.1f} MB: {seconds:.2f} s of CPU, {megabytes:.0f} MB")
        assert duration == pytest.approx(60 * minutes, abs=0.1)
        memory.append(megabytes)
    assert memory[1] < 12 * memory[0]


@pytest.mark.parametrize("write", [write_table, write_recording])
def test_an_hour_of_flight_is_read_within_a_gigabyte(tmp_path, write):
    path = write(tmp_path, Manoeuvre(LAP, 4 * np.pi / LAP))
    duration, _, (seconds, megabytes) = cost(path)
    print(f"\n{write.__name__}: {seconds:.0f} s of CPU, {megabytes:.0f} MB")
    assert duration == pytest.approx(3600)
    assert megabytes < 1000
