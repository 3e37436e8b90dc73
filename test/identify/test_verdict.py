"""A wrong equation must not come without a warning."""

import numpy as np
import pytest

from hmpc_ros import HmpcError, Recording, discover
from hmpc_ros.benchmarks.discovery import first_order, poor_logs
from hmpc_ros.benchmarks.discovery.problems import integrated, observed, wandering
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.preparation import prepared
from hmpc_ros.identify.signals.smoothing import fft_low_pass
from hmpc_ros.identify.verdict import check_explained, judged
from hmpc_ros.systems.identified.products import Factor


def driven(force, push=6.0, noise=0.002):
    random = np.random.default_rng(0)
    inputs = push * wandering(random, (5000, 1, 1), 0.01, 1.0)
    path = integrated(lambda s, u: [s[1], u[0] + force(*s)], np.zeros((2, 1)), inputs, 0.01)
    return Recording(0.01, observed(random, path, inputs, "xu", noise * path[:, 0].std()), ["x"], inputs=["u"])


@pytest.mark.parametrize("seed", [6, 13, 18, 53, 54, 64, 69, 113])
def test_a_poor_log_whose_model_fails_on_a_lively_run_is_warned_of(seed):
    assert poor_logs.outcome(seed).verdict != "silent"


def test_a_lively_log_of_a_nonlinear_spring_is_trusted_over_its_range():
    recording = driven(lambda x, v: -2 * x - 0.6 * v - 6 * x**3)
    found = discover(recording)
    assert found.verdict.unexplained == 0
    assert not any("missed" in warning or "series" in warning for warning in found.warnings)
    (x,) = recording.column("x")
    assert found.model().validation["tested_range"]["x"] == pytest.approx((x.min(), x.max()), rel=0.2)


def test_a_force_outside_the_library_is_told_from_noise():
    found = discover(driven(lambda x, v: -9 * x - 0.6 * v - 2 * np.sin(7 * x)))
    assert found.verdict.noise < found.verdict.error / 2
    assert "only an approximation" in found.warnings[0]


def test_coefficients_that_the_log_leaves_uncertain_are_named():
    found = discover(first_order.michaelis_menten(0, 0.3).recording)
    assert any("uncertain: of x*x' by" in warning for warning in found.warnings)


def test_quiet_blocks_do_not_flatter_the_trivial_model():
    times = np.arange(6000) / 100
    x = np.random.default_rng(0).normal(np.exp(-times / 2) * np.cos(8 * times), 0.001)
    log = prepared(Recording(0.01, [{"x": x}], ["x"]), fft_low_pass, None, None)
    verdict = judged(log, Equations([[(1.0, (Factor("acceleration"),))]]), np.zeros(1))
    assert verdict.error == pytest.approx(1)
    with pytest.raises(HmpcError, match="100% of the error of x'' = 0"):
        check_explained(log.recording, verdict.error, verdict.unexplained)


def test_one_state_of_a_chaotic_system_is_refused():
    recording = first_order.lorenz(0, 0.01).recording
    with pytest.raises(HmpcError, match="No equation explains"):
        discover(Recording(recording.period, recording.segments, states=["x"]))


@pytest.mark.parametrize("noise", [0.02, 0.1])
def test_the_noises_part_of_the_error_is_what_the_true_equations_show(noise):
    verdict = discover(first_order.lotka_volterra(0, noise).recording).verdict
    assert verdict.noise == pytest.approx(verdict.error, rel=0.35)
    assert not verdict.unexplained.any()
