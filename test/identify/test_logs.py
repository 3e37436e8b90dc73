"""Logs as people have them: under feedback, with gaps, in trials, and with long rests."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import Recording, discover
from hmpc_ros.benchmarks.discovery import first_order, mechanisms
from hmpc_ros.identify.signals.trials import trials


def joined(recording):
    whole = {name: np.concatenate(recording.column(name)) for name in recording.names}
    return replace(recording, segments=[whole])


def test_an_arm_under_stiff_feedback_gives_the_true_terms():
    problem = mechanisms.stiff_arm(1, 0.003, seconds=30)
    assert problem.term_error(discover(problem.recording).equations) < 0.01


def test_nine_seconds_with_gaps_beat_the_textbook_forms_least_squares():
    problem = mechanisms.gappy_pendulum(1, 0.005)
    found = discover(problem.recording)
    assert problem.error(found.model().derivative) < mechanisms.textbook_error(problem) / 2
    assert any("short" in warning for warning in found.warnings)


def test_an_inertia_without_a_constant_part_is_written_as_the_textbook_does():
    problem = mechanisms.spring_pendulum(1, 0.005)
    found = discover(problem.recording)
    assert problem.term_error(found.equations) < 0.01
    assert found.text()[1].startswith("r*a'' = ")


def test_a_spring_that_rings_down_and_then_rests_is_found():
    times = np.arange(6000) / 100
    ringing = 0.5 + 0.06 * np.exp(-times / 2) * np.cos(8 * times)
    found = discover(Recording(0.01, [{"x": np.round(ringing / 3e-4) * 3e-4}], ["x"]))
    states = np.array([[0.55, 0.0], [0.5, 0.3]])
    assert found.model().acceleration(states)[:, 0] == pytest.approx([-64.25 * 0.05, -0.3], rel=0.01)
    assert "Nothing moves" in found.notes[0]


@pytest.mark.parametrize("seed", range(4))
def test_trials_of_any_length_are_split_at_their_jumps_and_nowhere_else(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(80, 400, 6)
    parts = [2 * (trial % 2) + 0.5 * np.sin(np.arange(length) / 9) for trial, length in enumerate(lengths)]
    split, notes = trials(Recording(0.01, [{"x": random.normal(np.concatenate(parts), 0.02)}], ["x"]))
    assert split.lengths == lengths.tolist()
    assert f"5, after {lengths[0] / 100:.4g}," in notes[0]


def test_trials_of_one_length_are_all_split_though_noise_hides_some_jumps():
    recording = first_order.michaelis_menten(0, 0.05).recording
    assert trials(joined(recording))[0].lengths == recording.lengths


@pytest.mark.parametrize("noise", [0.0, 0.001, 0.3])
@pytest.mark.parametrize("make", [first_order.van_der_pol, first_order.lotka_volterra])
def test_quick_motion_and_noise_are_no_jumps(make, noise):
    assert trials(make(0, noise).recording)[1] == []
