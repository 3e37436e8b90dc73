import re

import numpy as np
import pytest
import sympy
from PIL import Image

from hmpc_ros import load_model
from hmpc_ros.cli.main import main
from hmpc_ros.systems.pendulum.lagrangian import Pendulum1

ROLES = ["--positions", "x", "--angles", "Theta1", "--input", "force"]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "log.csv"
    assert main(["simulate", "pendulum1", "--duration", "30", "--noise", "0.02", "--out", str(path)]) == 0
    return path


def test_a_simulated_log_gives_a_model_that_is_what_was_printed(log, tmp_path, capsys):
    assert main(["identify", str(log), *ROLES, "--reference", "pendulum1", "--out", str(tmp_path)]) == 0
    model, state, force = load_model(tmp_path / "model.json"), np.array([0, 2.0, 1.0, -3.0]), np.array([4.0])
    assert model.acceleration(state, force) == pytest.approx(Pendulum1().nominal_acceleration(state, force), rel=0.01)
    printed = set(map(float, re.findall(r"(\d+\.\d+)\*", capsys.readouterr().out)))
    assert printed | {1} == {abs(each.coefficient) for row in model.system.constants.equations for each in row}
    report = (tmp_path / "report.html").read_text()
    assert report.count("data:image/gif") == 2
    assert "beside the reference model" in report
    assert re.search(r"<td><code>sin\(theta1\)</code></td>(<td>21\.\d+</td>){3}", report)  # alike under three guesses
    assert not re.search(r'(src|href)="(?!data:)', report)
    assert main(["simulate", str(tmp_path / "model.json"), "--duration", "20", "--out", str(tmp_path / "a.csv")]) == 0


def test_names_stay_text_and_degrees_and_empty_cells_are_handled(log, tmp_path, capsys):
    values = np.loadtxt(log, delimiter=",", skiprows=1)
    values[:, 2] = np.degrees(values[:, 2])
    values[7000:7010, 1] = np.nan
    path = tmp_path / "odd.csv"
    np.savetxt(path, values, delimiter=",", header=r"t,<script>,$\oops$ [deg],=cmd()", comments="")
    roles = ["--positions", "<script>", "--angles", r"$\oops$", "--input", "=cmd()"]
    assert main(["identify", str(path), *roles, "--out", str(tmp_path / "out")]) == 0
    assert "NaN in 10" in capsys.readouterr().err
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()
    assert load_model(tmp_path / "out").acceleration([0, 1, 0, 0], [0])[1] == pytest.approx(-18.7, rel=0.02)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([], "--positions or --angles"),
        (["--angles", "theta"], 'Did you mean "theta1"'),
        (["--positions", "x,X"], "named twice"),
        ([*ROLES, "--end", "1"], "too short"),
        ([*ROLES, "--cutoff", "nan"], "cut-off cannot be"),
        ([*ROLES, "--rates", "x"], "COORDINATE=COLUMN"),
        ([*ROLES, "--term", "y^2"], "no signal of this log"),
        ([*ROLES, "--reference", "pendulum2"], "the same variables"),
    ],
)
def test_a_mistake_gets_one_line_and_no_model(log, tmp_path, capsys, words, reason):
    assert main(["identify", str(log), *words, "--out", str(tmp_path)]) == 2
    assert reason in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_silently(log):
    before = log.read_bytes()
    assert main(["simulate", "pendulum1", "--out", str(log)]) == 2
    assert main(["identify", str(log), *ROLES, "--out", str(log.parent)]) == 2
    assert log.read_bytes() == before


@pytest.mark.parametrize("system", ["pendulum3", "planar", "quadrotor"])
def test_any_system_is_simulated_and_animated(system, tmp_path):
    out, gif = tmp_path / "log.csv", tmp_path / "log.gif"
    assert main(["simulate", system, "--duration", "0.5", "--out", str(out), "--animate", str(gif)]) == 0
    assert len(np.loadtxt(out, delimiter=",", skiprows=1)) == 250
    assert Image.open(gif).n_frames > 3


def write_decays(path, period, header="t,x", seed=0, samples=15):
    """Trials of x' = 1 - 2x, each with a clock that starts again."""
    random, times = np.random.default_rng(seed), period * np.arange(samples)
    runs = [np.column_stack([times, 0.5 + start * np.exp(-2 * times)]) for start in random.uniform(-2, 2, 20)]
    np.savetxt(path, random.normal(np.vstack(runs), [0, 0.002]), delimiter=",", header=header, comments="")
    return str(path)


def test_several_logs_of_short_trials_give_one_model_and_its_range(tmp_path, capsys):
    logs = write_decays(tmp_path / "a.csv", 0.05), write_decays(tmp_path / "b.csv", 0.025, "time,X", 1, 30)
    assert main(["identify", *logs, "--states", "x", "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr()
    assert "That holds for x from" in printed.out
    assert "b.csv: It is resampled to 20 Hz" in printed.err
    assert load_model(tmp_path / "out").derivative([2.0]) == pytest.approx([-3], rel=0.01)
    assert main(["simulate", str(tmp_path / "out/model.json"), "--equations"]) == 0
    assert capsys.readouterr().out.splitlines() == printed.out.splitlines()[:1]


def test_logs_in_different_units_are_refused(tmp_path, capsys):
    logs = [write_decays(tmp_path / f"{unit}.csv", 0.05, f"t,x [{unit}]") for unit in ("m", "mm")]
    assert main(["identify", *logs, "--states", "x", "--out", str(tmp_path / "out")]) == 2
    assert 'has "x" in mm, and the first log in m' in capsys.readouterr().err


def test_the_exact_columns_and_the_printed_lagrangian_are_those_of_the_simulation(tmp_path, capsys):
    words = ["--duration", "0.2", "--noise", "0.1", "--exact", "--equations", "--out", str(tmp_path / "log.csv")]
    assert main(["simulate", "pendulum1", *words]) == 0
    printed = capsys.readouterr().out
    assert "V = -1.03005*cos(theta1)" in printed
    columns = np.genfromtxt(tmp_path / "log.csv", delimiter=",", names=True)
    assert np.diff(columns["omega1"]) * 500 == pytest.approx(columns["omega1_dot"][:-1], abs=0.3)
    left, _, right = next(line for line in printed.splitlines() if line.endswith("= force")).partition(" = ")
    state, force = np.array([0, 2.0, 1.0, -3.0]), 4.0
    names = ["x''", "theta1''", "x'", "theta1'", "theta1"]
    for name, value in zip(names, [*Pendulum1().nominal_acceleration(state, np.array([force])), 1, -3, 2], strict=True):
        left = left.replace(name, f"({value})")
    assert (float(sympy.sympify(left)), right) == (pytest.approx(force, rel=1e-5), "force")
