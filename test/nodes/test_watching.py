"""What somebody who watches the real processes sees."""

import os

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from ros_rig import nanoseconds, pose, position_of
from rosgraph_msgs.msg import Clock
from visualization_msgs.msg import MarkerArray

from hmpc_ros import HmpcError, make_settings
from hmpc_ros.nodes.launching.graph import prepare_graph


@pytest.fixture
def installed_rviz(tmp_path, monkeypatch):
    """Only so that the graph is described as for a desktop. It is never started."""
    (tmp_path / "rviz2").touch(mode=0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", ":0")


def shown(markers, namespace):
    return [marker for marker in markers[-1].markers if marker.ns == namespace and marker.action == marker.ADD]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, True),
        ({"rviz": False}, False),
        ({"rviz": False, "ghost": True}, True),
        ({"ghost": False}, False),
        ({"plant": "external"}, False),
        ({"residual": "none"}, False),
    ],
)
def test_the_ghost_flies_by_default_only_where_rviz_shows_a_simulation_that_learns(installed_rviz, values, expected):
    assert ("ghost" in [process.name for process in prepare_graph(make_settings(values))]) == expected


def test_a_real_vehicle_cannot_have_a_ghost():
    with pytest.raises(HmpcError, match="needs plant:=sim"):
        prepare_graph(make_settings(plant="external", ghost=True))


@pytest.mark.slow
def test_the_vehicle_is_drawn_before_it_moves_and_then_beside_its_ghost(rig, installed_rviz):
    rig.configure(rviz=True, lockstep=True, residual="sparse")
    states, markers = rig.listen(Odometry, "state", 1), rig.listen(MarkerArray, "markers", 1)
    ghosts = rig.listen(Odometry, "ghost_state", 1)
    rig.start("controller", "learner", "plant", "ghost")
    rig.wait_for(lambda: "Waiting for" in rig.output and rig.node.count_publishers(f"{rig.namespace}/state"))
    rig.start("target")
    rig.wait_for(lambda: markers)
    assert not states
    assert shown(markers, "status")[0].text.startswith("WAITING")
    assert shown(markers, "vehicle")[0].points[0].z == 1

    rig.wait_for(lambda: states and np.linalg.norm(position_of(states[-1]) - [2, 2, 2]) < 0.01)
    assert "Starting without rviz2" in rig.output
    rig.publish("target", pose(2, 1, 3))
    rig.wait_for(lambda: shown(markers, "target") and shown(markers, "target")[0].pose.position.z == 3)
    # A quarter more mass leaves plain MPC 6.9 cm low.
    rig.wait_for(lambda: ghosts and position_of(ghosts[-1]) == pytest.approx([2, 1, 2.931], abs=1e-3))
    rig.wait_for(lambda: any("plain MPC (ghost): error 6.9 cm" in row.text for row in shown(markers, "legend")))
    rig.wait_for(lambda: float(rig.reports["ghost"]["rms_error_m"]) == pytest.approx(0.069, abs=1e-3))
    assert float(rig.reports["ghost"]["vehicle_rms_error_m"]) < 0.02
    rig.call("stop")
    rig.wait_for(lambda: shown(markers, "status")[0].text.startswith("STOPPED") and position_of(ghosts[-1])[2] == 0)
    rig.kill("controller")
    rig.wait_for(lambda: shown(markers, "status")[0].text.startswith("NO CONTROLLER"))


def test_with_use_sim_time_the_plant_runs_and_is_the_clock(rig):
    states, clock = rig.listen(Odometry, "state", 1), rig.listen(Clock, "clock", 100)
    rig.configure(use_sim_time=True, residual="bias")
    rig.start("controller", "learner", "target", "plant", more_arguments=["-r", f"/clock:={rig.namespace}/clock"])
    rig.wait_for(lambda: states and np.linalg.norm(position_of(states[-1]) - [2, 2, 2]) < 0.1)
    rig.wait_for(lambda: clock and nanoseconds(clock[-1].clock) >= nanoseconds(states[0].header.stamp))
