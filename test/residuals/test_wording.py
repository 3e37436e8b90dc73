"""What a sparse residual finds, and the words for it."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, Model, fly, make_settings
from hmpc_ros.cli.main import main
from hmpc_ros.learning.batch.episodic import EpisodicLearner
from hmpc_ros.residuals.wording import describe
from hmpc_ros.systems.base import System
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

HEAVY = {"residual": "sparse", "mismatch": "none", "reference": "figure8", "actual": {"mass": 1.3, "drag": 0.091}}
ROUGH = {"lag": 0.03, "delay": 0.02, "noise": {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02}}


class Sled(System):
    coordinates, velocities, controls = ("s",), ("speed",), ("pull",)

    def acceleration(self, state, control):
        return control - state[0]

    def control_limits(self):
        return [-1], [1]


def found(model):
    biases = {term.name for term in model.system.terms(*model.system.symbols()) if term.is_bias}
    terms = zip(model.system.term_names, model.coefficients, strict=True)
    return {name: value for name, value in terms if value and name not in biases}


@pytest.mark.parametrize(
    ("kind", "terms", "words"),
    [
        (Quadrotor, {}, "no difference from the nominal model"),
        (Quadrotor, {"thrust": -0.231, "drag": -0.07}, "thrust 23% below nominal; drag −0.07 ‖v‖ v"),
        (Quadrotor, {"control_gain": 0.2, "thrust": -0.2}, "roll, pitch and yaw authority 20% above nominal"),
        (Quadrotor, {"rotor2": -0.15, "force_z": 0.01}, "rotor 2 is 15% below the others"),
        (Quadrotor, {"force_y": 0.456}, "steady force +0.46 m/s² along y"),
        (
            PlanarQuadrotor,
            {"control_gain": 0.1, "rotor1": -0.1, "rotor2": -0.1},
            "no difference from the nominal model",
        ),
        (PlanarQuadrotor, {"control_gain": 3}, "thrust 4.0 times nominal; pitch authority 4.0 times nominal"),
        (QuadrotorBehindAutopilot, {"control_gain": -0.1, "thrust": -0.1}, "thrust 20% below nominal"),
        (Sled, {"control_gain": -0.3, "gain_speed": 0.1}, "control of speed 20% below nominal"),
        (Sled, {"passive_speed": 0.1}, "unforced acceleration of speed 10% above nominal"),
        (Sled, {"drag_speed": -0.2}, "drag −0.2 |speed| speed"),
    ],
)
def test_overlapping_terms_are_merged_into_one_physical_statement(kind, terms, words):
    system = kind()
    assert set(terms) <= set(system.term_names)
    assert describe(Model(system, "sparse", np.array([terms.get(name, 0.0) for name in system.term_names]))) == words


@pytest.mark.parametrize("kind", [Quadrotor, PlanarQuadrotor, QuadrotorBehindAutopilot])
def test_every_term_of_a_quadrotor_has_words_of_its_own(kind):
    system = kind()
    phrases = {describe(Model(system, "sparse", 5 * row)) for row in np.eye(len(system.term_names))}
    assert not any("_" in phrase or "no difference" in phrase for phrase in phrases)


@pytest.mark.parametrize("more", [{}, {"system": "planar"}, {"sim": ROUGH, "learner.lag": ROUGH["lag"]}])
def test_extra_mass_and_drag_are_all_that_is_found_in_flight(more):
    """Noise hides a further 10 ms of lag behind 10% more authority, so the lag is told, and the delay is not."""
    model = fly(make_settings(HEAVY | more, duration=16)).model
    assert found(model) == pytest.approx({"thrust": 1 / 1.3 - 1, "drag": -0.091 / 1.3}, rel=0.06)


def test_an_episode_tells_a_weak_rotor_from_extra_mass_and_drag():
    settings = make_settings(HEAVY, **{"actual.rotor_strength": [1, 0.85, 1, 1]})
    loop = ClosedLoop(settings)
    loop.learner = EpisodicLearner(loop.learner.admitted_model(), "sparse", ("velocity",), settings.learner)
    loop.run(12)
    loop.learner.finish_episode()
    model = loop.learner.admitted_model()
    assert found(model) == pytest.approx({"thrust": 1 / 1.3 - 1, "rotor2": -0.15, "drag": -0.07}, rel=0.05)
    assert "rotor 2 is 15% below the others" in describe(model)


def test_an_experiment_prints_and_reports_what_it_learned(tmp_path, capsys):
    words = ["planar-cem", "--runs", "1", "--episodes", "2", "--steps", "60", "--jobs", "1", "--out", str(tmp_path)]
    assert main(["experiment", *words, "residual:=sparse", "mass:=4", "controller:=casadi"]) == 0
    assert "learned: thrust 4.0 times nominal" in capsys.readouterr().out
    assert "thrust 4.0 times nominal" in (tmp_path / "report.html").read_text(encoding="utf-8")
