import argparse

import numpy as np
import pytest
from log_samples import write_csv

from hmpc_ros.cli.log_options import add_log_options, log_options, options_of_each
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.options import load_options
from hmpc_ros.logs.reader import read_log

TIME = np.arange(500) * 0.01


def read(tmp_path, columns, **options):
    return read_log(write_csv(tmp_path / "log.csv", columns), load_options(**options))


@pytest.mark.parametrize("seed", range(10))
def test_uneven_repeated_and_swapped_stamps_give_the_signal_on_a_grid(tmp_path, seed):
    random = np.random.default_rng(seed)
    time = np.delete(TIME + random.uniform(-0.003, 0.003, len(TIME)), random.choice(np.arange(5, 495, 3), 20))
    time[[50, 51]] = time[[51, 50]]
    time = np.insert(time, 100, time[99])
    log = read(tmp_path, {"t": time, "x": np.sin(3 * time)})
    (segment,) = log.segments(["x"])
    np.testing.assert_allclose(np.diff(segment.time), segment.period)
    np.testing.assert_allclose(segment.values[:, 0], np.sin(3 * (segment.time + time[0])), atol=3e-4)
    assert all(word in " ".join(log.notes) for word in ("out of order", "repeat a time", "uneven"))


@pytest.mark.parametrize("seed", range(10))
def test_segments_hold_exactly_the_runs_of_whole_rows(tmp_path, seed):
    values = np.random.default_rng(seed).normal(size=(len(TIME), 2))
    values[values > 2] = np.nan
    whole = np.isfinite(values).all(axis=1)
    segments = read(tmp_path, {"t": TIME, "a": values[:, 0], "b": values[:, 1]}).segments(["a", "b"], min_samples=1)
    np.testing.assert_array_equal(np.vstack([segment.values for segment in segments]), values[whole])
    assert len(segments) == np.count_nonzero(np.diff(whole.astype(int), prepend=0) == 1)


def test_shuffled_rows_are_sorted(tmp_path):
    time = np.random.default_rng(0).permutation(TIME)
    log = read(tmp_path, {"t": time, "x": time})
    np.testing.assert_allclose([log.time, log.column("x")], [TIME, TIME])


def test_stamps_that_come_in_bunches_cause_no_overshoot_and_are_noted(tmp_path):
    log = read(tmp_path, {"t": np.repeat(TIME[::4], 4) + np.tile(np.arange(4) * 1e-5, 125), "x": TIME}, time_unit="s")
    (segment,) = log.segments(["x"])
    np.testing.assert_allclose(segment.values[:, 0], segment.time, atol=0.03)
    assert "--rate" in log.notes[0]


def test_a_long_stretch_of_nan_at_the_start_is_left_out(tmp_path):
    time = np.arange(1000) * 0.01
    (segment,) = read(tmp_path, {"t": time, "x": np.where(time < 7, np.nan, time)}).segments(["x"])
    np.testing.assert_allclose(segment.values[:, 0], time[700:])


def test_a_gap_splits_unless_the_user_allows_bridging_it(tmp_path):
    time = np.delete(TIME, range(200, 210))
    assert [len(part.time) for part in read(tmp_path, {"t": time, "x": time}).segments(["x"])] == [200, 290]
    (segment,) = read(tmp_path, {"t": time, "x": time}, max_gap=0.2).segments(["x"])
    np.testing.assert_allclose(segment.values[:, 0], TIME, atol=1e-9)


def test_a_max_gap_that_would_invent_nearly_everything_is_refused(tmp_path):
    time = np.append(TIME, TIME + 1e7)
    with pytest.raises(HmpcError, match=r"--max-gap would make 1e\+09 samples of 1000"):
        read(tmp_path, {"t": time, "x": time}, max_gap=1e9).segments(["x"])


@pytest.mark.parametrize("options", [{}, {"max_gap": 0.05}])
def test_a_table_with_a_row_for_each_message_keeps_each_rate_and_holds_its_command(tmp_path, options):
    rows = [(t, f"{t:.3f},{np.sin(t):.17f},,") for t in TIME] + [(t, f"{t:.3f},,{2 * t:.3f},") for t in TIME + 0.001]
    rows += [(t, f"{t:.4f},,,{command}") for t, command in ((0.0095, 3), (2.0095, -1), (4.0095, 2))]
    (tmp_path / "log.csv").write_text("__time,/x,/y,/u\n" + "".join(f"{row}\n" for _, row in sorted(rows)))
    (segment,) = read_log(tmp_path / "log.csv", load_options(**options)).segments(["/x", "/y", "/u"], held=["/u"])
    time, (x, y, command) = segment.time, segment.values.T
    np.testing.assert_allclose([time, x, y], [TIME[1:], np.sin(time), 2 * time], atol=1e-6)
    np.testing.assert_allclose(command, np.select([time < 2.005, time < 4.005], [3, -1], 2), atol=0.21)


def test_a_command_that_is_no_longer_logged_is_not_held(tmp_path):
    for logged in (TIME < 2, (TIME < 2) & (np.arange(500) % 10 == 0)):
        log = read(tmp_path, {"t": TIME, "x": TIME, "u": np.where(logged, TIME, np.nan)})
        assert log.segments(["x", "u"], held=["u"])[0].time[-1] == pytest.approx(2, abs=0.02)


def test_runs_that_restart_their_clock_are_never_mixed(tmp_path):
    log = read(tmp_path, {"t": np.tile(TIME, 2), "x": np.repeat([1.0, 2.0], len(TIME))})
    assert [segment.values[:, 0].tolist() for segment in log.segments(["x"])] == [[1] * 500, [2] * 500]
    assert "jumps back" in log.notes[0]


@pytest.mark.parametrize("lost", [0, 24])
def test_many_short_trials_stay_apart_though_one_has_lost_its_first_row(tmp_path, lost):
    time, trial = np.delete([np.tile(TIME[:8], 30), np.repeat(np.arange(30), 8)], lost, axis=1)
    segments = read(tmp_path, {"t": time, "x": trial}).segments(["x"])
    assert [segment.values[:, 0].tolist() for segment in segments] == [trial[trial == n].tolist() for n in range(30)]


def test_a_stray_stamp_is_dropped(tmp_path):
    log = read(tmp_path, {"t": np.where(np.arange(500) == 7, 1174.0, TIME), "x": TIME})
    assert log.time[-1] == pytest.approx(4.99)
    np.testing.assert_allclose(log.column("x"), log.time)


def test_start_and_end_choose_a_part(tmp_path):
    np.testing.assert_allclose(read(tmp_path, {"t": TIME + 9, "x": TIME}, start=1, end=2).column("x")[[0, -1]], [1, 2])


def test_a_command_is_held_rather_than_interpolated(tmp_path):
    log = read(tmp_path, {"t": np.delete(TIME, 100), "u": np.delete(TIME > 0.995, 100)})
    np.testing.assert_allclose(log.segments(["u"], held=["u"])[0].values[98:103, 0], [0, 0, 0, 1, 1], atol=1e-9)


@pytest.mark.parametrize("header", ["theta [deg]", "Theta (°)", "theta_deg", "theta in degrees", "theta/deg"])
def test_wrapped_degrees_come_back_as_unwrapped_radians(tmp_path, header):
    log = read(tmp_path, {"t": TIME, header: (np.degrees(4 * TIME) + 180) % 360 - 180})
    np.testing.assert_allclose(log.segments(["theta"], angles=["theta"])[0].values[:, 0], 4 * TIME, atol=1e-9)


@pytest.mark.parametrize("degrees", [180 + 3 * np.sin(5 * TIME), 40 * np.sin(5 * TIME), 15 * np.sin(3 * TIME)])
def test_degrees_without_a_unit_are_not_taken_for_radians(tmp_path, degrees):
    with pytest.raises(HmpcError, match="--units a=deg"):
        read(tmp_path, {"t": TIME, "a": degrees}).segments(["a"], angles=["a"])
    np.testing.assert_allclose(
        read(tmp_path, {"t": TIME, "a": degrees}, units="a=deg").column("a"), np.radians(degrees)
    )


def test_radians_that_spin_through_many_turns_are_accepted(tmp_path):
    assert read(tmp_path, {"t": TIME, "a": 25 * TIME}).segments(["a"], angles=["a"])[0].values.max() == 25 * TIME[-1]


def test_lengths_keep_their_unit_and_say_so(tmp_path):
    log = read(tmp_path, {"t": TIME, "x [mm]": 1000 * TIME})
    assert log.column("x")[100] == 1000
    assert "stays in mm" in log.notes[0]
    assert log.column("x", si=True)[100] == 1


def parse(*words):
    parser = argparse.ArgumentParser()
    add_log_options(parser, flight=True)
    return log_options(parser.parse_args(words))


def test_the_command_line_wins_over_the_format_file(tmp_path):
    (tmp_path / "rig.yaml").write_text("time_unit: ms\nmax_gap: 1e-2\nunits: {a: deg}\nposition: [x, y, z]\n")
    options = parse("--format", str(tmp_path / "rig.yaml"), "--time-unit", "us", "--units", "b=mm")
    assert (options.time_unit, options.max_gap, options.position) == ("us", 0.01, ("x", "y", "z"))
    assert options.units == {"a": "deg", "b": "mm"}


def test_options_after_only_for_are_for_those_logs_alone():
    add_log_options(parser := argparse.ArgumentParser(), several=True)

    def parsed(line):
        return options_of_each(parser.parse_args(line.split()), ["runs/a.csv", "b.csv", "c.csv"])

    a, b, c = parsed("--end 9 --units x=mm --units y=cm --only-for a.csv ./c.csv --end 5 --only-for c.csv --units x=m")
    assert [each.end for each in (a, b, c)] == [5, 9, 5]
    assert (b.units, c.units) == ({"x": "mm", "y": "cm"}, {"x": "m", "y": "cm"})
    for line, cause in (("--only-for d.csv --end 5", "none of the logs"), ("--end 5 --only-for b.csv", "after it")):
        with pytest.raises(HmpcError, match=cause):
            parsed(line)


def test_a_wrong_option_names_the_fix(tmp_path):
    (tmp_path / "rig.yaml").write_text("time_units: ms\n")
    with pytest.raises(HmpcError, match='Did you mean "time_unit"'):
        parse("--format", str(tmp_path / "rig.yaml"))
    with pytest.raises(HmpcError, match="nanobench, px4"):
        parse("--format", "crazy")
    with pytest.raises(HmpcError, match="theta=deg"):
        parse("--units", "a=furlong")
