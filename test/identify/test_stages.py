import numpy as np
import pytest
from scipy import signal

from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.equations.validation import is_solvable
from hmpc_ros.identify.library.candidates import Variables, ladder
from hmpc_ros.identify.library.collinearity import remove_collinear
from hmpc_ros.identify.library.columns import ColumnFilter
from hmpc_ros.identify.regression.consensus import consensus, normalised
from hmpc_ros.identify.regression.sparse import Regression, sweep
from hmpc_ros.identify.signals.smoothing import LOW_PASSES, derivatives
from hmpc_ros.identify.signals.spectra import spectrum
from hmpc_ros.systems.identified.products import Values, acceleration_in

NOTATION = Notation(["x", "a", "b"], ["u"])
VARIABLES = Variables(positions=[0], angles=[1, 2], inputs=[0])
TIME = np.arange(10_000) / 500


def random_values(samples):
    random = np.random.default_rng(0)
    return Values(*(random.standard_normal((count, samples)) for count in (3, 3, 3, 1)))


def equations(*rows):
    return Equations([[(value, NOTATION.parse(text)) for text, value in row.items()] for row in rows])


def test_the_spectrum_finds_the_noise_and_cuts_off_just_above_the_signal():
    noise = 0.02 * np.random.default_rng(0).standard_normal(len(TIME))
    found = spectrum([np.sin(2 * np.pi * TIME) + 0.1 * np.sin(12 * np.pi * TIME) + noise], 0.002)
    assert found.noise == pytest.approx(0.02, rel=0.05)
    assert 6 < found.cutoff < 10


def test_noise_that_the_sensor_has_filtered_is_not_taken_for_motion():
    noise = signal.lfilter(*signal.butter(2, 0.3), 0.02 * np.random.default_rng(0).standard_normal(len(TIME)))
    assert spectrum([np.sin(2 * np.pi * TIME) + noise], 0.002).cutoff < 10


@pytest.mark.parametrize("low_pass", LOW_PASSES.values())
def test_derivatives_are_right_for_a_log_that_is_not_periodic(low_pass):
    exact = [np.sin(7 * TIME) + TIME**2, 7 * np.cos(7 * TIME) + 2 * TIME, 2 - 49 * np.sin(7 * TIME)]
    found = derivatives(exact[0] + 0.1 * np.sin(300 * TIME), 0.002, 8.0, [0, 1, 2], low_pass)
    for order in range(3):
        assert found[order][300:-300] == pytest.approx(exact[order][300:-300], abs=2e-3 * 7**order)


def test_filtered_white_noise_gives_independent_rows_of_the_same_variance():
    rows = ColumnFilter(hop=20, bins=8).apply(lambda at: at.positions, [random_values(20_000)])
    neighbours = np.hstack([rows[:-1, :, 0], rows[1:, :, 0]])
    assert np.cov(neighbours.T) == pytest.approx(np.eye(16), abs=0.15)


def test_collinear_pairs_and_longer_identities_are_removed():
    texts = ["sin(a - 2*b)", "sin(2*b - a)", "x", "x*sin(a)^2", "x*cos(a)^2", "cos(a - 2*b)"]
    terms = [NOTATION.parse(text) for text in texts]
    found = remove_collinear(terms, coordinates=3, inputs=1)
    assert (found.pairs, found.identities) == ([(terms[1], terms[0])], [terms[4]])
    assert found.kept == [terms[index] for index in (0, 2, 3, 5)]


def test_the_classic_form_drops_every_other_acceleration():
    widest = ladder(VARIABLES, "classic")[-1]
    assert {acceleration_in(term) for term in widest.for_equation(1, "classic")} == {None, 1}


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_and_the_stepwise_search_both_find_a_planted_equation(seed):
    random = np.random.default_rng(seed)
    columns = random.standard_normal((20, 10, 30)) + random.standard_normal((20, 10, 1))
    planted = tuple(sorted(random.choice(range(1, 30), 4, replace=False).tolist()))
    columns[..., 0] = columns[..., planted] @ [1, -2, 0.5, 3] + 0.01 * random.standard_normal((20, 10))
    regression = Regression.of(columns, np.ones((20, 10)), np.full(30, 16.0), np.zeros(30, bool))
    best = consensus(sweep(regression, range(30), range(30)), regression).clusters[0]
    assert best.support == regression.polish((1, 2)) == regression.backward(regression.forward(15)) == planted
    assert best.guesses >= 5
    assert normalised(regression.unscaled(planted)) == pytest.approx([2, -2, 4, -1, -6], rel=0.01)


@pytest.mark.parametrize(("coupling", "solvable"), [(0.9, True), (1.0, False), (1.1, False)])
def test_a_denominator_that_reaches_zero_at_an_unseen_angle_is_caught(coupling, solvable):
    model = equations({"x''": 1, "sin(a)*a''": 1}, {"a''": 1, "sin(a)*x''": coupling}, {"b''": 1})
    small_swing = Values(*(0.01 * each for each in random_values(100)))
    assert is_solvable(model, small_swing, angles=[1, 2]) is solvable


def test_every_printed_term_reads_back_as_itself():
    for trigonometry in ("sums", "monomials"):
        for term in filter(None, ladder(VARIABLES, trigonometry=trigonometry)[-1].terms):
            assert NOTATION.parse(NOTATION.term(term)) == term


@pytest.mark.parametrize("text", ["", "y", "x^0", "x^-1", "sin()", "sin(a-a)", "sin(1.5*a)", "x''*a''", "exit()"])
def test_a_term_that_cannot_be_read_is_refused(text):
    with pytest.raises(HmpcError, match="The term"):
        NOTATION.parse(text)


def test_text_latex_and_sympy_say_the_same():
    model = equations({"x''": 1, "cos(a)*a''": 0.5, "u": -2e-5}, {"a''": 1, "a'*abs(a')": 3}, {"b''": 1})
    assert NOTATION.equation(model.rows[0]) == "x'' + 0.5*cos(a)*a'' = 2e-05*u"
    assert NOTATION.equation(model.rows[0], True) == r"\ddot{x} + 0.5\,\cos({a})\,\ddot{a} = 2 \cdot 10^{-5}\,{u}"
    solved, symbols = NOTATION.sympy(model)
    at = random_values(1)
    numbers = dict(zip([each for group in symbols for each in group], np.concatenate(at)[:, 0], strict=True))
    assert [float(each) for each in solved.subs(numbers)] == pytest.approx(model.accelerations(at)[:, 0])
