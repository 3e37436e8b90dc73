"""First-order and mixed systems, from the log to the controller."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hmpc_ros import HmpcError, Recording, discover, fly, load_model, make_settings, save_model
from hmpc_ros.benchmarks.discovery import first_order
from hmpc_ros.benchmarks.discovery.problems import integrated, observed, wandering
from hmpc_ros.benchmarks.discovery.systems import CASES
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.equations.validation import is_solvable
from hmpc_ros.systems.identified.products import Values


@cache
def solved(name):
    problem = CASES[name].make(1, CASES[name].noise)
    return problem, discover(problem.recording)


def as_positions(recording):
    return replace(recording, positions=recording.states, states=())


@pytest.mark.parametrize("name", ["Lorenz", "Lotka-Volterra", "Van der Pol", "DC motor", "Michaelis-Menten"])
def test_noisy_states_give_the_true_terms(name):
    problem, found = solved(name)
    assert problem.term_error(found.equations) < CASES[name].limit
    assert problem.error(found.model().derivative) < found.verdict.error.max()


@pytest.mark.parametrize("name", ["Lorenz", "DC motor", "Michaelis-Menten"])
def test_a_rich_log_gets_no_warning(name):
    assert not solved(name)[1].warnings


@pytest.mark.parametrize("seed", [0, 4])
def test_a_random_rational_system_is_found(seed):
    problem = first_order.random_rational(seed, 0.01)
    assert problem.error(discover(problem.recording).model().derivative) < 0.005


def test_the_units_do_not_matter():
    problem, found = solved("Lotka-Volterra")
    scales, (segment,) = np.array([1e5, 1e-4]), problem.recording.segments
    scaled = {name: scale * segment[name] for name, scale in zip("xy", scales, strict=True)}
    other = discover(replace(problem.recording, period=20.0, segments=[scaled])).model()
    assert 1000 * other.derivative([2, 1] * scales) / scales == pytest.approx(
        found.model().derivative([2, 1]), rel=2e-3
    )


def test_a_pendulum_on_a_motor_has_equations_of_both_orders():
    def rates(s, u):
        return [s[1], 6 * s[2] - 20 * np.sin(s[0]) - 0.5 * s[1], 4 * u[0] - 10 * s[2] - 1.5 * s[1]]

    random = np.random.default_rng(0)
    inputs = 6 * wandering(random, (3000, 1, 1), 0.01, 1.5)
    path = integrated(rates, np.zeros((3, 1)), inputs, 0.01)[:, [0, 2]]
    segments = observed(random, path, inputs, "aiu", 0.02 * path.std(axis=(0, 2)))
    found = discover(Recording(0.01, segments, angles=["a"], inputs=["u"], states=["i"]))
    assert found.notation.derivatives == ["a''", "i'"]
    assert found.model().derivative([1, -2, 0.5], [3]) == pytest.approx(rates([1, -2, 0.5], [3]), rel=0.01)


def test_states_given_as_positions_are_told_their_option():
    found = discover(as_positions(solved("Lotka-Volterra")[0].recording))
    assert "first-order equations x' = 1.5" in found.warnings[0].replace("1.49", "1.5")
    assert found.warnings[0].endswith("Use --states x,y.")
    with pytest.raises(HmpcError, match="Use --states w,i"):
        discover(as_positions(solved("DC motor")[0].recording))


def test_a_position_given_as_a_state_is_told_its_option():
    times = np.arange(1000) / 100
    with pytest.raises(HmpcError, match="Use --positions x"):
        discover(Recording(0.01, [{"x": (np.exp(-times / 4) * np.cos(8 * times)).round(3)}], states=["x"]))


@pytest.mark.parametrize(("half", "solvable"), [(0.3, True), (-1.0, False)])
def test_a_denominator_may_vanish_just_beyond_the_log_but_not_within_it(half, solvable):
    parse, x = Notation([], [], ["x"]).parse, np.linspace(0.05, 12, 50)[None]
    equations = Equations([[(1.0, parse("x'")), (1 / half, parse("x*x'")), (3.0, parse("x"))]])
    assert is_solvable(equations, Values(x, x, x, x[:0]), angles=[], states=[0]) is solvable


def test_text_sympy_and_the_saved_model_say_the_same(tmp_path):
    found = solved("Michaelis-Menten")[1]
    save_model(found.model(), tmp_path / "model.json")
    (explicit,), symbols = found.notation.sympy(found.equations)
    rate = load_model(tmp_path).derivative([[0.8], [2.0]])
    assert rate[:, 0] == pytest.approx([float(explicit.subs(symbols.positions[0], x)) for x in (0.8, 2.0)])
    assert found.text(latex=True)[0].startswith(r"\dot{x} + ")


def test_a_found_motor_is_brought_to_a_speed(tmp_path):
    save_model(solved("DC motor")[1].model(), tmp_path / "model.json")
    settings = make_settings(system="identified", model=str(tmp_path), goal=(6, 0.4, 0), residual="none", duration=1.5)
    assert fly(settings).states[-1] == pytest.approx([6, 0.4], abs=0.01)


def test_thirteen_variables_are_refused():
    with pytest.raises(HmpcError, match="limit is 12 variables"):
        Recording(0.01, [], states=list("abcdefghijklm"))
