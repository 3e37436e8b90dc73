import numpy as np
import pytest
from autopilot_logs import ardupilot_messages, events, named, px4_topics, write_ardupilot, write_px4
from log_samples import Manoeuvre, write_ulog

from hmpc_ros import HmpcError, read_flight, read_log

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
