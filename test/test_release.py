"""All that release 0.1 (aac991f) offered still works. release_facts.py gathers the facts, from it and from us."""

import json
import pkgutil
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import release_facts as today
from release_facts import FIXTURES, STORED, Sled

import hmpc_ros
from hmpc_ros.cli.main import main

ROOT = Path(__file__).parents[1]
RELEASE = json.loads((STORED / "facts.json").read_text())
# Members that no page or example of the release named, and that served the package itself.
_SYSTEM = (
    *("inner_loops", "feedback", "slowed", "timing_axes", "doubt", "resting"),
    *("scaled_constants", "gusty_constants"),
)
INTERNAL = {"System": _SYSTEM, "Quadrotor": _SYSTEM}
# m. A pattern now starts at the first state, with its noise, and a plan behind an autopilot keeps throttle in reserve.
# The planar vehicle turns no faster than its tilt limit allows.
# With the turning fed forward and slower drift in calm air, a figure-eight errs by up to 2.1 mm less.
CHANGED = {"mlp": 0.0025, "rough": 0.015, "rates": 0.001, "planar": 0.05}
LOWERED = {"rough": 0.04}  # m. When the delay is found hangs on the noise, and for this seed that is now sooner.
LIFTED = {"own": {"cost.max_speed": 10}}  # the release did not hold the sled to its speed limit
CORRECTED = {"crazyflie": {"nominal.torque_constant": 0.006, "nominal.command_max": 0.12}}  # to the firmware's


def accepts(now, then):
    """Whether every call that suited the arguments `then` suits those `now`."""
    in_order = [word for word in then if not word.startswith("*")]
    named = {word.lstrip("*") for word in then} <= {word.lstrip("*") for word in now}
    takes_any = any(word.startswith("**") for word in now)
    added_are_optional = all("=" in word or word.startswith("**") for word in now if word not in then)
    return now[: len(in_order)] == in_order and (named or takes_any) and added_are_optional


def test_the_error_is_raised_with_a_message():
    assert str(hmpc_ros.HmpcError("Why.")) == "Why."


@pytest.mark.parametrize("path", [path for path in RELEASE["interfaces"] if path != "hmpc_ros:HmpcError"])
def test_a_name_imports_with_its_members_and_their_arguments(path):
    now, internal = today.interface(path), INTERNAL.get(path.partition(":")[2], ())
    changed = {
        name: (then, now.get(name))
        for name, then in RELEASE["interfaces"][path].items()
        if name not in internal and not (name in now and accepts(now[name], then))
    }
    assert not changed, str(changed)


def test_the_launch_files_import_and_the_modules_that_were_run_remain(capsys, monkeypatch):
    assert pkgutil.resolve_name("hmpc_ros.nodes.launching:launch_description") is hmpc_ros.launch_description
    assert all((ROOT / f"launch/{name}_hmpc.launch.py").is_file() for name in ("quad", "planar", "pendulum"))
    monkeypatch.delitem(sys.modules, "hmpc_ros.settings_reference", raising=False)
    runpy.run_module("hmpc_ros.settings_reference", run_name="__main__")
    assert "`planner.horizon`" in capsys.readouterr().out


@pytest.mark.parametrize("name", RELEASE["variants"])
def test_every_setting_keeps_its_default_for_each_system_and_config(name):
    now, then = today.settings(**today.variants()[name]), RELEASE["defaults"] | RELEASE["variants"][name]
    then |= CORRECTED.get(name, {})
    if then["sim.events"]:  # an event has gained fields, which do nothing by default
        now["sim.events"] = [{key: event[key] for key in then["sim.events"][0]} for event in now["sim.events"]]
    assert {key: now.get(key, "missing") for key in then} == then


@pytest.mark.parametrize("command", RELEASE["flags"])
def test_a_command_keeps_its_flags_and_their_choices(command):
    assert set(RELEASE["flags"][command]) <= set(today.flags(command))


def test_the_console_scripts_remain():
    scripts = today.console_scripts(ROOT)
    assert all(callable(pkgutil.resolve_name(scripts[name])) for name in RELEASE["scripts"]["console"])


def test_the_nodes_keep_their_topics_services_diagnostics_and_files(rig):
    then = {fact for facts in RELEASE["graph"].values() for fact in facts}
    today.start_graph(rig)
    try:
        rig.wait_for(lambda: then <= set(today.graph(rig)))
    finally:
        print("missing:", then - set(today.graph(rig)))
    rig.wait_for(lambda: "\nstate " in (rig.folder / "flight/states.log").read_text())  # an empty log has no picture
    today.stop_graph(rig)
    assert {"recording", "model.json", "states.log", "flight.png"} <= {
        path.name for path in rig.folder.glob("flight/*")
    }


def test_stored_models_predict_the_same():
    now = today.predictions()
    for name, then in RELEASE["predictions"].items():
        assert now[name] == pytest.approx(then, rel=1e-9), name


def test_stored_logs_read_the_same_and_a_state_log_is_written_the_same(tmp_path):
    assert today.recorded_flight() == pytest.approx(RELEASE["logs"]["recording"])
    assert today.drawn_state_log() == RELEASE["logs"]["states"]
    today.write_state_log(tmp_path / "states.log")
    assert (tmp_path / "states.log").read_text() == (STORED / "states.log").read_text()


def test_a_stored_scenario_resumes_its_stored_experiment(tmp_path):
    folder = shutil.copytree(FIXTURES / "experiment-1", tmp_path / "out")
    (folder / "errors.csv").unlink()
    hmpc_ros.run_experiment(hmpc_ros.load_scenario(FIXTURES / "scenario-1.yaml"), folder, jobs=1)
    assert (folder / "errors.csv").read_text() == (FIXTURES / "experiment-1/errors.csv").read_text()


@pytest.mark.parametrize("name", RELEASE["errors"])
def test_a_seeded_flight_has_the_same_errors(name):
    # Kernels work in single precision, and another CPU rounds differently.
    flight = today.fly(name, LIFTED.get(name, {}))
    growth, allowed = np.subtract(today.errors(flight), RELEASE["errors"][name]), CHANGED.get(name, 1e-4)
    assert growth.max() <= allowed
    assert -growth.min() <= LOWERED.get(name, allowed)


def test_every_documented_override_takes_effect():
    settings = hmpc_ros.make_settings(today.FLIGHTS["own"], duration=5)
    flight = hmpc_ros.fly(settings, hmpc_ros.Target([2, 0, 1]))
    states, model = flight.states, flight.model
    assert (settings.cost.max_speed, len(states)) == (2.5, 250), "defaults"
    assert 2.4 < np.hypot(2 * states[:, 3], states[:, 4]).max() < 2.51, "the speed limit"
    assert states[-1, 0] - states[0, 0] == pytest.approx(2 * states[:, 3].sum() / 50, rel=0.02), "kinematics"
    assert states[-1, :2] == pytest.approx([2, 1], abs=0.05), "position"
    assert states[-1, 2] == pytest.approx(1, abs=0.05), "errors"
    assert model.coefficients == pytest.approx([1 / 3 - 1 / 2], abs=0.03), "terms"
    assert (model.network.inputs, model.network.sizes[0]) == (("slip",), 1), "network_inputs and features"


def test_an_override_of_errors_can_add_to_the_default_cost():
    settings = hmpc_ros.make_settings(system="release_facts:Leashed", residual="none", duration=4)
    assert hmpc_ros.fly(settings, hmpc_ros.Target([2, 0, 1])).positions[-1] == pytest.approx([1, 0, 1], abs=0.02)


def test_the_angles_wrap_and_the_scale_weighs_what_is_learned(monkeypatch):
    def short_flight():
        return hmpc_ros.fly(hmpc_ros.make_settings(today.FLIGHTS["own"], duration=1, residual="sparse"))

    controller = hmpc_ros.ClosedLoop(hmpc_ros.make_settings(today.FLIGHTS["own"], residual="none")).controller
    state = np.array([2, 1, 1, 0, 0, 0.0])
    first = controller.command(0.0, state).copy()
    assert controller.command(0.02, state + np.eye(6)[2] * 2 * np.pi) == pytest.approx(first, abs=0.01)
    scaled = short_flight().model.coefficients
    monkeypatch.delattr(Sled, "acceleration_scale")
    assert short_flight().model.coefficients != pytest.approx(scaled, rel=1e-6)


def test_the_outline_is_what_gets_drawn(tmp_path, monkeypatch):
    def drawn(name):
        words = ["release_facts:Sled", "--duration", "0.1", "--out", f"{tmp_path / name}.csv"]
        assert main(["simulate", *words, "--animate", f"{tmp_path / name}.gif"]) == 0
        return (tmp_path / f"{name}.gif").read_bytes()

    own = drawn("own")
    monkeypatch.delattr(Sled, "outline")
    assert drawn("default") != own
