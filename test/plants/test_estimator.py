import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sensed_flights import SYSTEM, figure_eight, reported

from hmpc_ros.plants.estimator import Estimator, EstimatorSettings

TIMES = np.arange(100) / 100


def test_a_delay_and_a_low_pass_put_a_steadily_rising_velocity_behind_by_their_sum():
    states = np.tile(SYSTEM.rest_state((0, 0, 1)), (100, 1))
    states[:, 7] = TIMES
    last = reported(TIMES, states, velocity_delay=0.025, velocity_lag=0.04, velocity_bias=(0, 0.1, 0))[-1]
    assert last.state[7:10] == pytest.approx([0.99 - 0.065, 0.1, 0])


def test_bunched_states_are_stamped_on_arrival():
    estimator, states = Estimator(SYSTEM, EstimatorSettings(bunch=3)), figure_eight(TIMES)
    groups = [estimator.reports(TIMES[row], None if row == 4 else states[row]) for row in range(6)]
    assert [len(group) for group in groups] == [0, 0, 3, 0, 0, 2]
    assert [report.stamp for report in groups[2]] == pytest.approx([0.0198, 0.0199, 0.02])
    assert np.array_equal(groups[2][0].state, states[0])


def test_a_reset_turns_the_frame_about_the_vehicle():
    state = figure_eight(TIMES)[30]
    estimator = Estimator(SYSTEM, EstimatorSettings(resets=[{"at": 0.5, "shift": (1, 0, 0), "turn": 1.0}]))
    assert not estimator.reports(0.0, state)[0].announces_reset
    (report,) = estimator.reports(0.5, state)
    before, after = (Rotation.from_quat(each[[4, 5, 6, 3]]) for each in (state, report.state))
    assert report.announces_reset and (after * before.inv()).as_rotvec() == pytest.approx([0, 0, 1])
    assert report.state[:3] - state[:3] == pytest.approx([1, 0, 0]) and report.state[7:] == pytest.approx(state[7:])
    assert estimator.true_position(report.state[:3]) == pytest.approx(state[:3])
