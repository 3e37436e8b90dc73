"""The learned map in the picture: what is drawn of it, and how it gets there from the learner."""

from dataclasses import replace

import numpy as np
import pytest
from rcl_interfaces.srv import GetParameters
from rclpy.serialization import deserialize_message
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import Marker, MarkerArray

from hmpc_ros import Target, make_settings
from hmpc_ros.nodes.drawing.picture import Picture, Sighting, Status
from hmpc_ros.nodes.messages.weights import weights_reply
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.residuals.model_file import save_model
from hmpc_ros.settings.vehicle import first_model

TERMS = ("force_x", "force_y", "thrust", "linear_drag_x")
FAN = [-1, 0, 1, 0, 1, 0, 1.7, 0.25, 0, 3.3, 0, -0.4]
GROUND = [40, -70, 0.15, 0, 0, 1, 0.1, np.inf, 0, 0, 0.1, 0]
HALF_STRENGTH = 2.35482  # a Gaussian's full width there, in deviations


def mapped(*rows):
    return ForceMap.of_rows(TERMS, np.array(rows, float))


def ball(place, push, size=0.15):
    return [*place, 0, 0, 1, size, size, *push, 0, 0]


def added(markers, namespace):
    return [marker for marker in markers if marker.ns == namespace and marker.action == Marker.ADD]


def xyz(*points):
    return np.array([[entry.x, entry.y, entry.z] for entry in points]).squeeze()


def axis_of(marker):
    turn = marker.pose.orientation
    return Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply([0, 0, 1])


def frame_of(patches, reference=None, **values):
    settings = make_settings({"reference": "figure8"} | values)
    system = first_model(settings).system
    picture, still = Picture(settings, system), Sighting(system.rest_state((0, 0, 1)), np.zeros(3))
    picture.show_map(patches)
    if reference:
        picture.show_reference(reference)
    frame = picture.frame(still, None, system.rest_control(), np.zeros(3), Status())
    return deserialize_message(frame, MarkerArray).markers


def shafts(arrows):
    """Their middles, and their lengths as vectors."""
    tails, tips = xyz(*arrows.points).reshape(-1, 5, 2, 3)[:, 0].swapaxes(0, 1)
    return (tails + tips) / 2, tips - tails


@pytest.mark.parametrize("system", ["quadrotor", "planar"])
def test_each_arrow_is_the_force_that_the_model_gives_a_vehicle_hovering_there(system):
    patches = mapped(ball((1, 0, 1.2), (-3, 1), 0.4), ball((1.2, 0, 1), (0.5, 0)), GROUND)
    vehicle = first_model(make_settings(system=system)).system
    places, arrows = shafts(added(frame_of(patches, system=system), "map")[0])
    assert len(places) > 4
    for place, arrow in zip(places, arrows, strict=True):
        state = vehicle.rest_state(place)
        force = vehicle.airframe.world_force(state, patches.accelerations(vehicle, state, vehicle.rest_control()))
        assert arrow == pytest.approx(2 * force / (vehicle.airframe.mass * vehicle.airframe.gravity))


def test_a_fan_is_one_shape_inside_the_true_jet_however_many_patches_correct_it():
    corrections = ball((-1.3, 1, 1), (0.1, -0.3)), ball((-1, -0.2, 1), (0, -0.6)), ball((1, 0, 1), (0.1, 0))
    cancelling = ball((2, 0, 1), (1, 0)), ball((2, 0.02, 1), (-1, 0))
    frame = frame_of(mapped(*corrections, FAN, *cancelling), config="fan")
    _, shape = added(frame, "map")
    assert (shape.type, *xyz(shape.pose.position)) == (Marker.SPHERE, -1, 0, 1)
    assert axis_of(shape) == pytest.approx([0, 1, 0])
    assert xyz(shape.scale) == pytest.approx(HALF_STRENGTH * np.array([0.25, 0.25, 1.7]), 1e-4)
    assert any(row.text.startswith("learned map: up to 3.1 N") for row in added(frame, "legend"))
    cage = xyz(*added(frame, "jets")[0].points)
    assert np.hypot(cage[:, 0] + 1, cage[:, 2] - 1) == pytest.approx(HALF_STRENGTH * 0.3 / 2, 1e-4)
    assert 2 < np.ptp(cage[:, 1]) < 5


def test_a_weak_fan_is_shown_beside_a_strong_one_and_above_a_layer():
    assert len(added(frame_of(mapped(FAN, ball((1.5, 0, 0.2), (0.5, 0)), GROUND)), "map")) == 1 + 3


def test_a_layer_lies_under_the_flight_wherever_its_centre_is():
    arrows, slab = added(frame_of(mapped(GROUND)), "map")
    assert (slab.type, *xyz(slab.pose.position)) == pytest.approx((Marker.CUBE, 0, 0, 0.15), abs=0.02)
    assert (xyz(slab.scale) > [4, 2, 0.23]).all() and (xyz(slab.scale) < [6, 4, 0.24]).all()
    assert shafts(arrows)[1] - [0, 0, 0.2] == pytest.approx(0)
    _, slab = added(frame_of(mapped(GROUND), Target([9, 0, 1])), "map")
    assert slab.pose.position.x - slab.scale.x / 2 < -2 and slab.pose.position.x + slab.scale.x / 2 > 9


def test_without_a_map_or_a_simulated_jet_nothing_is_drawn_or_named():
    for patches in (None, mapped(ball((1, 0, 1), (0.1, 0)))):
        frame = frame_of(patches, config="fan", plant="external")
        assert not added(frame, "map") + added(frame, "jets")
        assert not any("map" in row.text or "jet" in row.text for row in added(frame, "legend"))


def with_fan(**values):
    return replace(first_model(make_settings(values)), residual="sparse", map=mapped(FAN))


def test_the_map_outlives_a_restart_and_vanishes_when_the_learner_is_reset(rig):
    rig.configure(residual="sparse", out=str(rig.folder / "flight"))
    save_model(with_fan(), rig.folder / "flight/model.json")  # as a learner leaves it when it is killed
    frames = rig.listen(MarkerArray, "markers", 100)
    rig.start("learner", "target")
    rig.wait_for(lambda: frames and added(frames[-1].markers, "map"))
    rig.kill("target")
    rig.wait_for(lambda: frames.clear() or rig.spin(0.05) or not frames)
    rig.start("target")
    rig.wait_for(lambda: frames and added(frames[-1].markers, "map"))
    assert frames[0].markers[0].action == Marker.DELETEALL  # or rviz2 would keep what only the old node drew
    rig.call("reset_learner")
    rig.wait_for(lambda: any((each.ns, each.action) == ("map", Marker.DELETE) for each in frames[-1].markers))
    assert not added(frames[-1].markers, "map")


def test_a_stored_map_is_drawn_without_learning_and_a_broken_one_is_not(rig):
    save_model(with_fan(), rig.folder / "fan.json")
    rig.configure(residual="none", model=str(rig.folder / "fan.json"))
    frames = rig.listen(MarkerArray, "markers", 1)
    rig.start("target")
    rig.wait_for(lambda: frames)
    assert added(frames[0].markers, "map")

    def answer(request, response):
        response.values = weights_reply(replace(with_fan(), map=mapped([np.nan, *FAN[1:]])), 1, request.names)
        return response

    rig.node.create_service(GetParameters, "get_weights", answer)
    rig.wait_for(lambda: not added(frames[-1].markers, "map"))
