from functools import cache

import numpy as np
import pytest
from scipy import signal
from scipy.integrate import solve_ivp

from hmpc_ros.benchmarks.discovery.pendulums import CASES, PENDULUMS, error_on_fresh_trajectory, trial
from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.ratios import inertia_ratios
from hmpc_ros.identify.equations.validation import Replay
from hmpc_ros.identify.pipeline import Options, identify
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.plants.open_loop import simulate
from hmpc_ros.systems.identified.products import Factor
from hmpc_ros.systems.pendulum.lagrangian import Pendulum1

STATE, FORCE = np.array([0.3, 2.0, -1.0, 4.0]), np.array([5.0])
TRUTH = Pendulum1().nominal_acceleration(STATE, FORCE)


@cache
def cart_pole(**arguments):
    return simulate(Pendulum1(), **({"duration": 40} | arguments))


def discover(*segments, options=None, **measured):
    return identify(Recording(0.002, segments, ["x"], ["theta1"], ["force"], **measured), options)


def predicted(discovery):
    return discovery.model().acceleration(STATE, FORCE)


def terms(discovery, row=0):
    return {discovery.notation.term(term): value for value, term in discovery.equations.rows[row]}


def oscillator(acceleration, drive):
    """A log from SciPy's integrator, whose input is continuous and not held."""
    times = np.arange(6000) / 100
    path = solve_ivp(lambda t, y: [y[1], acceleration(*y, drive(t))], (0, 60), [1, 0], "DOP853", times, rtol=1e-7)
    return Recording(
        0.01, [{"x": np.random.default_rng(0).normal(path.y[0], 0.005), "u": drive(times)}], ["x"], [], ["u"]
    )


def three_sines(t):
    return 2 * np.sin(1.1 * t) + 2 * np.sin(2.7 * t + 1) + np.sin(4.9 * t)


@pytest.mark.parametrize(("case", "limit"), list(zip(CASES, (0.01, 0.01, 0.03, 0.03), strict=True)))
def test_noisy_positions_give_the_true_terms(case, limit):
    result = trial(*case, seed=42)
    assert result.true_terms
    assert result.error < limit


def test_millimetres_and_wrapped_angles_with_zero_upright_give_the_same_physics():
    log = cart_pole().measured(0.02)
    plain = predicted(discover(log))
    other = discover(log | {"x": 1000 * log["x"], "theta1": log["theta1"] % (2 * np.pi) - np.pi})
    found = other.model().acceleration(STATE * [1000, 1, 1000, 1] - [0, np.pi, 0, 0], FORCE)
    assert found / [1000, 1] == pytest.approx(plain, rel=1e-3)


def test_a_noisy_input_costs_little_and_the_inertias_come_out():
    discovery = discover(cart_pole().measured(0.02, input_noise=3))
    assert predicted(discovery) == pytest.approx(TRUTH, rel=0.01)
    assert inertia_ratios(discovery.equations) == {(0, 1): pytest.approx((0.3 * 0.35**2 + 0.012) / 1.3, rel=0.01)}
    assert not discovery.warnings


def test_an_input_stamped_early_is_found_and_reported():
    log = cart_pole().measured(0.02)
    discovery = discover(log | {"force": np.roll(log["force"], -10)})
    assert discovery.smoothing.delay == pytest.approx(0.021, abs=0.001)
    assert predicted(discovery) == pytest.approx(TRUTH, rel=0.01)
    assert "after its stamp" in discovery.warnings[0]


def test_nothing_is_differentiated_from_one_segment_into_the_next():
    log = cart_pole().measured(0.02)
    pieces = [slice(12_000, None), slice(0, 30), slice(6000, 11_000), slice(100, 5000)]
    discovery = discover(*({name: values[piece] for name, values in log.items()} for piece in pieces))
    assert predicted(discovery) == pytest.approx(TRUTH, rel=0.01)
    assert "too short to use: 1" in discovery.warnings[0]


def test_measured_rates_replace_derived_ones():
    log = cart_pole().measured(0.05) | {"gyro": cart_pole().states[:, 3]}
    discovery = discover(log, rates={"theta1": "gyro"})
    true_rates = log["gyro"][discovery.smoothing.kept(len(log["gyro"]))]
    assert np.std(discovery.segments[0].rates[1] - true_rates) < 0.5 * np.std(
        discover(log).segments[0].rates[1] - true_rates
    )
    assert predicted(discovery) == pytest.approx(TRUTH, rel=0.01)


def test_an_input_that_is_the_carts_acceleration_stands_in_for_it():
    system = PENDULUMS[1](input="acceleration")
    log = simulate(system, 40).measured(0.02)
    discovery = identify(Recording(0.002, [log], ["x"], ["theta1"], ["acceleration"]))
    assert terms(discovery) == pytest.approx({"x''": 1, "acceleration": -1}, rel=0.005)
    assert "cos(theta1)*acceleration" in terms(discovery, 1)


@pytest.mark.parametrize("options", [Options(form="classic"), Options(trigonometry="monomials")])
def test_the_other_libraries_find_the_same_motion(options):
    discovery = discover(cart_pole().measured(0.002), options=options)
    assert error_on_fresh_trajectory(Pendulum1(), seed=7)(discovery.equations) < 0.01


@pytest.mark.slow
def test_joint_angles_measured_from_the_previous_link_work_too():
    system = PENDULUMS[2]()
    log = simulate(system).measured(0.01)
    log["theta2"] -= log["theta1"]
    model = identify(Recording(0.002, [log], ["x"], system.angles, ["force"])).model()
    truth = system.nominal_acceleration(np.array([0, 1.0, 3.0, 1.0, 2.0, -3.0]), FORCE)
    assert model.acceleration([0, 1, 2, 1, 2, -5], FORCE) == pytest.approx(truth - [0, 0, truth[1]], rel=0.02)


def test_a_duffing_oscillator_is_found():
    discovery = identify(oscillator(lambda x, v, u: u - 0.3 * v + x - x**3, three_sines))
    assert terms(discovery) == pytest.approx({"x''": 1, "u": -1, "x'": 0.3, "x": -1, "x^3": 1}, rel=0.01)


def test_a_term_that_no_library_has_can_be_added():
    recording = oscillator(lambda x, v, u: u - 0.3 * v - 4 * x - 2 * np.sin(5 * x), three_sines)
    assert terms(identify(recording, Options(terms=["sin(5*x)"])))["sin(5*x)"] == pytest.approx(2, rel=0.01)


def test_a_model_that_gains_energy_does_not_endure():
    discovery = discover(cart_pole().measured(0.02))
    rows = discovery.equations.rows
    pumped = Equations([rows[0], [*rows[1], (-3.0, (Factor("rate", 1),))]])
    for equations, endures in ((discovery.equations, True), (pumped, False)):
        replay = Replay(equations.system(discovery.recording), discovery.period, discovery.band)
        assert replay.endures(discovery.segments[0]) is endures


def test_two_seconds_are_enough_but_warned_of():
    discovery = discover(cart_pole(duration=2).measured(0.01))
    assert predicted(discovery) == pytest.approx(TRUTH, rel=0.01)
    assert any("short" in warning for warning in discovery.warnings)


def test_a_small_swing_is_warned_of():
    assert any("hardly excited" in warning for warning in discover(cart_pole(strength=0.04).measured(0.002)).warnings)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [({"duration": 0.2}, "too short"), ({"duration": 1}, "too short"), ({"strength": 0.003}, "hardly excited")],
)
def test_a_poor_log_is_refused_with_what_to_record(arguments, reason):
    with pytest.raises(HmpcError, match=f"{reason}.*Record"):
        discover(cart_pole(**arguments).measured(0.01))


@pytest.mark.parametrize(
    "colour", [lambda x: x, lambda x: x.cumsum() / 50, lambda x: 10 * signal.lfilter(*signal.butter(4, 0.01), x)]
)
def test_pure_noise_of_any_colour_is_refused(colour):
    random = np.random.default_rng(0)
    with pytest.raises(HmpcError, match=r"noise.*Record"):
        discover({name: colour(random.standard_normal(15_000)) for name in ("x", "theta1", "force")})


def test_one_steady_sine_cannot_show_what_the_input_does():
    with pytest.raises(HmpcError, match="follows from the motion"):
        identify(oscillator(lambda x, v, u: u - 5 * v - 20 * x, lambda t: 20 * np.cos(3 * t)))


@pytest.mark.parametrize(
    ("columns", "reason"), [({"y": np.ones(9)}, "no column"), ({"x": np.array([1, np.nan])}, "NaN")]
)
def test_bad_columns_are_refused(columns, reason):
    with pytest.raises(HmpcError, match=reason):
        Recording(0.01, [columns], ["x"])
