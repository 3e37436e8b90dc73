"""`hmpc fly` and `ros2 launch` start a crashed node again, and give up on the same terms."""

import os
import shutil
import signal
import sys

import numpy as np
import pytest
from ros_rig import LATCHED, PATIENCE, Vehicle, child
from std_msgs.msg import Int64MultiArray

from hmpc_ros.nodes.launching.restarts import RestartPolicy
from hmpc_ros.nodes.lockstep import PROGRESS_TOPIC, Barrier

STARTERS = [
    pytest.param([sys.executable, "-m", "hmpc_ros.cli", "fly"], id="fly"),
    pytest.param(
        ["ros2", "launch", "hmpc_ros", "quad_hmpc.launch.py"],
        id="launch",
        marks=pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 launch has no wheels"),
    ),
]


@pytest.mark.parametrize(
    ("exits", "flight_code"),
    [
        ([("target", 30, 0)], 0),
        ([("learner", 30, 2)], 2),
        ([("learner", 30, 0), ("target", 30, 1)], None),
        ([("plant", 1, 1), ("plant", 2, 1), ("plant", 3, 1)], 1),
        ([("plant", 1, 1), ("plant", 2, 1), ("plant", 60, 1), ("plant", 61, 1), ("learner", 61, 1)], None),
        ([("plant", time, -signal.SIGKILL) for time in range(9)], None),
    ],
)
def test_a_flight_ends_with_its_duration_with_bad_input_or_with_three_early_crashes(exits, flight_code):
    now, codes = 0, []
    policy = RestartPolicy(print, lambda: now)
    for node, now, code in exits:  # noqa: B007
        codes.append(policy.flight_exit_code(node, code))
    assert codes == [None] * (len(exits) - 1) + [flight_code]


@pytest.mark.parametrize("starter", STARTERS)
def test_a_killed_controller_is_started_again_and_flies_on(rig, starter):
    arguments = [f"namespace:={rig.namespace}", "rviz:=false", "plant:=external", "safety.stale_after:=1000"]
    flight, vehicle = rig.spawn("flight", [*starter, *arguments, "reference:=goal", "residual:=none"]), Vehicle(rig)
    vehicle.fly_until(lambda: vehicle.position[0] > 0.2)
    os.kill(first := child(flight, "controller"), signal.SIGKILL)
    rig.wait_for(lambda: "The controller node ended with code -9. Starting it again." in rig.output)
    vehicle.fly_to([2, 2, 2])
    assert child(flight, "controller") not in (None, first)


@pytest.mark.parametrize("starter", STARTERS)
def test_a_node_that_crashes_as_it_starts_ends_the_flight(rig, tmp_path, starter):
    # Python runs this first in every process.
    (tmp_path / "sitecustomize.py").write_text("import os, sys\nif 'learner' in sys.orig_argv:\n    os._exit(1)\n")
    path = f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"
    rig.spawn("flight", [*starter, f"namespace:={rig.namespace}", "rviz:=false"], PYTHONPATH=path).wait(PATIENCE)
    assert rig.output.count("The learner node ended with code 1. Starting it again.") == 2
    assert "the learner node keeps failing as it starts" in rig.output


def test_in_lock_step_an_old_answer_does_not_wait_for_a_learner_that_is_past_it(rig):
    barrier = Barrier(rig.node)
    barrier.hold(10, np.zeros(1))
    assert barrier.admitted(0, has_goal=True)
    barrier.note_answer(10, np.zeros(1))
    barrier.hold(500, np.zeros(1))
    assert not barrier.admitted(0, has_goal=True)
    rig.publisher(Int64MultiArray, PROGRESS_TOPIC, LATCHED).publish(Int64MultiArray(data=[490, 7]))
    rig.wait_for(lambda: barrier.admitted(0, has_goal=True))
