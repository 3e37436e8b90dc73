"""The controller's process, against a vehicle and a user that the test plays."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rclpy
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped, Transform, Twist, Vector3
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.srv import GetParameters
from rclpy.serialization import serialize_message
from ros_rig import LATCHED, PATIENCE, Vehicle, nanoseconds, pose
from std_msgs.msg import Bool, UInt8MultiArray, UInt32
from trajectory_msgs.msg import MultiDOFJointTrajectory, MultiDOFJointTrajectoryPoint

from hmpc_ros import Model, Waypoints
from hmpc_ros.control.references import MAX_POINTS
from hmpc_ros.nodes import hosts
from hmpc_ros.nodes.messages.goals import read_trajectory, trajectory_message
from hmpc_ros.nodes.messages.states import vector
from hmpc_ros.nodes.messages.weights import WEIGHTS_TOPIC, weights_message, weights_reply
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

PATIENT = {"plant": "external", "safety.stale_after": 1000}  # the test's vehicle may pause for any time


@pytest.fixture
def vehicle(rig):
    rig.configure(**PATIENT)
    rig.start("controller")
    return Vehicle(rig)


def line(speed, seconds):
    points = [
        MultiDOFJointTrajectoryPoint(
            transforms=[Transform(translation=Vector3(x=speed * tenth / 10, z=1.0))],
            time_from_start=Duration(sec=tenth // 10, nanosec=tenth % 10 * 10**8),
        )
        for tenth in range(10 * seconds + 1)
    ]
    return MultiDOFJointTrajectory(points=points)


def test_it_names_the_awaited_topic_then_holds_the_first_state_and_publishes_its_plan(rig, vehicle):
    plans = rig.listen(PathMessage, "plan")
    rig.wait_for(lambda: f"Waiting for {rig.namespace}/state (nav_msgs/Odometry)" in rig.output)
    rig.wait_for(lambda: rig.reports["controller"])
    assert rig.reports["controller"]["state"] == "waiting"
    vehicle.fly_until(lambda: plans and rig.reports["controller"]["state"] == "flying")
    assert vehicle.position == pytest.approx([0, 0, 1], abs=1e-4)
    assert plans[-1].header.frame_id == "map"
    assert [entry.pose.position.z for entry in plans[-1].poses] == pytest.approx([1] * 24, abs=1e-3)


def test_sloppy_targets_are_taken_and_bad_ones_leave_the_old(rig, vehicle):
    rig.publish("target", pose(1, 0, 2, w=0.0))
    vehicle.fly_to([1, 0, 2], tolerance=1e-3)
    rig.publish("target", pose(1, 0, 2, w=7.0))
    rig.publish("target", pose(np.nan, 0, 2))
    vehicle.fly_until(lambda: "holds a NaN" in rig.output)
    rig.publish("goal_pose", pose(5, 5, 5, frame="moon"))
    vehicle.fly_until(lambda: "'moon' is unknown" in rig.output)
    assert vehicle.fly(1) == pytest.approx(9.81 / 4, abs=0.01)

    rig.publish("goal_pose", pose(0, 1, 0, frame="map"))
    vehicle.fly_to([0, 1, 2])


def test_a_repeated_trajectory_does_not_start_again_and_the_latest_goal_wins(rig, vehicle):
    announced = rig.listen(MultiDOFJointTrajectory, "reference", LATCHED)
    vehicle.fly(0.1)
    rig.publish("trajectory", line(speed=1.0, seconds=3))
    rig.wait_for(lambda: announced and len(announced[-1].points) > 1)
    start = nanoseconds(announced[-1].header.stamp)
    for _ in range(5):
        vehicle.fly(0.4)
        rig.publisher(MultiDOFJointTrajectory, "trajectory").publish(line(speed=1.0, seconds=3))
    assert vehicle.position[0] == pytest.approx((vehicle.stamp - start) / 1e9, abs=0.03)
    vehicle.fly_to([3, 0, 1])
    rig.publish("target", pose(2, 0, 1))
    vehicle.fly_to([2, 0, 1])


def test_waypoints_without_times_are_flown_once_and_a_hasty_trajectory_is_told_of(rig, vehicle):
    announced = rig.listen(MultiDOFJointTrajectory, "reference", LATCHED)
    corners = [[1.5, 0, 1], [1.5, 1.5, 1.5]]
    points = [MultiDOFJointTrajectoryPoint(transforms=[Transform(translation=vector(each))]) for each in corners]
    vehicle.fly(0.1)
    rig.publish("trajectory", MultiDOFJointTrajectory(points=points))
    vehicle.fly_until(lambda: np.linalg.norm(vehicle.position - corners[0]) < 0.08)
    rig.publish("trajectory", MultiDOFJointTrajectory(points=points))
    vehicle.fly_to(corners[1])
    assert sum(len(message.points) > 1 for message in announced) == 1
    assert not rig.reports["controller"]["reference_fault"]
    rig.publish("trajectory", line(speed=7.0, seconds=3))
    vehicle.fly_until(lambda: "needs 7.0 m/s" in rig.reports["controller"]["reference_fault"])
    rig.wait_for(lambda: "The trajectory needs 7.0 m/s, where cost.max_speed is 6" in rig.output)


def test_the_longest_trajectory_starts_once_it_is_read_and_is_announced_whole(rig, vehicle):
    heard, times = [], 0.02 * np.arange(MAX_POINTS)
    rig.node.create_subscription(MultiDOFJointTrajectory, "reference", heard.append, LATCHED, raw=True)
    sent = Waypoints(times, np.column_stack([0.5 - 0.5 * np.cos(times), 0 * times, 1 + 0 * times]))
    publisher = rig.publisher(MultiDOFJointTrajectory, "trajectory")
    vehicle.fly_until(lambda: heard and publisher.get_subscription_count())
    publisher.publish(raw := trajectory_message(sent, 0))
    assert publisher.wait_for_all_acked(rclpy.duration.Duration(seconds=PATIENCE))
    arrived = vehicle.stamp
    vehicle.fly_until(lambda: len(heard[-1]) > len(raw) / 2)
    announced = read_trajectory(heard[-1])
    assert announced.stamp >= arrived  # it starts at a state that came after it
    assert (announced.waypoints.positions == sent.positions).all()
    vehicle.fly(2)
    assert vehicle.position[0] == pytest.approx(0.5 - 0.5 * np.cos((vehicle.stamp - announced.stamp) / 1e9), abs=0.01)


def test_a_model_that_comes_unasked_needs_no_service_and_a_damaged_one_is_refused(rig, vehicle):
    models = rig.publisher(UInt8MultiArray, WEIGHTS_TOPIC)

    def send_until(raw, key, value):
        rig.wait_for(
            lambda: rig.reports["controller"].get(key, "0") >= value, lambda: (models.publish(raw), vehicle.step())
        )

    send_until(weights_message(Model(Quadrotor(), "bias"), 3), "model_version", "3")
    send_until(serialize_message(UInt8MultiArray(data=b"nonsense, and more of it")), "refused_models", "1")
    assert rig.reports["controller"]["model_version"] == "3"
    assert vehicle.position == pytest.approx([0, 0, 1], abs=1e-3)


def test_the_states_have_a_socket_of_their_own_also_under_another_name(rig):
    rig.start_alone("controller", "-r", "state:=/odometry" + rig.namespace, "-p", "plant:=external")
    rig.wait_for(lambda: rig.reports["controller"])
    threads = Path(f"/proc/{rig.processes['controller'].pid}/task").glob("*/comm")
    ports = [int(name[8:]) for name in (path.read_text() for path in threads) if name.startswith("dds.udp.")]
    assert sum((port - 7400) % 250 >= 200 for port in ports) == 1


def may_be_real_time():
    asking = "import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(7))"
    return subprocess.run([sys.executable, "-c", asking], capture_output=True).returncode == 0


@pytest.mark.parametrize("priority", [0, 7])
def test_only_the_threads_between_a_state_and_its_command_get_a_priority_and_only_if_that_is_allowed(rig, priority):
    rig.configure(**PATIENT, priority=priority)
    rig.start("controller")
    rig.wait_for(lambda: rig.reports["controller"])
    pid, granted = rig.processes["controller"].pid, priority if may_be_real_time() else 0
    names = {int(path.parent.name): path.read_text()[:8] for path in Path(f"/proc/{pid}/task").glob("*/comm")}
    raised = [thread for thread in names if os.sched_getparam(thread).sched_priority]
    assert rig.reports["controller"]["priority"] == str(granted)
    assert sorted(names[thread] if thread != pid else "main" for thread in raised) == ["dds.udp.", "main"] * bool(
        granted
    )


def test_a_flood_of_engaged_is_still_heard(rig, vehicle):
    publisher = rig.publisher(Bool, "engaged")
    vehicle.fly_until(publisher.get_subscription_count)
    rig.wait_for(
        lambda: "comes too often" in rig.output, lambda: [publisher.publish(Bool(data=True)) for _ in range(500)]
    )
    rig.publish("engaged", Bool(data=False))
    vehicle.fly_until(lambda: rig.reports["controller"]["engaged"] == "False")


def test_a_stream_of_single_points_is_followed_and_its_last_point_is_held(rig, monkeypatch):
    def circle(time):
        return np.array([np.sin(1.5 * time), 1 - np.cos(1.5 * time), 1])

    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")  # one queue, so that no state overtakes a point
    rig.configure(**PATIENT)
    rig.start("controller")
    vehicle = Vehicle(rig)
    vehicle.fly(0.1)
    publisher, errors = rig.publisher(MultiDOFJointTrajectory, "trajectory"), []
    rig.wait_for(publisher.get_subscription_count)
    for time in np.arange(400) / 100:
        velocity = Twist(linear=vector([1.5 * np.cos(1.5 * time), 1.5 * np.sin(1.5 * time), 0]))
        point = MultiDOFJointTrajectoryPoint(
            transforms=[Transform(translation=vector(circle(time)))], velocities=[velocity]
        )
        publisher.publish(MultiDOFJointTrajectory(points=[point]))
        errors.append(np.linalg.norm(vehicle.position - circle(time)))
        vehicle.step()
    assert max(errors[250:]) < 0.05
    vehicle.fly_to(circle(3.99))

    for time in np.arange(10) / 100:
        point.transforms[0].translation.z = 1 + time
        publisher.publish(MultiDOFJointTrajectory(points=[point]))
        vehicle.step()
    rig.call("stop")
    assert not vehicle.fly(0.5).any()  # and the stream's end, which comes meanwhile, changes nothing


@pytest.mark.parametrize("topic", ["target", "trajectory"])
def test_a_goal_that_comes_in_the_middle_of_a_stream_ends_it(rig, vehicle, topic):
    announced = rig.listen(MultiDOFJointTrajectory, "reference", LATCHED)
    points, goals = rig.publisher(MultiDOFJointTrajectory, "trajectory"), rig.publisher(PoseStamped, "target")
    vehicle.fly_until(lambda: points.get_subscription_count() and goals.get_subscription_count())
    start = vehicle.stamp

    def stream():
        place, velocity = vector([1e-11 * (vehicle.stamp - start), 0, 1]), Twist(linear=vector([0.01, 0, 0]))
        point = MultiDOFJointTrajectoryPoint(transforms=[Transform(translation=place)], velocities=[velocity])
        points.publish(MultiDOFJointTrajectory(points=[point]))
        vehicle.step()

    def is_moving():
        return announced and any(each.linear.x for each in announced[-1].points[0].velocities)

    rig.wait_for(is_moving, stream)
    for _ in range(20):
        stream()
    if topic == "target":  # and one that is refused does not displace it
        goals.publish(pose(2, 0, 1))
        rig.publish(topic, pose(2, 0, np.nan))
    else:
        rig.publish(topic, line(speed=1.0, seconds=2))
    vehicle.fly_to([2, 0, 1])


def test_it_flies_on_through_bad_states_a_gap_a_flood_and_a_clock_that_goes_back(rig, vehicle):
    rig.publish("target", pose(2, 1, 2))
    for spoil in (
        lambda stamp, state: (stamp - 5, state * np.nan),
        lambda stamp, state: (stamp - 5, np.r_[state[:3], 0, 0, 0, 0, state[7:]]),
        lambda stamp, state: (stamp - 5, np.r_[state[:7], 1e30, state[8:]]),
        lambda stamp, state: (stamp - 10**7, state),
        lambda stamp, state: (stamp - 10**8, state),
    ):
        vehicle.fly(0.2)
        vehicle.send(*spoil(vehicle.stamp, vehicle.plant.state))
    for _ in range(20):
        vehicle.advance()
    for x in np.linspace(-5, 2, 2000):
        rig.publisher(PoseStamped, "target").publish(pose(x, 1, 2))
    vehicle.fly_to([2, 1, 2])
    assert not vehicle.plant.touched_floor

    vehicle.restart(stamp=10**9)
    vehicle.fly_to([2, 1, 2])
    assert "Traceback" not in rig.output


def test_without_states_it_plays_out_its_plan_and_then_falls_silent(rig):
    rig.configure(plant="external")
    rig.start("controller")
    vehicle = Vehicle(rig)
    vehicle.fly(0.1)
    rig.wait_for(lambda: rig.reports["controller"].get("message") == "degraded: the states have stopped")
    last = [command for command in vehicle.commands if nanoseconds(command.header.stamp) == vehicle.stamp - 10**7]
    assert len(last) > 1
    assert np.array([command.effort for command in last]) == pytest.approx(9.81 / 4, abs=0.01)

    counts = []
    for _ in range(6):  # reports come five times a second, and show that it is alive
        del rig.reports["controller"]
        rig.wait_for(lambda: rig.reports["controller"])
        counts.append(len(vehicle.commands))
    assert counts[-1] == counts[1]


def test_weights_that_are_nan_misshapen_or_harmful_are_refused(rig, vehicle):
    system, reply = Quadrotor(), []

    def serve(_, response):
        response.values = reply
        return response

    def weights(**terms):
        return np.array([terms.get(name, 0.0) for name in system.term_names])

    rig.node.create_service(GetParameters, "get_weights", serve)
    versions = rig.publisher(UInt32, "model_version", LATCHED)
    vehicle.fly(0.5)
    bad = [weights(thrust=np.nan), weights()[:-1], weights(control_gain=-2), weights(force_x=30)]
    for version, coefficients in enumerate(bad, start=1):
        reply[:] = weights_reply(Model(system, "bias", coefficients), version)
        versions.publish(UInt32(data=version))
        vehicle.fly_until(lambda count=version: int(rig.reports["controller"].get("refused_models", 0)) >= count)
    assert rig.reports["controller"]["model_version"] == "0"
    assert vehicle.position == pytest.approx([0, 0, 1], abs=1e-3)

    reply[:] = weights_reply(Model(system, "bias", weights(force_x=0.01)), 9)
    versions.publish(UInt32(data=9))
    vehicle.fly_until(lambda: rig.reports["controller"]["model_version"] == "9")


def test_a_learner_that_always_answers_late_is_still_heard(rig, vehicle):
    # The server is in no executor, so that the test decides when to answer: only after it has been asked again.
    learner = rclpy.create_node("learner", namespace=rig.namespace)
    server, requests = learner.create_service(GetParameters, "get_weights", None), []
    rig.publisher(UInt32, "model_version", LATCHED).publish(UInt32(data=5))

    def asked_twice():
        request, header = server.handle.service_take_request(GetParameters.Request)
        requests.extend([header] if request else [])
        return len(requests) > 1

    vehicle.fly_until(asked_twice)
    server.send_response(GetParameters.Response(values=weights_reply(Model(Quadrotor()), 5)), requests[0])
    vehicle.fly_until(lambda: rig.reports["controller"].get("model_version") == "5")
    learner.destroy_node()


def test_it_waits_to_be_armed_lands_stops_and_takes_off_again(rig):
    rig.configure(**PATIENT, **{"safety.wait_for_arm": True})
    rig.start("controller")
    vehicle = Vehicle(rig)
    rig.wait_for(
        lambda: rig.reports["controller"].get("message") == "waiting: waiting to be armed",
        lambda: (vehicle.send(vehicle.stamp - 10**7, vehicle.plant.state), rig.spin(0.02)),
    )
    assert not vehicle.commands
    assert rig.call("arm").success
    vehicle.fly(0.2)
    assert rig.call("land").message == "landing"
    vehicle.fly_until(lambda: rig.reports["controller"]["state"] == "stopped")
    assert vehicle.position[2] < 0.05
    assert not vehicle.fly(0.3).any()

    rig.call("arm")
    rig.publish("target", pose(0, 0, 1))
    vehicle.fly_to([0, 0, 1])
    assert rig.call("stop").message == "stopped"
    assert not vehicle.step().any()


def test_settings_are_read_only_parameters_and_torch_stays_out(rig):
    rig.configure(plant="external", mass=1, **{"cost.position": "1e2"})
    rig.start("controller")
    request = GetParameters.Request(names=["nominal.mass", "cost.position"])
    values = rig.call("controller/get_parameters", request, GetParameters).values
    assert [float(value.double_value or value.integer_value) for value in values] == [1.0, 100.0]
    with open(f"/proc/{rig.processes['controller'].pid}/maps") as maps:  # noqa: PTH123
        libraries = maps.read()
    assert "casadi" in libraries
    assert "libtorch" not in libraries


def test_a_publisher_in_another_process_of_this_computer_is_not_remote(rig, vehicle):
    rig.publisher(Bool, "own")
    vehicle.fly_until(lambda: hosts._hosts(rig.node, "command"))
    assert not hosts.is_remote(rig.node, "command", own="own") and hosts.is_remote(rig.node, "command", own="none")
