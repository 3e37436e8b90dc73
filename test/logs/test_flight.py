import re

import numpy as np
import pytest
from log_samples import Manoeuvre, real_log, write_csv, write_ulog
from scipy.spatial.transform import Rotation

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.logs.options import load_options

FLIGHT = Manoeuvre()
QUATERNION, VELOCITY, RATES = ["qw", "qx", "qy", "qz"], ["vx", "vy", "vz"], ["wx", "wy", "wz"]
WORLD_TO_NED, BODY_TO_FRD = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1.0]]), np.diag([1, -1, -1.0])
NED_ATTITUDE = np.roll(Rotation.from_matrix(WORLD_TO_NED @ FLIGHT.rotation.as_matrix() @ BODY_TO_FRD).as_quat(), 1, 1)
WRAPPED_DEGREES = (np.degrees(FLIGHT.euler) + 180) % 360 - 180


def table(without=(), *added):
    columns = {name: values for name, values in FLIGHT.columns().items() if name not in without}
    for names, values in zip(added[::2], added[1::2], strict=True):
        columns |= dict(zip(names, values.T, strict=True))
    return columns


def read(tmp_path, columns, **options):
    return read_flight(write_csv(tmp_path / "flight.csv", columns), load_options(**options))


def assert_true_states(flight, tolerance=1e-8):
    (segment,) = flight.segments
    np.testing.assert_allclose(segment.states, FLIGHT.states, atol=tolerance)


@pytest.mark.parametrize(
    "columns",
    [
        table(),
        table((), VELOCITY, FLIGHT.world_velocity),
        table((), QUATERNION, FLIGHT.quaternion * np.random.default_rng(0).choice([-1, 1], (400, 1))),
        table(QUATERNION, ["Roll (deg)", "Pitch (deg)", "Yaw (deg)"], WRAPPED_DEGREES),
        table(["x", "y", "z"], ["pos_x [mm]", "pos_y [mm]", "pos_z [mm]"], 1000 * FLIGHT.position),
        table(RATES, ["p [deg/s]", "q [deg/s]", "r [deg/s]"], np.degrees(FLIGHT.rates)),
    ],
    ids=["ours", "world velocity", "flipping signs", "Euler degrees", "millimetres", "degrees a second"],
)
def test_any_convention_that_the_table_shows_gives_the_same_states(tmp_path, columns):
    assert_true_states(read(tmp_path, columns))


def test_missing_velocities_are_derived_from_the_pose(tmp_path):
    flight = read(tmp_path, table(VELOCITY + RATES))
    assert_true_states(flight, 1e-4)
    assert sum("differentiated" in note for note in flight.notes) == 2


NED = table(
    (),
    *("xyz", FLIGHT.position @ WORLD_TO_NED, QUATERNION, NED_ATTITUDE),
    *(VELOCITY, FLIGHT.world_velocity @ WORLD_TO_NED, RATES, FLIGHT.rates @ BODY_TO_FRD),
)


@pytest.mark.parametrize(
    ("columns", "option", "value"),
    [
        (table(QUATERNION, ["q0", "q1", "q2", "q3"], FLIGHT.quaternion), "quaternion_order", "wxyz"),
        (table(QUATERNION, ["q1", "q2", "q3", "q4"], np.roll(FLIGHT.quaternion, -1, 1)), "quaternion_order", "xyzw"),
        (table(QUATERNION, ["roll", "pitch", "yaw"], WRAPPED_DEGREES), "units", "roll=deg,pitch=deg,yaw=deg"),
        (table((), "xyz", 1000 * FLIGHT.position), "units", "x=mm,y=mm,z=mm"),
        (table((), RATES, np.degrees(FLIGHT.rates)), "units", "wx=deg/s,wy=deg/s,wz=deg/s"),
        (table(["x", "y", "z"], ["e", "n", "up"], FLIGHT.position), "position", "e,n,up"),
        (NED, "axes", "ned"),
    ],
)
def test_what_the_table_does_not_show_is_asked_for(tmp_path, columns, option, value):
    with pytest.raises(HmpcError, match=f"--{option.replace('_', '-')} "):
        read(tmp_path, columns)
    assert_true_states(read(tmp_path, columns, **{option: value}))


def test_world_rates_are_noticed_and_can_be_declared(tmp_path):
    spin = Rotation.from_euler("x", 0.9)  # a steady bank, so that the frames differ
    rotation = spin * FLIGHT.rotation
    columns = table(VELOCITY, QUATERNION, np.roll(rotation.as_quat(), 1, 1), RATES, rotation.apply(FLIGHT.rates))
    assert "--rates-frame" in " ".join(read(tmp_path, columns).notes)
    rates = read(tmp_path, columns, rates_frame="world").segments[0].states[:, 10:]
    np.testing.assert_allclose(rates, FLIGHT.rates, atol=1e-8)


def test_a_velocity_that_contradicts_the_position_is_not_passed_silently(tmp_path):
    with pytest.raises(HmpcError, match="velocity differs"):
        read(tmp_path, table((), VELOCITY, 3 * FLIGHT.velocity))
    with pytest.raises(HmpcError, match="vx=cm/s"):
        read(tmp_path, table((), VELOCITY, 100 * FLIGHT.velocity))
    assert "--velocity-frame body" in " ".join(read(tmp_path, table(), velocity_frame="world").notes)


def test_commands_need_a_kind_and_a_range_that_holds_them(tmp_path):
    columns = table(list(FLIGHT.columns())[-4:], ["m1", "m2", "m3", "m4"], 1000 + 1000 * FLIGHT.commands)
    with pytest.raises(HmpcError, match="--command-kind"):
        read(tmp_path, columns)
    with pytest.raises(HmpcError, match="--command-range"):
        read(tmp_path, columns, command_kind="normalised")
    flight = read(tmp_path, columns, command_range="1000,2000")
    assert (flight.command_kind, flight.command_range) == ("normalised", (1000, 2000))
    np.testing.assert_allclose(flight.segments[0].commands, 1000 + 1000 * FLIGHT.commands)


@pytest.mark.parametrize(
    "cells",
    [[""], ["nan"], ["off"], ["0", "0", ""], ["0.5"] * 150 + ["0.51"] * 150, ["-30", "30"]],
    ids=["empty", "NaN", "text", "holes", "a switch", "a gimbal"],
)
def test_an_output_that_drives_no_rotor_is_no_fifth_one(tmp_path, cells):
    columns = table(list(FLIGHT.columns())[-4:], ["m1", "m2", "m3", "m4"], FLIGHT.commands)
    path = write_csv(tmp_path / "flight.csv", columns)
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([f"{header},m5", *(f"{row},{cells[n % len(cells)]}" for n, row in enumerate(rows))]))
    (segment,) = read_flight(path, load_options(command_kind="force")).segments
    np.testing.assert_allclose(segment.commands, FLIGHT.commands)


@pytest.mark.parametrize("dead", [4, 5])
def test_a_rotor_that_stops_early_in_a_log_is_still_counted(tmp_path, dead):
    commands = np.hstack([FLIGHT.commands, FLIGHT.commands[:, :2]])
    commands[len(commands) // 5 :, dead] = 0
    columns = table(list(FLIGHT.columns())[-4:], [f"m{rotor + 1}" for rotor in range(6)], commands)
    flight = read_flight(write_csv(tmp_path / "flight.csv", columns), load_options(command_kind="force"), rotors=[6])
    np.testing.assert_allclose(flight.segments[0].commands, commands)


ROTORS = list(FLIGHT.columns())[-4:]
PULSES, SPEEDS = 1000 + 1000 * FLIGHT.commands, 20_000 * FLIGHT.commands


def numbered(pattern, first=1):
    return [pattern.format(first + rotor) for rotor in range(4)]


@pytest.mark.parametrize(
    ("names", "values", "kind", "limits", "factor"),
    [
        (numbered("m{}_erpm"), SPEEDS, "speed", None, 1),
        (numbered("m{}_rads"), SPEEDS, "speed", None, 1),
        (numbered("omega{}"), SPEEDS, "speed", None, 1),
        (numbered("Motor {} (eRPM)"), SPEEDS, "speed", None, 1),
        (numbered("motor_{}_rpm"), SPEEDS, "speed", None, np.pi / 30),
        (numbered("rpm[{}]", 0), SPEEDS, "speed", None, np.pi / 30),
        (numbered("esc{}_rpm", 0), SPEEDS, "speed", None, np.pi / 30),
        (numbered("/esc_status/esc.{}/esc_rpm", 0), SPEEDS, "speed", None, np.pi / 30),
        (numbered("pwm{}"), PULSES, "normalised", (1000, 2000), 1),
        (numbered("motorPwm{:02}"), 65535 * FLIGHT.commands, "normalised", (0, 65535), 1),
        (numbered("motor{} [%]"), 100 * FLIGHT.commands, "normalised", (0, 100), 1),
        (numbered("throttle_{}"), FLIGHT.commands, "normalised", (0, 1), 1),
        (numbered("thrust_{}"), FLIGHT.commands, "force", None, 1),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_rotors_and_their_kind_are_known_by_ordinary_names(tmp_path, names, values, kind, limits, factor):
    others = [each for name in ("m{}_current", "wheel{}_speed", "motor{}_v") for each in (numbered(name), SPEEDS + 1)]
    flight = read(tmp_path, table(ROTORS, *others, numbered("pwm_out{}"), 0 * PULSES, names, values))
    assert (flight.command_kind, flight.command_range) == (kind, limits)
    np.testing.assert_allclose(flight.segments[0].commands, factor * values)


@pytest.mark.parametrize(
    ("other", "rotor"),
    [
        ("rc{}_pwm", "motor{}_rpm"),
        ("rc_in_ch{}_pwm", "motor{}_pwm"),
        ("rc_in{}_pwm", "rc_out{}_pwm"),
        ("gimbal_servo{}_pwm", "esc{}_rpm"),
        ("motor{}_rpm_meas", "motor{}_rpm"),
        ("motor{}_rpm", "motor{}_rpm_cmd"),
    ],
)
def test_neither_the_pilots_sticks_nor_a_measurement_is_taken_before_what_the_rotors_were_sent(tmp_path, other, rotor):
    flight = read(tmp_path, table(ROTORS, numbered(other), PULSES[::-1], numbered(rotor), PULSES))
    assert f"commands {','.join(numbered(rotor))}." in " ".join(flight.notes)


@pytest.mark.parametrize(("name", "option"), [("pwm{}", "--command-range"), ("thrust{}", "--command-kind")])
def test_a_name_that_its_values_do_not_suit_is_not_trusted(tmp_path, name, option):
    with pytest.raises(HmpcError, match=option):
        read(tmp_path, table(ROTORS, numbered(name), 4095 * FLIGHT.commands))


def test_one_message_lists_all_that_is_needed_and_the_second_try_works(tmp_path):
    columns = table(
        QUATERNION + ROTORS,
        *("xyz", 1000 * FLIGHT.position @ WORLD_TO_NED, numbered("q{}", 0), NED_ATTITUDE, numbered("m{}"), PULSES),
        *(VELOCITY, 1000 * FLIGHT.world_velocity @ WORLD_TO_NED, RATES, np.degrees(FLIGHT.rates @ BODY_TO_FRD)),
    ) | {"t": np.arange(400)}
    with pytest.raises(HmpcError, match="7 things are still needed") as error:
        read(tmp_path, columns)
    units = ",".join(re.findall(r"--units (\S+)", str(error.value)))
    options = {"rate": 100, "axes": "ned", "quaternion_order": "wxyz", "command_range": "1000,2000", "units": units}
    assert all(f"--{name.replace('_', '-')} " in str(error.value) for name in options)
    assert_true_states(read(tmp_path, columns, **options))


def test_columns_that_are_not_found_are_asked_for_together(tmp_path):
    columns = table(["t", *"xyz", *QUATERNION, *ROTORS], ["clock"], FLIGHT.time[:, None])
    with pytest.raises(HmpcError, match="4 things") as error:
        read(tmp_path, columns)
    assert all(
        str(error.value).count(word) == 1 for word in ("--time ", "--position", "--quaternion ", "--commands", "It has")
    )


def test_a_lost_attitude_splits_the_flight_and_the_ground_is_left_out(tmp_path):
    quaternion = FLIGHT.quaternion.copy()
    quaternion[50] = 0
    flight = read(tmp_path, table((), QUATERNION, quaternion), min_height=1.5)
    assert [len(segment.time) for segment in flight.segments] == [50, np.sum(FLIGHT.position[:, 2] > 1.5) - 51]


def px4_log(path, landed, resets):
    position = {name: NED[name] for name in ("x", "y", "z", "vx", "vy", "vz")} | {"xy_reset_counter": resets}
    topics = {
        "vehicle_local_position": position,
        "vehicle_attitude": {"q": NED_ATTITUDE},
        "vehicle_angular_velocity": {"xyz": FLIGHT.rates @ BODY_TO_FRD},
        "sensor_combined": {"accelerometer_m_s2": np.tile([1, 2, -9.0], (400, 1))},
        "actuator_motors": {"control": FLIGHT.commands},
        "vehicle_land_detected": {"landed": landed},
        "battery_status": {"voltage_v": np.full(400, 15.0)},
    }
    return write_ulog(path, FLIGHT.time, topics)


def test_a_px4_log_needs_no_options(tmp_path):
    flight = read_flight(px4_log(tmp_path / "log.ulg", np.zeros(400), np.zeros(400)))
    assert_true_states(flight, 1e-5)
    (segment,) = flight.segments
    assert (flight.command_range, segment.voltage[0], segment.accelerometer[0].tolist()) == ((0, 1), 15, [1, -2, 9])


def test_a_px4_flight_ends_on_landing_and_splits_where_the_estimate_jumps(tmp_path):
    flight = read_flight(px4_log(tmp_path / "log.ulg", FLIGHT.time > 2.995, FLIGHT.time > 0.995))
    assert [len(segment.time) for segment in flight.segments] == [100, 200]


def test_a_ulog_cut_anywhere_is_read_up_to_the_cut_or_refused(tmp_path):
    path = px4_log(tmp_path / "log.ulg", np.zeros(400), np.zeros(400))
    content = path.read_bytes()
    for length in (5, 20, 300, 700):
        path.write_bytes(content[:length])
        with pytest.raises(HmpcError):
            read_flight(path)
    for length in np.random.default_rng(0).integers(5000, len(content), 5):
        path.write_bytes(content[:length])
        (segment,) = read_flight(path).segments
        assert len(segment.time) > 400 * length / len(content) - 6
        np.testing.assert_allclose(segment.states, FLIGHT.states[: len(segment.time)], atol=1e-5)


def test_a_real_crazyflie_flight_is_recognised():
    flight = read_flight(real_log("nanobench/B8_star_fast_rep1.csv"))
    (segment,) = flight.segments
    assert "NanoBench" in flight.notes[0]
    np.testing.assert_allclose(segment.time[[0, -1]], [3.7, 38.0], atol=0.06)
    assert segment.accelerometer[:, 2].mean() == pytest.approx(9.81, abs=0.2)


def test_a_real_px4_log_gives_its_lift_motors_and_warns_of_its_position():
    flight = read_flight(real_log("px4/sample_log_small.ulg"))
    assert flight.duration == pytest.approx(1.1, abs=0.1)
    assert all(word in " ".join(flight.notes) for word in ("output[4]", "never sets xy_valid"))
