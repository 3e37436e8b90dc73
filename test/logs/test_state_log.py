import numpy as np
import pytest
from log_samples import Manoeuvre

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.track import caption_at
from hmpc_ros.logs.recording.state_log import StateLogReader, StateLogWriter

FLIGHT = Manoeuvre(30)


@pytest.fixture
def path(tmp_path):
    with StateLogWriter(tmp_path / "states.log") as log:
        log.title("Café\nflight")
        for row, (time, state) in enumerate(zip(FLIGHT.time, FLIGHT.states, strict=True)):
            if row == 10:
                log.target([1, 2, 3])
                log.title("Second")
            log.state(time, state)
    return tmp_path / "states.log"


def read(path):
    reader = StateLogReader(path)
    reader.poll()
    return reader


def test_states_targets_and_titles_come_back_at_their_times(path):
    track = read(path).track()
    np.testing.assert_allclose(np.hstack([track.position, track.orientation]), FLIGHT.states[:, :7], atol=1e-8)
    assert np.isnan(track.targets[9]).all()
    assert track.targets[10].tolist() == [1, 2, 3]
    assert [caption_at(track.titles, time) for time in (0, 0.1)] == ["Café flight", "Second"]


@pytest.mark.parametrize("seed", range(5))
def test_a_log_that_arrives_in_any_pieces_never_shows_half_a_line(path, seed):
    content, whole = path.read_bytes(), read(path).track()
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(content), 60))
    growing = path.with_name("growing.log")
    reader = StateLogReader(growing)
    assert not reader.poll()
    for start, end in zip([0, *cuts], [*cuts, len(content)], strict=True):
        with growing.open("ab") as file:
            file.write(content[start:end])
        reader.poll()
        if track := reader.track():
            np.testing.assert_array_equal(track.orientation, whole.orientation[: len(track.time)])
    assert (len(track.time), reader.finished, reader.notes) == (30, True, [])


def test_a_log_that_is_rewritten_is_read_afresh(path):
    reader = read(path)
    with StateLogWriter(path, overwrite=True) as log:
        for step in range(400):
            log.state(step, [4, 5, 0.3])
    reader.poll()
    assert reader.track().position.tolist() == [[4, 0, 5]] * 400
    np.testing.assert_allclose(reader.track().body_axes(0)[2], [-np.sin(0.3), 0, np.cos(0.3)])


def test_bad_lines_are_counted_and_a_new_episode_breaks_the_trail(tmp_path):
    (tmp_path / "log").write_text("state 0 0 0 0\nstate 1 1 0 0\nstate 2 nan 0 0\nfly away\nSTATE 0 7 0 0\n")
    reader = read(tmp_path / "log")
    np.testing.assert_array_equal(reader.track().position[:, 0], [0, 1, np.nan, 7])
    assert (np.diff(reader.track().time) > 0).all()
    assert reader.notes == ["Skipped 2 lines that cannot be read, the first being line 3."]


def test_the_writer_refuses_to_overwrite_or_to_write_what_cannot_be_read(path):
    with pytest.raises(HmpcError, match="exists"):
        StateLogWriter(path)
    with StateLogWriter(path, overwrite=True) as log, pytest.raises(HmpcError, match="not 4"):
        log.state(0, [1, 2, 3, 4])
