import numpy as np
import pytest
import zstandard
from log_samples import JOINTS, TYPES, Manoeuvre, flight_messages, joints, ns, record
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.logs.formats import packing
from hmpc_ros.logs.options import load_options
from hmpc_ros.logs.reader import read_log

FLIGHT = Manoeuvre(200)
MESSAGES = list(flight_messages(FLIGHT))


def write_bag(folder, storage, compression="NONE"):
    """By another library than ours."""
    if storage == "ours":
        return record(folder, MESSAGES, flush_every=40)
    writer = Writer(folder, version=8, storage_plugin=StoragePlugin[storage])
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        topics = {topic: writer.add_connection(topic, kind, typestore=TYPES) for topic, kind, _, _ in MESSAGES[:2]}
        for topic, _, arrival, data in MESSAGES:
            writer.write(topics[topic], arrival, data)
    return folder


def storage_file(folder):
    return next(path for path in folder.iterdir() if path.suffix in (".mcap", ".db3", ".zstd"))


@pytest.mark.parametrize("storage", ["ours", "MCAP", "SQLITE3"])
def test_a_bag_is_read_as_a_folder_a_file_or_a_flights_output(tmp_path, storage):
    folder = write_bag(tmp_path / "recording", storage)
    for path in (tmp_path, folder, storage_file(folder), folder / "metadata.yaml"):
        flight = read_flight(path)
        np.testing.assert_allclose(flight.segments[0].states, FLIGHT.states, atol=1e-12)
        np.testing.assert_array_equal(flight.segments[0].commands, FLIGHT.commands)
        assert (flight.command_kind, flight.notes) == ("force", [])


@pytest.mark.parametrize("storage", ["ours", "MCAP", "SQLITE3"])
def test_a_bag_cut_off_by_a_crash_is_read_up_to_the_cut(tmp_path, storage):
    file = storage_file(write_bag(tmp_path / "bag", storage))
    (tmp_path / "bag/metadata.yaml").unlink()
    content = file.read_bytes()
    for share in (0.5, 0.63, 0.8):
        file.write_bytes(content[: int(share * len(content))])
        log = read_log(tmp_path / "bag")
        heights = log.column("state.pose.pose.position.z")
        assert len(heights) > (share - 0.2) * 200
        np.testing.assert_array_equal(heights, FLIGHT.position[: len(heights), 2])
        assert "cut off" in log.notes[0]


@pytest.mark.parametrize("storage", ["ours", "MCAP", "SQLITE3"])
def test_any_damage_gives_a_log_or_one_line_of_error(tmp_path, storage):
    file = storage_file(write_bag(tmp_path / "bag", storage))
    content, random = np.frombuffer(file.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(15):
        damaged = content[: random.integers(10, 30_000)].copy()
        damaged[random.integers(0, len(damaged), 3)] = random.integers(0, 256, 3)
        file.write_bytes(damaged.tobytes())
        try:
            assert (np.diff(read_log(file).time) > 0).all()
        except HmpcError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_compressed_bag_is_read(tmp_path, storage, compression):
    folder = write_bag(tmp_path / "bag", storage, compression)
    for path in (folder, storage_file(folder)):
        flight = read_flight(path)
        np.testing.assert_allclose(flight.segments[0].states, FLIGHT.states, atol=1e-12)
        assert flight.notes == []


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_cut_compressed_bag_is_read_up_to_the_cut(tmp_path, storage):
    file = storage_file(write_bag(tmp_path / "bag", storage))
    packed = zstandard.compress(file.read_bytes())
    file.rename(f"{file}.zstd").write_bytes(packed[:-200])
    log = read_log(tmp_path / "bag")
    heights = log.column("state.pose.pose.position.z")
    assert len(heights) > 50 and "cut off" in log.notes[0]
    np.testing.assert_array_equal(heights, FLIGHT.position[: len(heights), 2])


def test_the_part_that_a_crash_left_uncompressed_follows_the_others(tmp_path):
    first, last = (storage_file(record(tmp_path / str(at), MESSAGES[at : at + 200])).read_bytes() for at in (0, 200))
    (tmp_path / "bag_0.mcap.zstd").write_bytes(zstandard.compress(first))
    (tmp_path / "bag_1.mcap.zstd").write_bytes(zstandard.compress(last)[:99])
    (tmp_path / "bag_1.mcap").write_bytes(last)
    np.testing.assert_array_equal(read_flight(tmp_path).segments[0].commands, FLIGHT.commands)


def test_messages_that_unpack_to_something_huge_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "ANY_RATIO_BYTES", 0)
    with pytest.raises(HmpcError, match="unpacks to over"):
        read_log(record(tmp_path, [("/state", JOINTS, 0, zstandard.compress(bytes(5_000_000)))]))


def test_the_first_command_of_a_stamp_is_kept(tmp_path):
    again = ("/command", JOINTS, ns(100.5), joints(100.49, ["rotor1", "rotor2", "rotor3", "rotor4"], effort=[9] * 4))
    flight = read_flight(record(tmp_path, [*MESSAGES[:102], again, *MESSAGES[102:]]))
    np.testing.assert_array_equal(flight.segments[0].commands, FLIGHT.commands)


def test_states_and_commands_stay_paired_when_the_simulator_restarts(tmp_path):
    first, second = read_flight(record(tmp_path, MESSAGES + MESSAGES[20:])).segments
    np.testing.assert_array_equal(first.commands, FLIGHT.commands)
    np.testing.assert_array_equal(second.commands, FLIGHT.commands[10:])
    np.testing.assert_array_equal(second.states[:, :3], FLIGHT.position[10:])


def test_one_namespace_is_found_and_two_need_a_choice(tmp_path):
    red, blue = list(flight_messages(FLIGHT, "/fleet/red/")), list(flight_messages(Manoeuvre(50), "/blue/"))
    assert read_flight(record(tmp_path / "one", red)).duration == pytest.approx(2)
    both = record(tmp_path / "two", red + blue)
    with pytest.raises(HmpcError, match="--namespace fleet/red"):
        read_flight(both)
    assert read_flight(both, load_options(namespace="/blue")).duration == pytest.approx(0.5)


def test_joints_are_columns_by_name_in_whatever_order_they_come(tmp_path):
    messages = []
    for step in range(20):
        order = slice(None, None, -1 if step % 2 else 1)
        state = joints(1 + step / 100, ["x", "theta1"][order], [step, 0.5][order], [1, 2][order])
        command = joints(1 + step / 100, ["force"], effort=[-step])
        messages += [("/state", JOINTS, step, state), ("/command", JOINTS, step, command)]
    (segment,) = read_log(record(tmp_path, messages)).segments(["X", "theta1", "theta1.velocity", "force"])
    assert segment.values.tolist() == [[step, 0.5, 2, -step] for step in range(20)]


def test_commands_that_are_not_four_rotors_are_not_taken_for_them(tmp_path):
    planar = record(tmp_path / "planar", flight_messages(FLIGHT, names=("rotor1", "rotor2")))
    with pytest.raises(HmpcError, match="2 columns for commands, not 4"):
        read_flight(planar)
    assert read_flight(planar, rotors=(2, 4)).segments[0].commands.shape == (200, 2)
    rates = flight_messages(FLIGHT, names=("thrust", "roll_rate", "pitch_rate", "yaw_rate"))
    with pytest.raises(HmpcError, match="thrust and body rates"):
        read_flight(record(tmp_path / "rates", rates))


def test_the_stray_bytes_that_rclpy_leaves_after_a_command_are_ignored(tmp_path):
    flight = Manoeuvre(50)
    padded = [(*head, data + b"\x80\x0b5\xa1\0\0\0\0" * (head[1] == JOINTS)) for *head, data in flight_messages(flight)]
    assert read_log(record(tmp_path / "bag", padded)).column("rotor1") == pytest.approx(flight.commands[:, 0])


def test_a_recording_keeps_what_was_obeyed_and_is_split_at_a_reset(tmp_path):
    def said(topic, kind, arrival, *fields):
        name = f"std_msgs/msg/{kind}"
        return topic, name, ns(arrival), bytes(TYPES.serialize_cdr(TYPES.types[name](*fields), name))

    messages = [
        *flight_messages(Manoeuvre(400)),
        *(
            said("/engaged", "Bool", 100 + at, is_on)
            for at, is_on in ((0, False), (0.495, True), (1.495, False), (1.995, True))
        ),
        said("/estimator_reset", "Header", 103.05, TYPES.types["builtin_interfaces/msg/Time"](103, 0), "map"),
    ]
    by_another_clock = sorted((arrival + ns(1.7e9), topic, kind, data) for topic, kind, arrival, data in messages)
    flight = read_flight(
        record(tmp_path / "bag", [(topic, kind, at, data) for at, topic, kind, data in by_another_clock])
    )
    assert [part.time[[0, -1]].round(2).tolist() for part in flight.segments] == [[0.5, 1.49], [2, 2.99], [3, 3.99]]
