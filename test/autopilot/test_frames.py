import numpy as np
import pytest
from autopilot_peer import TO_FRD, as_autopilot, mavlink

from hmpc_ros.autopilot.estimate import from_halves, from_odometry


def odometry(stamp, frame, position, attitude, velocity, rates):
    return mavlink.MAVLink_odometry_message(stamp, 1, frame, *position, attitude, *velocity, *rates, [], [])


def test_any_state_comes_back_from_each_of_the_messages_that_carry_one():
    for state in np.random.default_rng(0).normal(0, 3, (100, 13)):
        state[3:7] /= np.linalg.norm(state[3:7])
        position, attitude, velocity, rates = as_autopilot(state)
        place = mavlink.MAVLink_local_position_ned_message(997, *(position - 0.003 * velocity), *velocity)
        for estimate in (
            from_odometry(odometry(10**6, mavlink.MAV_FRAME_LOCAL_NED, position, attitude, velocity, rates)),
            from_odometry(
                odometry(10**6, mavlink.MAV_FRAME_BODY_FRD, position, attitude, TO_FRD.apply(state[7:10]), rates)
            ),
            from_halves(place, mavlink.MAVLink_attitude_quaternion_message(1000, *attitude, *rates)),
        ):
            found = np.array(estimate.rigid_body())
            found[3:7] *= np.sign(found[3:7] @ state[3:7])
            assert (estimate.stamp, found) == (10**9, pytest.approx(state))


def test_a_level_vehicle_that_faces_and_flies_north_faces_along_y_and_moves_nose_first():
    estimate = from_odometry(odometry(1, 1, (5, 0, -2), (1, 0, 0, 0), (3, 0, 0), (0, 0, 1)))
    assert estimate.rigid_body() == pytest.approx((0, 5, 2, 0.5**0.5, 0, 0, 0.5**0.5, 3, 0, 0, 0, 0, -1))
