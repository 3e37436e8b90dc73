import numpy as np
import pytest

from hmpc_ros.errors import HmpcError
from hmpc_ros.plants.open_loop import simulate
from hmpc_ros.systems.pendulum.lagrangian import Pendulum1, Pendulum2


@pytest.mark.parametrize("kind", ["force", "acceleration"])
def test_the_walk_throws_the_links_over_the_top_with_the_cart_near_the_origin_and_under_4_g(kind):
    system = Pendulum2(input=kind)
    log = simulate(system, duration=30)
    assert np.abs(log.states[:, 0]).max() < 2
    assert np.abs(system.nominal_acceleration(log.states, log.controls)[:, 0]).max() <= 4 * 9.81 + 1e-9
    assert (np.ptp(log.states[:, 1:3], axis=0) > 2 * np.pi).all()


def test_without_a_drive_the_swing_dies_down():
    log = simulate(Pendulum1(), duration=30, drive="none")
    assert not log.controls.any()
    assert np.abs(log.states[-1000:, 1]).max() < 0.1 * log.states[0, 1]


def test_noise_has_the_stated_sizes_and_follows_the_seed():
    log = simulate(Pendulum1(), duration=10)
    clean, noisy = log.measured(), log.measured(noise=0.05, input_noise=2, seed=3)
    assert [np.std(noisy[name] - clean[name]) for name in clean] == pytest.approx([0.005, 0.05, 2], rel=0.05)
    assert np.array_equal(noisy["x"], simulate(Pendulum1(), duration=10).measured(0.05, 2, seed=3)["x"])


@pytest.mark.parametrize(("duration", "rate"), [(0, 500), (1e9, 500), (60, 0), (1e308, 1e308)])
def test_a_log_past_the_limits_is_refused(duration, rate):
    with pytest.raises(HmpcError, match="limits"):
        simulate(Pendulum1(), duration, rate)
