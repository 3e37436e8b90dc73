"""The RotorPy example: somebody else's vehicle, in one process and through the real bridge and nodes."""

import importlib.util
import os
import re
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, load_model, make_settings
from hmpc_ros.settings.vehicle import first_model

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "rotorpy"
if not importlib.util.find_spec("rotorpy") or not importlib.util.find_spec("rotorpy.vehicles"):
    pytest.skip("needs the optional extra: pip install '.[rotorpy]'", allow_module_level=True)
needs_ros = pytest.mark.skipif(not importlib.util.find_spec("rclpy"), reason="needs rclpy")
FROZEN = {"training_steps": 0}


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return import_module("compare")


def settings_for(compare, parameters, output, residual):
    sheet = compare.data_sheet(parameters, output)
    sheet.pop("rate_response", None)  # left at its default, which is over ten times wrong for these vehicles
    air = compare.SCENARIOS["gusts"][0] | {"sim.lag": parameters["tau_m"]}
    return make_settings(sheet | air, residual=residual, learner=FROZEN)


def error_of(compare, parameters, settings, duration, after):
    loop = ClosedLoop(settings, compare.figure_eight(settings, duration))
    loop.plant = compare.RotorPyPlant(parameters, settings)
    return loop.run(duration).rms(after)


def test_the_config_holds_the_hummingbirds_data_sheet_and_no_aerodynamics(compare):
    shipped = first_model(make_settings(config="rotorpy")).system.constants
    sheet = first_model(settings_for(compare, compare.parameters_of("hummingbird"), "forces", "none")).system.constants
    for name, value in sheet.model_dump(exclude={"layout"}).items():
        np.testing.assert_allclose(getattr(shipped, name), value, rtol=1e-3, err_msg=name)
    assert shipped.drag == 0 and not any(shipped.linear_drag)


def test_the_network_beats_plain_mpc_the_observer_and_the_geometric_controller(compare):
    parameters = compare.parameters_of("hummingbird")
    values = compare.data_sheet(parameters, "forces") | compare.roughness(parameters) | compare.SCENARIOS["gusts"][0]
    settings = make_settings(values)
    errors = {
        residual: error_of(compare, parameters, make_settings(values, residual=residual, learner=FROZEN), 4, 3)
        for residual in ("none", "bias", "mlp")
    }
    assert errors["mlp"] < 0.3 * errors["none"] < np.inf
    assert errors["mlp"] < errors["bias"] < np.inf
    assert 100 * errors["mlp"] < compare.fly_geometric(parameters, settings, (3, 4)) < np.inf


def test_a_stiff_rate_loop_on_slow_motors_is_learned_from_the_default_settings(compare):
    parameters = compare.parameters_of("crazyflie")
    assert error_of(compare, parameters, settings_for(compare, parameters, "rates", "mlp"), 6, 4.5) < 0.015


def test_a_model_fitted_to_its_own_controllers_flight_tracks_from_the_start(compare, tmp_path):
    errors = import_module("fit_and_fly").trial(compare.parameters_of("hummingbird"), {}, 0, tmp_path, seconds=20)
    fitted, sheet = errors["the fitted model"], errors["the data sheet"]
    assert fitted[0] < 0.6 * sheet[0] and max(fitted[1:]) < 2.0


def test_a_command_is_a_period_late_and_a_jet_pushes_only_nearby(compare):
    parameters, states = compare.parameters_of("hummingbird"), {}
    for x in (0, 2):
        jet = {"sim.jets": [{"at": [x, 0, 2], "velocity": [0, 7, 0]}], "actual.drag": 0.1}
        plant = compare.RotorPyPlant(parameters, make_settings(compare.roughness(parameters) | jet))
        plant.step(np.zeros(4), 0.01)
        states[x] = plant.state
    assert states[0][8] > 0.02
    assert states[2][7:] == pytest.approx(np.zeros(6), abs=1e-6)


@pytest.fixture
def start():
    """Starts Python processes in a namespace of their own, and ends them afterwards."""
    namespace, processes = f"rotorpy_{os.getpid()}", []

    def run(*words):
        command = [sys.executable, *(str(word).replace("NAMESPACE", namespace) for word in words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(command, cwd=EXAMPLE.parents[1], **pipes))
        return processes[-1]

    yield run
    for process in processes:
        process.terminate()
        process.wait(60)
        process.stdout.close()


def bridge_command(*parameters):
    options = [word for parameter in parameters for word in ("-p", parameter)]
    return EXAMPLE / "bridge.py", "--ros-args", "-r", "__ns:=/NAMESPACE", *options


FLY = ("-m", "hmpc_ros.cli", "fly", "plant:=external", "config:=rotorpy", "namespace:=NAMESPACE", "rviz:=false")


@needs_ros
def test_the_nodes_hold_the_bridged_vehicle_against_the_wind(start, tmp_path):
    shared = "output:=rates", "lockstep:=true"
    bridge = start(*bridge_command(*shared))
    flight = start(*FLY, *shared, "duration:=3", "learner.training_steps:=0", f"out:={tmp_path / 'flight'}")
    said = flight.communicate(timeout=300)[0]
    assert flight.returncode == 0, said
    assert float(re.search(r"Last error ([\d.]+) cm", said)[1]) < 3, said

    # Level and at rest, the vehicle is blown along the wind, which is (2.4, 1.8, 0) m/s.
    model = load_model(tmp_path / "flight" / "model.json")
    pushed = model.acceleration(model.system.rest_state((0, 0, 2)), model.system.rest_control())
    assert pushed[0] > 0.5 and pushed[1] > 0.5

    bridge.send_signal(signal.SIGINT)
    assert "Traceback" not in bridge.communicate(timeout=60)[0]
    assert bridge.returncode == 0
