"""Which mission a controller takes up as it starts. These need no ROS."""

import json
from functools import cache, partial

import pytest

from hmpc_ros import HmpcError, Target, make_settings
from hmpc_ros.control.mission import Mission, Mode, Situation
from hmpc_ros.nodes.launching import runtime
from hmpc_ros.nodes.recovery import EXPIRY, Recovery
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

DEAD = "real-1-0x-a"  # a graph whose process has gone
settings_of, system = cache(make_settings), cache(Quadrotor)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a controller's mission, in a graph or alone. Returns it, its recovery, and what that said."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))

    def start(graph="", topic="/command", **values):
        monkeypatch.setenv(runtime.OWNER_VARIABLE, graph)
        settings, said = settings_of(**values), []
        mission = Mission(system(), settings.safety)
        return mission, Recovery(mission, settings, topic, said.append), said

    return start


def leave(start, order=None, graph=DEAD, age=0.0):
    """The record of a controller that flew to a user's goal, and was killed `age` seconds ago."""
    mission, recovery, _ = start(graph)
    recovery.note_state(100.0)
    mission.begin(Situation(100.0, position=(0, 0, 2)))
    mission.follow(Target([1, 2, 3]))
    if order:
        getattr(mission, order)("asked")
    recovery.close()
    (path,) = runtime.runtime_folder().glob(f"{graph}.*")
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"written": content["written"] - age}))
    return path


@pytest.mark.parametrize(
    ("order", "age", "mode"),
    [
        (None, EXPIRY - 10, Mode.FLYING),
        (None, EXPIRY + 1, Mode.WAITING),
        ("stop", 1e6, Mode.STOPPED),
        ("land", 1e6, Mode.LANDING),
    ],
)
def test_a_flight_expires_and_its_end_does_not(start, order, age, mode):
    orphan = leave(start, order, age=age)
    mission, recovery, said = start()
    recovery.note_state(100.0 + age)
    recovery.keep()
    assert mission.mode is mode
    assert said[0].startswith("Starting afresh" if mode is Mode.WAITING else "Resumed")
    assert not orphan.exists()


def test_a_respawn_resumes_however_late_and_whatever_the_clock_says(start):
    leave(start, age=1e6)
    mission, recovery, _ = start(DEAD)
    recovery.note_state(1.0)
    assert mission.reference.points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    "values", [{"goal": (0, 0, 1)}, {"output": "rates"}, {"reference": "circle"}, {"pattern.size": 1}]
)
def test_other_settings_are_another_flight(start, values):
    leave(start, "stop")
    mission, _, said = start(**values)
    assert mission.mode is Mode.WAITING
    assert f"it had another {next(iter(values)).partition('.')[0]}" in said[0]


def test_a_clock_that_went_back_is_another_flight_in_which_early_orders_stand(start):
    leave(start, "stop")
    mission, recovery, said = start()
    with pytest.raises(HmpcError, match="is stopped"):
        recovery.order(partial(mission.follow, goal := Target([0, 0, 5])))
    recovery.note_state(1.0)
    assert (mission.mode, mission.reference) == (Mode.WAITING, goal)
    assert "clock has gone back" in said[-1]


def test_flights_do_not_disturb_each_other(start, monkeypatch):
    living, orphan = leave(start, "stop", graph=runtime.new_owner()), leave(start, "stop")
    simulation = runtime.new_owner(is_simulated=True)
    others = [start(simulation), start(topic="/other/command")]
    monkeypatch.setenv("ROS_DOMAIN_ID", "5")
    for mission, recovery, said in [*others, start()]:
        recovery.close()
        assert (mission.mode, said) == (Mode.WAITING, [])
    runtime.discard(simulation)
    assert living.exists() and orphan.exists()


def test_the_mission_of_a_living_graph_or_a_dead_simulation_is_not_taken(start):
    leave(start, "stop", graph=runtime.new_owner())
    simulated = leave(start, "stop", graph="sim-1-0x-a")
    assert start()[0].mode is Mode.WAITING
    runtime.discard(runtime.new_owner())
    assert not simulated.exists()


@pytest.mark.parametrize("graph", ["", DEAD])
def test_after_a_damaged_file_nothing_is_commanded_until_arm(start, graph):
    path = leave(start, "stop")
    path.write_bytes(path.read_bytes()[:-9])
    mission, _, said = start(graph)
    mission.begin(Situation(101.0, position=(0, 0, 2)))
    assert mission.awaits_state
    assert "is damaged" in said[0] and "until arm" in said[0]


def test_a_folder_that_others_can_write_is_not_trusted_and_the_flight_goes_on(start):
    leave(start, "stop").parent.chmod(0o777)
    mission, recovery, _ = start()
    recovery.close()
    assert (mission.mode, mission.armed) == (Mode.WAITING, True)
    assert "is not a folder of yours alone" in recovery.trouble
