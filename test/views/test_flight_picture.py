from dataclasses import replace

import numpy as np

from hmpc_ros import make_settings
from hmpc_ros.logs.flights.scenery import Gauges
from hmpc_ros.logs.recording.state_log import FlightLogWriter
from hmpc_ros.residuals.force_map import ForceMap
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.views.flight_picture import flight_figure, read_track


def panels(folder, positions, target, balls=(), model=None):
    """The path's and the error's, of a flight among balls of 1 m."""
    rows = np.array([[0, *centre, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0] for centre in balls], float)
    with FlightLogWriter(folder / "states.log") as log:
        for time, position in enumerate(positions):
            log.target(target)
            log.state(time, [*position, 1, 0, 0, 0])
            log.scenery(time, Gauges(speed=1.0), rows, np.zeros((0, 3)))
    return flight_figure(read_track(folder / "states.log"), "a flight", model=model).axes[:2]


def test_a_fall_at_the_start_is_seen_as_its_goal_would_be_with_an_error_that_can_be_read(tmp_path):
    where, error = panels(tmp_path, [(0, 0, 0.1), (0, 0, 0)], target=(5, 2, 1))
    assert where.get_title() == "From above"
    error.figure.draw_without_rendering()
    low, high = error.get_ylim()
    labels = [each.get_text() for each in error.get_yticklabels(minor=True) if low <= each.get_position()[1] <= high]
    assert len(set(filter(None, labels))) > 1


def test_an_obstacle_that_the_flight_passes_under_is_hollow(tmp_path):
    where, _ = panels(tmp_path, [(0, 0, 1), (4, 1, 1)], target=(4, 1, 1), balls=[(2, 0.5, 2), (1, 2, 1)])
    drawn = {each.get_label(): each for each in where.collections}
    (hollow,), (solid,) = (drawn[label].get_paths() for label in ("above or below", "obstacles"))
    assert hollow.contains_point((2, 0.5))
    assert solid.contains_point((1, 2))
    assert not len(drawn["above or below"].get_facecolor())


def test_a_learned_fan_is_drawn_where_it_blows_and_a_layer_is_named(tmp_path):
    rows = np.array([[1, 0, 1, 0, 1, 0, 1.5, 0.2, 3, 0], [9, 9, 0.15, 0, 0, 1, 0.1, np.inf, 0, 1]])
    model = replace(first_model(make_settings()), map=ForceMap.of_rows(("force_y", "force_z"), rows))
    where, _ = panels(tmp_path, [(0, 0, 1), (4, 1, 1)], target=(4, 1, 1), model=model)
    drawn = dict(zip(*where.get_legend_handles_labels()[::-1], strict=True))
    (fan,) = drawn["learned map"].get_paths()
    assert fan.contains_points([(1, 1.5), (1.2, 0), (1.3, 0)]).tolist() == [True, True, False]
    assert "learned layer: 1.00 N at z = 0.15 m" in drawn
