"""Flights of the real processes."""

import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from ros_rig import LATCHED, PATIENCE, Vehicle, nanoseconds, pose, position_of, shares_memory
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import UInt32
from visualization_msgs.msg import MarkerArray

from hmpc_ros import fly, load_model, make_settings
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.views.flight_picture import read_track

LOCKSTEP = "lockstep:=true"


def arrives(rig, states, place):
    rig.wait_for(lambda: states and np.linalg.norm(position_of(states[-1]) - place) < 0.01)


def test_four_processes_learn_a_gusty_flight_just_as_one_process_does(rig, tmp_path):
    settings = {"mismatch": "gusty", "reference": "figure8", "duration": 8, "seed": 3}
    flying = rig.fly(LOCKSTEP, "out:=flight", *(f"{name}:={value}" for name, value in settings.items()))
    assert flying.wait(2 * PATIENCE) == 0, rig.output

    expected, track = fly(make_settings(settings)), read_track(tmp_path / "flight/states.log")
    steps = np.round(track.time * 100).astype(int).clip(max=799)
    assert track.position[:-1] == pytest.approx(expected.positions[steps[:-1]], abs=2e-3)
    assert np.linalg.norm(track.position - track.targets, axis=1)[track.time > 5].max() < 0.04
    hover = [0, 0, 1, 1, *[0] * 9], [9.81 / 4] * 4
    assert -3.5 < load_model(tmp_path / "flight/model.json").acceleration(*hover)[2] < -2
    assert (tmp_path / "flight/flight.png").read_bytes().startswith(b"\x89PNG")
    with AnyReader([tmp_path / "flight/recording"]) as bag:
        counts = {entry.topic.rpartition("/")[2]: entry.msgcount for entry in bag.connections}
    assert counts["state"] >= 800
    assert all(counts[topic] for topic in ("command", "trajectory", "plan", "markers", "model_version", "diagnostics"))


def test_every_topic_and_service_works_and_two_interrupts_end_it_quietly(rig, tmp_path):
    states, markers = rig.listen(Odometry, "state", 1), rig.listen(MarkerArray, "markers", 1)
    versions, clock = rig.listen(UInt32, "model_version", LATCHED), rig.listen(Clock, "/clock", 1)
    flying = rig.fly(LOCKSTEP, "out:=flight")
    arrives(rig, states, [2, 2, 2])
    rig.publish("target", pose(2, 1, 3))
    arrives(rig, states, [2, 1, 3])
    rig.wait_for(lambda: versions and clock and markers and rig.reports["learner"])
    assert not shares_memory(flying, "plant")

    drawn = {marker.ns: marker for marker in markers[-1].markers if marker.action == marker.ADD}
    assert {"vehicle", "thrusts", "target", "trail", "learned_force", "status"} <= set(drawn)
    tail, tip = drawn["learned_force"].points
    assert tip.z < tail.z  # it is heavier than its model

    def prediction_error(kind):
        return float(rig.reports["learner"][f"prediction_error_{kind}"])

    rig.wait_for(lambda: prediction_error("with_residual") < prediction_error("nominal") / 10)
    everything = rig.call("get_weights", kind=GetParameters).values
    assert everything[0].integer_value >= versions[0].data
    assert list(everything[5].integer_array_value) == [9, 32, 32, 6]
    some = rig.call("get_weights", GetParameters.Request(names=["system", "nonsense"]), GetParameters).values
    assert (some[0].string_value, some[1].type) == ("quadrotor", 0)
    assert load_model(rig.call("save_model").message).network is not None
    assert rig.call("reset_learner").success

    os.killpg(flying.pid, signal.SIGINT)
    os.killpg(flying.pid, signal.SIGINT)
    assert flying.wait(PATIENCE) == 0
    assert "Traceback" not in rig.output
    assert read_flight(tmp_path / "flight").segments
    with pytest.raises(ProcessLookupError):
        os.killpg(flying.pid, 0)


def test_nodes_start_in_any_order_and_restart_without_losing_the_users_target(rig, tmp_path):
    rig.configure(plant="external", reference="goal", out=str(tmp_path / "flight"), **{"safety.stale_after": 1000})
    rig.start("controller")
    vehicle = Vehicle(rig, mismatch="slight")
    rig.publish("target", pose(1, 0, 2))
    vehicle.fly(0.5)
    rig.start("target", "learner")
    vehicle.fly_until(lambda: rig.reports["target"])
    vehicle.fly_to([1, 0, 2])
    for name in ("learner", "target", "controller"):
        rig.kill(name)
        rig.start(name)
        vehicle.fly_until(lambda name=name: rig.reports[name] and rig.reports[name].get("model_version") != "0")
        vehicle.fly(3)
        # The target node's flight time runs only once it has heard the reference, which it must before the next kill.
        rig.reports.pop("target", None)
        vehicle.fly_until(lambda: float(rig.reports["target"].get("flight_time_s", 0)) > 0)
        vehicle.fly_to([1, 0, 2])

    for name in list(rig.processes):
        rig.kill(name)
    assert load_model(tmp_path / "flight/model.json").system.name == "quadrotor"
    with AnyReader([tmp_path / "flight/recording"]) as bag:
        assert bag.message_count > 100


def test_the_configured_goal_waits_for_a_controller_that_starts_last(rig):
    rig.configure(plant="external", reference="goal", goal=[0, 1, 1], **{"safety.stale_after": 1000})
    goals = rig.listen(PoseStamped, "target")
    rig.start("target")
    rig.wait_for(lambda: rig.reports["target"])
    rig.start("controller")
    Vehicle(rig).fly_to([0, 1, 1])
    assert goals[0].pose.position.y == 1


def test_two_vehicles_fly_side_by_side_in_two_namespaces(make_rig):
    rigs = make_rig(), make_rig()
    states = [rig.listen(Odometry, "state", 1) for rig in rigs]
    rigs[0].fly(LOCKSTEP, "goal:=[1, 0, 1]", "residual:=bias", "output:=rates")
    rigs[1].fly(LOCKSTEP, "goal:=[-1, 0, 2]", "residual:=sparse", "system:=planar")
    arrives(rigs[0], states[0], [1, 0, 1])
    arrives(rigs[1], states[1], [-1, 0, 2])


def test_the_plant_times_out_a_dead_controllers_command(rig):
    rig.configure(mismatch="none")
    states, commands = rig.listen(Odometry, "state"), rig.publisher(JointState, "command")
    rig.start("plant")
    rig.wait_for(lambda: len(states) > 5 and commands.get_subscription_count())
    assert position_of(states[-1])[2] == 1
    rig.wait_for(lambda: position_of(states[-1])[2] > 1, lambda: commands.publish(JointState(effort=[2.6] * 4)))
    rig.wait_for(lambda: position_of(states[-1])[2] == 0)
    assert "the actuators are off" in rig.output
    assert (np.diff([nanoseconds(state.header.stamp) for state in states]) % 10**7 == 0).all()


def test_the_flight_goes_on_when_the_disk_fills(rig, tmp_path):
    fly(make_settings(duration=0.01))  # so that the kernel is in the cache

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    command = [sys.executable, "-m", "hmpc_ros.cli", "fly", LOCKSTEP, "duration:=6", "out:=flight", "rviz:=false"]
    result = subprocess.run(
        [*command, f"namespace:={rig.namespace}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
        preexec_fn=limit_file_size,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep the bytecode that was cut short
    )
    assert result.returncode == 0
    assert "recording stopped" in result.stdout
    assert "model.json: cannot be written" in result.stdout
    assert "Flew 6.0 s. Last error 0." in result.stdout


def test_without_a_compiler_it_flies_and_says_so(rig, tmp_path):
    flying = rig.fly(LOCKSTEP, "duration:=4", "residual:=bias", CC="no-such-compiler", HMPC_CACHE=str(tmp_path))
    assert flying.wait(2 * PATIENCE) == 0
    assert "slow path" in rig.output
    assert "Flew 4.0 s. Last error 0." in rig.output
