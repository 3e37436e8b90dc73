import numpy as np
import pytest
from autopilot_logs import ardupilot_messages, px4_topics, write_ardupilot, write_px4
from flown_logs import BEHIND_AUTOPILOT, DELAY, LAG, MAX_FORCE, RATE_GAINS, VEHICLE, flown

from hmpc_ros import load_model, make_settings
from hmpc_ros.cli.main import main
from hmpc_ros.settings.vehicle import first_model

TRUTH = BEHIND_AUTOPILOT.constants
HOVER = BEHIND_AUTOPILOT.rest_control()[0]


def fit(log, *words):
    return main(["fit", str(log), "--out", str(log.parent / "fit"), "--residual", "sparse", "--no-replay", *words])


def flown_with_rates(log):
    return first_model(make_settings(model=log.parent / "fit", output="rates"))


def hover_of(model):
    return model.commands_of(model.system.rest_control())[0]


def drag_of(model):
    """1/s, at 1 m/s along x."""
    state = model.system.rest_state((0, 0, 3)) + np.eye(13)[7]
    return -model.acceleration(state, model.system.rest_control())[0]


def assert_true_response(model):
    assert model.system.constants.rate_response == pytest.approx(TRUTH.rate_response, rel=0.1)
    assert (model.delay, model.lag) == pytest.approx((DELAY, LAG), abs=0.004)
    assert drag_of(model) == pytest.approx(TRUTH.linear_drag[0] / TRUTH.mass, abs=0.04)


def test_a_ulog_with_a_slow_position_gives_the_true_timing_and_a_model_for_each_output(tmp_path, capsys):
    time, states, forces = flown(0)
    effects = forces @ TRUTH.mixer().T
    rates = states[:, 10:] + effects[:, 1:] / np.diag(TRUTH.inertia) / RATE_GAINS
    topics = px4_topics(time, states, forces / MAX_FORCE, np.column_stack([effects[:, 0] / (4 * MAX_FORCE), rates]))
    log = write_px4(tmp_path / "log.ulg", time, topics)
    assert fit(log) == 0
    notes = capsys.readouterr().err
    assert "motors 100 Hz, gyro 100 Hz, attitude 20 Hz, velocity 10 Hz" in notes and "a crash" not in notes
    rotors = load_model(tmp_path / "fit")
    assert (rotors.delay, rotors.lag) == pytest.approx((DELAY, LAG), abs=0.002)
    errors = rotors.acceleration(states, rotors.controls_of(forces / MAX_FORCE)) - VEHICLE.nominal_acceleration(
        states, forces
    )
    assert np.abs(errors[:, :3]).mean() < 0.03
    assert first_model(make_settings(model=tmp_path / "fit")).system.name == "quadrotor"
    assert flown_with_rates(log).system.constants.rate_response == pytest.approx(1 / RATE_GAINS, rel=0.2)


def test_motors_that_are_logged_too_slowly_are_refused_with_the_parameter_to_set(tmp_path, capsys):
    time, states, forces = flown(0)
    log = write_px4(tmp_path / "log.ulg", time, px4_topics(time, states, forces / MAX_FORCE), actuator_motors=10)
    assert fit(log) == 2
    error = capsys.readouterr().err.splitlines()[-1]
    assert "the motors at 10 Hz" in error and "SDLOG_PROFILE" in error


def test_a_ulog_of_quadratic_rotors_gives_the_rate_loop_and_the_thrust_to_send(tmp_path, capsys):
    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    setpoints = np.column_stack([np.sqrt(commands[:, 0]), commands[:, 1:]])
    setpoints[500:600, 1:] *= 4  # more than the vehicle could follow
    topics = px4_topics(time, states, setpoints[:, [0] * 4], setpoints)
    log = write_px4(tmp_path / "log.ulg", time, topics, actuator_motors=10)
    assert fit(log) == 0
    assert "no model for output:=forces" in capsys.readouterr().err
    model = flown_with_rates(log)
    assert_true_response(model)
    sent = model.commands_of(model.system.rest_control() * [1.5, 1, 1, 1] + [0, 1, 2, 3])
    assert sent == pytest.approx([np.sqrt(1.5 * HOVER), 1, 2, 3], rel=0.02)


@pytest.mark.usefixtures("no_fit_report")
def test_an_ardupilot_log_of_our_own_flight_gives_the_response_with_stock_logging(tmp_path):
    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    log = write_ardupilot(tmp_path / "1.BIN", time, ardupilot_messages(time, states, commands, True), RATE=10, IMU=4)
    assert fit(log) == 0
    model = flown_with_rates(log)
    assert_true_response(model)
    assert hover_of(model) == pytest.approx(HOVER, rel=0.01)


def test_what_ardupilot_logs_too_slowly_is_named_and_not_fitted(tmp_path, capsys):
    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    log = write_ardupilot(tmp_path / "1.BIN", time, ardupilot_messages(time, states, commands, False), RATE=10, IMU=4)
    assert fit(log) == 0
    out, err = capsys.readouterr()
    assert "the setpoints at 10 Hz" in err and "LOG_BITMASK" in err and "[not fitted, not fitted, not fitted]" in out
    model, blank = flown_with_rates(log), type(BEHIND_AUTOPILOT)(rate_response=(0.04, 0.04, 0.2))  # the first guess
    assert (model.delay, model.lag) == (0, 0)
    assert model.acceleration(states, commands)[:, 3:] == pytest.approx(
        blank.nominal_acceleration(states, commands)[:, 3:], abs=0.01
    )
    assert hover_of(model) == pytest.approx(HOVER, rel=0.02)


@pytest.mark.parametrize("name", ["log.ulg", "1.BIN"])
def test_a_crash_that_is_cut_out_is_named_with_its_times(name, tmp_path, capsys):
    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    states, log = states.copy(), tmp_path / name
    states[time > 10, 3:] = 0, 1, *[0] * 8  # on its back
    states[time > 10, :3] = states[time <= 10, :3][-1]
    if name == "log.ulg":
        write_px4(log, time, px4_topics(time, states, setpoints=commands))
    else:
        write_ardupilot(log, time, ardupilot_messages(time, states, commands, False))
    assert fit(log, "--validate", str(log)) == 2  # the same flight twice, so that it is read and not fitted
    assert f"note: {log}: Left out a crash, from 9 s to 12 s" in capsys.readouterr().err


def test_forces_are_not_invented_for_a_flight_without_a_velocity_estimate(tmp_path, capsys):
    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    topics = px4_topics(time, states, setpoints=commands)
    topics["vehicle_local_position"] |= dict.fromkeys(["x", "y", "vx", "vy", "v_xy_valid"], 0 * time)
    assert fit(write_px4(tmp_path / "log.ulg", time, topics)) == 2
    assert "no estimate of the horizontal velocity" in capsys.readouterr().err


@pytest.mark.usefixtures("no_fit_report")
def test_logs_of_two_firmwares_are_refused_and_those_of_two_tunings_are_named(tmp_path, capsys):
    def log(seed, expo):
        time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
        states = states + seed * np.eye(13)[0]
        messages = ardupilot_messages(time, states, commands, False)
        return write_ardupilot(tmp_path / f"{seed}.BIN", time, messages, {"MOT_THST_EXPO": expo}, RATE=10, IMU=4)

    time, states, commands = flown(0, vehicle=BEHIND_AUTOPILOT)
    px4 = write_px4(tmp_path / "log.ulg", time, px4_topics(time, states, setpoints=commands))
    assert fit(log(1, 0.5), "--validate", str(px4)) == 2
    assert "is of PX4, and the first log is of ArduPilot" in capsys.readouterr().err
    assert fit(tmp_path / "1.BIN", "--validate", str(log(2, 0.7))) == 0
    assert "differs from the first log in MOT_THST_EXPO" in capsys.readouterr().err
