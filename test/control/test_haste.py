"""The controller on a computer that is too slow for it."""

import numpy as np
import pytest

from hmpc_ros.control.haste import Haste


def strides(passed_over, seconds):
    """At 100 Hz; 0 where it is not even hurried. `passed_over` takes the step and the stride to a stall's length."""
    haste, found, step = Haste(0.01), [], 0
    while step < 100 * seconds:
        stall = passed_over(step, haste.stride)
        step += 1 + stall
        haste.note_awake(step / 100, for_state=True)
        haste.note_state(step / 100, stall)
        haste.note_awake(step / 100 + 0.001, for_state=False)
        found += [haste.stride * haste.is_hurried] * (1 + stall)
    return np.array(found)


def test_a_stall_now_and_then_changes_nothing():
    assert not strides(lambda step, _: 6 * (step % 100 == 50), 30).any()


def test_a_short_spell_of_lateness_only_hurries_it():
    found = strides(lambda step, _: int(step < 120 and step % 10 == 0), 8)
    assert found.max() == 1 and not found[-1]


def test_a_quota_that_is_far_too_small_halves_its_rate_within_a_third_of_a_second():
    assert strides(lambda step, _: 5 * (step % 10 == 4), 1)[33] == 2


def test_it_tries_its_full_rate_ever_more_seldom_and_gives_up_at_the_first_stall():
    found = strides(lambda step, stride: 2 * (stride == 1 and step % 10 == 0), 200)
    tries = np.flatnonzero((found[1:] == 1) & (found[:-1] == 2))
    assert 3 < len(tries) < 8 and (np.diff(tries, 2) > -50).all() and (found[300:] == 1).sum() < 12 * len(tries)


@pytest.mark.parametrize(("work", "stride"), [(0.001, 1), (0.029, 2)])
def test_states_in_threes_halve_its_rate_if_its_work_piles_them_up_and_not_if_the_link_does(work, stride):
    haste = Haste(0.01)
    for arrival in np.arange(0, 3, 0.03):
        haste.note_awake(arrival, for_state=True)
        haste.note_state(arrival, 2)
        for woken in np.arange(work, 0.03, haste.longest_sleep):
            haste.note_awake(arrival + woken, for_state=False)
    assert (haste.stride, haste.is_hurried) == (stride, stride > 1)


def test_only_a_state_that_has_waited_is_late_whatever_the_clocks():
    haste = Haste(0.01)
    waits = [0.02 * (step == 700) + 0.002 * (step % 3) for step in range(2000)]
    late = [step for step, wait in enumerate(waits) if haste.is_late(step / 100 + wait, 1.7e9 + 0.9999 * step / 100)]
    assert late == [700]
