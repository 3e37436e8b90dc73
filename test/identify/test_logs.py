"""Logs as people have them: under feedback, with gaps, in trials, and with long rests."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import Recording, discover, load_model, save_model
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


def test_a_large_offset_changes_neither_the_rates_nor_what_is_saved(tmp_path):
    problem = first_order.lotka_volterra(0, 0.002)
    far = [{name: values + 1000 for name, values in problem.recording.segments[0].items()}]
    found = discover(replace(problem.recording, segments=far))
    save_model(found.model(), tmp_path / "model.json")
    model = load_model(tmp_path)
    assert problem.error(lambda states, _: model.derivative(states + 1000)) < 0.002
    assert [len(row) for row in found.equations.rows] == [5, 5]
    assert 1000 < found.verdict.ranges["x"][0] < 1002
    solved, symbols = found.notation.sympy(found.equations)
    point = dict(zip(symbols.positions, (1002, 1001), strict=True))
    assert [float(each) for each in solved.subs(point)] == pytest.approx(model.derivative([1002, 1001]))


def test_a_spike_is_replaced_and_the_given_log_stays_as_it_is():
    recording = first_order.lotka_volterra(0, 0.01).recording
    (clean,) = (part.copy() for part in recording.column("x"))
    recording.segments[0]["x"][700] += 50
    mended, notes = trials(recording)
    assert mended.column("x")[0] == pytest.approx(clean, abs=0.1)
    assert notes == ['Spikes of one sample in "x", which are replaced by their neighbours: 1.']
    assert recording.segments[0]["x"][700] > 50


def test_an_inputs_kick_is_left_out_and_its_held_step_is_not():
    times = np.arange(1000) / 100
    u = np.sin(times) + 20 * (times >= 7) + 60 * (times >= 3) * np.exp(-100 * np.abs(times - 3))
    split, notes = trials(Recording(0.01, [{"x": np.cos(times), "u": u}], ["x"], inputs=["u"]))
    assert len(split.lengths) == 2
    assert 295 <= split.lengths[0] < 300 < 1000 - split.lengths[1] <= 306
    assert "Kicks" in notes[0]


def test_jumps_that_noise_hides_are_shown_by_the_equations():
    problem, random = first_order.michaelis_menten(0, 0.05), np.random.default_rng(0)
    uneven = problem.recording.cut((index, slice(random.integers(20, 100))) for index in range(100))
    found = discover(joined(uneven))
    assert problem.error(found.model().derivative) < 0.01
    assert any("left out" in warning for warning in found.warnings)
