"""The band that a learned model states, against a plain rollout of that model."""

import numpy as np
import pytest

from hmpc_ros import Model, Quadrotor, make_settings
from hmpc_ros.benchmarks.accuracy.band import ROUGH, WatchedLoop
from hmpc_ros.learning.batch.episodic import EpisodicLearner
from hmpc_ros.learning.fitting.coverage import Coverage, trials_of
from hmpc_ros.learning.prediction import Passage, prediction_error
from hmpc_ros.learning.sparse import given_the_rest
from hmpc_ros.residuals.uncertainty import Uncertainty

GUSTY = {"mismatch": "gusty", "reference": "figure8", "learner.training_steps": 0} | ROUGH


@pytest.mark.parametrize(("term", "row", "distance"), [("force_x", 0, 0.5**2 / 2), ("torque_x", 3, 9.81 * 0.5**4 / 24)])
def test_a_steady_error_moves_the_prediction_and_the_band_as_mechanics_says(term, row, distance):
    system, times = Quadrotor(), np.arange(-100, 1) / 100
    state, control = system.rest_state((0, 0, 1)), system.rest_control()
    hover = times, np.tile(state, (101, 1)), np.tile(control, (101, 1))
    wrong = 0.2 * (np.array(system.term_names) == term)
    for uncertainty in (
        Uncertainty(np.diag(wrong**2), np.zeros(6), 1),
        Uncertainty(0 * np.diag(wrong), 0.1 * np.eye(6)[row]),
    ):
        model = Model(system, "bias", wrong, uncertainty=uncertainty)
        _, error, band = trials_of(hover, [model] * 101)[0]
        assert [error, band, prediction_error(model, Passage(hover, 50))] == pytest.approx(
            [0.2 * distance] * 3, rel=0.01
        )


def test_the_terms_covariance_is_the_inverse_of_their_information():
    root = np.random.default_rng(0).normal(size=(9, 20))
    information = root @ root.T
    assert given_the_rest(np.linalg.inv(information), 4) == pytest.approx(np.linalg.inv(information[:4, :4]))


def test_online_it_holds_the_errors_narrows_and_widens_after_a_payload():
    loop = WatchedLoop(make_settings(GUSTY, seed=2, **{"sim.events": [{"at": 21, "mass": 1.3}]}))
    model = loop.run(21).model
    state, control = model.system.rest_state((0, 0, 1)), loop.plant.system.rest_control()
    faster = state + 15 * np.eye(13)[7]
    assert 0.9 <= Coverage.of(loop.trials()).share <= 0.99
    assert model.band(faster, control) > 2 * model.band(state, control)
    assert max(loop.margins_in(20)) < 0.05 < max(loop.margins_in(0, 1)) / 2
    assert loop.run(0.7).model.band(state, control) > 2 * model.band(state, control)
    assert max(loop.margins_in(21)) > 1.5 * max(loop.margins_in(20, 21))


def test_a_model_that_learns_nothing_gets_a_band_and_is_not_announced():
    loop = WatchedLoop(make_settings(mismatch="slight", residual="none", reference="hold"))
    flight = loop.run(3)
    sag = (1.25 - 1) * 9.81 * 0.5**2 / 2  # it expects the thrust that carries the heavier vehicle to lift it
    assert sag < flight.model.band(flight.states[-1], flight.commands[-1]) < 2.5 * sag
    assert loop.learner.version == 0


@pytest.mark.parametrize("residual", ["sparse", "bias"])
def test_an_episode_calibrates_it(residual):
    settings = make_settings(ROUGH, mismatch="slight", reference="hold", residual=residual)
    loop = WatchedLoop(settings)
    first = loop.learner.admitted_model()
    loop.learner = EpisodicLearner(first, residual, first.system.network_inputs, settings.learner)
    loop.run(4)
    loop.learner.finish_episode()
    loop.restart(seed=1)
    flight = loop.run(3)
    trials = trials_of((flight.times, flight.states, flight.commands), [flight.model] * 300)
    _, errors, bands = np.transpose(trials)
    assert errors.max() < bands.min() and bands.max() < 0.2
