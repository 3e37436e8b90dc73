import numpy as np
import pytest

from hmpc_ros import HmpcError, Target, Trajectory, Waypoints
from hmpc_ros.control.patterns import Pattern, PatternSettings
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor


def helix(times, order):
    phase = 1.5 * times + order * np.pi / 2
    return 1.5**order * np.column_stack([2 * np.cos(phase), 2 * np.sin(phase), np.sin(phase)])


@pytest.mark.parametrize("spacing", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("given", [1, 2, 3])
def test_a_sampled_path_gives_its_derivatives_whether_or_not_they_were_sent(spacing, given):
    knots, times = np.arange(0, 8, spacing), np.random.default_rng(0).uniform(1, 7, 200)
    setpoints = Trajectory(Waypoints(knots, *(helix(knots, order) for order in range(given))), start=50).at(50 + times)
    for order, tolerance in enumerate([5e-4, 0.03, 0.06, 0.12]):
        assert setpoints[:, 3 * order : 3 * order + 3] == pytest.approx(helix(times, order), abs=tolerance)


def test_rates_left_at_zero_among_samples_count_as_not_sent():
    knots = np.arange(0, 4, 0.05)
    trajectory = Trajectory(Waypoints(knots, helix(knots, 0), np.zeros((80, 3)), np.zeros((80, 3))))
    assert trajectory.at(np.array([2.0]))[0, 3:6] == pytest.approx(helix(np.array([2.0]), 1)[0], abs=0.01)


def test_waypoints_are_met_on_time_from_rest_to_rest_and_a_pause_is_still():
    times, points = np.array([1.0, 3, 5, 7, 8]), np.array([[0, 0, 1], [2, 0, 1], [2, 2, 2], [2, 2, 2], [1, 2, 2.0]])
    trajectory = Trajectory(Waypoints(times, points))
    assert trajectory.at(times)[:, :3] == pytest.approx(points)
    still = trajectory.at(np.array([-5, 1, 6, 8, 1e6]))
    assert still[:, :3] == pytest.approx(points[[0, 0, 2, 4, 4]])
    assert still[:, 3:9] == pytest.approx(0, abs=1e-9)
    fine = trajectory.at(np.linspace(0, 9, 9001))
    assert np.gradient(fine[:, :3], 1e-3, axis=0) == pytest.approx(fine[:, 3:6], abs=1e-3)


def test_a_heading_takes_the_short_way_across_pi():
    trajectory = Trajectory(Waypoints(np.array([0.0, 2]), np.zeros((2, 3)), headings=np.array([3.0, -3.0])))
    assert trajectory.at(np.array([1.0]))[0, 12] == pytest.approx(np.pi)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Target([0, np.nan, 0]), "NaN"),
        (lambda: Target([1e9, 0, 0]), "10000 m"),
        (lambda: Trajectory(Waypoints(np.zeros(2), np.zeros((2, 3)))), "time_from_start"),
        (lambda: Trajectory(Waypoints(np.arange(2), np.zeros((2, 3)), np.full((2, 3), np.inf))), "NaN"),
        (lambda: Trajectory(Waypoints(np.arange(50_001), np.zeros((50_001, 3)))), "1 to 50000"),
    ],
)
def test_a_bad_goal_is_refused(make, complaint):
    with pytest.raises(HmpcError, match=complaint):
        make()


@pytest.mark.parametrize("shape", ["figure8", "circle", "race", "loop"])
@pytest.mark.parametrize("system", [Quadrotor(), PlanarQuadrotor()])
def test_a_pattern_starts_at_rest_reaches_its_speed_and_its_pieces_agree(shape, system):
    pattern = Pattern(shape, PatternSettings(), system, np.array([1.0, 0, 1]), start=10)
    first = Trajectory(*pattern.piece_due(10))
    assert pattern.piece_due(29) is None
    second, times = Trajectory(*pattern.piece_due(30)), np.linspace(30, 45, 1000)
    assert first.at(np.array([10.0]))[0, :6] == pytest.approx([1, 0, 1, 0, 0, 0], abs=1e-6)
    assert first.at(times) == pytest.approx(second.at(times), abs=1e-4)
    assert np.linalg.norm(first.at(times)[:, 3:6], axis=1).max() == pytest.approx(3, abs=0.01)
    assert first.points[:, 2].min() > 0.99


def test_between_waypoints_no_coordinate_overshoots_however_uneven_they_are():
    random = np.random.default_rng(0)
    times = np.cumsum(random.choice([0.6, 1, 5, 20], 600))
    points = np.cumsum(random.normal(size=(600, 3)) * random.choice([0, 0.02, 2], (600, 3)), axis=0)
    between = times[:-1, None] + np.diff(times)[:, None] * np.linspace(0, 1, 30)
    path = Trajectory(Waypoints(times, points)).at(between.ravel())[:, :3].reshape(599, 30, 3)
    assert path[:, 0] == pytest.approx(points[:-1])
    assert (path.max(axis=1) <= np.maximum(points[:-1], points[1:]) + 1e-9).all()
    assert (path.min(axis=1) >= np.minimum(points[:-1], points[1:]) - 1e-9).all()


def test_coarse_samples_of_a_curve_keep_its_bulge():
    knots, times = np.arange(0, 8, 0.4), np.linspace(1, 6, 200)
    assert Trajectory(Waypoints(knots, helix(knots, 0))).at(times)[:, :3] == pytest.approx(helix(times, 0), abs=0.015)
