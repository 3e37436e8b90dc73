"""Our shortcuts through serialized messages, against rclpy's own serializer."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from builtin_interfaces.msg import Duration, Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Transform, Twist
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from ros_rig import odometry
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, UInt8MultiArray
from trajectory_msgs.msg import MultiDOFJointTrajectory, MultiDOFJointTrajectoryPoint

from examples.car import Car
from hmpc_ros import HmpcError, Model, Target, Waypoints, load_model, make_settings
from hmpc_ros.control.routing.navigator import is_place
from hmpc_ros.learning.priors import blank_network
from hmpc_ros.nodes.messages.diagnostics import Report, read_reports, report_message
from hmpc_ros.nodes.messages.goals import read_trajectory, trajectory_message
from hmpc_ros.nodes.messages.states import CommandMessages, state_messages, vector
from hmpc_ros.nodes.messages.weights import read_weights, read_weights_message, weights_message, weights_reply
from hmpc_ros.residuals.uncertainty import Uncertainty
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.systems.pendulum.lagrangian import Pendulum2


@pytest.mark.parametrize("seed", range(16))
def test_odometry_reads_and_writes_as_rclpy_does_whatever_its_frames(seed):
    random, messages = np.random.default_rng(seed), state_messages(Quadrotor())
    state, stamp = random.normal(size=13), int(random.integers(2**60))
    message = odometry(stamp, state)
    message.header.frame_id, message.child_frame_id = "m" * seed, "é" * int(random.integers(9))
    state[3:7] /= np.linalg.norm(state[3:7])
    assert messages.read(serialize_message(message)) == (stamp, pytest.approx(state))
    written = deserialize_message(messages.write(stamp, state), Odometry)
    assert (written.header.frame_id, written.child_frame_id) == ("map", "base_link")
    assert (written.pose.pose, written.twist.twist) == (
        odometry(stamp, state).pose.pose,
        odometry(0, state).twist.twist,
    )


def test_the_planar_quadrotor_travels_in_the_x_z_plane():
    messages, state = state_messages(PlanarQuadrotor()), np.array([1.0, 2.0, np.pi / 2, 0.0, 3.0, 0.5])
    raw = messages.write(1, state)
    message = deserialize_message(raw, Odometry)
    assert (message.pose.pose.position.y, message.pose.pose.position.z) == (0, 2)
    assert message.pose.pose.orientation.y == pytest.approx(-np.sqrt(0.5))
    assert (message.twist.twist.linear.x, message.twist.twist.angular.y) == pytest.approx((3, -0.5))
    assert messages.read(raw)[1] == pytest.approx(state)


def test_joints_are_found_by_name_or_else_by_order():
    system = Pendulum2()
    read = state_messages(system).read
    backwards = JointState(name=system.coordinates[::-1], position=[3.0, 2.0, 1.0], velocity=[6.0, 5.0, 4.0])
    assert read(serialize_message(backwards))[1].tolist() == [1, 2, 3, 4, 5, 6]
    backwards.name = []
    assert read(serialize_message(backwards))[1].tolist() == [3, 2, 1, 6, 5, 4]
    with pytest.raises(HmpcError, match="a position and a velocity"):
        read(serialize_message(JointState(position=[1.0, 2.0, 3.0])))


@pytest.mark.parametrize("extra", range(8))
def test_commands_read_as_rclpy_does_whatever_else_they_hold(extra):
    messages, effort = CommandMessages(Quadrotor()), [1.0, 2.5, 3.0, 4.0]
    message = JointState(name=["r" * extra] * (extra % 3), position=[9.0] * (extra % 2), effort=effort)
    assert messages.read(serialize_message(message))[1].tolist() == effort
    written = deserialize_message(messages.write(5 * 10**9 + extra, np.array(effort)), JointState)
    assert (written.header.stamp, list(written.effort)) == (Time(sec=5, nanosec=extra), effort)


@pytest.mark.parametrize("seed", range(40))
def test_trajectories_of_any_shape_read_as_rclpy_does(seed):
    random = np.random.default_rng(seed)
    count, ragged = int(random.integers(1, 9)), seed % 3 == 0
    shapes = random.integers([1, 0, 0], 3, (count if ragged else 1, 3)).repeat(1 if ragged else count, axis=0)
    values = random.normal(size=(count, 3, 3))
    points = [
        MultiDOFJointTrajectoryPoint(
            transforms=[Transform(translation=vector(row[0] + joint)) for joint in range(shape[0])],
            velocities=[Twist(linear=vector(row[1] + joint)) for joint in range(shape[1])],
            accelerations=[Twist(linear=vector(row[2] + joint)) for joint in range(shape[2])],
            time_from_start=Duration(sec=index, nanosec=250_000_000),
        )
        for index, (shape, row) in enumerate(zip(shapes, values, strict=True))
    ]
    names = ["j" * int(random.integers(9))] * (seed % 2)
    message = MultiDOFJointTrajectory(header=Header(frame_id="map" * (seed % 5 > 2)), joint_names=names, points=points)
    read = read_trajectory(serialize_message(message))
    assert (read.names, read.waypoints.times.tolist()) == (names, [index + 0.25 for index in range(count)])
    for order, given in enumerate(read.waypoints[1:4]):
        assert (given is None) if not shapes[:, order].all() else (given == values[:, order]).all()


@pytest.mark.parametrize("seed", range(24))
def test_rclpy_and_a_strict_bag_reader_read_the_trajectories_that_we_write(seed):
    random, count, names = np.random.default_rng(seed), 1 + seed % 3 * 2, ["j" * (seed // 4)] * (seed > 3)
    positions, *rates = random.normal(size=(3, count, 3))
    rates = [part if seed >> bit & 1 else None for bit, part in enumerate(rates)]
    raw = trajectory_message(Waypoints(np.arange(count) * 0.75, positions, *rates, np.ones(count)), 10**9 + 5, names)
    strict = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr(raw, "trajectory_msgs/msg/MultiDOFJointTrajectory")
    message = deserialize_message(raw, MultiDOFJointTrajectory)
    assert (message.header, message.joint_names) == (Header(stamp=Time(sec=1, nanosec=5), frame_id="map"), names)
    assert len(message.points) == len(strict.points) == count
    for index, point in enumerate(message.points):
        assert point.time_from_start.sec + point.time_from_start.nanosec / 1e9 == 0.75 * index
        assert point.transforms[0].translation == vector(positions[index])
        assert point.transforms[0].rotation.z == pytest.approx(np.sin(0.5))
        for given, twists in zip(rates, (point.velocities, point.accelerations), strict=True):
            assert twists == ([] if given is None else [Twist(linear=vector(given[index]))])


@pytest.mark.parametrize(
    ("world", "body", "is_refused"),
    [
        *((world, "base_link", True) for world in ("odom_ned", "NED", "uav1/map_ned", "localNED", "world_frd")),
        ("map", "base_link_frd", True),
        *((world, "", False) for world in ("", "odom", "odom_combined", "ALIGNED", "ned/odom", "nedo", "enu")),
    ],
)
def test_only_a_frame_that_says_z_is_down_is_refused(world, body, is_refused):
    message, read = odometry(1, Quadrotor().rest_state((0, 0, 1))), state_messages(Quadrotor()).read
    message.header.frame_id, message.child_frame_id = world, body
    with pytest.raises(HmpcError, match="has z down") if is_refused else nullcontext():
        read(serialize_message(message))


def test_a_zero_quaternion_is_never_taken_for_level():
    raw, messages = serialize_message(odometry(1, np.zeros(13))), state_messages(Quadrotor())
    assert not messages.read(raw)[1].any() and not messages.is_usable(messages.read(raw)[1])
    with pytest.raises(HmpcError, match="zero quaternion"):
        state_messages(PlanarQuadrotor()).read(raw)


@pytest.mark.parametrize("system", [Quadrotor(), Pendulum2(), Car()], ids=lambda system: system.name)
def test_a_strict_bag_reader_reads_what_we_write(system):
    read, states = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr, state_messages(system)
    state, control = system.rest_state((1, 2, 3)), np.arange(1.0, len(system.controls) + 1)
    kind = "nav_msgs/msg/Odometry" if states.message_type is Odometry else "sensor_msgs/msg/JointState"
    assert read(states.write(10**9, state), kind).header.stamp.sec == 1
    assert (states.read(states.write(1, state))[1] == state).all()
    assert (read(CommandMessages(system).write(1, control), "sensor_msgs/msg/JointState").effort == control).all()


def test_weights_survive_the_service():
    system = Quadrotor()
    network = blank_network(system, ("velocity",), (5, 4), seed=0)
    model = Model(system, "mlp", np.arange(len(system.term_names), dtype=float), network, delay=0.02, lag=0.03)
    version, read = read_weights(weights_reply(model, 7), Model(system))
    state = np.r_[0, 0, 0, 1, 0, 0, 0, 1, 2, 3, 0, 0, 0.0]
    assert (version, read.delay, read.lag) == (7, 0.02, 0.03)
    assert (read.acceleration(state, [1] * 4) == model.acceleration(state, [1] * 4)).all()
    with pytest.raises(HmpcError, match="and this is planar"):
        read_weights(weights_reply(model, 7), Model(PlanarQuadrotor()))


@pytest.mark.parametrize(("output", "count"), [("forces", 32), ("rates", 25)])
def test_a_learner_of_the_first_release_has_no_coefficients_for_later_terms(output, count):
    like = first_model(make_settings(output=output))
    reply = weights_reply(like, 1)[:9]
    reply[3].double_array_value = [float(index + 1) for index in range(count)]
    read = read_weights(reply, like)[1]
    assert read.defect() is None and np.trim_zeros(read.coefficients).tolist() == list(range(1, count + 1))
    reply[3].double_array_value.pop()
    with pytest.raises(HmpcError, match="coefficients for"):
        read_weights(reply, like)


def test_the_map_survives_the_service_and_a_cut_one_is_refused():
    model = load_model(Path(__file__).parents[1] / "fixtures" / "models" / "mapped.json")
    reply = weights_reply(model, 1)
    assert read_weights(reply, Model(model.system))[1].map == model.map
    assert (
        read_weights(reply[:9], model)[1].map
        is read_weights(weights_reply(Model(model.system), 1), model)[1].map
        is None
    )
    reply[-1].double_array_value.pop()
    with pytest.raises(HmpcError, match="not whole patches"):
        read_weights(reply, model)


def test_the_uncertainty_survives_the_service_and_an_older_learner_may_leave_it_out():
    system, random = PlanarQuadrotor(), np.random.default_rng(0)
    root = random.normal(size=(len(system.term_names),) * 2)
    model = Model(system, uncertainty=Uncertainty(root @ root.T, random.random(3), 1.7))
    reply, place = weights_reply(model, 1), (random.normal(size=6), [4, 5])
    assert read_weights(reply, Model(system))[1].band(*place) == model.band(*place)
    assert read_weights(reply[:9], model)[1].uncertainty is None
    assert read_weights(weights_reply(Model(system), 1), model)[1].uncertainty is None
    reply[9].double_array_value.pop()
    with pytest.raises(HmpcError, match="covariance"):
        read_weights(reply, model)


def test_an_announced_target_is_a_place_again_so_that_the_ghost_is_routed_as_the_vehicle_is():
    target = Target([24, 0, 1.5], heading=0.7)
    heard = read_trajectory(trajectory_message(target.waypoints, 5 * 10**9)).as_reference(make_settings().safety)
    assert is_place(heard)
    assert heard.at(np.array([0.0, 9.0])) == pytest.approx(target.at(np.array([0.0, 9.0])))


@pytest.mark.parametrize("seed", range(8))
def test_diagnostics_read_and_write_as_rclpy_does(seed):
    random = np.random.default_rng(seed)

    def text():
        return "".join(random.choice(list("ab é°/"), random.integers(7)))

    reports = [
        Report(bytes([n]), text(), text(), text(), {f"{k}{text()}": text() for k in range(seed)}) for n in range(3)
    ]
    statuses = [
        DiagnosticStatus(
            level=level,
            name=name,
            message=message,
            hardware_id=id,
            values=[KeyValue(key=k, value=v) for k, v in values.items()],
        )
        for level, name, message, id, values in reports
    ]
    assert read_reports(serialize_message(DiagnosticArray(header=Header(frame_id=text()), status=statuses))) == reports
    written = deserialize_message(report_message(5 * 10**9 + 7, reports[2]), DiagnosticArray)
    assert written == DiagnosticArray(header=Header(stamp=Time(sec=5, nanosec=7)), status=statuses[2:])


@pytest.mark.parametrize("name", ["mapped", None])
def test_a_model_that_is_sent_unasked_is_the_one_that_is_served(name):
    model = load_model(Path(__file__).parents[1] / f"fixtures/models/{name}.json") if name else Model(Quadrotor())
    message = deserialize_message(weights_message(model, 7), UInt8MultiArray)
    version, read = read_weights_message(serialize_message(message), Model(model.system))
    assert weights_reply(read, version) == weights_reply(model, 7)


def test_a_damaged_one_is_refused_or_left_for_the_controller_to_judge():
    system, random = Quadrotor(), np.random.default_rng(0)
    raw, refused = weights_message(Model(system, "mlp", network=blank_network(system, ("velocity",), (2,), 0)), 1), 0
    for _ in range(500):
        damaged = bytearray(raw[: random.integers(len(raw)) if random.random() < 0.2 else None])
        for place in random.integers(200, size=2):
            damaged[place : place + 1] = bytes([random.choice(list(b'-019[]",e\xff'))])
        try:
            read_weights_message(bytes(damaged), Model(system))[1].defect()
        except HmpcError:
            refused += 1
    assert 250 < refused < 500
