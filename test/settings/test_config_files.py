"""Configs as people write them, and as somebody hostile would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hmpc_ros import ClosedLoop, HmpcError, fly, load_model, load_scenario, make_settings, save_model
from hmpc_ros.cli.main import main
from hmpc_ros.logs.options import load_options
from hmpc_ros.planning.native.compiler import cache_folder

FIXTURES = Path(__file__).parents[1] / "fixtures"
BOMB = "- &a0 {x: 1}\n" + "".join(f"- &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="a.yaml"):
    Path(name).write_text(text)
    return name


def refusal(capsys, *words):
    assert main(words) == 2
    error = capsys.readouterr().err
    assert error.startswith("error: ") and error.removesuffix("\n").isprintable()
    return error


def test_yaml_1_1_guesses_nothing():
    text = "planner.horizon: 030\ngoal: [010, -02, 1e0]\nnamespace: no\nout: 2025-01-31\nlockstep: yes\nrviz: off\n"
    for settings in (make_settings(config=saved(text)), make_settings(dict(s.split(": ") for s in text.splitlines()))):
        assert (settings.planner.horizon, settings.goal, settings.namespace) == (30, (10, -2, 1), "no")
        assert (settings.out, settings.lockstep, settings.rviz) == ("2025-01-31", True, False)
    assert make_settings(config=saved("system: pendulum1\nclockwise: no\n")).nominal == {"clockwise": False}
    cases = load_scenario(saved("steps: 030\nsweep: {seed: [010]}\n")).cases
    assert (cases[0].procedure.steps, cases[0].settings.seed) == (30, 10)
    options = load_options(saved("time: on\nstart: 010\nnames: [no, 007]\n"))
    assert (options.time, options.start, options.names) == ("on", 10, ("no", "007"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("mass: yes", "nominal.mass cannot be 'yes'"),
        ("mass: true", "nominal.mass cannot be true or false"),
        ("inertia: [true, 1, 1]", "nominal.inertia cannot be true or false"),
        ("sim.events: [{at: true}]", "sim.events.at cannot be true or false"),
        ("learner.delay: false", "learner.delay cannot be"),
        ("sim.timeout: 1:30", "cannot be '1:30'"),
        ("planner.horizon: 5\nplanner: {horizon: 6}", "planner.horizon is given twice, as 5 and as 6"),
        ("mass: 1\nnominal: {mass: 2}", "nominal.mass is given twice"),
        ("planner.horizon: 5\nplanner: 3", "planner is given a single value"),
        ("seed: !!bool x", "line 1: 'x' is no !!bool"),
        ("seed: !!timestamp x", "is no !!timestamp"),
        ("seed: !!int ''", "is no !!int"),
        ("seed: !!int 0x" + "f" * 5000, "is no !!int"),
        ("? [a]\n: 1", "where a name belongs"),
        ("?\n" + BOMB + ": 1", "more than 100000 values"),
        ("goal:\n" + BOMB, "more than 100000 values"),
        ("a: &a " + "x" * 2000 + "\ngoal: [" + "*a, " * 1000 + "]", "1 MB with its aliases"),
        ("goal: '[&a [1], *a]'", "an alias works only in a file"),
        ("goal: &a [*a]", "nested more than 30 deep"),
        ("mass" + ".a" * 400 + ": 1", "limit of 300 letters"),
        ("model: ~nobody9/m.json", "no home folder ~nobody9"),
        ('model: "a\\0b"', r"a\x00b: holds a character"),
        ('"\\e[2Jseed\\n": 1', r'no setting "\x1b[2Jseed"'),
        ('system: "\\e[2J\\nx"', r'no system "\x1b[2J\nx"'),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_config_or_scenario_gets_one_clean_line(capsys, text, complaint):
    for words in (["fly", f"config:={saved(text)}"], ["experiment", "a.yaml"]):
        error = refusal(capsys, *words)
        assert complaint in error and "a.yaml" in error


def test_a_setting_may_be_given_once_in_each_place():
    config = saved("nominal.mass: 2\nplanner: {horizon: 5}\n")
    settings = make_settings({"config": config, "planner.horizon": 6}, mass=3)
    assert (settings.nominal, settings.planner.horizon) == ({"mass": 3}, 6)
    with pytest.raises(HmpcError, match="time_unit is given twice"):
        load_options(saved("time-unit: s\ntime_unit: ms\n"))


@pytest.mark.parametrize("path", ["~nobody9/a.png", "a\0b.png", "x" * 300 + ".png", "/dev/null/\x1b[2J/a.png"], ids=len)
@pytest.mark.parametrize(
    "command",
    [
        *("fly config:={}", "fly model:={}", "fly out:={}", "demo out:={}", "bench --out {}"),
        *("experiment {}", "experiment demo-exact --out {}", "experiment demo-exact model:={}"),
        *("simulate {}.json --out b.csv", "simulate planar --out {}", "simulate planar --out b.csv --animate {}"),
        *("identify {}", "identify a.csv --positions x --out {}", "identify a.csv --format {}"),
        *("fit {} --out new", "fit a.csv --out {}", "fit a.csv --config {}", "view {}", "view a.csv --save {}"),
    ],
)
def test_a_path_that_cannot_be_gets_one_clean_line(capsys, command, path):
    saved("t,x\n0,0\n0.01,1\n0.02,2\n", "a.csv")
    refusal(capsys, *(word.format(path) for word in command.split()))
    assert not list(Path().glob("~*"))


def test_a_model_is_saved_and_loaded_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_model(load_model(FIXTURES / "models/bias.json"), "~/model.json")
    assert load_model("~").residual == "bias"


def test_a_user_without_a_home_has_no_kernel_cache(monkeypatch):
    for name in ("HOME", "HMPC_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 987_654)
    assert cache_folder().is_relative_to(os.devnull)


@pytest.mark.parametrize(
    ("place", "value", "complaint"),
    [
        ("residual network layers 0 weights", [["0.1"] * 1500] * 1000, "'0.1' where a number belongs"),
        ("residual network layers 0 weights", [1] * 200_000, "1 where a list belongs"),
        ("residual network layers 0 weights", [[]] * 200_000, "more than 100,000 values"),
        ("system constants rotor_strength", ["x"] * 200_000, "more than 100,000 values"),
        ("format_version", "1", "Write the number 1, with no quotes"),
        ("system \x1b[2J", 1, r'unknown field "system.\x1b[2J"'),
        ("calibration thrust_curve kind", "fast", "calibration.thrust_curve.kind cannot be 'fast'"),
    ],
    ids=lambda value: value[-16:] if isinstance(value, str) else "",
)
def test_a_bad_model_is_refused_at_its_first_fault(capsys, place, value, complaint):
    level = content = json.loads((FIXTURES / "models/mlp.json").read_text())
    *above, last = (int(key) if key.isdigit() else key for key in place.split())
    for key in above:
        level = level[key]
    level[last] = value
    assert complaint in refusal(capsys, "fly", f"model:={saved(json.dumps(content), 'model.json')}")


def test_a_flight_in_one_process_has_a_limit():
    settings = make_settings(system="planar", residual="none", duration=1e12)
    with pytest.raises(HmpcError, match="10,000,000 steps"):
        fly(settings)
    for duration in (1e12, 10**400, -1, float("nan"), float("inf")):
        with pytest.raises(HmpcError, match="10,000,000 steps"):
            ClosedLoop(settings).run(duration)


@pytest.mark.parametrize("command", ["fly config:=a.yaml", "fit a.csv --config a.yaml", "experiment a.yaml"])
def test_the_import_of_a_system_is_announced_before_it_runs(tmp_path, capsys, monkeypatch, command):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("HMPC_ANNOUNCED", "")
    saved("import sys\nprint('It ran.', file=sys.stderr)\nsys.exit()\n", "marker.py")
    saved("system: marker:X\n")
    assert main(command.split()) == 2
    announcement, ran, error = capsys.readouterr().err.splitlines()
    assert announcement == f"note: system marker:X: importing marker from {tmp_path}/marker.py, which runs its code."
    assert ran == "It ran." and error.startswith("error: ")


def test_processes_that_we_start_do_not_announce_the_import_again():
    code = "import subprocess, sys, hmpc_ros; hmpc_ros.make_settings(system='examples.car:Car')"
    parent = f"{code}; subprocess.run([sys.executable, '-c', {code!r}], check=True)"
    said = subprocess.run([sys.executable, "-c", parent], env=os.environ | {"HMPC_ANNOUNCED": ""}, capture_output=True)
    assert (said.returncode, said.stderr.count(b"runs its code")) == (0, 1)
