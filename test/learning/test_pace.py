"""The learner on a busy computer, and the work that it saves itself."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH
from hmpc_ros.learning.online.pace import Pace, Unanswered

GUSTY = ROUGH | {"mismatch": "gusty", "reference": "figure8"}


def slowdowns(took, seconds, is_behind=False):
    """At each of 100 states a second. `took` goes from the time and the effort to the controller's answer time."""
    pace, efforts = Pace(), []
    for now in np.arange(0, seconds, 0.01):
        pace.note_answer(now, took(now, pace.effort))
        pace.review(now, is_behind)
        efforts.append(pace.effort.slowdown if not pace.effort.may_train else 0)
    return np.array(efforts)


def test_a_rare_hiccup_does_not_slow_it():
    assert not slowdowns(lambda now, _: 0.001 + 0.03 * (round(100 * now) % 70 == 0), 120).any()


def test_nor_does_a_planner_that_is_slow_by_itself():
    pace, random = Pace(), np.random.default_rng(0)
    for now in np.arange(0, 20, 0.03):
        pace.note_answer(now, random.uniform(0.03, 0.045), passed_over=2)
        pace.review(now, is_behind=False)
        assert pace.effort.may_train


def test_late_commands_slow_it_step_by_step_and_it_recovers():
    found = slowdowns(lambda now, _: 0.001 + 0.02 * (5 < now < 10 and round(100 * now) % 10 == 0), 40)
    assert found[np.diff(found, prepend=-1) != 0].tolist() == [0, 1, 2, 4, 2, 1, 0]
    assert found[750] == 4


def test_states_that_are_passed_over_in_runs_slow_it_at_once_and_single_losses_do_not():
    for passed_over, slowdown in ((1, 1), (4, 4)):
        pace = Pace()
        for step in range(20):
            pace.note_answer(step / 100, 0.001, passed_over * (step % 5 == 4))
            pace.review(step / 100, is_behind=False)
        assert pace.effort.slowdown == slowdown


def test_commands_find_their_states_also_after_the_clock_goes_back():
    waiting = Unanswered()
    for sent, stamp in enumerate([7, 8, 9, 10, 11, 12, 1, 2]):
        waiting.add(stamp, sent)
    answers = [waiting.answer(stamp, 10) for stamp in (8, 8, 11, 1, 12, 2)]
    assert answers == [(9, 0), None, (6, 2), (4, 1), None, (3, 0)]
    for stamp in (3, 4, 5):
        waiting.add(stamp, 11)
    assert waiting.answer(5, 12) == (1, 0)  # a bunch


@pytest.mark.parametrize(("stall", "allowance"), [(3, 1.0), (12, 0.275)])
def test_at_500_hz_hiccups_cost_it_nothing_and_stalls_leave_it_enough_to_read_the_states(stall, allowance):
    pace, waiting = Pace(500), Unanswered()
    for step in range(1000):
        waiting.add(step, now := step / 500)
        if step % 25 >= stall:
            pace.note_answer(now, *waiting.answer(step, now + 0.0005))
            pace.review(now, is_behind=False)
    assert pace.allowance == pytest.approx(allowance) and pace.effort.may_train == (stall == 3)


def test_it_settles_on_the_most_that_the_computer_bears():
    found = slowdowns(lambda now, effort: 0.001 + 0.02 * (effort.slowdown < 2 and round(100 * now) % 10 == 0), 300)
    assert (found[10_000:] == 2).mean() > 0.97


def test_while_commands_stay_late_it_keeps_to_a_sliver_of_a_core_and_afterwards_is_free_again():
    pace, now, worked, spent = Pace(), 0.0, 0.0, {}
    while now < 40:
        for step in range(round(100 * now), round(100 * (now + 0.001 + (rest := pace.rest(now, worked))))):
            pace.note_answer(now, 0.001 + 0.03 * (now < 10 and step % 10 < 3))
        now, worked = now + 0.001 + rest, worked + 0.001
        pace.review(now, is_behind=False)
        spent[int(now)] = worked
    assert 0.05 < (spent[9] - spent[0]) / 9 < 0.06 and spent[39] - spent[38] > 0.99


@pytest.mark.parametrize("need", [0.1, 0.3, 0.8])
def test_on_a_slow_core_late_commands_do_not_starve_it(need):
    """To keep up at its least effort, it needs this share of the core."""
    pace, worked, awake, behind, losses = Pace(), 0.0, 0.0, 0.0, []
    for step in range(60_000):
        now, behind = step / 1000, behind + 0.001
        if step % 10 == 0:
            pace.note_answer(now, 0.001 + 0.03 * (step % 100 < 30))
            pace.review(now, is_behind=False)
        if now >= awake and behind > 0:
            worked, behind = worked + 0.001, behind - 0.001 / need
            awake = now + pace.rest(now, worked)
        if behind > 1:
            before = pace.allowance
            pace.note_loss(now)
            assert before < pace.allowance <= 1.6 * before
            behind, losses = 0.0, [*losses, now]
    assert losses and sum(time > 20 for time in losses) <= 2
    assert pace.allowance < 1.6 * need


@pytest.mark.parametrize("allowance", [1.0, 0.4])
def test_a_stall_that_its_allowance_did_not_cause_earns_it_nothing(allowance):
    pace = Pace()
    pace.allowance = allowance
    pace.rest(-2.0, 0.1)
    pace.note_loss(0.0)
    for step in range(100):
        pace.note_answer(step / 100, 0.001 + 0.03 * (step % 10 < 3))
        pace.review(step / 100, is_behind=False)
    assert pace.allowance < 0.06


def test_it_rests_seldom_and_long():
    pace = Pace()
    pace.allowance, now, rests = 0.06, 0.0, []
    for step in range(600):
        rests.append(pace.rest(now, step * 1e-4))
        now += 1e-4 + rests[-1]
    assert np.count_nonzero(rests) <= 10 and now == pytest.approx(1.0, abs=0.1)


def test_it_slows_when_it_cannot_keep_up_itself():
    assert slowdowns(lambda *_: 0.001, 3, is_behind=True)[-1] == 4


def test_at_its_least_effort_the_gusty_figure_eight_is_still_tracked_to_a_centimetre():
    loop = ClosedLoop(make_settings(GUSTY))
    loop.learner.may_train, loop.learner.slowdown = False, 4
    loop.run(6)
    before = loop.learner.version + loop.learner.refusals
    assert loop.run(6).rms() < 0.01
    assert loop.learner.version + loop.learner.refusals - before < 2 * 6 / 0.16  # a refusal may bring a new band too


def test_at_500_hz_the_timing_is_found_within_a_second_and_its_checks_keep_it():
    loop = ClosedLoop(make_settings(GUSTY, rate=500, seed=1, residual="sparse"))
    for seconds in (1, 8):
        model = loop.run(seconds).model
        assert model.delay + model.lag == pytest.approx(0.04, abs=0.011) and model.lag > 0


def test_a_timing_that_is_only_checked_now_and_then_still_follows_a_new_delay():
    loop = ClosedLoop(make_settings(GUSTY, residual="sparse"))
    timing = loop.learner._stream.timing
    while not timing._shift and loop.plant.time < 20:
        loop.step()
    assert timing._shift and timing.delay + timing.lag == pytest.approx(0.04, abs=0.006)
    link = loop.plant._link
    link._settings = link._settings.model_copy(update={"delay": 0.05})
    loop.run(5)
    assert timing.delay + timing.lag == pytest.approx(0.08, abs=0.011)
