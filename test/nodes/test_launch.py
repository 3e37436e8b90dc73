"""The commands that a ROS user types. They need a ROS 2 installation, and the package built with colcon."""

import os
import shutil
import signal
import socket
import subprocess

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from ros_rig import PATIENCE, position_of

pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 launch and ros2 topic have no wheels")
LAUNCH = ["ros2", "launch", "hmpc_ros"]


def test_ros2_topic_pub_moves_the_launched_vehicle(rig):
    states = rig.listen(Odometry, "state", 1)
    arguments = ["rviz:=false", "lockstep:=true", "mass:=1", f"namespace:={rig.namespace}"]
    launch = rig.spawn("launch", [*LAUNCH, "quad_hmpc.launch.py", *arguments])
    rig.wait_for(lambda: states)
    goal = ["geometry_msgs/msg/PoseStamped", "{pose: {position: {x: 2, y: 1, z: 3}}}"]
    subprocess.run(["ros2", "topic", "pub", "--once", f"{rig.namespace}/target", *goal], check=True, timeout=PATIENCE)
    rig.wait_for(lambda: np.linalg.norm(position_of(states[-1]) - [2, 1, 3]) < 0.01)
    os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(PATIENCE) == 0
    assert "Traceback" not in rig.output
    assert rig.output.count("process has finished cleanly") == 4


@pytest.mark.parametrize("name", ["planar", "pendulum"])
def test_the_other_launch_files_fly_and_end_after_their_duration(rig, name):
    arguments = ["rviz:=false", "lockstep:=true", "duration:=1", f"namespace:={rig.namespace}"]
    assert rig.spawn("launch", [*LAUNCH, f"{name}_hmpc.launch.py", *arguments]).wait(PATIENCE) == 0
    assert "Flying" in rig.output


def test_the_autopilots_launch_file_waits_for_one_and_ends_quietly(rig):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"mavlink.url:=udpout:127.0.0.1:{silent.getsockname()[1]}"
        arguments = ["rviz:=false", url, f"namespace:={rig.namespace}"]
        launch = rig.spawn("launch", [*LAUNCH, "autopilot_hmpc.launch.py", *arguments])
        assert not rig.call("takeoff").success
        os.killpg(launch.pid, signal.SIGINT)
        assert launch.wait(PATIENCE) == 0
    assert "Traceback" not in rig.output


def test_a_misspelt_argument_gets_one_line_before_any_node_starts(rig):
    assert rig.spawn("launch", [*LAUNCH, "quad_hmpc.launch.py", "mismach:=large"]).wait(PATIENCE) != 0
    assert rig.output.count('Did you mean "mismatch"?') == 1
    assert "Traceback" not in rig.output
    assert "process started" not in rig.output
