"""Obstacles and neighbours, with the nodes in their own processes."""

import json
import math

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.qos import qos_profile_sensor_data
from ros_rig import LATCHED, Vehicle, marker, odometry, pose
from rosbags.highlevel import AnyReader
from visualization_msgs.msg import Marker, MarkerArray

from hmpc_ros import make_settings

PATIENT = {"plant": "external", "safety.stale_after": 1000}  # the test's vehicle may pause for any time


def test_obstacles_from_any_publisher_are_known_drawn_recorded_and_survive_a_restart(rig):
    def knows(count, clearance):
        def does():
            report = rig.reports["controller"]
            return report.get("obstacles") == str(count) and abs(float(report["clearance_m"]) - clearance) < 0.02

        return does

    def send(publisher, *markers):
        publisher.publish(MarkerArray(markers=markers))

    far = [{"shape": "sphere", "position": [20 + np.pi * n, np.e, 1], "radius": 1 / 3} for n in range(990)]
    rig.configure(**PATIENT, obstacles=far, out=rig.folder / "flight", neighbours=[rig.namespace, f"{rig.namespace}/b"])
    latched, volatile, lossy = (
        rig.node.create_publisher(MarkerArray, "obstacles", qos) for qos in (LATCHED, 10, qos_profile_sensor_data)
    )
    send(latched, marker(1, (5, 0, 1), ns="map"))
    rig.start("controller", "target")
    vehicle, frames = Vehicle(rig), rig.listen(MarkerArray, "markers", 1)
    vehicle.fly_until(knows(991, 4.5))
    vehicle.fly_until(lambda: frames and any(one.pose.position.x == 5 for one in frames[-1].markers))
    rig.node.destroy_subscription([*rig.node.subscriptions][-1])
    rig.node.destroy_publisher(latched)
    reply = rig.call("controller/get_parameters", GetParameters.Request(names=["obstacles"]), GetParameters)
    assert make_settings(obstacles=json.loads(reply.values[0].string_value)).obstacles == rig.settings.obstacles

    rig.wait_for(knows(992, 3.5), lambda: (send(lossy, marker(2, (0, 4, 1))), vehicle.fly(0.1)))
    rig.wait_for(
        lambda: "'/2': it holds a NaN" in rig.output, lambda: (send(volatile, marker(2, [np.nan] * 3)), vehicle.step())
    )
    send(volatile, *(marker(n, (0, -3, 1), ns="more") for n in range(10)))
    vehicle.fly_until(knows(1000, 2.5))
    assert "Refused 2 new obstacles" in rig.output
    send(volatile, marker(ns="more", action=Marker.DELETEALL))
    vehicle.fly_until(knows(992, 3.5))

    rig.wait_for(lambda: any(b'"map/1", "/2"]' in file.read_bytes() for file in rig.folder.glob("*/*.obstacles")))
    rig.kill("controller")
    rig.start("controller")
    vehicle.fly_until(knows(992, 3.5))
    assert float(rig.reports["controller"]["least_clearance_m"]) == pytest.approx(3.5, abs=0.02)
    neighbour, beside = rig.publisher(Odometry, "b/state"), np.r_[2, 0, 1, 1, np.zeros(9)]
    rig.wait_for(knows(993, 1.4), lambda: (neighbour.publish(odometry(5, beside)), vehicle.step()))

    rig.processes["target"].terminate()
    assert rig.processes["target"].wait() == 0
    with AnyReader([rig.folder / "flight/recording"]) as reader:
        topics = [connection for connection in reader.connections if connection.topic.endswith("/obstacles")]
        recorded = [reader.deserialize(raw, topic.msgtype) for topic, _, raw in reader.messages(topics)]
    assert {"map", "", "more"} == {message.markers[0].ns for message in recorded}
    assert (rig.folder / "flight/flight.png").exists()


def test_a_target_behind_a_wall_is_reached_though_it_changes_and_the_clock_goes_back_on_the_way(rig):
    def fly_until(condition):
        vehicle.fly_until(lambda: (places.append(vehicle.position.copy()), condition(*vehicle.position))[1])

    rig.configure(**PATIENT, obstacles=[{"name": "wall", "shape": "box", "position": [2, 0, 0], "size": [0.2, 3, 20]}])
    rig.start("controller")
    vehicle, places = Vehicle(rig), []
    vehicle.step()
    rig.publish("target", pose(4, 0, 1))
    fly_until(lambda x, y, z: abs(y) > 0.3)
    vehicle.stamp -= 50 * 10**9
    fly_until(lambda x, y, z: abs(y) > 1.2)
    rig.publish("target", pose(3, 1, 2))
    fly_until(lambda *place: math.dist(place, (3, 1, 2)) < 0.05)
    assert np.linalg.norm(np.maximum(np.abs(np.array(places)[:, :2] - (2, 0)) - (0.1, 1.5), 0), axis=1).min() > 0.4
    assert (len(places) < 700, "Traceback" in rig.output, "held up" in rig.output) == (True, False, False)
