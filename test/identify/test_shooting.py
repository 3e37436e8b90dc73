"""The mathematics of the refinement: splines, Lagrangians, the smoother and the fit."""

import casadi as ca
import numpy as np
import pytest
from scipy import linalg

from hmpc_ros import Recording
from hmpc_ros.benchmarks.discovery.problems import integrated, observed
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.library.constants import alone, equations_of
from hmpc_ros.identify.library.lagrangian import kinetic, potential
from hmpc_ros.identify.shooting.fit import Shooting
from hmpc_ros.identify.shooting.nodes import Nodes
from hmpc_ros.identify.shooting.smoother import Noise, Smoother
from hmpc_ros.identify.shooting.steps import Steps
from hmpc_ros.identify.signals.splines import cross_validated, spline_derivatives
from hmpc_ros.systems.identified.products import Values, implicit_form

parse = Notation([], ["u"], ["x"]).parse


def lag(decay, gain):
    return {alone(0, parse("x'")): 1.0, alone(0, parse("x")): decay, alone(0, parse("u")): -gain}


def lagging(seed, runs, samples, late=0):
    random = np.random.default_rng(seed)
    inputs = np.repeat(random.standard_normal((samples // 10, 1, runs)), 10, axis=0)
    acting = np.pad(inputs, ((late, 0), (0, 0), (0, 0)), "edge")[:samples]
    path = integrated(lambda s, u: 3 * u - 2 * s, random.standard_normal((1, runs)), acting, 0.02)
    return Recording(0.02, observed(random, path, inputs, "xu", 0.02), inputs=["u"], states=["x"])


@pytest.mark.parametrize("count", [8, 21, 400])
def test_a_spline_keeps_a_cubic_and_its_derivatives_up_to_the_ends(count):
    times, cubic = np.arange(count) / 50, np.polynomial.Polynomial(np.random.default_rng(count).standard_normal(4))
    for order, found in enumerate(spline_derivatives(cubic(times), 0.02, 2.0, [0, 1, 2])):
        assert found == pytest.approx(cubic.deriv(order)(times), abs=1e-5)


def test_a_stretch_far_shorter_than_a_cycle_of_the_cutoff_becomes_its_cubic():
    samples = np.random.default_rng(0).standard_normal(9)
    cubic = np.polyval(np.polyfit(np.arange(9), samples, 3), np.arange(9))
    assert spline_derivatives(samples, 1.0, 1e-5, [0])[0] == pytest.approx(cubic, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_finds_the_noise_of_short_stretches(seed):
    random, times = np.random.default_rng(seed), np.arange(30) / 100
    stretches = [random.normal(np.sin(25 * times + phase), 0.01) for phase in random.uniform(0, 7, 40)]
    assert cross_validated(stretches, 0.01)[1] == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_a_lagrangians_terms_are_those_that_casadi_derives(seed):
    random, write = np.random.default_rng(seed), Notation(["x", "a", "b"], []).parse
    shape, height = map(write, random.choice(["x^2", "x*cos(a)", "sin(a - 2*b)", "cos(a + b)", "x*sin(b)^2"], 2))
    left, right = (random.permutation(3)[: random.integers(1, 4)].tolist() for _ in range(2))
    q, v, a = (ca.SX.sym(name, 3) for name in "qva")
    at = Values(q, v, a, None)
    size, energy = (implicit_form([[(1.0, term)]], at, ca)[1][0] for term in (shape, height))
    lagrangian = 1.5 * size * ca.sum1(v[left]) * ca.sum1(v[right]) - 0.7 * energy
    momentum = ca.gradient(lagrangian, v)
    expected = ca.jtimes(momentum, ca.vertcat(q, v), ca.vertcat(v, a)) - ca.gradient(lagrangian, q)
    point = random.standard_normal((3, 3))
    equations = equations_of({kinetic(shape, left, right, 3): 1.5, potential(height, 3): 0.7}, 3)
    (mass,), (rest,) = equations.implicit(Values(*point[:, :, None], None))
    assert mass @ point[2] + rest == pytest.approx(ca.Function("f", [q, v, a], [expected])(*point).full().ravel())
    assert mass == pytest.approx(mass.T)


def test_the_banded_smoother_is_the_dense_least_squares_solution():
    nodes = Nodes.of(lagging(0, runs=2, samples=20), band=10.0, cutoff=10.0)
    steps = Steps(nodes, equations_of(lag(2.0, 3.0), 1), nodes.guess, 0.01)
    smoother = Smoother(nodes, steps, nodes.guess, Noise(np.array([0.02**2]), np.array([0.01])))
    one_run = np.exp(-2 * 0.02) * np.eye(19, 20) - np.eye(19, 20, 1)
    weight = 1 / np.sqrt(0.01 * 0.02)
    rows = np.vstack([np.eye(40) / 0.02, weight * linalg.block_diag(one_run, one_run)])
    targets = np.append(nodes.errors(nodes.guess) / 0.02, -weight * steps.defects)
    change, (squares,) = np.linalg.lstsq(rows, targets, rcond=None)[:2]
    assert smoother.revised(smoother.innovations)[0][:, 0] == pytest.approx(change, abs=1e-6)
    assert smoother.innovations @ smoother.innovations == pytest.approx(squares, rel=1e-4)


@pytest.mark.parametrize("late", [0, 3])
def test_the_fit_finds_the_constants_the_delay_and_the_noise_from_far_off(late):
    nodes = Nodes.of(lagging(1, runs=4, samples=500, late=late), band=4.0, cutoff=8.0)
    shooting = Shooting(nodes, deviations=np.array([0.1]), densities=np.array([2.0]))
    fit = shooting.fitted(shooting.start(lag(5.0, 1.0), delay=0.01, doubt=0.5))
    own, *others = fit.values.values()
    assert np.divide(others, own) == pytest.approx([2, -3], rel=0.01)
    assert fit.delay == pytest.approx(0.02 * (late + 0.5), abs=0.002)
    assert np.sqrt(fit.noise.measurement * nodes.stride) == pytest.approx([0.02], rel=0.05)
