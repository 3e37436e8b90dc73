import numpy as np
import pytest

from hmpc_ros import Model
from hmpc_ros.learning.online.estimators import KalmanFilter
from hmpc_ros.learning.samples import Sampler
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot

SYSTEM = QuadrotorBehindAutopilot()
PERIOD, NOISE = 0.04, 0.3  # s, m/s²


def learned_forces(measured):
    """Along x, in a hover whose accelerations seem to be `measured`."""
    rest = SYSTEM.rest_state((0, 0, 1))[None], SYSTEM.rest_control()[None]
    sampler, kalman, forces = Sampler(SYSTEM, ("velocity",)), KalmanFilter(Model(SYSTEM, "sparse"), 1.0), []
    for acceleration in measured:
        kalman.update(sampler.at(*rest, np.append(acceleration, np.zeros(3))[None]), PERIOD, np.full(6, NOISE))
        forces.append(kalman.model().correction(*rest)[0, 0])
    return np.array(forces)


def test_an_estimators_noise_is_not_chased_and_yet_a_gust_is_followed():
    velocity_errors = np.convolve(np.random.default_rng(0).normal(size=600), 0.8 ** np.arange(20), "same")
    measured = NOISE * np.diff(velocity_errors)[:597].reshape(3, -1).T.copy()
    measured[170:, 0] += 1.0
    forces = learned_forces(measured)
    assert forces[70:170].std() < 0.04
    assert forces[-1] > 0.8


def test_a_hard_turn_in_yaw_is_trusted_less_than_one_in_roll():
    state, coefficients = SYSTEM.rest_state((0, 0, 1))[None], np.zeros(len(SYSTEM.term_names))
    command = SYSTEM.rest_control() + np.array([[0, 0.2, 0, 0.2]])
    *_, roll, _, yaw = SYSTEM.actuator_model.undelivered(state, command, coefficients)
    assert roll == 0
    assert yaw == pytest.approx(0.3 * 0.2 / SYSTEM.constants.rate_response[2]), "a share of what is asked for"
