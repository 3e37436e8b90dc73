import numpy as np
import pytest
from log_samples import Manoeuvre, flight_messages, real_log, record, write_csv, write_ulog

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.logs.options import load_options

FLIGHT = Manoeuvre(800)
STATE = {"position": "x y z", "attitude": "qw qx qy qz", "velocity": "vx vy vz", "angular velocity": "wx wy wz"}
PARTS = {what: names.split() for what, names in (STATE | {"commands": "pwm1 pwm2 pwm3 pwm4"}).items()}
PLACES = {"start": slice(0, 150), "middle": slice(300, 450), "end": slice(600, 800)}


def table(flight=FLIGHT):
    names = [name for part in PARTS.values() for name in part]
    return {"t": flight.time.copy()} | dict(
        zip(names, np.hstack([flight.states, 1000 + 1000 * flight.commands]).T, strict=True)
    )


def read(tmp_path, columns, **options):
    return read_flight(write_csv(tmp_path / "log.csv", columns), load_options(**options))


def damage_note(flight):
    return " ".join(note for note in flight.notes if "damaged" in note)


def assert_only_the_rest(flight, damaged, slack=45):
    rows = np.concatenate([np.round(100 * segment.time).astype(int) for segment in flight.segments])
    np.testing.assert_allclose(
        np.vstack([each.states[:, :3] for each in flight.segments]), FLIGHT.position[rows], atol=1e-5
    )
    assert not np.isin(rows, np.r_[damaged]).any()
    assert len(rows) >= 800 - len(np.r_[damaged]) - slack


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("what", "size"),
    [("commands", 5e6), ("position", 300), ("attitude", 1e30), ("velocity", 150), ("angular velocity", 60)],
)
def test_garbage_is_named_with_its_times_and_the_rest_is_used(tmp_path, what, size, place):
    columns, rows, random = table(), PLACES[place], np.random.default_rng(0)
    for name in PARTS[what]:
        columns[name][rows] = random.uniform(-size, size, rows.stop - rows.start)
    flight = read(tmp_path, columns)
    assert_only_the_rest(flight, rows)
    assert f"from {rows.start / 100:.2f} to {rows.stop / 100 - 0.01:.2f} s" in damage_note(flight)
    assert f"values of the {what}." in damage_note(flight) and flight.command_range == (1000, 2000)


def test_values_that_run_away_are_left_out_from_where_they_begin(tmp_path):
    columns = table()
    for name, slope in (("pwm1", 2000), ("wx", 10)):
        columns[name][600:] += slope * FLIGHT.time[:200] ** 3
    assert_only_the_rest(read(tmp_path, columns), PLACES["end"], slack=90)


def test_a_position_that_is_stuck_far_away_is_damage_and_a_moved_origin_is_not(tmp_path):
    columns = table()
    columns["x"][300:] += 50
    assert not damage_note(read(tmp_path, columns, velocity_frame="body"))
    columns = table()
    for name in "xyz":
        columns[name][300:450] = -9999
    assert_only_the_rest(read(tmp_path, columns), PLACES["middle"])


def test_rows_that_are_garbage_even_in_their_time_are_left_out(tmp_path):
    columns, random = table(), np.random.default_rng(0)
    for values in columns.values():
        values[600:] = random.uniform(-1e7, 1e7, 200)
    flight = read(tmp_path, columns)
    assert_only_the_rest(flight, PLACES["end"])
    assert "row 601" in flight.notes[0]


def test_a_wrong_unit_is_still_asked_for_beside_damage(tmp_path):
    columns = table()
    for name in PARTS["angular velocity"]:
        columns[name] = np.degrees(columns[name])
        columns[name][600:] = 1e7
    with pytest.raises(HmpcError, match="wx=deg/s"):
        read(tmp_path, columns)
    assert_only_the_rest(read(tmp_path, columns, units="wx=deg/s,wy=deg/s,wz=deg/s"), PLACES["end"])


def test_damage_is_found_in_a_recording_and_in_an_autopilots_log(tmp_path):
    broken = Manoeuvre(800)
    broken.states[300:450, 10:], broken.commands[300:450] = 1e4, 3e6
    topics = {
        "vehicle_local_position": dict(zip("xyz", (broken.position[:, [1, 0, 2]] * [1, 1, -1]).T, strict=True)),
        "vehicle_attitude": {"q": broken.quaternion},
        "actuator_motors": {"control": broken.commands},
    }
    for path in (
        record(tmp_path / "bag", flight_messages(broken)),
        write_ulog(tmp_path / "1.ulg", broken.time, topics),
    ):
        flight = read_flight(path)
        assert_only_the_rest(flight, PLACES["middle"])
        assert "from 3.00 to 4.49 s" in damage_note(flight)


class Race(Manoeuvre):
    """A long wait on the ground, and then 60 m/s and rolls at 30 rad/s."""

    @staticmethod
    def _position(time):
        return np.outer(1 - np.cos(2 * (time - 15).clip(0)), [30, 0, 1])

    @staticmethod
    def _euler(time):
        return np.outer(1 - np.cos(3 * (time - 15).clip(0)), [10, 0, 1])


@pytest.mark.parametrize("rate", [20, 200])
def test_agile_flight_after_a_long_wait_is_no_damage(tmp_path, rate):
    race = Race(20 * rate, 1 / rate)
    race.commands = np.where(race.time[:, None] > 15, 30 * race.commands**3, 0.01)
    assert not damage_note(read_flight(write_csv(tmp_path / "log.csv", race.columns())))


@pytest.mark.parametrize("name", ["B8_star_fast_rep1", "B3_figure8_fast_rep1"])
def test_a_real_flight_has_no_damage(name):
    assert not damage_note(read_flight(real_log(f"nanobench/{name}.csv")))


@pytest.mark.parametrize("garbage", [4e6, 0.3])
def test_garbage_in_the_voltage_is_skipped_and_cuts_nothing(tmp_path, garbage):
    volts = np.random.default_rng(0).uniform(15, 16, 800)
    flight = read(tmp_path, table() | {"vbat": np.where(FLIGHT.time < 6, volts, garbage)}, voltage="vbat")
    (segment,) = flight.segments
    np.testing.assert_allclose(segment.voltage, volts[np.arange(800).clip(max=599)])
    assert "from 6.00 to 7.99 s" in " ".join(flight.notes)


def test_a_voltage_that_is_logged_seldom_is_not_known_before_its_reading(tmp_path):
    readings, volts = np.random.default_rng(0).uniform(15, 16, 8), np.full(800, np.nan)
    volts[::100] = readings
    (segment,) = read(tmp_path, table() | {"vbat": volts}, voltage="vbat").segments
    np.testing.assert_allclose(segment.voltage, readings.repeat(100))
