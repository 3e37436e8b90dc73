"""An hour at 500 Hz. These take minutes, so they run only with HMPC_SLOW=1. Add -s to see the figures."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from log_samples import Manoeuvre, flight_messages, record

pytestmark = pytest.mark.skipif("HMPC_SLOW" not in os.environ, reason="set HMPC_SLOW=1 to read hour-long logs")

SAMPLES, LAP = 3600 * 500, 6283
READER = """
import re, sys, time
from hmpc_ros.logs.flights.reader import read_flight
duration = read_flight(sys.argv[1]).duration
print(duration, time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_table(folder, lap):
    columns = lap.columns()
    rows = [",".join(f"{value:.6f}" for value in row) for row in np.column_stack(list(columns.values())[1:])]
    with (folder / "hour.csv").open("w") as file:
        file.write(",".join(columns) + "\n")
        file.writelines(f"{row / 500:.3f},{rows[row % LAP]}\n" for row in range(SAMPLES))
    return folder / "hour.csv"


def write_recording(folder, lap):
    messages = list(flight_messages(lap))

    def restamped(number):
        topic, type_name, _, data = messages[number % len(messages)]
        time = 10**9 + number // 2 * 2_000_000
        return topic, type_name, time, data[:4] + struct.pack("<iI", *divmod(time, 10**9)) + data[12:]

    return record(folder, map(restamped, range(2 * SAMPLES)), flush_every=500)


@pytest.mark.parametrize("write", [write_table, write_recording])
def test_an_hour_of_flight_is_read_within_a_gigabyte(tmp_path, write):
    path = write(tmp_path, Manoeuvre(LAP, 4 * np.pi / LAP))
    output = subprocess.check_output([sys.executable, "-c", READER, str(path)], cwd=Path(__file__).parents[2])
    duration, seconds, kilobytes = map(float, output.split())
    print(f"\n{write.__name__}: {seconds:.0f} s of CPU, {kilobytes / 1000:.0f} MB")
    assert duration == pytest.approx(3600)
    assert kilobytes < 1_000_000
