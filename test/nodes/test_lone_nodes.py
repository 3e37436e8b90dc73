"""Nodes that a user starts one by one, with ROS's own arguments."""

import signal

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters
from ros_rig import PATIENCE
from rosgraph_msgs.msg import Clock


def test_a_node_takes_a_shared_file_a_mixed_list_simulated_time_and_no_home(rig, tmp_path):
    (tmp_path / "a.yaml").write_text("/**:\n  ros__parameters: {robot_name: a, use_sim_time: true, seed: 030}\n")
    reports = rig.listen(DiagnosticArray, "/diagnostics")
    words = ["--params-file", "a.yaml", "-p", "goal:=[1,2,2.5]", "-r", f"/clock:={rig.namespace}/clock"]
    learner = rig.start_alone("learner", *words, HOME=str(tmp_path / "a.yaml/home"), ROS_HOME="", ROS_LOG_DIR="")
    request = GetParameters.Request(names=["goal", "seed", "use_sim_time"])
    goal, seed, simulated = rig.call("learner/get_parameters", request, GetParameters).values
    assert (list(goal.double_array_value), seed.integer_value, simulated.bool_value) == ([1, 2, 2.5], 30, True)
    clock = Clock()
    clock.clock.sec = 1234
    rig.wait_for(
        lambda: any(report.header.stamp.sec == 1234 for report in reports),
        lambda: (rig.publisher(Clock, "clock").publish(clock), rig.spin(0.05)),
    )
    learner.send_signal(signal.SIGINT)
    assert learner.wait(PATIENCE) == 0
    assert rig.output.count("robot_name") == 1


@pytest.mark.parametrize(("words", "complaint"), [("--bogus", "-p name:=value"), ("-r state=odom", "-r state:=odom")])
def test_what_ros_cannot_parse_gets_one_line(rig, words, complaint):
    assert rig.start_alone("plant", *words.split()).wait(PATIENCE) == 2
    assert rig.output.count("\n") == 1 and complaint in rig.output


def test_a_learner_goes_on_after_a_crash_but_leaves_a_finished_flight_alone(rig, tmp_path):
    model = tmp_path / "flight/model.json"
    rig.start_alone("learner", "-p", "out:=flight")
    rig.wait_for(model.exists)
    rig.kill("learner")
    first = model.stat().st_mtime_ns
    learner = rig.start_alone("learner", "-p", "out:=flight")
    rig.wait_for(lambda: learner.poll() is not None or model.stat().st_mtime_ns != first)
    learner.send_signal(signal.SIGINT)
    assert learner.wait(PATIENCE) == 0
    last = model.stat().st_mtime_ns
    assert rig.start_alone("learner", "-p", "out:=flight").wait(PATIENCE) == 2
    assert "flight: holds an earlier flight" in rig.output
    assert (list(model.parent.iterdir()), model.stat().st_mtime_ns) == ([model], last)
