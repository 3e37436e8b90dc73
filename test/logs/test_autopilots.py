import struct

import numpy as np
import pytest
from autopilot_logs import ardupilot_messages, events, named, px4_topics, write_ardupilot, write_px4
from log_samples import Manoeuvre, write_ulog

from hmpc_ros import HmpcError, LogOptions, read_flight, read_log

FLIGHT = Manoeuvre(1200)
TIME = FLIGHT.time
SETPOINTS = np.column_stack([FLIGHT.commands[:, 0], FLIGHT.rates + 0.3 * np.sin(np.outer(TIME, [5, 7, 9]))])


def messages(guided=True):
    return ardupilot_messages(TIME, FLIGHT.states, SETPOINTS, guided)


def read(path):
    return read_flight(path, accept_rates=True)


def spans(flight):
    return np.array([segment.time[[0, -1]] for segment in flight.segments])


def assert_true(flight, tolerance=0.01):
    for segment in flight.segments:
        rows = np.round(100 * segment.time).astype(int)
        states, truth = segment.states, FLIGHT.states[rows]
        assert np.abs((states[:, 3:7] * truth[:, 3:7]).sum(axis=1)) == pytest.approx(1, abs=1e-5)
        np.testing.assert_allclose(np.delete(states - truth, slice(3, 7), axis=1), 0, atol=tolerance)
        np.testing.assert_allclose(segment.commands[:-1], SETPOINTS[rows[:-1]], atol=tolerance)


@pytest.mark.parametrize("guided", [True, False])
def test_ardupilots_angle_boost_and_attitude_controller_are_accounted_for(guided, tmp_path):
    flight = read(write_ardupilot(tmp_path / "1.BIN", TIME, messages(guided)))
    assert (flight.origin, flight.sends_rates, flight.duration) == ("ardupilot", True, pytest.approx(12, abs=0.1))
    assert_true(flight, 0.01 if guided else 0.03)


def test_guided_attitudes_are_not_taken_for_rates(tmp_path):
    logged = messages()
    logged["GUIA"] |= named("Yaw RollRt", 90 + 0 * TIME, 0 * TIME)
    assert_true(read(write_ardupilot(tmp_path / "1.BIN", TIME, logged)), 0.03)


def test_each_flight_of_an_ardupilot_log_is_kept_and_split_at_resets(tmp_path):
    logged = messages(guided=False) | {"EV": events(TIME, {0.5: 10, 1: 28, 4: 18, 5: 11, 6: 28, 8: 62, 11.5: 11})}
    logged["XKF4"]["OFN"] = 1.0 * (TIME > 10)
    flight = read(write_ardupilot(tmp_path / "1.BIN", TIME, logged))
    assert spans(flight) == pytest.approx(np.array([[1, 4], [6, 7.84], [8.16, 9.88], [10.2, 11.5]]), abs=0.05)


@pytest.mark.parametrize(("state", "status"), [("XKF1_1", "XKF4_1"), ("NKF6", "NKF9")], ids=["4.1 on", "up to 4.0"])
def test_the_core_that_ardupilot_flew_by_is_read(state, status, tmp_path):
    logged = messages()
    true_state, true_status = logged.pop("XKF1"), logged.pop("XKF4") | {"PI": 1 + 0 * TIME}
    first = {f"{state[:3]}1": true_state | {"VN": 0 * TIME}, f"{state[:3]}4": true_status}
    assert_true(
        read(write_ardupilot(tmp_path / "1.BIN", TIME, logged | first | {state: true_state, status: true_status}))
    )


def test_a_dataflash_log_is_read_past_damage_and_up_to_a_cut(tmp_path, capfd):
    path = write_ardupilot(tmp_path / "1.BIN", TIME, messages())
    content, random = path.read_bytes(), np.random.default_rng(0)
    third = len(content) // 3
    junk = b"\xa3\x95\x77" + random.bytes(3000) + b"\xa3\x95\x80" + random.bytes(86) + b"\xa3\x95"
    path.write_bytes(content[:third] + junk + content[third + 4000 : -1001])
    flight = read(path)
    assert len(flight.segments) == 2 and flight.duration > 11.4 and "damaged" in flight.notes[0]
    assert_true(flight)
    for length in (3, 50, 700, 1400):
        path.write_bytes(content[:length])
        with pytest.raises(HmpcError):
            read(path)
    assert capfd.readouterr() == ("", "")


def test_a_wild_value_is_left_out(tmp_path):
    logged = messages()
    logged["IMU"]["AccX"][300], logged["XKF1"]["PN"][600], logged["RATE"]["R"][900] = 1e30, -1e20, 1e9
    assert_true(read(write_ardupilot(tmp_path / "1.BIN", TIME, logged)))


def test_a_dataflash_log_gives_its_columns_and_parameters(tmp_path):
    log = read_log(write_ardupilot(tmp_path / "1.BIN", TIME, messages(), {"MOT_THST_EXPO": 0.5}))
    assert log.facts["MOT_THST_EXPO"] == 0.5
    assert log.column("RATE.AOut") == pytest.approx(SETPOINTS[:, 0])


def test_parameters_that_an_older_ardupilot_does_not_stamp_are_read(tmp_path):
    path = write_ardupilot(tmp_path / "1.BIN", TIME, messages())
    layout = struct.pack("<BBB4s16s64s", 128, 99, 23, b"PARM", b"Nf", b"Name,Value")
    records = [layout, struct.pack("<B16sf", 99, b"MOT_THST_EXPO", 0.5)]
    stamped = path.read_bytes().replace(b"PARM", b"NONE")
    path.write_bytes(b"".join(b"\xa3\x95" + record for record in records) + stamped)
    assert read_log(path).facts == {"MOT_THST_EXPO": 0.5}


def test_the_fields_of_px4_1_8_are_read(tmp_path):
    topics = px4_topics(TIME, FLIGHT.states, setpoints=SETPOINTS)
    topics["vehicle_attitude"] |= named("rollspeed pitchspeed yawspeed", topics.pop("vehicle_angular_velocity")["xyz"])
    topics["vehicle_rates_setpoint"]["thrust"] = -topics["vehicle_rates_setpoint"].pop("thrust_body")[:, 2]
    assert_true(read(write_px4(tmp_path / "log.ulg", TIME, topics, vehicle_attitude=1)))


def test_px4_counts_as_flying_only_while_armed_and_on_its_rotors(tmp_path):
    topics = px4_topics(TIME, FLIGHT.states, setpoints=SETPOINTS) | {"actuator_armed": {"armed": TIME < 10}}
    topics["vehicle_rates_setpoint"]["thrust_body"][400:600] = [0.5, 0, 0]
    flight = read(write_px4(tmp_path / "log.ulg", TIME, topics))
    assert spans(flight) == pytest.approx(np.array([[0, 4], [6, 10]]), abs=0.05)
    assert_true(flight)


def test_what_is_sent_to_ardupilot_passes_its_limit_on_the_angular_acceleration(tmp_path):
    logged = messages()
    logged["GUIA"]["RollRt"] = np.degrees(1.0 * (TIME > 2.995))
    (segment,) = read(
        write_ardupilot(tmp_path / "1.BIN", TIME, logged, {"ATC_ACCEL_R_MAX": 100 * np.degrees(4)})
    ).segments
    assert segment.commands[:, 1] == pytest.approx(np.clip(4 * (segment.time + 0.005 - 3), 0, 1), abs=1e-4)


def test_a_setpoint_that_px4s_logger_has_thinned_is_not_made_late(tmp_path):
    topics = px4_topics(TIME, FLIGHT.states, setpoints=np.column_stack([0.5 + 0 * TIME, TIME, TIME, TIME]))
    path = write_ulog(tmp_path / "log.ulg", TIME, topics, {"vehicle_rates_setpoint": 2}, {"SDLOG_PROFILE": 1})
    (segment,) = read(path).segments
    assert np.mean(segment.commands[:, 1] - segment.time) == pytest.approx(0.003, abs=0.002)


def test_a_slow_velocity_follows_the_accelerometer_between_its_samples(tmp_path):
    states, shaking = FLIGHT.states.copy(), 0.1 * np.sin(2 * np.pi * 5 * TIME)  # nothing, at each of the samples
    states[:, 7:10] += FLIGHT.rotation.apply(np.outer(shaking, [0, 0, 1]), inverse=True)
    (segment,) = read(write_px4(tmp_path / "log.ulg", TIME, px4_topics(TIME, states, setpoints=SETPOINTS))).segments
    assert segment.states[:, 7:10] == pytest.approx(states[: len(segment.time), 7:10], abs=0.01)


def test_the_ground_sets_neither_the_period_nor_the_core_nor_the_checks(tmp_path):
    """After the flight it lies upside down for long, logged seldom, and on another core."""
    logged, later = messages(guided=False), TIME[-1] + 0.2 * np.arange(1, 2000)
    for fields in logged.values():
        fields |= {name: np.append(values, np.full(len(later), values[-1])) for name, values in fields.items()}
    time = np.append(TIME, later)
    logged["XKF1"]["Roll"][time > 13], logged["XKF4"]["PI"][time > 13] = 180, 1
    logged |= {"XKF1_1": logged["XKF1"], "XKF4_1": logged["XKF4"], "EV": events(time, {0: 28, 11: 18})}
    flight = read(write_ardupilot(tmp_path / "1.BIN", time, logged))
    assert (flight.period, flight.duration) == pytest.approx((0.01, 11), rel=0.01)
    assert_true(flight, 0.03)


@pytest.mark.parametrize(
    ("stamp", "start", "limit", "mixed"), [(1, 0, 4, False), (5, 0, 0, True), (1.5, 1.8, 4, False)]
)
def test_parameters_count_as_they_were_in_flight(stamp, start, limit, mixed, tmp_path):
    logged = messages() | {"EV": events(TIME, {1.6: 28})}
    logged["GUIA"]["RollRt"] = np.degrees(1.0 * (TIME > 2.995))
    path = write_ardupilot(tmp_path / "1.BIN", TIME, logged, {"ATC_ACC_R_MAX": 0})
    change = b"\xa3\x95\x01" + struct.pack("<Q16sf", round(1e6 * (20 + stamp)), b"ATC_ACC_R_MAX", np.degrees(4))
    path.write_bytes(path.read_bytes() + change)
    flight = read_flight(path, LogOptions(start=start), accept_rates=True)
    (segment,) = flight.segments
    assert np.interp(3.1, segment.time, segment.commands[:, 1]) == pytest.approx(0.105 * limit or 1, abs=0.01)
    assert any("ATC_ACC_R_MAX changed" in note for note in flight.notes) == mixed


def test_a_guided_level_attitude_is_not_taken_for_rates_of_zero(tmp_path):
    logged = messages()
    logged["GUIA"] |= named("RollRt PitchRt YawRt", np.zeros((len(TIME), 3)))
    assert_true(read(write_ardupilot(tmp_path / "1.BIN", TIME, logged)), 0.03)


@pytest.mark.parametrize(
    "topic",
    [
        {"actuator_armed": {"manual_lockdown": TIME > 7}},
        {"vtol_vehicle_status": {"vehicle_vtol_state": 3 + (TIME > 7)}},
    ],
    ids=["kill switch", "on wings"],
)
def test_px4s_motors_count_only_while_they_carry_it(topic, tmp_path):
    path = write_px4(tmp_path / "log.ulg", TIME, px4_topics(TIME, FLIGHT.states, FLIGHT.commands) | topic)
    assert spans(read(path)) == pytest.approx(np.array([[0, 7]]), abs=0.05)


def test_four_motors_of_six_are_not_taken_for_a_quadrotor(tmp_path):
    topics = px4_topics(TIME, FLIGHT.states, FLIGHT.commands[:, [0, 1, 2, 3, 0, 1]], SETPOINTS)
    path = write_px4(tmp_path / "log.ulg", TIME, topics)
    with pytest.raises(HmpcError, match="has 6 rotors"):
        read_flight(path)
    assert_true(read(path))
    assert read_flight(path, rotors=(4, 6)).segments[0].commands.shape[1] == 6


def test_dshot_on_the_second_bank_of_an_older_px4_has_its_own_range(tmp_path):
    topics = px4_topics(TIME, FLIGHT.states) | {"actuator_outputs": {"output": np.full((len(TIME), 4), 900)}}
    topics["actuator_outputs_1"] = {"output": 1 + 1998 * FLIGHT.commands}
    flight = read(write_ulog(tmp_path / "log.ulg", TIME, topics, parameters={"DSHOT_CONFIG": 600}))
    assert flight.command_range == (1, 1999)
    assert flight.segments[0].commands == pytest.approx(1 + 1998 * FLIGHT.commands, abs=0.01)


@pytest.mark.parametrize(("name", "cause"), [("log.ulge", "encrypted"), ("flight.tlog", "telemetry")])
def test_an_autopilots_other_logs_are_refused_by_name(name, cause, tmp_path):
    (tmp_path / name).write_bytes(b"ULogEnc\x01" * (cause == "encrypted") + bytes(100))
    with pytest.raises(HmpcError, match=cause):
        read_log(tmp_path / name)
