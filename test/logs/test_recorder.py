import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import yaml
from log_samples import JOINTS, ODOMETRY, Manoeuvre, flight_messages, record
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.logs.recording.recorder import Recorder

FIXTURE = Path(__file__).parents[1] / "fixtures/recording"
WRITER = """
import itertools, os, resource, sys
from hmpc_ros.logs.recording.recorder import Recorder
folder, size_limit = sys.argv[1], int(sys.argv[2])
resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
recorder = Recorder(folder)
recorder.add_topic("/state", "nav_msgs/msg/Odometry")
for count in itertools.count(1):
    recorder.write("/state", count, os.urandom(100))
    if count % 50 == 0:
        recorder.flush()
        if recorder.error:
            break
        print(count, flush=True)
        if size_limit > 10**6 and count >= 500:
            sys.stdin.read()
recorder.write("/state", count, b"after the failure")
recorder.close()
print(recorder.error, sorted({"rclpy", "scipy", "matplotlib", "torch"} & set(sys.modules)))
"""


def start_writer(folder, size_limit):
    command = [sys.executable, "-B", "-c", WRITER, str(folder), str(size_limit)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=FIXTURE.parents[2])


def by_stock_readers(folder):
    """The messages as (topic, time, bytes), on which both libraries and metadata.yaml must agree."""
    with AnyReader([folder]) as bag:
        messages = [(connection.topic, time, bytes(data)) for connection, time, data in bag.messages()]
        assert bag.message_count == len(messages)
    with (folder / "recording_0.mcap").open("rb") as file:
        entries = make_reader(file, validate_crcs=True).iter_messages()
        assert [(channel.topic, message.log_time, message.data) for _, channel, message in entries] == messages
    return messages


def test_stock_readers_get_back_what_was_written_and_can_seek(tmp_path):
    messages = list(flight_messages(Manoeuvre(120)))
    assert by_stock_readers(record(tmp_path, messages)) == [(topic, time, data) for topic, _, time, data in messages]
    with (tmp_path / "recording_0.mcap").open("rb") as file:
        reader = make_reader(file)
        assert len(reader.get_summary().chunk_indexes) == 3
        assert len(list(reader.iter_messages(["/state"]))) == 120


def test_the_embedded_schemas_alone_decode_the_messages(tmp_path):
    with AnyReader([record(tmp_path, flight_messages(Manoeuvre(1)))]) as bag:
        connection, _, data = next(bag.messages())
        assert bag.deserialize(data, connection.msgtype).pose.pose.position.z == 1.9


def test_a_recording_is_whole_before_its_first_message_and_latches_on_replay(tmp_path):
    recorder = Recorder(tmp_path)
    recorder.add_topic("model_version", "std_msgs/UInt32", latched=True)
    with AnyReader([tmp_path]) as bag:
        (connection,) = bag.connections
    assert (connection.topic, connection.msgtype) == ("/model_version", "std_msgs/msg/UInt32")
    assert connection.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    recorder.close()
    recorder.close()
    assert by_stock_readers(tmp_path) == []


def test_a_killed_recorder_leaves_everything_that_it_flushed(tmp_path):
    with start_writer(tmp_path, 10**9) as writer:
        next(line for line in writer.stdout if line == "500\n")
        writer.kill()
    assert [time for _, time, _ in by_stock_readers(tmp_path)] == list(range(1, 501))


@pytest.mark.parametrize("size_limit", [20_000, 33_333])
def test_a_disk_that_refuses_more_stops_the_recording_and_keeps_it_readable(tmp_path, size_limit):
    with start_writer(tmp_path, size_limit) as writer:
        *counts, last = writer.communicate()[0].splitlines()
    assert writer.returncode == 0
    assert "recording stopped" in last
    assert last.endswith("[]"), "the recorder must start without the heavy libraries"
    assert len(by_stock_readers(tmp_path)) == int(counts[-1]) > 0


def test_a_folder_that_cannot_be_made_is_an_error_value(tmp_path):
    (tmp_path / "file").touch()
    recorder = Recorder(tmp_path / "file/recording")
    recorder.add_topic("/state", ODOMETRY)
    recorder.write("/state", 0, b"")
    recorder.close()
    assert "recording stopped" in recorder.error


def test_a_recording_is_never_overwritten(tmp_path):
    Recorder(tmp_path).close()
    with pytest.raises(HmpcError, match="already holds a recording"):
        Recorder(tmp_path)


def test_memory_does_not_grow_with_the_flushes(tmp_path):
    recorder = Recorder(tmp_path)
    recorder.add_topic("/command", JOINTS)
    sizes = []
    tracemalloc.start()
    for flush in range(600):
        recorder.write("/command", flush, bytes(100))
        recorder.flush()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    recorder.close()
    assert min(sizes[-100:]) - min(sizes[200:300]) < 15_000


def test_the_format_is_that_of_the_kept_recording(tmp_path):
    flight = Manoeuvre(20)
    np.testing.assert_allclose(read_flight(FIXTURE).segments[0].states, flight.states, atol=1e-8)
    assert len(by_stock_readers(FIXTURE)) == 40
    fresh, kept = (folder / "metadata.yaml" for folder in (record(tmp_path, flight_messages(flight)), FIXTURE))
    assert yaml.safe_load(fresh.read_text()) == yaml.safe_load(kept.read_text())
