"""The learned map in the picture: what is drawn of it, and how it gets there from the learner."""

from dataclasses import replace

import numpy as np
import pytest
from rcl_interfaces.srv import GetParameters
from rclpy.serialization import deserialize_message
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import Marker, MarkerArray

from hmpc_ros import Target, make_settings
from hmpc_ros.nodes import weights_clients
from hmpc_ros.nodes.drawing.picture import Picture, Sighting, Status
from hmpc_ros.nodes.messages import weights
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
    assert any(row.text.startswith("learned map: up to 3.05 N") for row in added(frame, "legend"))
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


def model_with(*rows):
    return replace(first_model(make_settings()), residual="sparse", map=mapped(*rows) if rows else None)


def test_restarted_nodes_draw_the_learners_map_until_a_reset_leaves_the_stored_one(rig):
    """The slung load rides along, since each node takes seconds to start."""
    stored, out = rig.folder / "fan.json", rig.folder / "flight"
    save_model(model_with(FAN), stored)
    rig.configure(residual="none", model=str(stored), out=str(out), **{"sim.load": {"mass": 0.2, "length": 0.6}})
    save_model(model_with(FAN, GROUND), out / "model.json")  # as a learner leaves it when it is killed
    frames = rig.listen(MarkerArray, "markers", 100)
    rig.start("learner", "target", "plant")

    def shapes(namespace):
        return [marker.type for marker in added(frames[-1].markers, namespace)[1:]] if frames else []

    rig.wait_for(lambda: shapes("map") == [Marker.SPHERE, Marker.CUBE] and shapes("load"))
    assert frames[0].markers[0].action == Marker.DELETEALL  # or rviz2 would keep what only the old node drew
    cable = xyz(*added(frames[-1].markers, "load")[0].points)
    assert cable == pytest.approx(np.array([[0, 0, 1], [0, 0, 0.4]]), abs=0.01)
    rig.call("reset_learner")
    rig.wait_for(lambda: shapes("map") == [Marker.SPHERE])


def test_the_map_follows_a_learner_that_comes_late_dies_while_asked_or_answers_nonsense(rig, monkeypatch):
    monkeypatch.setattr(weights_clients, "_MAP_PERIOD", 0.01)
    monkeypatch.setattr(weights_clients, "_MAP_PATIENCE", 0.2)
    rig.node.model = model_with(FAN)
    client = weights_clients.MapClient(rig.node)
    assert not client.update()
    assert client.map == mapped(FAN)
    for served, expected in (
        ([GROUND], mapped(GROUND)),
        ([[np.nan, *FAN[1:]]], None),
        ([FAN], mapped(FAN)),
        ([], None),
    ):
        reply = GetParameters.Response(
            values=weights.weights_reply(model_with(*served), 1, ["map_terms", "map_patches"])
        )
        service = rig.node.create_service(GetParameters, "get_weights", lambda *_, reply=reply: reply)
        rig.wait_for(lambda expected=expected: client.map == expected, client.update, pause=0.01)
        rig.wait_for(lambda: not client.update() and client._pending is not None)
        rig.node.destroy_service(service)
