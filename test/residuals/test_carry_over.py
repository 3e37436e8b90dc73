import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import HmpcError, Model, Quadrotor, load_model, make_settings, save_model
from hmpc_ros.autopilot.tuning import Tuning
from hmpc_ros.errors import note
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.settings.vehicle import first_model, tuned
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot

SYSTEM = Quadrotor(mass=1.4, linear_drag=[0.3, 0.3, 0.1])
TERMS = {"control_gain": -0.1, "rotor2": -0.2, "drag": -0.05, "force_x": 0.4, "force_z": 0.2, "torque_x": 3.0}
ROTORS = Model(SYSTEM, "sparse", np.array([TERMS.get(name, 0.0) for name in SYSTEM.term_names]), delay=0.02, lag=0.03)


def test_a_rotor_level_model_keeps_its_forces_behind_a_rate_loop_and_says_what_it_loses(tmp_path, capsys):
    save_model(ROTORS, tmp_path / "model.json")
    note.cache_clear()
    model = first_model(make_settings({"model": tmp_path, "output": "rates", "nominal.rate_response": [0.1, 0.1, 1]}))
    assert "do not hold behind a rate loop" in capsys.readouterr().err
    assert (model.delay, model.lag, model.system.constants.rate_response) == (0.02, 0.03, (0.1, 0.1, 1))
    state = SYSTEM.rest_state((0, 0, 1)) + np.eye(13)[7] * 3
    carried = model.acceleration(state, [0.6, 0, 0, 0])
    assert carried == pytest.approx([*ROTORS.acceleration(state, [0.6 * 8] * 4)[:3], 0, 0, 0])


@pytest.mark.parametrize(("other", "push"), [("force_x", 2.0), ("rotor2", 0.0)])
def test_a_carried_map_loses_the_terms_of_single_rotors(tmp_path, other, push):
    patches = ForceMap.of_rows(("rotor1", other), np.array([0, 0, 1, 0, 0, 1, 0.3, 0.3, 0.1, 2.0]))
    save_model(Model(SYSTEM, map=patches), tmp_path / "model.json")
    model = first_model(make_settings({"model": tmp_path, "output": "rates"}))
    assert model.correction(SYSTEM.rest_state((0, 0, 1)), np.zeros(4))[0] == pytest.approx(push)


def test_a_carried_model_hovers_where_the_autopilot_does_whatever_lift_it_had_learned(tmp_path):
    save_model(ROTORS, tmp_path / "model.json")
    model = first_model(tuned(make_settings(model=tmp_path, output="rates"), Tuning(0.35, (0, 0, 0))))
    at_hover = model.acceleration(SYSTEM.rest_state((0, 0, 1)), [0.35, 0, 0, 0])
    assert at_hover[:3] == pytest.approx([TERMS["force_x"], 0, 0], abs=1e-9)


def test_the_rotors_thrust_curve_is_not_applied_to_rates(tmp_path):
    calibration = load_model(Path(__file__).parents[1] / "fixtures/models/mlp.json").calibration
    save_model(replace(ROTORS, calibration=calibration), tmp_path / "model.json")
    model = first_model(make_settings(model=tmp_path, output="rates"))
    assert model.commands_of([0.5, 1, 2, 3]) == pytest.approx([0.5, 1, 2, 3])


def test_the_second_model_of_a_file_is_checked_like_the_first(tmp_path):
    path = tmp_path / "model.json"
    save_model(replace(ROTORS, with_rates=Model(QuadrotorBehindAutopilot(), lag=0.05)), path)
    assert load_model(path).with_rates.lag == 0.05
    content = json.loads(path.read_text())
    for damaged in (content["with_rates"] | {"lag": -1}, content):
        path.write_text(json.dumps(content | {"with_rates": damaged}))
        with pytest.raises(HmpcError, match="is damaged"):
            load_model(path)
