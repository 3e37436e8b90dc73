from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import load_scenario
from hmpc_ros.experiments.episodes import fly_episodes
from hmpc_ros.learning.batch import episodic


def flown(name="planar-cem", number=1, **overrides):
    (case,) = load_scenario(name, {"controller": "casadi", "mass": 16, "episodes": 2} | overrides).cases
    *_, last = fly_episodes(case, number)
    return last


@pytest.mark.parametrize(("residual", "controller"), [("mlp", "cem"), ("sparse", "casadi")])
def test_a_mass_believed_sixteen_times_too_large_is_learned_between_episodes(residual, controller):
    run, model = flown(residual=residual, controller=controller)
    assert run.errors[0][0] == pytest.approx(np.hypot(10, 10))
    assert run.errors[0][-1] > 1
    assert run.errors[1][-1] < 0.1
    assert model.acceleration(np.zeros(6), [4.905, 4.905]) == pytest.approx(np.zeros(3), abs=0.05)
    assert model.validation["model_rms"] < 0.01 * model.validation["nominal_rms"]
    assert (model.network is not None) == (residual == "mlp")


def test_online_learning_gets_there_in_the_first_episode_and_keeps_its_model():
    run, _ = flown(learning="online", residual="sparse")
    assert run.errors[0][-1] < 0.1
    assert np.mean(run.errors[1]) < np.mean(run.errors[0])


def test_a_bias_removes_the_offset_of_a_heavier_vehicle():
    run, model = flown(mass=1, residual="bias", **{"actual.mass": 1.3})
    assert run.errors[1][-1] < run.errors[0][-1] / 5
    assert model.residual == "bias"


def test_a_seed_repeats_its_numbers_and_another_run_does_not():
    first, again, other = (flown(number=n, residual="sparse", steps=30)[0].errors for n in (1, 1, 2))
    assert first == again
    assert first[0] != other[0]


def test_a_run_ends_once_its_error_stops_changing():
    run, _ = flown(mass=1, residual="none", episodes=9, steps=30, threshold=0.5)
    assert (run.status, len(run.errors)) == ("converged", 2)


@pytest.mark.parametrize(
    ("change", "reason"), [({"actual.mass": 1e-7}, "blew up at step"), ({"actual.mass": 9}, "m from the target")]
)
def test_a_run_that_blows_up_or_falls_away_has_diverged_and_keeps_its_finite_errors(change, reason):
    run, _ = flown(mass=1, residual="none", episodes=1, **change)
    assert run.status == "diverged"
    assert reason in run.reason
    assert np.isfinite(run.errors[0]).all()


def test_the_gate_refuses_a_fit_that_predicts_the_held_out_samples_worse(monkeypatch):
    monkeypatch.setattr(episodic, "fit_terms", lambda model, *_: replace(model, coefficients=model.coefficients + 0.1))
    _, model = flown(mass=1, residual="sparse", episodes=1, steps=40)
    assert not model.coefficients.any()


def test_the_gate_refuses_a_true_fit_that_is_implausible():
    light = {"actual.mass": 0.25, "actual.inertia": 0.0045}  # the controls are 64 times as strong as believed
    _, model = flown(residual="sparse", episodes=1, steps=40, **light)
    assert not model.coefficients.any()
