"""ROS parameter files, as `config:=` of a flight and as `--params-file` of a lone node."""

import shutil
from pathlib import Path

import pytest
import yaml

from hmpc_ros import HmpcError, make_settings
from hmpc_ros.nodes.launching.ros_arguments import RosArguments

DUMP = Path(__file__).parents[1] / "fixtures" / "param-dump-1.yaml"  # by `ros2 param dump /uav1/controller`
FOREIGN = {
    **dict.fromkeys(["robot_name", "frame_id", "base_frame", "publish_rate", "mode", "speed", "host", "timeout"], "x"),
    **dict.fromkeys(["controller_id", "model_name", "max_speed", "planner", "controller.gain", "sim.world"], 1),
    **dict.fromkeys(["goal_x", "drag_x", "z_gravity"], 1.0),
    "robot_description": "{{ not: [YAML",
}
FLEET = """
/uav1/controller: {ros__parameters: {planner.horizon: 11}}
uav2: {controller: {ros__parameters: {planner.horizon: 12}}, learner: {ros__parameters: {residual: bias}}}
/*/plant: {ros__parameters: {seed: 5}}
/camera: {ros__parameters: {rate: 30, rate: 31, mismach: 1}}
"""
SHARED = "/**: {ros__parameters: {planner.horizon: 10, mass: 2}}"


def lone(*words, node="controller"):
    arguments = RosArguments.of(["--ros-args", *map(str, words)])
    return arguments.settings(node, arguments.layers(node))


@pytest.fixture(params=["config", "params-file"])
def read(request):
    if request.param == "config":
        return lambda path: make_settings(config=path)
    return lambda path: lone("-r", "__ns:=/uav1", "--params-file", path)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content):
        text = content if isinstance(content, str) else yaml.dump({"/**": {"ros__parameters": content}})
        (tmp_path / "a.yaml").write_text(text)
        return tmp_path / "a.yaml"

    return save


def test_other_nodes_names_are_ignored_and_listed_once(read, saved, capsys):
    ros = {"start_type_description_service": True, "qos_overrides": {"/tf": {"publisher": {"depth": 1}}}}
    path = saved(FOREIGN | ros | {"use_sim_time": True, "mass": 2, "goal": (1, 2, 2.5)})  # a tuple, as from launch_ros
    settings, _ = read(path), read(path)
    assert (settings.use_sim_time, settings.nominal, settings.goal) == (True, {"mass": 2}, (1, 2, 2.5))
    assert (
        capsys.readouterr().err == f"note: {path}: ignored what is no setting of ours: {', '.join(sorted(FOREIGN))}.\n"
    )


@pytest.mark.parametrize(
    "name",
    [
        *("mismach", "Residual", "gaol", "mas", "use_simtime", "horizon", "wait_for_arm", "planner_horizon"),
        *("planner.horizn", "planer.horizon", "safety.max_speed", "nominal.weight", "nominl.mass"),
    ],
)
def test_a_near_miss_is_refused(read, saved, name):
    with pytest.raises(HmpcError, match=r"a\.yaml: There is no setting"):
        read(saved({"robot_name": "x", name: 1}))


def test_a_plain_config_and_a_command_line_refuse_any_unknown_name(saved):
    with pytest.raises(HmpcError, match='no setting "robot_name"'):
        make_settings(config=saved("robot_name: x"))
    with pytest.raises(HmpcError, match='no setting "robot_name"'):
        lone("-p", "robot_name:=x")


def test_a_dump_gives_the_flight_that_was_dumped(read, saved):
    settings = read(DUMP)
    assert (settings.namespace, settings.out, settings.planner.horizon) == ("uav1", "flight", 20)
    assert (settings.sim.floor, settings.sim.events[1].strength, settings.nominal["mass"]) == (None, 0.7, 1.2)
    shutil.copytree(DUMP.with_name("recording"), "flight/recording")
    assert read(DUMP) == settings.model_copy(update={"out": ""})


def test_the_dumps_of_a_flights_nodes_can_be_joined_and_overridden(saved):
    path = saved(DUMP.read_text() + DUMP.read_text().replace("/uav1/controller", "/uav1/learner"))
    assert make_settings(config=path, mass=3).nominal["mass"] == 3
    assert lone("-r", "__ns:=/uav1", "--params-file", path, "-p", "mass:=3", node="learner").nominal["mass"] == 3


def test_a_flight_takes_the_blocks_of_its_own_nodes(saved, capsys):
    path = saved(FLEET + SHARED)
    for namespace, expected in {"": (10, "mlp", 0), "uav1": (11, "mlp", 5), "/uav2/": (12, "bias", 5)}.items():
        settings = make_settings(config=path, namespace=namespace)
        assert (settings.planner.horizon, settings.residual, settings.seed, settings.rate) == (*expected, 100)
    assert "other nodes: /uav1/controller, /camera." in capsys.readouterr().err


def test_a_lone_node_takes_its_own_blocks_and_later_arguments_win(saved):
    path = saved(SHARED + FLEET)
    assert lone("--params-file", path).planner.horizon == 10
    settings = lone("-r", "controller:__ns:=/uav2", "--params-file", path, "-p", "learner:seed:=1", "-p", "mass:=03")
    assert (settings.planner.horizon, settings.residual, settings.seed, settings.nominal) == (12, "mlp", 0, {"mass": 3})
    assert lone("-r", "__node:=learner", "-r", "__ns:=/uav2", "--params-file", path).residual == "bias"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (FLEET, "no block for /controller.*namespace:=NAME"),
        ("controller: {ros__parameters: {seed: 1}}\nplant: {ros__parameters: {seed: 2}}", "seed is given twice"),
        (SHARED + "\nseed: 1", '"seed" is outside every ros__parameters block'),
    ],
)
def test_a_file_that_does_not_settle_the_flight_is_refused(saved, text, complaint):
    with pytest.raises(HmpcError, match=complaint):
        make_settings(config=saved(text))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("-p", "-p is the last argument"),
        ("-p seed=1", "name:=value"),
        ("-p goal:=[1,2", "-p goal, line 1"),
        ("--params-file missing.yaml", "missing.yaml: cannot be read"),
        ("--params-file a.yaml", "-p config:=a.yaml"),
    ],
)
def test_a_bad_ros_argument_is_named(saved, words, complaint):
    saved("seed: 1")
    with pytest.raises(HmpcError, match=complaint):
        lone(*words.split())
