"""Nothing is learned from a vehicle that is not free, or does not obey, whether or not it says so."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, fly, make_settings
from hmpc_ros.benchmarks.faults.cases import TAKEOFF, random_case
from hmpc_ros.benchmarks.faults.handovers import HANDOVERS, ROUGH, hand_over
from hmpc_ros.control.mission import Mode
from hmpc_ros.learning.batch.episodic import EpisodicLearner


@pytest.mark.parametrize(
    ("case", "output"),
    [
        pytest.param(*each, marks=pytest.mark.slow if index % 3 else ())
        for index, each in enumerate(zip(HANDOVERS, ["rates", "forces"] * 3, strict=True))
    ],
)
def test_a_handover_is_hardly_rougher_than_plain_mpcs_and_soon_accurate(case, output):
    row = hand_over((case, output, 0))
    assert row.learning_deg < min(row.plain_deg + 5, 40)
    assert row.learning_cm < 1.05 * row.plain_cm + 5
    assert row.settled_cm < 3


@pytest.mark.parametrize("residual", ["mlp", "sparse", "bias"])
@pytest.mark.parametrize(
    "place", [{"sim.floor": 0.1, "goal": [0, 0, 0.1]}, {"sim.floor": 0.1, "sim.slope": 8, "reference": "hold"}]
)
def test_rest_with_dead_motors_teaches_nothing(place, residual):
    values = ROUGH | place | {"sim.start": [0, 0, 0], "sim.events": [{"at": 0, "ignored": 30}]}
    loop = ClosedLoop(make_settings(values, residual=residual))
    assert not loop.run(20 if residual == "bias" else 6).model.coefficients.any()
    assert "does not answer" in loop.learner.paused
    assert "does not answer" in loop.controller.mission.reason


@pytest.mark.parametrize("says_so", [False, True])
def test_the_learner_and_the_controller_go_back_to_a_model_from_before(says_so):
    events = {"sim.events": [{"at": 6, "ignored": 3}], "sim.sends_engaged": says_so}
    loop, earlier = ClosedLoop(make_settings(events, reference="figure8", mismatch="gusty")), []
    while loop.plant.time < 6:
        loop.step()
        earlier.append(loop.learner.admitted_model().coefficients.tolist())
    loop.run(0.02 if says_so else 1.5)
    assert ("says" if says_so else "does not answer") in loop.learner.paused
    for model in (loop.learner.admitted_model(), loop.controller.guard.model):
        assert model.coefficients.tolist() in earlier[300:]


def test_an_interruption_too_short_to_notice_is_undone_by_the_earlier_model():
    loop = ClosedLoop(make_settings({"sim.events": [{"at": 5, "ignored": 0.3}]}, reference="figure8"))
    loop.run(5)
    for _ in range(150):
        loop.step()
        assert not loop.learner.paused
    assert loop.learner.rollbacks
    assert loop.run(3).errors[-100:].max() < 0.01


@pytest.mark.parametrize("seed", [20067, 20367], ids=["half a second", "while the timing is still sought"])
def test_a_brief_hand_is_not_learned_as_a_dead_rate_loop(seed):
    case = random_case(seed)
    loop = ClosedLoop(case.settings)
    loop.run(TAKEOFF)
    loop.controller.mission.takeoff()
    held = loop.run(case.over - TAKEOFF)
    assert loop.controller.system.actuator_model.loop_gains(held.model.coefficients).min() > 0.3
    assert loop.run(1.5).positions[:, 2].min() > held.positions[-1, 2] - 0.8


def test_the_episodic_learner_leaves_out_a_hand():
    loop = ClosedLoop(make_settings({"sim.events": [{"at": 3, "held": 4}]}, reference="circle", residual="sparse"))
    loop.learner = EpisodicLearner(loop.learner.admitted_model(), "sparse", (), make_settings().learner)
    loop.run(12)
    loop.learner.finish_episode()
    true, state = loop.plant.system, loop.plant.system.rest_state((0, 0, 1))
    assert loop.learner.admitted_model().acceleration(state, true.rest_control()) == pytest.approx(
        np.zeros(6), abs=0.05
    )


def test_a_system_that_does_not_fly_is_noticed_too():
    loop = ClosedLoop(make_settings({"sim.events": [{"at": 0, "ignored": 2}]}, system="pendulum1"))
    assert not loop.run(1.9).model.coefficients.any()
    assert loop.controller.mission.mode is Mode.DEGRADED
    assert loop.run(7).errors[-1] < 0.02


@pytest.mark.parametrize(
    "values",
    [
        {"mismatch": "large"},
        {"mismatch": "gusty", "sim.gusts": 1.5, "reference": "hold"},
        {"reference": "figure8", "sim.events": [{"at": 3, "mass": 1.4}, {"at": 5, "actuator": 2, "strength": 0.7}]},
        {"output": "rates", "actual.rate_response": [0.4, 0.4, 1], "reference": "circle", "pattern.speed": 1},
        {"config": "crazyflie", "reference": "figure8", "sim.command_loss": 0.2, "sim.state_loss": 0.2},
        {"rate": 25, "reference": "circle"},
    ],
)
def test_a_free_vehicle_is_not_taken_for_a_held_one(values):
    loop = ClosedLoop(make_settings(ROUGH | values))
    while loop.plant.time < 8:
        loop.step()
        assert loop.controller.freedom.is_free
        assert not loop.learner.paused


def test_a_learner_that_joins_a_steady_hover_late_still_learns():
    loop = ClosedLoop(make_settings(reference="hold", residual="none"))
    assert loop.run(3).errors[-1] > 0.05
    loop.learner = ClosedLoop(make_settings(residual="sparse")).learner
    assert loop.run(5).errors[-1] < 0.01


def test_the_probe_rests_in_a_healthy_hover():
    assert np.ptp(fly(make_settings(reference="hold", duration=14)).commands[500:], axis=0).max() < 0.01
