import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flown_logs import DELAY, LAG, VEHICLE, flown, logged_commands, volts_at, write_flight
from log_samples import JOINTS, ODOMETRY, joints, ns, odometry, real_log, record

from hmpc_ros import ClosedLoop, HmpcError, fly, load_model, make_settings, save_model
from hmpc_ros.cli.main import main

QUICK = ("--residual", "sparse", "--no-replay")
GUSTY = {"mismatch": "gusty", "reference": "figure8"}


def fitted(folder, *words):
    assert main(["fit", *map(str, words), "--out", str(folder / "fit")]) == 0
    return load_model(folder / "fit")


def refusal(folder, capsys, *words):
    assert main(["fit", *map(str, words), "--out", str(folder / "fit"), *QUICK]) == 2
    assert not (folder / "fit" / "model.json").exists()
    return capsys.readouterr().err.splitlines()[-1]


def recorded(folder, **settings):
    """A flight's output folder."""
    loop = ClosedLoop(make_settings(residual="bias", **GUSTY, **settings))
    flight, system, messages = loop.run(12), loop.plant.system, []
    for time, state, command in zip(flight.times + 1, flight.states, flight.commands, strict=True):
        messages.append(("/state", ODOMETRY, ns(time), odometry(time, system.airframe.to_rigid_body(state))))
        messages.append(("/command", JOINTS, ns(time), joints(time, system.controls, effort=command)))
    record(folder / "recording", messages)
    save_model(flight.model, folder / "model.json")
    return folder


@pytest.mark.parametrize(
    ("kind", "options"),
    [("force", ()), ("speed", ()), ("normalised", ("--command-range", "1000,2000", "--voltage", "battery"))],
)
@pytest.mark.usefixtures("no_fit_report")
def test_timing_layout_and_constants_are_found_from_each_kind_of_command(kind, options, tmp_path):
    training, held_out = (write_flight(tmp_path / f"{seed}.csv", seed, kind) for seed in (0, 1))
    model = fitted(tmp_path, training, "--validate", held_out, *QUICK, *options)
    constants, truth = model.system.constants, VEHICLE.constants
    assert (model.delay, model.lag) == pytest.approx((DELAY, LAG), abs=0.002)
    assert constants.rotor_spins == truth.rotor_spins
    (scores,) = model.validation["flights"]
    assert scores["trimmed"]["attitude"] < 0.1 * scores["no_turn"]["attitude"] and not model.validation["warnings"]
    assert constants.mass == pytest.approx(truth.mass if kind == "force" else 1.0, rel=0.01)
    assert np.diag(constants.inertia) / constants.mass == pytest.approx(np.diag(truth.inertia) / truth.mass, rel=0.04)

    time, states, forces = flown(1)
    logged = logged_commands(kind, time, forces) * (np.pi / 30 if kind == "speed" else 1)
    expected = VEHICLE.nominal_acceleration(states, forces)
    errors = model.acceleration(states, model.controls_of(logged, volts_at(time))) - expected
    assert np.linalg.norm(errors) < 0.02 * np.linalg.norm(expected)

    settings = make_settings(model=tmp_path / "fit", duration=4)
    assert (settings.mismatch, settings.sim.delay, settings.sim.lag) == ("fitted", model.delay, model.lag)
    if kind == "normalised":  # each new vehicle costs a compilation
        assert fly(settings).errors[-1] < 0.03


@pytest.mark.slow
def test_a_fit_of_a_gusty_recording_starts_better_than_nothing_and_goes_on_learning(tmp_path):
    model = fitted(tmp_path, recorded(tmp_path / "flight"))
    assert model.network is not None
    assert "the end of one was held out" in (tmp_path / "fit" / "report.html").read_text()
    (scores,) = model.validation["flights"]
    assert scores["online"]["linear"] < scores["learned"]["linear"] < scores["nominal"]["linear"]
    assert scores["band"]["learned"]["share"] > 0.8 and scores["band"]["learned"]["band"] < 0.3

    settings = make_settings(model=tmp_path / "fit", duration=3, seed=1, **GUSTY)
    assert ClosedLoop(settings).plant.system.constants.mass == pytest.approx(1.3)
    flight = fly(settings)
    assert flight.rms() < 0.5 * fly(make_settings(duration=3, seed=1, **GUSTY)).rms()
    assert not np.array_equal(flight.model.coefficients, model.coefficients)


def test_a_recording_behind_a_rate_loop_needs_no_options(tmp_path):
    model = fitted(tmp_path, recorded(tmp_path / "flight", output="rates"), *QUICK)
    assert model.system.name == "quadrotor-rates"
    assert model.system.constants.mass == pytest.approx(1.3 / np.mean([1, 1, 1, 0.85]), rel=0.04)


def test_nor_does_a_planar_one_and_a_fitted_vehicle_keeps_its_thrust_curve(tmp_path):
    folder = recorded(tmp_path / "flight", system="planar")
    calibration = load_model(Path(__file__).parents[1] / "fixtures/models/mlp.json").calibration
    save_model(replace(load_model(folder), calibration=calibration), folder / "model.json")
    model = fitted(tmp_path, folder, *QUICK)
    (scores,) = model.validation["flights"]
    assert (model.system.name, model.calibration.model_copy(update={"forecast": None})) == ("planar", calibration)
    assert model.system.constants.mass == pytest.approx(1.3 / np.mean([1, 0.85]), rel=0.04)
    assert scores["learned"]["linear"] < 0.2 * scores["none"]["linear"]


def test_a_config_gives_the_scale_and_a_files_name_stays_text(tmp_path):
    training = write_flight(tmp_path / "<script>[bold]$x$.csv", 0, "speed")
    model = fitted(
        tmp_path, training, "--validate", write_flight(tmp_path / "<b>.csv", 1, "speed"), "--config", "px4-x", *QUICK
    )
    assert model.system.constants.mass == 2.064
    page = (tmp_path / "fit" / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert make_settings(config="px4-x", model=tmp_path / "fit").mismatch == "fitted"
    with pytest.raises(HmpcError, match="too heavy"):
        make_settings({"model": tmp_path / "fit", "actual.mass": 10})


@pytest.mark.usefixtures("no_fit_report")
def test_a_model_that_loses_to_a_baseline_is_warned_of_when_it_is_fitted_and_when_it_is_flown(tmp_path, capsys):
    held_out = Path(write_flight(tmp_path / "rewired.csv", 1))
    held_out.write_text(
        held_out.read_text().replace("rotor1", "rotor_").replace("rotor3", "rotor1").replace("rotor_", "rotor3")
    )
    fitted(tmp_path, write_flight(tmp_path / "0.csv", 0), "--validate", held_out, *QUICK)
    said = capsys.readouterr().err
    assert "loses to a trivial prediction" in said and "attitude after 0.5 s with" in said
    ClosedLoop(make_settings(model=tmp_path / "fit", residual="sparse"))
    assert "Do not rely on it to fly" in capsys.readouterr().err


@pytest.mark.usefixtures("no_fit_report")
def test_flights_of_different_trims_give_the_rotors_whole_authority(tmp_path):
    other = Path(write_flight(tmp_path / "other.csv", 2))
    rows = np.loadtxt(other, delimiter=",", skiprows=1)
    rows[:, 14:18] *= [1.08, 0.92, 1.05, 0.95]
    np.savetxt(other, rows, delimiter=",", header=other.read_text().splitlines()[0], comments="")
    first, held_out = (write_flight(tmp_path / f"{seed}.csv", seed) for seed in (0, 1))
    (scores,) = fitted(tmp_path, first, other, "--validate", held_out, *QUICK).validation["flights"]
    assert scores["trimmed"]["attitude"] < 0.12 * scores["no_turn"]["attitude"]


@pytest.mark.usefixtures("no_fit_report")
def test_a_held_out_hover_condemns_no_model(tmp_path, capsys):
    hover = write_flight(tmp_path / "hover.csv", 1, liveliness=0.0)
    model = fitted(tmp_path, write_flight(tmp_path / "0.csv", 0), "--validate", hover, *QUICK)
    assert "only hovers" in capsys.readouterr().err and not model.validation["warnings"]


def test_a_config_with_another_rotor_order_is_refused(tmp_path, capsys):
    log = write_flight(tmp_path / "log.csv", 0)
    assert "places and spins" in refusal(tmp_path, capsys, log, "--config", "crazyflie")


def test_a_short_flight_is_refused(tmp_path, capsys):
    assert "needs at least 8 s" in refusal(tmp_path, capsys, write_flight(tmp_path / "log.csv", 0), "--end", "4")


def test_an_end_that_cuts_the_held_out_log_is_said_and_can_be_given_for_one_log(tmp_path, capsys):
    first, second = (write_flight(tmp_path / f"{seed}.csv", seed) for seed in (0, 1))
    line = ["fit", str(first), "--validate", str(second), "--out", str(tmp_path / "fit")]
    assert main([*line, "--end", "4"]) == 2
    assert f"{second}: --end 4 cuts this held-out log too" in capsys.readouterr().err
    assert main([*line, "--only-for", str(first), "--end", "4"]) == 2
    said = capsys.readouterr().err
    assert "needs at least 8 s" in said and "cuts this" not in said


def test_a_hover_is_refused(tmp_path, capsys):
    assert "livelier" in refusal(tmp_path, capsys, write_flight(tmp_path / "log.csv", 0, liveliness=0.0))


def test_a_flight_is_never_scored_on_itself(tmp_path, capsys):
    log = write_flight(tmp_path / "log.csv", 0)
    assert "same flight" in refusal(tmp_path, capsys, log, "--validate", shutil.copy(log, tmp_path / "copy.csv"))


@pytest.mark.parametrize("config", ["crazyflie", "px4-x"])
def test_the_shipped_vehicles_fly_to_their_goal(config):
    flight = fly(make_settings(config=config, duration=4))
    assert flight.errors[-1] < 0.02 and not flight.touched_floor


def test_the_px4_sample_is_too_short(tmp_path, capsys):
    assert "only 1.1 s" in refusal(tmp_path, capsys, real_log("px4/sample_log_small.ulg"))


def test_the_crazyflie_is_predicted_on_flights_that_it_was_not_fitted_to(tmp_path):
    names = "B8_star_fast_rep1", "B3_figure8_fast_rep1", "B10_lissajous_fast_rep1", "B9_trefoil_fast_rep4"
    logs = [real_log(f"nanobench/{name}.csv") for name in names]
    fitted(tmp_path, *logs[:2], "--validate", *logs[2:])
    lissajous, trefoil = json.loads((tmp_path / "fit" / "model.json").read_text())["validation"]["flights"]
    assert lissajous["learned"]["linear"] < 0.23 and lissajous["learned"]["angular"] < 5.4
    assert trefoil["learned"]["linear"] < 0.50 and trefoil["trimmed"]["angular"] < 4.0
    for flight in (lissajous, trefoil):
        assert flight["trimmed"]["angular"] < 0.85 * flight["none"]["angular"]
        assert flight["trimmed"]["position"] < 0.4 * flight["constant_velocity"]["position"]
        assert flight["feedback"]["attitude"] < 0.7 * flight["no_turn"]["attitude"]
    assert lissajous["trimmed"]["attitude"] < 0.8 * lissajous["no_turn"]["attitude"]
    assert all(0.9 <= flight["band"]["online"]["share"] <= 0.99 for flight in (lissajous, trefoil))
    assert trefoil["online"]["linear"] < trefoil["learned"]["linear"]
    assert trefoil["online"]["angular"] < trefoil["none"]["angular"]
    assert fly(make_settings(model=tmp_path / "fit", duration=5)).errors[-1] < 0.02
