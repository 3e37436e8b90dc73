import numpy as np
import pytest
from autopilot_logs import ardupilot_messages, px4_topics, write_ardupilot
from flown_logs import BEHIND_AUTOPILOT, COAXIAL, DELAY, HEXAROTOR, LAG, MAX_FORCE, flown, write_flight
from log_samples import write_ulog

from hmpc_ros import load_model, make_settings, read_log
from hmpc_ros.cli.main import main
from hmpc_ros.logs.flights.log_track import track_of
from hmpc_ros.settings.vehicle import first_model

pytestmark = pytest.mark.usefixtures("no_fit_report")


def fit(log, folder, *words):
    return main(["fit", str(log), "--out", str(folder / "fit"), "--residual", "sparse", "--no-replay", *words])


def assert_true(model, vehicle, logged):
    _, states, forces = flown(0, vehicle=vehicle)
    assert (model.delay, model.lag) == pytest.approx((DELAY, LAG), abs=0.002)
    assert model.system.constants.rotor_spins == vehicle.constants.rotor_spins
    # The flight never showed one rotor alone.
    forces = forces + np.random.default_rng(0).normal(0, 0.3, forces.shape)
    expected = vehicle.nominal_acceleration(states, forces)
    errors = model.acceleration(states, model.controls_of(logged * forces)) - expected
    assert np.linalg.norm(errors) < 0.04 * np.linalg.norm(expected)


def test_the_places_and_spins_of_coaxial_rotors_are_found_from_a_table(tmp_path, capsys):
    log = write_flight(tmp_path / "log.csv", 0, vehicle=COAXIAL)
    assert fit(log, tmp_path, "--config", "hexarotor") == 2
    assert "is a flight of multirotor with 8 rotors" in capsys.readouterr().err
    assert fit(log, tmp_path) == 0
    model = load_model(tmp_path / "fit")
    assert_true(model, COAXIAL, 1.0)
    assert model.system.constants.rotor_positions[0] == model.system.constants.rotor_positions[5]


def test_a_px4_hexarotor_has_the_layout_of_its_parameters(tmp_path, capsys):
    time, states, forces = flown(0, vehicle=HEXAROTOR)
    geometry = {  # of PX4's airframe 6001
        "PX": [0.0, 0.0, 0.43, -0.43, 0.43, -0.43],
        "PY": [0.5, -0.5, -0.25, 0.25, 0.25, -0.25],
        "KM": [-0.05, 0.05, -0.05, 0.05, 0.05, -0.05],
    }
    parameters = {f"CA_ROTOR{n}_{name}": value for name, row in geometry.items() for n, value in enumerate(row)}
    log = write_ulog(tmp_path / "log.ulg", time, px4_topics(time, states, forces / MAX_FORCE), parameters=parameters)
    assert fit(log, tmp_path, "--output", "forces") == 0
    assert "the rotors' layout in their parameters" in capsys.readouterr().out
    assert_true(load_model(tmp_path / "fit"), HEXAROTOR, 1 / MAX_FORCE)
    assert track_of(read_log(log)).rotors[0] == pytest.approx([0, -0.5, 0])


def test_an_ardupilot_octaquad_is_fitted_and_flown_as_one(tmp_path):
    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    messages = ardupilot_messages(time, states, commands, guided=True)
    log = write_ardupilot(tmp_path / "log.bin", time, messages, {"FRAME_CLASS": 4, "FRAME_TYPE": 1})
    assert fit(log, tmp_path) == 0
    model = first_model(make_settings(model=tmp_path / "fit", plant="mavlink"))
    assert np.count_nonzero(model.system.airframe.drawn_hubs[:, 2]) == 8
    assert model.system.rest_control() == pytest.approx(BEHIND_AUTOPILOT.rest_control(), abs=0.01)
