import json
from pathlib import Path

import pytest

from hmpc_ros import Model, make_settings, save_model
from hmpc_ros.cli.main import SUBCOMMANDS, main
from hmpc_ros.nodes.launching.graph import prepare_graph
from hmpc_ros.settings.arguments import resolve_settings
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor

ROOT = Path(__file__).parents[2]
CONFIG = "mismatch: gusty\nmass: 2\nplanner:\n  horizon: 30\nsim.noise.position: 1e-3\n"


def test_integers_and_exponents_are_numbers_and_arguments_win_over_the_config(tmp_path):
    (tmp_path / "a.yaml").write_text(CONFIG)
    settings = resolve_settings(
        {"config": tmp_path / "a.yaml", "planner.horizon": "010"}, {"mismatch": "none", "seed": 3}
    )
    assert (settings.mismatch, settings.seed, settings.planner.horizon) == ("gusty", 3, 10)
    assert (first_model(settings).system.constants.mass, settings.sim.noise.position) == (2.0, 0.001)


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        f"# réglages\n---\n{CONFIG}learner:\n".encode("cp1252"),
        ("/**:\n  ros__parameters:\n    " + CONFIG.replace("\n", "\n    ")).encode(),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, content):
    path = tmp_path / "a.yaml"
    path.write_text(CONFIG)
    clean = make_settings(config=path)
    path.write_bytes(content)
    assert make_settings(config=path) == clean


def test_the_first_config_format_still_opens():
    settings = make_settings(config=ROOT / "test/fixtures/config-1.yaml")
    assert (settings.sim.events[1].strength, settings.learner.hidden, settings.learner.delay) == (0.7, (16, 16), 0.02)
    assert first_model(settings).system.constants.inertia[2][2] == 0.03


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_shipped_config_is_valid_by_name(path):
    assert make_settings(config=path.stem).model_copy(update={"config": ""}) != make_settings()


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [
        ("mismach:=large", 'Did you mean "mismatch"?'),
        ("horizon:=5", 'Did you mean "planner.horizon"?'),
        ("mas:=5", 'Did you mean "mass"?'),
        ("residual:=mpl", "'mlp', 'sparse', 'bias' or 'none'"),
        ("system:=quadrotr", 'Did you mean "quadrotor"?'),
        ("system:=nowhere:Car", "PYTHONPATH"),
        ("mass:=-1", "nominal.mass cannot be '-1'"),
        ("duration:=nan", "finite"),
        ("goal:=[1, 2]", "goal"),
        ("goal:=[1, 2", "goal, line 1"),
        ("learner.inputs:=[speed]", 'no network input "speed"'),
        ("learner.delay:=soon", "learner.delay cannot be 'soon'"),
        ("sim.events:=[{at: 1, actuator: 5}]", "4 actuators"),
        ("namespace:=1 st", "letters"),
        ("duration=3", "duration:=3"),
        ("config:=missing.yaml", 'no file "missing.yaml"'),
        ("config:=twice.yaml", 'line 2: "seed" is given twice'),
        ("config:=typo.yaml", 'typo.yaml: There is no setting "planner.horizn"'),
        ("config:=bomb.yaml", "more than 100000 values"),
        ("model:=cut.json", "cut short"),
        ("model:=planar.json", "is a model of planar, not of quadrotor"),
        ("out:=.", "already holds files"),
    ],
)
def test_a_bad_argument_gets_one_line_that_names_the_fix(tmp_path, monkeypatch, capsys, argument, complaint):
    monkeypatch.chdir(tmp_path)
    Path("twice.yaml").write_text("seed: 1\nseed: 2\n")
    Path("typo.yaml").write_text("planner: {horizn: 5}\n")
    Path("bomb.yaml").write_text("goal: &a [*a, *a]\n")
    save_model(Model(PlanarQuadrotor()), "planar.json")
    Path("cut.json").write_text(Path("planar.json").read_text()[:99])
    assert main(["fly", argument]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert complaint in error


def test_the_nodes_get_exactly_the_settings_that_were_checked():
    settings = make_settings(config=ROOT / "test/fixtures/config-1.yaml", rviz=False)
    passed = dict(word.split(":=", 1) for word in prepare_graph(settings)[0].ros_arguments()[1::2])
    again = make_settings({name: json.loads(text) for name, text in passed.items()})
    assert again == settings.model_copy(update={"config": ""})


def test_rviz_opens_only_where_it_is_installed_and_there_is_a_display(tmp_path, monkeypatch):
    def names(**values):
        return [process.name for process in prepare_graph(make_settings(values))]

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert names(plant="external") == ["controller", "learner", "target"]
    (tmp_path / "rviz2").touch(mode=0o755)
    assert "rviz2" in names()
    assert "rviz2" not in names(rviz="false")
    monkeypatch.delenv("DISPLAY")
    assert "rviz2" not in names()


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: hmpc {command}" in capsys.readouterr().out
