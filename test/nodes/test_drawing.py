"""The picture, as rclpy's own deserializer reads it."""

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import Pose
from rclpy.serialization import deserialize_message
from rosbags.typesys import Stores, get_typestore
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from hmpc_ros import Target, Trajectory, Waypoints, fly, make_settings
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.logs.flights.scenery import Gauges
from hmpc_ros.logs.recording.state_log import FlightLogWriter, StateLogReader
from hmpc_ros.nodes.drawing.camera import camera_for
from hmpc_ros.nodes.drawing.canvas import Canvas, Colour, MarkerType
from hmpc_ros.nodes.drawing.picture import Picture, Sighting, Status
from hmpc_ros.nodes.drawing.rviz_config import write_rviz_config
from hmpc_ros.nodes.drawing.surroundings import View
from hmpc_ros.nodes.messages.states import point, quaternion, vector
from hmpc_ros.settings.arguments import share_folder
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.views.flight_picture import read_track
from hmpc_ros.views.footprints import footprints, obstacles_at

FLYING = Status("flying", "", "931")
SYSTEMS = ["quadrotor", "multirotor", "planar", "pendulum2", "examples.car:Car"]


def read(frame):
    return deserialize_message(frame, MarkerArray).markers


def drawn(frame, namespace):
    return [marker for marker in read(frame) if marker.ns == namespace and marker.action == Marker.ADD]


def xyz(*points):
    return np.array([[entry.x, entry.y, entry.z] for entry in points])


class Still:
    """A vehicle at rest, 0.8 cm from its target, and a ghost 21 cm from it."""

    def __init__(self, **values):
        settings = make_settings(values)
        self.system = system = first_model(settings).system
        self.picture = Picture(settings, system)
        self.state, self.ghost = system.rest_state((1.008, 0, 2)), system.rest_state((1.21, 0, 2))
        self.setpoint, self.command = system.locate(system.rest_state((1, 0, 2))), system.rest_control()
        self.force = np.array([0, 0, -2.45])

    def frame(self, status=FLYING):
        sightings = Sighting(self.state, self.setpoint), Sighting(self.ghost, self.setpoint)
        return self.picture.frame(*sightings, self.command, self.force, status)


@pytest.mark.parametrize("seed", range(20))
def test_a_frame_reads_as_the_markers_that_were_drawn(seed):
    random, canvas, expected = np.random.default_rng(seed), Canvas(), []
    for number in range(random.integers(6)):
        name, text, shape = (
            "n" * (number + seed % 5),
            "t" * random.integers(9),
            MarkerType(random.choice(list(MarkerType))),
        )
        position, attitude, scale = (random.normal(size=size) for size in (3, 4, 3))
        points, colours = random.normal(size=(random.integers(3), 3)), random.integers(5, size=(random.integers(3), 4))
        canvas.draw(name, shape, Colour(0.5, 0.25, 1), scale, position, attitude, points, colours / 4, text)
        expected.append(
            Marker(
                header=Header(frame_id="map"),
                ns=name,
                type=getattr(Marker, shape.name.replace("TEXT", "TEXT_VIEW_FACING")),
                pose=Pose(position=point(position), orientation=quaternion(attitude)),
                scale=vector(scale),
                color=ColorRGBA(r=0.5, g=0.25, b=1.0, a=1.0),
                points=[point(row) for row in points],
                colors=[ColorRGBA(**dict(zip("rgba", row.tolist(), strict=True))) for row in colours / 4],
                text=text,
            )
        )
    frame = canvas.finish()
    assert read(frame) == expected
    strictly_read = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr(frame, "visualization_msgs/msg/MarkerArray")
    assert len(strictly_read.markers) == len(expected)
    assert [(marker.ns, marker.action) for marker in read(canvas.finish())] == [
        (marker.ns, Marker.DELETE) for marker in expected
    ]


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("spoiled", ["ghost", "setpoint", "command", "force"])
def test_no_marker_ever_holds_a_nan(system, spoiled):
    still = Still(system=system)
    still.frame()
    setattr(still, spoiled, getattr(still, spoiled) * np.nan)
    frame = still.frame()
    assert "=nan" not in str(read(frame))
    assert drawn(frame, "vehicle")
    assert len({(marker.ns, marker.id) for marker in read(frame)}) == len(read(frame))


def test_the_label_has_real_spaces_and_trouble_stands_out():
    still = Still()
    (flying,) = drawn(still.frame(), "status")
    assert flying.text == "flying, error 0.8 cm"
    assert 0 < flying.scale.x < flying.scale.z / 2
    troubles = [drawn(still.frame(Status(mode, "no state é")), "status")[0] for mode in ("degraded", "stopped")]
    assert troubles[0].text == "DEGRADED\nno state ?"
    assert len({str(label.color) for label in (flying, *troubles)}) == 3


def test_the_label_is_as_large_on_the_screen_at_the_back_as_at_the_front():
    still, camera = Still(reference="circle"), camera_for(make_settings(reference="circle"), Still().system)
    sizes = []
    for place in ((0, 0, 1), (0, 3, 1)):
        still.state = still.system.rest_state(place)
        (label,) = drawn(still.frame(), "status")
        sizes.append(label.scale.z / (camera.distance - (xyz(label.pose.position)[0] - camera.focus) @ camera.axes[2]))
    assert sizes[0] == pytest.approx(sizes[1], rel=0.01)


def test_the_legend_gives_both_errors_and_names_each_thing_in_its_colour():
    still = Still()
    still.picture.show_reference(Trajectory(Waypoints(np.arange(2.0), np.eye(3)[:2])))
    frame = still.frame()
    legend = {marker.text.strip(): marker.color for marker in drawn(frame, "legend") if marker.text}
    for text, namespace in {
        "with learning: error 0.8 cm": "trail",
        "plain MPC (ghost): error 21.0 cm": "ghost_trail",
        "learned force, which the model lacked: 2.45 N": "learned_force",
        "reference": "reference",
        "rotor thrust": "thrusts",
    }.items():
        assert legend[text] == drawn(frame, namespace)[0].color
    displays = yaml.safe_load((share_folder() / "config/hmpc.rviz").read_text())["Visualization Manager"]["Displays"]
    plan = legend["plan"]
    assert displays[-1]["Color"] == "; ".join(f"{255 * value:.0f}" for value in (plan.r, plan.g, plan.b))


def test_a_quadrotor_has_discs_a_nose_and_a_plumb_line():
    still = Still()
    still.state[3:7] = np.sqrt([0.5, 0, 0, 0.5])  # facing +y
    frame = still.frame()
    discs = xyz(*(disc.pose.position for disc in drawn(frame, "rotors")))
    assert discs[:, :2] == pytest.approx(np.array([[1.008, 0.2], [0.808, 0], [1.008, -0.2], [1.208, 0]]))
    (nose,) = (marker for marker in drawn(frame, "vehicle") if marker.type == Marker.TRIANGLE_LIST)
    assert nose.points[0].y > 0.1
    plumb_line, _, figure = drawn(frame, "height")
    assert (xyz(*plumb_line.points).tolist(), figure.text) == ([[1.008, 0, 2], [1.008, 0, 0]], "2.00 m")


def test_on_the_race_track_the_force_outgrows_the_enlarged_vehicle_and_no_tilt_is_a_caution():
    still = Still(config="racer")
    sighting, weight = Sighting(still.state, still.setpoint), np.array([0.75 * 9.81, 0, 0])
    frame = still.picture.frame(sighting, None, still.command, weight, FLYING, View(Gauges(tilt=175, max_tilt=180)))
    discs = drawn(frame, "rotors")
    reach = np.abs(xyz(*(disc.pose.position for disc in discs)) - still.state[:3]).max() + discs[0].scale.x / 2
    assert np.ptp(xyz(*drawn(frame, "learned_force")[0].points)[:, 0]) > 2 * reach
    assert [row.text.strip() for row in drawn(frame, "limits") if "tilt" in row.text] == ["tilt 175 deg"]


def test_a_dead_rotor_is_the_one_disc_in_the_colour_of_its_legend():
    frame = Still(config="hexarotor").frame(FLYING._replace(dead_rotor=2))
    (row,) = (row for row in drawn(frame, "legend") if row.text.startswith("rotor 2, found dead"))
    assert [disc.colors[1] == row.color for disc in drawn(frame, "rotors")] == [False, True, *[False] * 4]


def test_a_tiny_vehicle_is_enlarged_and_the_legend_says_so():
    frame = Still(config="crazyflie").frame()
    assert drawn(frame, "rotors")[0].scale.x > 0.1
    assert "times its size" in drawn(frame, "legend")[-1].text


def test_an_upright_pendulum_has_a_cart_a_rail_and_joints_below_its_label():
    still = Still(system="pendulum2")
    still.state[1:3] = np.pi
    frame = still.frame()
    parts, (label,) = drawn(frame, "vehicle"), drawn(frame, "status")
    assert [part.type for part in parts] == [Marker.LINE_LIST, Marker.CUBE, *[Marker.SPHERE] * 3, Marker.CUBE]
    assert [joint.pose.position.z for joint in parts[2:5]] == pytest.approx([0, 0.6, 1.1])
    assert label.pose.position.z - label.scale.z > 1.1 + parts[4].scale.z / 2
    assert label.text == "flying, error 0.8 cm, 0 deg"


def test_waypoints_are_drawn_as_the_path_that_is_flown_until_a_target_replaces_them():
    still, corner = Still(), Trajectory(Waypoints(np.arange(3.0), np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1.0]])))
    still.picture.show_reference(corner)
    path = xyz(*drawn(still.frame(), "reference")[0].points)
    assert np.linalg.norm(path - corner.at(np.array([1.3]))[0, :3], axis=1).min() < 0.005
    still.picture.show_reference(Target([0, 0, 1]))
    assert not drawn(still.frame(), "reference")


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"reference": "figure8"},
        {"reference": "circle", "sim.start": [30, 0, 1.5]},
        {"system": "planar"},
        {"system": "planar", "reference": "figure8"},
        {"system": "pendulum1"},
        {"system": "pendulum2"},
    ],
    ids=str,
)
def test_the_camera_keeps_the_whole_flight_in_view_and_the_vehicle_large(values, tmp_path, monkeypatch):
    monkeypatch.setenv("HMPC_CACHE", str(tmp_path))
    settings = make_settings(values, residual="none", duration=7)
    system = first_model(settings).system
    view = yaml.safe_load(write_rviz_config(settings, system).read_text())["Visualization Manager"]["Views"]["Current"]
    monkeypatch.undo()
    # As rviz2's Orbit view places its camera, with a field of view of 45° over 710 px.
    yaw, pitch, focus = view["Yaw"], view["Pitch"], np.array(list(view["Focal Point"].values()))
    back = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.cross([0, 0, 1], back) / np.cos(pitch)
    offsets = np.array([system.outline(state).reshape(-1, 3) for state in fly(settings).states[::10]]) - focus
    depths = view["Distance"] - offsets @ back
    pixels = offsets @ np.array([right, np.cross(back, right)]).T / depths[..., None] * 355 / np.tan(np.pi / 8)
    assert (np.abs(pixels) < [600, 340]).all()
    assert np.median(np.ptp(pixels, axis=1).max(axis=1)) > 45  # between the hubs; the discs add half as much again


def test_rviz_gets_a_copy_of_the_config_and_what_it_saves_there_is_kept(tmp_path, monkeypatch):
    settings = make_settings()
    system = first_model(settings).system
    monkeypatch.setenv("HMPC_CACHE", str(tmp_path))
    path = write_rviz_config(settings, system)
    assert path.is_relative_to(tmp_path)
    path.write_text("Panels: []")
    assert write_rviz_config(settings, system).read_text() == "Panels: []"
    monkeypatch.setenv("HMPC_CACHE", str(path / "unwritable"))
    assert "Orbit" in write_rviz_config(settings, system).read_text()


def test_obstacles_the_margin_the_route_and_the_limits_are_drawn_and_logged(tmp_path):
    entries = [{"shape": "box", "position": [3, 0, 1], "size": [1, 2, 4], "rotation": [0, 0, 90]}]
    entries.append({"shape": "cylinder", "position": [0, 2, 1], "radius": 0.5, "height": 3, "velocity": [1, 0, 0]})
    rows, route = Bodies.of(read_obstacles(entries)).rows, np.eye(3)
    view = View(Gauges(2.5, 2, 10, 30, 0.5, 1, 0.3, 0.1), rows, 2, np.full((4, 6), 0.1), route)
    still = Still(system="quadrotor")
    frame = still.picture.frame(Sighting(still.state, still.setpoint), None, still.command, still.force, FLYING, view)
    box, cylinder = drawn(frame, "obstacles")
    assert (box.type, cylinder.type, *xyz(box.scale, cylinder.scale).ravel()) == (
        Marker.CUBE,
        Marker.CYLINDER,
        1,
        2,
        4,
        1,
        1,
        3,
    )
    assert xyz(*drawn(frame, "obstacle_motion")[0].points).tolist() == [[0, 2, 1], [1, 2, 1]]
    assert xyz(drawn(frame, "margin")[0].scale) == pytest.approx(0.2)
    assert xyz(*drawn(frame, "route")[0].points) == pytest.approx(route)
    texts = {marker.text.split("\n")[0]: marker.color.g for marker in drawn(frame, "limits")}
    assert texts["speed 2.5 of 2.0 m/s"] < texts["tilt 10 of 30 deg"] == texts["thrust 50 of 100%"]

    with FlightLogWriter(tmp_path / "states.log") as log:
        for time in (0, 0.5):
            log.state(time, still.state)
            log.scenery(time, view.gauges, rows[:, :-1], route)
    scenery = read_track(tmp_path / "states.log").scenery
    assert (scenery.gauges[1], len(scenery.obstacles), len(scenery.routes)) == ((0.5, *view.gauges), 1, 1)
    outlines = footprints(obstacles_at(scenery, 0.5), across=1)
    corners = np.hstack([outlines.min(axis=1), outlines.max(axis=1)])
    assert corners.ravel() == pytest.approx([2, -0.5, 4, 0.5, 0, 1.5, 1, 2.5], abs=0.01)


def test_coaxial_rotors_are_stacked_in_rviz2_and_in_a_flights_log(tmp_path):
    still = Still(config="octorotor-coaxial")
    discs = drawn(still.frame(), "rotors")
    upper, lower = xyz(discs[0].pose.position, discs[5].pose.position)
    assert len(discs) == 8 and upper[:2] == pytest.approx(lower[:2]) and upper[2] - lower[2] > 0.2 * discs[0].scale.x
    with FlightLogWriter(tmp_path / "states.log") as log:
        log.rotors(hubs := still.system.airframe.drawn_hubs)
        log.state(0.0, still.state)
    (reader := StateLogReader(tmp_path / "states.log")).poll()
    assert reader.track().rotors == pytest.approx(hubs, abs=1e-3)
