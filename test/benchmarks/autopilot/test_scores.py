import csv
import math

import numpy as np
import pytest

from hmpc_ros.benchmarks.autopilot.flight import Flight
from hmpc_ros.benchmarks.autopilot.report import Report
from hmpc_ros.benchmarks.autopilot.track import Track
from hmpc_ros.benchmarks.autopilot.upsets import Outcome
from hmpc_ros.control.references import Target

GOAL = Target((1.0, 2.0, 3.0))
TIMES = np.arange(1000) * 0.02


def hover(estimate_error=(0, 0, 0), true_error=(0, 0, 0), uprightness=1.0):
    """Errors are from the goal, for each time or for all."""
    estimate, truth = (GOAL.points + np.broadcast_to(error, (len(TIMES), 3)) for error in (estimate_error, true_error))
    uprightness = np.broadcast_to(uprightness, len(TIMES))
    columns = [TIMES, estimate], [TIMES, truth, uprightness], [TIMES, 2 * TIMES]
    return Track(*(np.column_stack(table).tolist() for table in columns))


def flight_of(track):
    return Flight.of(track, GOAL, 0.0, 20.0, has_landed=True)


def test_only_the_second_half_is_scored_and_the_estimators_origin_is_no_error():
    wander = np.outer(np.sin(2 * np.pi * TIMES), [0, 0, 0.12 * math.sqrt(2)])
    errors = np.where(TIMES[:, None] < 10, [1.0, 0, 0], [0.03, 0.04, 0])
    scored = flight_of(hover(errors, errors + wander + [5, -7, 1])).tracking.second_half()
    assert scored.rms_cm(scored.estimate) == pytest.approx(5)
    assert scored.rms_cm(scored.truth) == pytest.approx(13)


def test_a_touch_of_the_ground_or_a_flip_is_not_staying_up_whatever_the_estimate_says():
    moment = np.abs(TIMES - 7) < 0.05
    assert flight_of(hover()).is_complete
    assert not flight_of(hover(true_error=np.outer(moment, [0, 0, -3]))).is_complete
    assert not flight_of(hover(uprightness=np.where(moment, -0.1, 1))).is_complete


def test_a_vehicle_on_its_side_or_in_the_air_has_not_landed():
    assert hover(true_error=(0, 0, -3)).stands is True
    assert not hover(true_error=(0, 0, -3), uprightness=0.3).stands
    assert not hover().stands


def test_a_lasting_upset_is_judged_on_the_truth():
    outcome = Outcome.of(flight_of(hover(true_error=np.outer(np.abs(TIMES - 7) < 0.01, [0.6, 0.8, -0.5]))))
    assert (outcome.sank_m, outcome.drifted_m) == pytest.approx((0.5, 1.0), abs=0.01)


@pytest.mark.parametrize(
    ("distance", "seconds", "flew_on"),
    [(3.0, 2.0, False), (1.1, 0.5, False), (0.4, 20.0, True), (1.5, 0.06, True)],
    ids=["left the pattern", "strayed", "pushed by the wind", "the estimator reset"],
)
def test_a_flight_that_leaves_the_pattern_has_not_flown_on_although_it_comes_back(distance, seconds, flew_on):
    errors = np.outer((TIMES >= 3) & (3 + seconds > TIMES), [0, distance, 0])
    outcome = Outcome.of(flight_of(hover(errors, errors)))
    assert (outcome.stayed_up, outcome.flew_on) == (True, flew_on)


def test_the_report_gives_medians_and_counts_a_flight_that_never_began(tmp_path, capsys):
    report = Report(tmp_path)
    for number, error in enumerate((0.01, 0.02, 0.09), 1):
        flight = flight_of(hover((error, 0, 0)))._replace(at_limit=(0, 0, 0, 0.25))
        report.add_flight(("px4", "ours", "stock", number), flight)
    report.add_flight(("px4", "ours", "stock", 4), Flight())
    report.add_upset(("px4", "link", "stock", 1), Outcome(stayed_up=False))
    report.close()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "median 3 of 4 2.0 2.0 0.0 0.0 0.0 25.0" in lines
    assert "px4 link stock 1 NO NO" in lines
    rows = list(csv.DictReader((tmp_path / "autopilot.csv").read_text().splitlines()))
    assert rows[0]["real_time_factor"] == "0.5"
    assert [row["to_estimate_cm"] for row in rows] == ["1", "2", "9", "nan"]
    assert (tmp_path / "autopilot.png").read_bytes().startswith(b"\x89PNG")
