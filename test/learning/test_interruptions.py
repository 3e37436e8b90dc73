"""Nothing is learned from a vehicle that is not free, or does not obey, whether or not it says so."""

import numpy as np
import pytest
from flights import ROUGH, tilts

from hmpc_ros import ClosedLoop, fly, make_settings
from hmpc_ros.control.mission import Mode
from hmpc_ros.learning.batch.episodic import EpisodicLearner

HANDOVERS = {
    "at 3 m, after 1 s": ({"sim.start": [0, 0, 3]}, {"at": 0, "ignored": 1}),
    "after 10 s of a hover": ({"reference": "hold"}, {"at": 2, "ignored": 10}),
    "in a figure-eight": ({"reference": "figure8", "sim.start": [0, 0, 2]}, {"at": 5, "ignored": 2}),
    "after a pilot has flown off": ({"reference": "hold"}, {"at": 2, "ignored": 4, "moved": [3, 1, 1]}),
    "on the ground, after 10 s": ({"sim.floor": 0.4, "sim.start": [0, 0, 0]}, {"at": 0, "ignored": 10}),
    "from a hand": ({"reference": "hold"}, {"at": 2, "held": 3}),
}


@pytest.mark.parametrize(("name", "output"), list(zip(HANDOVERS, ["rates", "forces"] * 3, strict=True)))
def test_a_handover_is_no_rougher_than_plain_mpcs_and_soon_accurate(name, output):
    (values, event), after = HANDOVERS[name], {}
    for residual in ("none", "mlp"):
        loop = ClosedLoop(make_settings(ROUGH | values | {"sim.events": [event]}, residual=residual, output=output))
        loop.run(event["at"] + event.get("ignored", 0) + event.get("held", 0))
        assert loop.controller.mission.mode in (Mode.DEGRADED, Mode.TAKING_OFF)
        after[residual] = loop.run(5.5)
    plain, learning = after.values()
    assert tilts(learning).max() < tilts(plain).max() + 5
    assert learning.errors.max() < 1.05 * plain.errors.max() + 0.05
    assert learning.errors[500:].max() < 0.03
    assert (loop.controller.mission.mode, loop.plant.impact < 0.3) == (Mode.FLYING, True)


@pytest.mark.parametrize("residual", ["mlp", "sparse", "bias"])
@pytest.mark.parametrize(
    "place", [{"sim.floor": 0.1, "goal": [0, 0, 0.1]}, {"sim.floor": 0.1, "sim.slope": 8, "reference": "hold"}]
)
def test_rest_with_dead_motors_teaches_nothing(place, residual):
    values = ROUGH | place | {"sim.start": [0, 0, 0], "sim.events": [{"at": 0, "ignored": 30}]}
    loop = ClosedLoop(make_settings(values, residual=residual))
    assert not loop.run(20 if residual == "mlp" else 8).model.coefficients.any()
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


def test_the_probe_rests_in_a_healthy_hover():
    assert np.ptp(fly(make_settings(reference="hold", duration=14)).commands[500:], axis=0).max() < 0.01
