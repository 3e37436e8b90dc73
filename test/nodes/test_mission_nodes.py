"""The mission across real processes, and across their restarts."""

import os
import re
import signal
from functools import partial

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from ros_rig import LATCHED, PATIENCE, Vehicle, child, nanoseconds, odometry, pose, position_of
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Header
from trajectory_msgs.msg import MultiDOFJointTrajectory

from hmpc_ros import Model, fly, make_settings, save_model
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.views.flight_picture import read_track

PATIENT = "safety.stale_after:=1000"  # the test's vehicle may pause for any time
HOVER = np.array([0, 0, 1, 1, *[0] * 9], float)


def reports(rig, node="controller", **expected):
    return lambda: all(rig.reports[node].get(key) == value for key, value in expected.items())


def kill(rig, graph, *names):
    """At once. Returns when the graph has started them again."""
    restarts, pids = rig.output.count("Starting it again"), [child(graph, name) for name in names]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    rig.wait_for(lambda: rig.output.count("Starting it again") == restarts + len(names))
    rig.reports.clear()


def test_a_graph_keeps_its_arming_goal_time_and_stop_through_kills_and_a_renamed_model(rig, tmp_path):
    save_model(Model(Quadrotor()), tmp_path / "model.json")
    arguments = "plant:=external", "reference:=goal", "safety.wait_for_arm:=true", "model:=model.json", "residual:=bias"
    graph, vehicle = rig.fly(PATIENT, *arguments), Vehicle(rig)
    rig.call("arm")
    rig.publish("target", pose(-1, 0, 1.5))
    vehicle.fly_until(lambda: vehicle.position[0] < -0.9 and float(rig.reports["target"].get("flight_time_s", 0)) > 1)
    (tmp_path / "model.json").rename(tmp_path / "gone.json")

    kill(rig, graph, "controller", "learner", "target")
    vehicle.fly(0.3)
    rig.wait_for(lambda: re.search("Resumed the last controller's mission: .*, with your last goal", rig.output))
    rig.wait_for(lambda: rig.reports["learner"] and rig.reports["target"])
    assert float(rig.reports["target"]["flight_time_s"]) > 0.5
    vehicle.fly_to([-1, 0, 1.5])

    assert rig.call("stop").success
    kill(rig, graph, "controller")
    assert not vehicle.fly(0.3).any()

    os.killpg(graph.pid, signal.SIGKILL)
    graph.wait()
    (tmp_path / "gone.json").rename(tmp_path / "model.json")
    graph = rig.fly(PATIENT, *arguments)
    assert not vehicle.fly(0.3).any(), "a new graph takes up the mission of one that was killed whole"
    graph.send_signal(signal.SIGINT)
    assert graph.wait(PATIENCE) == 0
    assert not rig.runtime_files


@pytest.mark.slow
def test_a_pattern_keeps_its_phase_when_the_controller_and_the_target_restart_and_a_landing_goes_on(rig):
    announced = rig.listen(MultiDOFJointTrajectory, "reference", LATCHED)
    relayed = rig.listen(MultiDOFJointTrajectory, "trajectory")
    start_controller = partial(rig.start_alone, "controller", "-p", PATIENT)
    start_controller()
    vehicle = Vehicle(rig)
    vehicle.fly(0.5)
    rig.wait_for(lambda: announced)
    assert vehicle.position == pytest.approx([0, 0, 1], abs=1e-3), "alone, it does not set off for the default goal"
    assert announced[-1].joint_names == ["hmpc/first_hold"]

    rig.start_alone("target", "-p", "reference:=circle", "-p", "pattern.speed:=1")
    rig.wait_for(lambda: relayed)
    piece = announced[-1]
    assert piece.joint_names == ["hmpc/default"] and relayed[0] == piece
    marked = pose(5, 5, 5)
    marked.header.stamp.nanosec = 1
    rig.publish("target", marked)
    vehicle.fly_until(lambda: vehicle.position[0] > 0.3)
    assert announced[-1] == piece

    for name in ("controller", "target"):
        rig.kill(name)
    announced.clear()
    start_controller()
    vehicle.fly_until(lambda: announced)
    assert announced[-1] == piece

    assert rig.call("land").message == "landing"
    rig.kill("controller")
    start_controller()
    vehicle.fly_until(reports(rig, message="stopped: landed"))
    assert vehicle.position[2] == 0 and vehicle.plant.impact < 1
    rig.kill("controller")
    start_controller()
    assert not vehicle.fly(0.3).any()


def test_frozen_stamps_go_stale_and_stop_sends_zeros_with_states_or_without(rig):
    rig.configure(plant="external")
    rig.start("controller")
    vehicle = Vehicle(rig)

    def repeat():
        vehicle.send(vehicle.stamp, vehicle.plant.state)
        rig.spin(0.01)

    vehicle.fly(0.1)
    rig.wait_for(lambda: "stamps are frozen" in rig.reports["controller"].get("message", ""), repeat)
    assert rig.call("stop").success
    for meanwhile in (None, repeat):
        vehicle.commands.clear()
        rig.wait_for(lambda: len(vehicle.commands) > 20, meanwhile)
        assert not np.any([command.effort for command in vehicle.commands[10:]])


def test_zero_quaternions_and_frames_with_z_down_are_named_and_not_flown(rig):
    rig.configure(plant="external", residual="bias")
    rig.start("controller", "learner")
    commands, stamps = rig.listen(JointState, "command"), iter(range(10**9, 10**15, 10**7))

    def send(state, world="odom", body="base_footprint"):
        message = odometry(next(stamps), state)
        message.header.frame_id, message.child_frame_id = world, body
        rig.publisher(Odometry, "state").publish(message)
        rig.spin(0.01)

    def is_named(words):
        return words in rig.reports["controller"].get("message", "") and words in rig.output

    rig.wait_for(lambda: is_named("zero quaternion"), partial(send, HOVER * (np.arange(13) != 3)))
    rig.wait_for(lambda: is_named("'odom_ned' has z down") and rig.reports["learner"], partial(send, HOVER, "odom_ned"))
    assert not commands
    assert rig.reports["learner"]["learning"] == "False"
    rig.wait_for(reports(rig, message="flying", state_fault=""), partial(send, HOVER))


def test_engaged_is_heard_from_any_publisher_and_a_reset_moves_the_goal_along(rig):
    latched = rig.node.create_publisher(Bool, "engaged", LATCHED)
    latched.publish(Bool(data=False))  # before the nodes start, as it would be after a respawn
    rig.configure(plant="external", residual="bias", **{"safety.stale_after": 1000})
    rig.start("controller", "learner")
    vehicle = Vehicle(rig)
    rig.wait_for(reports(rig, engaged="False", obeys="False"))
    vehicle.fly_until(lambda: "not obeying" in rig.reports["learner"].get("paused", ""))
    for qos, engaged in ((qos_profile_sensor_data, True), (10, False), (qos_profile_sensor_data, True)):
        send = partial(rig.node.create_publisher(Bool, "engaged", qos).publish, Bool(data=engaged))
        rig.wait_for(reports(rig, engaged=str(engaged)), lambda send=send: (send(), rig.spin(0.05)))
    vehicle.fly_until(reports(rig, "learner", paused="", learning="True"))

    before, reset = vehicle.position.copy(), Header()
    reset.stamp.sec, reset.stamp.nanosec = divmod(vehicle.stamp, 10**9)
    rig.publish("estimator_reset", reset)
    vehicle.plant.state[0] += 1
    vehicle.fly(1)
    assert vehicle.position - before == pytest.approx([1, 0, 0], abs=0.02)


def test_in_lock_step_it_waits_takes_off_flies_its_pattern_and_lands(rig, tmp_path):
    states = rig.listen(Odometry, "state", 1)
    graph = rig.fly(
        *("lockstep:=true", "safety.wait_for_arm:=true", "reference:=circle", "pattern.speed:=1", "residual:=bias"),
        *("sim.start:=[0,0,0]", "sim.sends_engaged:=true", "sim.events:=[{at: 4, ignored: 0.5}]", "out:=flight"),
        *("sim.estimator.resets:=[{at: 5, shift: [3, 0, 0]}]", "sim.estimator.bunch:=2", "sim.state_loss:=0.02"),
    )
    rig.wait_for(reports(rig, message="waiting: waiting to be armed"))
    rig.wait_for(lambda: rig.node.count_subscribers(f"{rig.namespace}/engaged") >= 3)  # the recording's
    assert rig.call("takeoff").message == "taking off"
    rig.wait_for(lambda: states and nanoseconds(states[-1].header.stamp) > 11 * 10**9)  # it has rejoined by then
    x, y, z = position_of(states[-1])
    assert (np.hypot(x - 3, y - 2), z) == pytest.approx((2, 1), abs=0.15), "it circles where it physically did"
    refusal = rig.call("takeoff")
    assert not refusal.success and "not on the ground" in refusal.message
    assert rig.call("land").message == "landing"
    rig.wait_for(reports(rig, message="stopped: landed"))
    graph.send_signal(signal.SIGINT)
    assert graph.wait(PATIENCE) == 0
    assert "not repeatable" not in rig.output
    with AnyReader([tmp_path / "flight/recording"]) as bag:
        counts = {entry.topic.rpartition("/")[2]: entry.msgcount for entry in bag.connections}
    assert counts["engaged"] > 2 and counts["estimator_reset"] == 1


def test_lock_step_with_engaged_and_a_reset_is_the_flight_of_one_process(rig, tmp_path):
    settings = {"reference": "figure8", "duration": 3, "residual": "sparse", "sim.sends_engaged": "true"}
    settings |= {"sim.events": "[{at: 1, ignored: 0.5}]", "sim.estimator.resets": "[{at: 2, turn: 0.5}]"}
    flying = rig.fly("lockstep:=true", "out:=flight", *(f"{name}:={value}" for name, value in settings.items()))
    expected = fly(make_settings(settings))
    assert flying.wait(PATIENCE) == 0, rig.output
    track = read_track(tmp_path / "flight/states.log")
    steps = np.round(track.time[:-1] * 100).astype(int)
    assert track.position[:-1, 2] == pytest.approx(expected.positions[steps, 2], abs=1e-3)
