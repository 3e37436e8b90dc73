"""A target node that restarts writes recording-2, states-2.log and so on."""

import numpy as np
import pytest
from log_samples import Manoeuvre, flight_messages, record

from hmpc_ros import Model, make_settings, save_model
from hmpc_ros.cli.demo import _compare
from hmpc_ros.learning.fitting.start import start_of
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.logs.flights.source import Source
from hmpc_ros.logs.options import LogOptions
from hmpc_ros.logs.reader import read_log
from hmpc_ros.logs.recording.state_log import StateLogWriter
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

FLIGHT = Manoeuvre(300)
MESSAGES = list(flight_messages(FLIGHT))


def write_states(path, height):
    with StateLogWriter(path) as log:
        log.target([0, 0, 0])
        for step in range(26):
            log.state(0.04 * step, [0, 0, height, 1, 0, 0, 0])


@pytest.fixture
def folder(tmp_path):
    record(tmp_path / "recording", MESSAGES[:200])
    record(tmp_path / "recording-2", MESSAGES[100:400])  # in lock-step, what was latched comes again
    (tmp_path / "recording-3").mkdir()
    (tmp_path / "recording-3/recording_0.mcap").touch()
    record(tmp_path / "recording-10", MESSAGES[440:])
    return tmp_path


def test_every_recording_is_read_once_and_in_order(folder):
    kept = np.r_[:200, 220:300]
    segments = read_flight(folder).segments
    np.testing.assert_allclose(np.vstack([segment.states for segment in segments]), FLIGHT.states[kept], atol=1e-12)
    source = Source(folder, LogOptions())
    source.poll()
    assert source.track.time[-1] == pytest.approx(FLIGHT.time[-1])


def test_one_recording_can_still_be_read_alone(folder):
    log = read_log(folder / "recording")
    assert len(log.time) == 100 and f"name {folder}" in log.notes[0]
    save_model(Model(Quadrotor()), folder / "model.json")
    assert start_of(read_flight(folder / "recording-2"), None).source == "recording"


def test_a_state_log_is_followed_across_a_restart(tmp_path):
    write_states(tmp_path / "states.log", 1)
    source = Source(tmp_path / "states.log", LogOptions())
    assert source.poll()
    write_states(tmp_path / "states-2.log", 2)
    assert source.poll() and not source.poll()
    np.testing.assert_array_equal(source.track.position[:, 2], [1] * 26 + [np.nan] + [2] * 26)


def test_the_demo_compares_the_whole_flight(tmp_path, capsys):
    write_states(tmp_path / "states.log", 1)
    write_states(tmp_path / "states-2.log", 2)
    _compare(make_settings(system="planar", out=tmp_path))
    rows = capsys.readouterr().out.strip().splitlines()
    assert rows[-3].endswith("100.0 cm") and rows[-1].endswith("200.0 cm") and "nan" not in rows[-2]
