"""Markers as rclpy and another serializer write them."""

import numpy as np
import pytest
from geometry_msgs.msg import Point
from rclpy.serialization import deserialize_message, serialize_message
from ros_rig import marker
from rosbags.typesys import Stores, get_typestore
from std_msgs.msg import ColorRGBA, Float64MultiArray
from visualization_msgs.msg import Marker, MarkerArray, UVCoordinate

from hmpc_ros import HmpcError
from hmpc_ros.control.obstacles.bodies import ATTITUDE, CENTRE, SHAPE, SIZE, TIME
from hmpc_ros.nodes.messages.obstacles import read_changes
from hmpc_ros.nodes.messages.outlook import known_message

KNOWN = ["a/1", "a/2", "a/b/1", "/1"]


def changes(*markers, raw=None):
    reading = read_changes(raw or serialize_message(MarkerArray(markers=markers)))
    try:
        while True:
            next(reading)
    except StopIteration as end:
        return end.value


def test_markers_of_any_layout_and_either_byte_order_are_read():
    random, markers = np.random.default_rng(0), []
    for number in range(300):
        sizes = iter(random.integers(6, size=12).tolist())
        one = marker(number - 5, random.normal(size=3), ns="é" * next(sizes), stamp=number + 0.25, lifetime=number)
        one.header.frame_id, one.type = ("map", "/map", "")[next(sizes) % 3], number % 3 + 1
        one.points, one.colors = [Point()] * next(sizes), [ColorRGBA()] * next(sizes)
        one.uv_coordinates, one.texture.header.frame_id = [UVCoordinate()] * next(sizes), "f" * next(sizes)
        one.texture_resource, one.texture.format, one.text = ("t" * next(sizes) for _ in range(3))
        one.mesh_resource = one.mesh_file.filename = "m" * next(sizes)
        one.texture.data, one.mesh_file.data = (b"d" * next(sizes) for _ in range(2))
        markers.append(one)
    little, store, kind = (
        serialize_message(MarkerArray(markers=markers)),
        get_typestore(Stores.ROS2_JAZZY),
        "visualization_msgs/msg/MarkerArray",
    )
    big = bytes(store.serialize_cdr(store.deserialize_cdr(little, kind), kind, little_endian=False))
    for raw in (little, big):
        names, rows, lifetimes = changes(raw=raw).sightings
        assert names == [f"{one.ns}/{one.id}" for one in markers]
        assert rows[:, CENTRE].tolist() == [[getattr(one.pose.position, axis) for axis in "xyz"] for one in markers]
        assert rows[:, SHAPE].tolist() == [2, 0, 1] * 100
        assert rows[:, TIME] == pytest.approx(np.arange(300) + 0.25)
        assert lifetimes.tolist() == [np.inf, *range(1, 300)]
    with pytest.raises(HmpcError, match="cut short"):
        changes(raw=little[:-90])


def test_sloppy_quaternions_and_scales_mean_what_rviz2_draws():
    zero, long = marker(1, size=(-2, 0, 3)), marker(2)
    zero.pose.orientation.w, long.pose.orientation.w, long.pose.orientation.z = 0.0, 3.0, 4.0
    rows = changes(zero, long).sightings.rows
    assert rows[:, ATTITUDE].ravel() == pytest.approx([1, 0, 0, 0, 0.6, 0, 0, 0.8])
    assert rows[0, SIZE] == pytest.approx([2, 0, 3], abs=2e-3)
    assert "no scale" in changes(marker(1, size=(0, 0, 0))).complaint


@pytest.mark.parametrize(
    ("markers", "left"),
    [
        ([], KNOWN),
        ([marker(1, ns="a", action=Marker.DELETE, frame="moon")], ["a/2", "a/b/1", "/1"]),
        ([marker(ns="a", action=Marker.DELETEALL)], ["a/b/1", "/1"]),
        ([marker(7), marker(action=Marker.DELETEALL), marker(2, ns="a"), marker(8)], ["a/2", "/8"]),
        ([marker(1, action=Marker.DELETE), marker(1), marker(5), marker(5, action=Marker.DELETE)], KNOWN),
        ([marker(action=Marker.DELETEALL), marker(1, [np.nan] * 3), marker(8)], ["/1", "/8"]),
        ([marker(action=Marker.DELETEALL), marker(8, frame="odom")], KNOWN),
    ],
)
def test_actions_count_in_their_order(markers, left):
    found = changes(*markers)
    assert (set(KNOWN) - found.removed(KNOWN)) | set(found.sightings.names) == set(left)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (marker(1, [0, np.nan, 0]), "NaN"),
        (marker(1, size=[np.inf] * 3), "infinity"),
        (marker(1, [1e300, 0, 0]), "over 1e+06"),
        (marker(1, type=Marker.MESH_RESOURCE), "type 10"),
        (marker(1, frame="{odom}"), "frame '{odom}'"),
        (marker(1, action=9), "action 9"),
    ],
)
def test_a_bad_marker_is_refused_alone(bad, words):
    found = changes(marker(2), bad)
    assert words in found.complaint
    assert (found.sightings.names, found.removed(KNOWN)) == (["/2"], set())


def test_too_many_are_refused_whole_and_a_huge_count_before_any_is_read():
    with pytest.raises(HmpcError, match="adds 1,001"):
        changes(*[marker()] * 1001)
    with pytest.raises(HmpcError, match="has 2,002"):
        next(read_changes(serialize_message(MarkerArray(markers=[marker()] * 2002))))


def test_the_known_obstacles_travel_as_a_standard_message():
    assert list(deserialize_message(known_message(np.ones((2, 3))), Float64MultiArray).data) == [2, *[1] * 6]
