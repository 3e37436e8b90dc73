import os
import time

import matplotlib
import numpy as np
import pytest
from log_samples import POSE, Manoeuvre, flight_messages, ns, record, target, write_csv
from PIL import Image

from hmpc_ros.cli.main import main
from hmpc_ros.logs.flights.source import Source
from hmpc_ros.logs.options import LogOptions
from hmpc_ros.logs.recording.state_log import StateLogWriter

FLIGHT = Manoeuvre(40)


def view(*words):
    return main(["view", *map(str, words)])


@pytest.fixture
def recording(tmp_path):
    messages = list(flight_messages(FLIGHT))
    messages.insert(20, ("/target", POSE, ns(100.1), target(0, [1, 2, 3])))  # unstamped, as from `ros2 topic pub`
    return record(tmp_path / "flight/recording", messages).parent


def test_a_recording_gives_its_poses_and_its_target(recording):
    source = Source(recording, LogOptions())
    source.poll()
    np.testing.assert_allclose(source.track.position, FLIGHT.position)
    assert np.isnan(source.track.targets[5]).all()
    assert source.track.targets[15].tolist() == [1, 2, 3]


def test_a_flights_folder_gives_the_moving_target_of_its_state_log(recording):
    with StateLogWriter(recording / "states.log") as log:
        for step in range(3):
            log.target([step, 0, 1])
            log.state(0.04 * step, [step, 0, 1, 1, 0, 0, 0])
    source = Source(recording, LogOptions())
    source.poll()
    assert source.track.targets[:, 0].tolist() == [0, 1, 2]


def test_a_recording_is_saved_as_a_gif_but_not_over_a_file(recording, tmp_path, capsys):
    assert view(recording, "--save", tmp_path / "a.gif") == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 6
    assert view(recording, "--save", tmp_path / "a.gif") == 2
    assert "--overwrite" in capsys.readouterr().err


def test_any_other_log_is_drawn_as_its_columns_whatever_their_names(tmp_path):
    path = write_csv(tmp_path / "$^$.csv", {"t": FLIGHT.time, r"$\oops$": FLIGHT.time, "<script>": -FLIGHT.time})
    assert view(path, "--save", tmp_path / "a.png") == 0
    with Image.open(tmp_path / "a.png") as image:
        assert image.format == "PNG"
    assert view(path, "--terminal") == 2


def test_a_planar_table_is_drawn_in_the_terminal(tmp_path, capsys):
    columns = {"t": FLIGHT.time, "x": FLIGHT.time, "y": np.ones(40), "theta [deg]": np.full(40, 90)}
    assert view(write_csv(tmp_path / "planar.csv", columns), "--terminal") == 0
    assert "←" in capsys.readouterr().out


def test_a_growing_log_is_followed_until_it_ends(tmp_path, capsys, monkeypatch):
    log = StateLogWriter(tmp_path / "states.log")
    log.state(0, [0, 0, 0])
    steps = iter([lambda: log.target([3, 4]), lambda: log.title("Arrived"), lambda: log.state(1, [3, 3, 0]), log.close])
    monkeypatch.setattr(time, "sleep", lambda _: next(steps)())  # The log grows whenever the view waits.
    assert view(tmp_path / "states.log", "--terminal") == 0
    shown = capsys.readouterr().out
    assert shown.index("5.00 m from T") < shown.index("Arrived") < shown.index("1.00 m from T")


def test_a_log_whose_writer_died_long_ago_is_not_waited_for(tmp_path, capsys):
    (tmp_path / "states.log").write_text("state 0 0 0 0\nstate 1 2 0 0\nstate 2 5 0 0.1")
    os.utime(tmp_path / "states.log", (0, 0))
    assert view(tmp_path / "states.log", "--terminal") == 0
    assert "x 2.00 m" in capsys.readouterr().out


def test_without_a_display_the_error_offers_the_other_ways(recording, capsys):
    matplotlib.use("agg")
    assert view(recording) == 2
    assert "--save" in capsys.readouterr().err
