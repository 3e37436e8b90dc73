import numpy as np
import pytest

from hmpc_ros import Target, fly, make_settings, save_model
from hmpc_ros.control.mission import Mode
from hmpc_ros.simulation.ghost import Ghost

GOAL = Target([1, 0, 2])
ROUGH = {"mismatch": "gusty", "seed": 4, "duration": 3, "sim.events": [{"at": 1, "mass": 1.2}], "sim.delay": 0.01}


def beside(ghost, flight):
    ghost.follow(GOAL)
    for time, state in zip(flight.times, flight.states, strict=True):
        assert ghost.keep_up(time, state)
    return ghost


def test_after_a_reset_the_ghost_is_seen_in_the_estimators_frame():
    ghost = Ghost(make_settings({"sim.estimator.resets": [{"at": 0.5, "shift": [2, 0, 0]}]}, mismatch="none"))
    ghost.keep_up(1.0, ghost.state)
    assert ghost.state[:3] == pytest.approx([2, 0, 1], abs=0.01)


def test_the_ghost_flies_just_as_plain_mpc_does_in_the_same_gusts_and_faults():
    settings = make_settings(ROUGH, residual="sparse")
    ours, plain = fly(settings, GOAL), fly(make_settings(ROUGH, residual="none"), GOAL)
    ghost = beside(Ghost(settings), ours)
    assert ghost.state == pytest.approx(plain.states[-1])
    assert ghost.errors() == pytest.approx((ours.rms(), plain.rms()))


def test_the_ghost_leaves_out_what_a_model_file_has_learned(tmp_path):
    learned = fly(make_settings(residual="sparse", duration=4), GOAL)
    save_model(learned.model, tmp_path / "model.json")
    ghost = beside(Ghost(make_settings(model=tmp_path / "model.json")), learned)
    assert ghost.error > 0.05 > 10 * learned.errors[-1]


def test_a_late_ghost_sets_out_from_the_vehicle_and_lands_with_it():
    ghost, vehicle = Ghost(make_settings()), np.r_[1, 0, 2, 1, np.zeros(9)]
    ghost.follow(GOAL)
    assert not ghost.keep_up(600, vehicle)
    assert ghost.keep_up(601, vehicle)
    assert 0.03 < ghost.error < 0.1
    ghost.mirror(Mode.LANDING)
    for time in range(602, 608):
        ghost.keep_up(time, vehicle)
    assert ghost.state[2] == 0
