"""Behind an autopilot, the motors' lag is inside the rate loop."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, fly, make_settings
from hmpc_ros.control.references import Target
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot


@pytest.mark.parametrize(("delay", "lag"), [(0.0, 0.07), (0.02, 0.03), (0.01, 0.0)])
def test_the_effective_rates_explain_a_loop_that_is_stepped_finely(delay, lag):
    gain, step, stamps = 20.0, 1e-4, np.arange(60) / 100
    commands, states = np.zeros((60, 4)), np.zeros((60, 13))
    commands[1:, 1] = np.random.default_rng(0).normal(size=59).cumsum()
    rate = error = 0.0
    for tick in range(6000):
        if tick % 100 == 0:
            states[tick // 100, 10] = rate
        arrived = commands[max(tick - round(delay / step), 0) // 100, 1]
        error += (arrived - rate - error) * min(step / max(lag, step), 1)
        rate += gain * error * step

    controls = QuadrotorBehindAutopilot().actuator_model.effective((stamps, states, commands), stamps, delay, lag)
    measured = np.diff(states[:, 10]) / 0.01
    explained = gain * (controls[:, 1] - (states[1:, 10] + states[:-1, 10]) / 2)
    assert np.std(explained - measured) < 0.02 * np.std(measured)


def test_a_rate_loop_faster_than_the_planners_intervals_tracks_as_well_as_a_slow_one():
    flight = {"output": "rates", "mismatch": "none", "residual": "none", "reference": "figure8", "duration": 5}
    slow, fast = (fly(make_settings(flight, rate_response=[response] * 3)).rms() for response in (0.08, 0.01))
    assert fast < 1.5 * slow


def test_only_a_loop_that_is_believed_quick_is_thought_to_saturate():
    system = QuadrotorBehindAutopilot(command_max=3.5)
    states, controls = system.rest_state((0, 0, 1))[None], np.array([[0.8, 5.0, 0.0, 0.0]])
    slow = -0.9 * (np.array(system.term_names) == "roll_authority")
    assert system.actuator_model.undelivered(states, controls, 0 * slow)[3] > 1
    assert not system.actuator_model.undelivered(states, controls, slow).any()


def test_a_slow_yaw_loop_is_not_driven_to_its_limit():
    flight = {"output": "rates", "mismatch": "none", "residual": "none", "reference": "hold"}
    loop, largest = ClosedLoop(make_settings(flight, rate_response=[0.08, 0.08, 1.0])), 0.0
    loop.run(0.1)
    loop.controller.mission.follow(Target((0, 0, 1), 0.6))
    for _ in range(500):
        loop.step()
        largest = max(largest, abs(loop.controller.last_command[3]))
    assert largest < 1.5
    assert loop.plant.system.heading(loop.plant.state) == pytest.approx(0.6, abs=0.1)


def test_roll_and_pitch_get_only_the_throttle_that_the_thrust_leaves():
    actuators = QuadrotorBehindAutopilot().actuator_model  # 1 rad/s of error takes 5/128 of a rotor's throttle
    for thrust, rate in [(0.3, 6.0), (0.78, 0.22 * 25.6), (1.0, 0.2 * 25.6)]:
        assert actuators.deliverable(np.array([thrust, 6.0, -3.0, 1.0])) == pytest.approx([thrust, rate, -rate / 2, 1])
