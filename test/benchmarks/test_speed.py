"""The speed benchmark compares like with like. Nothing here asserts on time."""

import csv
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hmpc_ros.benchmarks.speed import equal_error, scaling
from hmpc_ros.benchmarks.speed import run as speed
from hmpc_ros.benchmarks.speed.flown import flown_flight
from hmpc_ros.benchmarks.speed.problem import SPEED, TimedFlight, benchmark_problem, figure_eight, random_network
from hmpc_ros.benchmarks.speed.ratios import ratios
from hmpc_ros.cli.bench import KINDS
from hmpc_ros.cli.main import main
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.systems.goals import POSITION, VELOCITY

CONTENDERS = {contender.name: contender for contender in speed.CONTENDERS}


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def flight():
    problem = benchmark_problem()
    return TimedFlight(problem, random_network(problem), steps=40)


@pytest.fixture(scope="module")
def ours(flight):
    return flight.fly(make_planner("casadi", flight.problem))


def test_the_figure_eight_peaks_at_the_stated_speed_and_its_velocity_is_its_slope():
    times = np.linspace(0, 10, 5001)
    setpoints = figure_eight(times)
    assert np.linalg.norm(setpoints[:, VELOCITY], axis=1).max() == pytest.approx(SPEED)
    slope = np.gradient(setpoints[:, POSITION], times, axis=0, edge_order=2)
    np.testing.assert_allclose(slope, setpoints[:, VELOCITY], atol=1e-4)


def test_the_kick_drives_the_rotors_to_both_limits(ours):
    assert {0.0, 8.0} <= set(ours.controls[20:25].ravel())


def test_the_planner_gets_new_weights_at_every_step(flight):
    planner, given = make_planner("casadi", flight.problem), set()
    load = planner.load
    planner.load = lambda model: (given.add(model.network.parameters.tobytes()), load(model))
    flight.fly(planner)
    assert len(given) == flight.steps


@pytest.mark.parametrize("name", ["ipopt-gauss-newton", "fatrop-gauss-newton", "do-mpc", "acados-linearised"])
def test_our_error_is_within_five_percent_of_each_peers(name, flight, ours, tmp_path, monkeypatch):
    if not speed.find_spec(CONTENDERS[name].needs):
        pytest.skip(f"{name} is not installed")
    monkeypatch.chdir(tmp_path)
    theirs = flight.fly(peer := CONTENDERS[name].build(flight))
    assert ours.failures == theirs.failures == 0
    assert ours.rms == pytest.approx(theirs.rms, rel=0.05)
    assert len(theirs.own_seconds) == (flight.steps if name.startswith("acados") else 0)
    if name == "ipopt-gauss-newton":
        monkeypatch.setattr(equal_error, "IPOPT_SETTINGS", ({}, {"max_iter": 1}))
        rows = equal_error.compare(flight, peer, seconds_each=0, quick=True)
        assert [row.is_equal for row in rows] == [True, True, True, False]
        assert [row.rms_m for row in rows[::2]] == pytest.approx([ours.rms, theirs.rms])


def test_the_flown_problem_has_terms_growing_intervals_and_limits_that_the_kick_reaches():
    flight = flown_flight(steps=400)
    planner, sweeps = make_planner("casadi", flight.problem), []
    assert flight.fly(planner, lambda plan: sweeps.append(planner.sweeps)).failures == 0
    assert flight.coefficients.all() and flight.problem.intervals[0] < flight.problem.intervals[-1]
    assert planner.feedforward.any() and 0 in sweeps[200:]


@pytest.mark.slow
@pytest.mark.parametrize("contender", speed.FLOWN_CONTENDERS[1:], ids=lambda contender: contender.name)
def test_on_the_flown_problem_our_error_is_within_one_percent_of_each_peers(contender, tmp_path, monkeypatch):
    if not speed.find_spec(contender.needs):
        pytest.skip(f"{contender.name} is not installed")
    monkeypatch.chdir(tmp_path)
    flight = flown_flight(steps=120)
    ours, theirs = flight.fly(make_planner("casadi", flight.problem)), flight.fly(contender.build(flight))
    assert ours.failures == theirs.failures == 0
    assert ours.rms == pytest.approx(theirs.rms, rel=0.01)


def test_each_ratio_takes_the_peers_fastest_row_that_counts():
    medians = {"hmpc": 1, "acados-a": 20, "acados-a-own-clock": 8, "acados-b": 30, "acados-b-own-clock": 6}
    medians |= {"ipopt-exact": 900, "ipopt-gauss-newton": 300, "fatrop": 200}
    tried = [("hmpc", 1, False), ("hmpc", 2, True), ("hmpc", 3, True), ("ipopt", 50, False), ("ipopt", 100, True)]
    settings = [equal_error.SettingRow(solver, "", time, time, 0.1, is_equal) for solver, time, is_equal in tried]
    assert [row.ratio for row in ratios("benchmark", medians, settings)] == [6, 20, 300, 50]


def test_an_absent_peer_and_a_broken_one_are_named_and_the_rest_are_timed(flight, monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "do_mpc", None)
    broken = speed.Contender("broken", lambda flight: 1 / 0)
    home = Path.cwd()
    contenders = [CONTENDERS["do-mpc"], broken, CONTENDERS["hmpc-no-compiler"]]
    speed.measure("benchmark", contenders, flight, tmp_path / "speed.csv", quick=True)
    said = " ".join(capsys.readouterr().out.split())
    assert [row["solver"] for row in read(tmp_path / "speed.csv")] == ["hmpc-no-compiler"]
    assert "Skipped do-mpc, which is not installed. To get it: pip install do-mpc" in said
    assert "Skipped broken, whose set-up failed: division by zero" in said
    assert Path.cwd() == home


@pytest.mark.slow
def test_bench_speed_writes_the_agreed_table_and_the_scaling_plots(tmp_path, monkeypatch, ours):
    monkeypatch.setattr(speed, "CONTENDERS", speed.CONTENDERS[:2])
    monkeypatch.setattr(scaling, "NETWORKS", scaling.NETWORKS[:2])
    monkeypatch.setattr(scaling, "SAMPLES", (100,))
    monkeypatch.chdir(tmp_path.parent)  # the default folder is a relative one too
    assert main(["bench", "speed", "--quick", "--out", tmp_path.name]) == 0
    header, *rows = csv.reader((tmp_path / "speed.csv").read_text().splitlines())
    assert header == ["solver", "median_ms", "p99_ms", "setup_s", "rms_m"]
    assert [row[0] for row in rows] == ["hmpc", "hmpc-no-compiler"]
    assert float(rows[0][4]) == pytest.approx(float(rows[1][4]), rel=1e-3)
    assert [row["solver"] for row in read(tmp_path / "flown.csv")] == ["hmpc", "hmpc-no-compiler"]
    free, near, many, *peers = csv.DictReader((tmp_path / "obstacles.csv").read_text().splitlines())
    assert [row["obstacles"] for row in (free, near, many)] == ["0", "10", "1000"] and float(free["binding"]) == 0
    for row in (near, many, *peers):
        assert float(row["binding"]) > 0.8 and 0.29 < float(row["clearance_m"]) < 0.35 and row["failures"] == "0"
    assert many["rms_m"] == near["rms_m"]
    horizons = {row["horizon"] for row in csv.DictReader((tmp_path / "scaling.csv").read_text().splitlines())}
    assert horizons == {"10", "20", "50", "100", "200"}
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")


def test_bench_runs_speed_and_accuracy_into_a_new_folder_by_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(kind, out, quick):
        with speed._scratch_folder():
            (out / kind).touch()

    for kind in ("speed", "accuracy"):
        module = SimpleNamespace(run=partial(run, kind))
        monkeypatch.setitem(sys.modules, f"hmpc_ros.benchmarks.{KINDS[kind]}", module)
    assert main(["bench"]) == 0
    assert sorted(path.name for path in tmp_path.glob("runs/bench-*/*")) == ["accuracy", "speed"]


def test_bench_refuses_a_misspelt_kind_and_a_folder_in_use(tmp_path, capsys):
    (tmp_path / "speed.csv").write_text("earlier results")
    assert main(["bench", "sped"]) == 2
    assert 'Did you mean "speed"' in capsys.readouterr().err
    assert main(["bench", "speed", "--out", str(tmp_path)]) == 2
    assert "--overwrite" in capsys.readouterr().err
