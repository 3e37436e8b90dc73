import re

import numpy as np
import pytest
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
    assert main(["identify", str(log), *ROLES, "--out", str(tmp_path)]) == 0
    model, state, force = load_model(tmp_path / "model.json"), np.array([0, 2.0, 1.0, -3.0]), np.array([4.0])
    assert model.acceleration(state, force) == pytest.approx(Pendulum1().nominal_acceleration(state, force), rel=0.01)
    printed = set(map(float, re.findall(r"(\d+\.\d+)\*", capsys.readouterr().out)))
    assert printed | {1} == {abs(each.coefficient) for row in model.system.constants.equations for each in row}
    report = (tmp_path / "report.html").read_text()
    assert "data:image/gif" in report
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
