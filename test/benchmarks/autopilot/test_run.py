"""The flights need firmware. They take it from HMPC_PX4 and HMPC_ARDUPILOT, and a few minutes of real time each."""

import csv
import os
import subprocess
import sys

import pytest

from hmpc_ros.benchmarks.autopilot import station
from hmpc_ros.benchmarks.autopilot.run import VARIABLES, find_simulator
from hmpc_ros.cli.main import main


def program(path, script="exit 1"):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("name", "build", "file"),
    [("px4", "build/px4_sitl_default", "bin/px4"), ("ardupilot", "build/sitl", "bin/arducopter")],
)
def test_a_simulator_is_found_from_its_program_its_build_or_its_source_tree(tmp_path, name, build, file):
    for path in (program(tmp_path / build / file), tmp_path / build, tmp_path):
        simulator = find_simulator(str(path))
        assert (simulator.name, simulator.build) == (name, (tmp_path / build).resolve())


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("autopilot", "Pass --firmware BUILD, or set HMPC_PX4"),
        ("autopilot --firmware missing", "missing: holds no bin/px4 or bin/arducopter"),
        ("autopilot --firmware px4 px4", "of one firmware"),
        ("autopilot --firmware px4 --flights 0", "Ask for 1 or more"),
        ("autopilot --firmware px4 --cases gale", "invalid choice"),
        ("autopilot --firmware px4 --set residul:=bias", 'Did you mean "residual"'),
        ("autopilot --firmware px4 --set mavlink.url:=tcp:127.0.0.1:5760", "chooses mavlink.url itself"),
        ("speed --flights 3", "hmpc bench autopilot --flights"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, monkeypatch, capsys, words, advice):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    program(tmp_path / "px4/bin/px4")
    assert main(["bench", *words.split(), "--out", "out"]) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_simulator_that_dies_is_an_error_that_points_to_its_words(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(station, "_SILENCE", 0.5)
    build, out = program(tmp_path / "px4/bin/px4", "echo no such airframe").parents[1], tmp_path / "out"
    assert main(["bench", "autopilot", "--firmware", str(build), "--out", str(out)]) == 2
    (console,) = out.glob("*/simulator.txt")
    assert str(console) in capsys.readouterr().err
    assert console.read_text() == "no such airframe\n"


@pytest.fixture(params=VARIABLES)
def bench(request, tmp_path):
    if not (build := os.environ.get(request.param)):
        pytest.skip(f"needs a firmware's simulator in {request.param}")

    def files():
        return {path: path.lstat().st_mtime_ns for path in find_simulator(build).build.rglob("*")}

    def run(table, estimate, *cases):
        before = files()
        words = ["--firmware", build, "--quick", "--estimates", estimate, "--cases", *cases, "--out", str(tmp_path)]
        subprocess.run([sys.executable, "-m", "hmpc_ros.cli", "bench", "autopilot", *words], check=True, timeout=600)
        assert files() == before
        return {row["case"]: row for row in csv.DictReader((tmp_path / table).read_text().splitlines())}

    return run


def test_both_controllers_fly_the_figure_eight_from_the_ground_to_the_ground(bench):
    rows = bench("autopilot.csv", "mocap", "ours", "rival")
    for row in (rows["ours"], rows["rival"]):
        assert row["ground_to_ground"] == "True"
        assert float(row["to_estimate_cm"]) < 8
        assert float(row["to_truth_cm"]) == pytest.approx(float(row["to_estimate_cm"]), abs=2)


def test_the_vehicle_stays_up_through_each_upset_and_flies_on_when_asked(bench):
    names = ("controller", "bridge", "link", "reset", "pilot")
    rows = bench("upsets.csv", "stock", *names)  # with motion capture alone PX4 has no Hold, and lands
    assert {name: (row["stayed_up"], row["flew_on"]) for name, row in rows.items()} == dict.fromkeys(
        names, ("True",) * 2
    )
    assert float(rows["controller"]["hold_after_s"]) < 0.3
