"""The model file is read once and each system is built once, and yet no settings give a stale model."""

import pickle
import sys

import pytest
from ros_rig import PATIENCE

from hmpc_ros import ClosedLoop, HmpcError, Model, System, make_settings, save_model
from hmpc_ros.nodes.launching.graph import prepare_graph
from hmpc_ros.residuals import model_file
from hmpc_ros.settings.vehicle import first_model, true_system
from hmpc_ros.systems import registry
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor

# A node that says which files it opens, and stops as soon as it is built.
NODE = """
import sys
from hmpc_ros.nodes import base, entry
sys.addaudithook(lambda event, details: event == "open" and print("opened", details[0]))
spin = base.spin
base.spin = lambda make_node, _: spin(make_node, lambda: True)
sys.exit(entry.run(sys.argv[1]))
"""


@pytest.fixture
def stored(tmp_path):
    save_model(Model(PlanarQuadrotor(mass=1.1)), tmp_path / "model.json")
    return {"system": "planar", "model": tmp_path / "model.json", "residual": "bias"}


@pytest.fixture
def work(stored, monkeypatch):
    """Each read of a model file, and each system that is built."""
    registry._built_in.cache_clear()
    done, read, build = [], model_file.read_text, System.__init__
    monkeypatch.setattr(model_file, "read_text", lambda *given: done.append("read") or read(*given))
    monkeypatch.setattr(System, "__init__", lambda system, **given: done.append("built") or build(system, **given))
    return done


def test_a_closed_loop_reads_the_model_once_and_builds_its_two_systems_once(stored, work):
    loop = ClosedLoop(make_settings(stored, mass=1.1))
    loop.run(0.05)
    loop.restart(seed=1)
    assert work == ["read", "built", "built"]


def test_the_parent_of_a_graph_reads_the_model_once(stored, work, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "rviz2").touch(mode=0o755)  # whose config is drawn from the model
    assert prepare_graph(make_settings(stored, rviz=True))[-1].name == "rviz2"
    assert work == ["read", "built", "built"]


@pytest.mark.parametrize("node", ["controller", "plant"])
def test_a_node_reads_the_model_once(rig, stored, node):
    words = [word for name, value in stored.items() for word in ("-p", f"{name}:={value}")]
    process = rig.spawn(node, [sys.executable, "-c", NODE, node, "--ros-args", "-r", f"__ns:={rig.namespace}", *words])
    assert process.wait(PATIENCE) == 0
    assert rig.output.count(f"opened {stored['model']}\n") == 1


def test_a_model_file_that_is_rewritten_is_read_afresh(stored):
    before = make_settings(stored)
    save_model(Model(PlanarQuadrotor(mass=1.2)), stored["model"])
    after = make_settings(stored)
    assert before == after
    assert [first_model(settings).system.constants.mass for settings in (before, after)] == [1.2, 1.2]


def test_a_copy_has_the_vehicle_of_its_own_values():
    def masses(settings):
        model = first_model(settings)
        return model.system.constants.mass, true_system(settings, model).constants.mass

    settings = make_settings(system="planar", mass=2)
    assert masses(settings.model_copy(update={"nominal": {"mass": 4}})) == (4, 5)
    assert masses(settings.model_copy(update={"mismatch": "none"})) == (2, 2)
    assert masses(settings) == (2, 2.5)
    assert true_system(settings, Model(PlanarQuadrotor(mass=4))).constants.mass == 5


def test_settings_pickle_without_their_systems(stored):
    settings = make_settings(stored)
    ours, sent = first_model(settings), pickle.dumps(settings)
    assert b"PlanarQuadrotor" not in sent and pickle.loads(sent) == settings
    assert first_model(pickle.loads(sent)).system.constants == ours.system.constants


def test_an_error_has_its_setting_and_its_file_as_fields_that_pickle(tmp_path):
    (config := tmp_path / "a.yaml").write_text("planner: {horizn: 5}\n")
    with pytest.raises(HmpcError) as raised:
        make_settings(config=config)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.settings, error.unknown, error.source) == (("planner.horizn",), "planner.horizn", str(config))
    assert str(error) == f'{config}: There is no setting "planner.horizn". Did you mean "planner.horizon"?'


def test_a_file_is_not_blamed_for_an_argument_whose_error_happens_to_mention_it(tmp_path):
    (config := tmp_path / "a.yaml").write_text("reference: hold\n")
    with pytest.raises(HmpcError, match=r"^seed cannot be 'reference'"):
        make_settings(config=config, seed="reference")
