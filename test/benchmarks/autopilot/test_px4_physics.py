import numpy as np
import pytest

from hmpc_ros.benchmarks.autopilot.px4 import STEP
from hmpc_ros.benchmarks.autopilot.px4_physics import Quadrotor

GRAVITY = 9.80665
HOVER = GRAVITY / 20


def flown(signals, seconds, wind=0.0, exponent=1):
    vehicle = Quadrotor(wind, exponent)
    vehicle.position[2] = -100
    for _ in range(round(seconds / STEP)):
        vehicle.step(np.broadcast_to(signals, 4))
    return vehicle


def test_a_level_vehicle_ends_up_moving_with_the_wind():
    assert flown(HOVER, 6, wind=5).velocity == pytest.approx([-5, 0, 0], abs=0.02)


@pytest.mark.parametrize("exponent", [1, 2])
def test_thrust_follows_the_curve_through_the_same_hover(exponent):
    climb = -flown(1.1 * HOVER, 6, exponent=exponent).velocity[2]  # the drag is 1 N for each m/s
    assert climb == pytest.approx(GRAVITY * (1.1**exponent - 1), abs=0.02)


def test_the_front_right_rotor_rolls_left_pitches_up_and_yaws_right():
    assert np.sign(flown([1, 0, 0, 0], 0.05).rates).tolist() == [-1, 1, 1]
