"""A mission's record on disk."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import HmpcError, Target, Trajectory, Waypoints
from hmpc_ros.control.goal import Programme, Source
from hmpc_ros.control.journal import Journal, read_entry
from hmpc_ros.control.manoeuvres import Hold, moved
from hmpc_ros.control.mission import MissionRecord, Mode
from hmpc_ros.control.patterns import PatternSettings
from hmpc_ros.sensing.frames import FrameShift

FIXTURE = Path(__file__).parents[1] / "fixtures/mission-1"
PROGRAMME = Programme("circle", (1.0, 2.0, 3.0), PatternSettings(speed=1.5))
FLYING = MissionRecord(Mode.FLYING, "", True, Source.USER, Target([1, 2, 3], 0.5), None, PROGRAMME)
STOPPED = FLYING._replace(mode=Mode.STOPPED, reason="landed", reference=None)
TIMES = np.arange(40) / 10
CURVE = Trajectory(Waypoints(TIMES, np.c_[np.sin(TIMES), TIMES, TIMES], np.c_[np.cos(TIMES), np.ones((40, 2))]), 7.0)


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "a.b.json", {"system": "quadrotor"})


@pytest.mark.parametrize(
    "reference",
    [FLYING.reference, Hold([2e4, 0, 1], -1.0), CURVE, moved(CURVE, FrameShift(0.7, np.ones(3)))],
    ids=["target", "far hold", "trajectory", "after a reset"],
)
def test_a_goal_comes_back_as_the_same_path(journal, reference):
    journal.note(FLYING._replace(reference=reference), 12.5)
    journal.close()
    record, flight, stamp, _ = read_entry(journal.path)
    assert record._replace(reference=None) == FLYING._replace(reference=None)
    assert (flight, stamp) == ({"system": "quadrotor"}, 12.5)
    assert record.reference.at(6 + 1.5 * TIMES) == pytest.approx(reference.at(6 + 1.5 * TIMES), abs=1e-9)


def test_a_pattern_keeps_its_place_and_phase(journal):
    record = FLYING._replace(source=Source.PROGRAMME, reference=None, pattern=((1.0, 0.0, 2.0), 0.3, 1.7e9 + 0.01))
    journal.store(record, None)
    assert read_entry(journal.path).record == record


def test_a_stop_is_stored_while_a_trajectory_waits_for_the_disk_and_is_not_undone_by_it(journal):
    began, released = threading.Event(), threading.Event()

    class Slow:
        points, start = CURVE.points, 0.0

        @property
        def waypoints(self):
            began.set()
            assert released.wait(30)
            return CURVE.waypoints

    journal.store(FLYING._replace(reference=Slow()), 1.0)
    assert began.wait(30)
    journal.store(STOPPED, 2.0)
    assert read_entry(journal.path).record == STOPPED
    released.set()
    journal.close()
    assert read_entry(journal.path).record == STOPPED


def test_only_the_latest_trajectory_is_kept(tmp_path, journal):
    for start in range(20):
        journal.note(FLYING._replace(reference=Trajectory(CURVE.waypoints, start)), 1.0)
    journal.close()
    assert read_entry(journal.path).record.reference.start == 19
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".npy"]


def test_a_stop_that_cannot_be_stored_does_not_leave_a_record_that_flies(journal):
    journal.store(FLYING, 1.0)
    journal.path.with_suffix(".2.tmp").mkdir()  # where the next draft would go
    journal.store(STOPPED, 2.0)
    assert "cannot be written" in journal.error
    with pytest.raises(HmpcError, match="is damaged"):
        read_entry(journal.path)
    journal.store(STOPPED, 3.0)
    assert not journal.error and read_entry(journal.path).record == STOPPED


def test_version_1_is_still_read():
    record, flight, stamp, _ = read_entry(FIXTURE / "flying.json")
    assert record._replace(reference=None) == FLYING._replace(reference=None)
    assert (flight["system"], stamp) == ("quadrotor", 12.5)
    assert record.reference.at(TIMES + 7) == pytest.approx(CURVE.at(TIMES + 7))
    assert read_entry(FIXTURE / "stopped.json").record == STOPPED._replace(pattern=((1.0, 0.0, 2.0), 0.3, 4.0))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": "other"}, "not the record of a mission"),
        ({"format_version": 2}, "has format version 2, and this release reads 1"),
        ({"mode": "hovering"}, "mode cannot be"),
        ({"point": {"position": [0, 0, float("nan")], "heading": 0}}, "point.position"),
        ({"trajectory": {"file": "stopped.json", "start": 0}}, "missing or damaged"),
        ({"trajectory": {"file": "objects.npy", "start": 0}}, "missing or damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_reason(tmp_path, change, complaint):
    path = shutil.copytree(FIXTURE, tmp_path / "copy") / "flying.json"
    np.save(path.with_name("objects.npy"), np.array([{}]))
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(HmpcError, match=complaint):
        read_entry(path)
