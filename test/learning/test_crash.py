import numpy as np
import pytest

from hmpc_ros.learning.fitting.crash import before_crash

PERIOD = 0.01
TIME = np.arange(0, 30, PERIOD)
LEVEL = {"upright": 1.0, "speed": 2.0, "load": 1.0, "effort": 0.4}


def kept(start, end, **upset):
    during = (start <= TIME) & (end > TIME)
    signals = {name: np.where(during, upset.get(name, usual), usual) for name, usual in LEVEL.items()}
    return PERIOD * before_crash(**signals, period=PERIOD)


@pytest.mark.parametrize(
    "upset",
    [{"upright": -1, "speed": 0}, {"upright": 0.1, "speed": 0, "effort": 0}, {"load": 0, "effort": 0.9}],
    ids=["upside down", "on its side", "without power"],
)
def test_a_flight_ends_a_second_before_an_upset_that_lasts(upset):
    assert kept(10, 30, **upset) == pytest.approx(9, abs=0.3)


def test_a_moment_upright_is_no_recovery():
    assert kept(10, 29, upright=-1) == pytest.approx(9)


@pytest.mark.parametrize(
    ("end", "manoeuvre"),
    [(11, {"upright": -1}), (30, {"load": 0, "effort": 0.05}), (30, {"upright": 0.3, "speed": 15, "load": 3})],
    ids=["flip", "dive", "race"],
)
def test_what_is_flown_on_purpose_is_kept(end, manoeuvre):
    assert kept(10, end, **manoeuvre) == 30
