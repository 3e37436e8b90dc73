import math

import numpy as np
import pytest

from hmpc_ros import HmpcError, Quadrotor, Target, compare_controllers, make_settings
from hmpc_ros.benchmarks.accuracy import comparison
from hmpc_ros.benchmarks.accuracy.comparison import tuned
from hmpc_ros.benchmarks.accuracy.scenarios import JET, ROUGH, SCENARIOS, Score, scored
from hmpc_ros.benchmarks.peers.indi import IndiLoop
from hmpc_ros.plants.plant import Plant
from hmpc_ros.simulation.closed_loop import Flight, fly


@pytest.mark.parametrize(
    ("trial", "best", "octaves"),
    [
        (lambda bandwidth: Score(1 / bandwidth, bandwidth / 40), 40, 0.2),
        (lambda bandwidth: Score(1 / bandwidth if bandwidth < 7 else math.inf, 0), 7, 0.2),
        (lambda bandwidth: Score(abs(math.log(bandwidth / 4)), 0), 4, 0.5),
        (lambda bandwidth: Score(abs(math.log(bandwidth / 6)), 2), 6, 0.5),
    ],
    ids=["limited by activity", "by a crash", "by ringing", "never calm enough"],
)
def test_the_search_finds_a_rivals_best_bandwidth(trial, best, octaves):
    assert -octaves < math.log2(tuned(trial, 1) / best) <= 0


def test_a_score_is_of_its_window_alone_and_a_crash_is_infinite():
    times = np.arange(10.0)
    rows = np.outer((times >= 5) * (-1) ** times, [0.03, 0.04, 0])
    flown, crashed = (Flight(times, rows, rows[:, :1], rows, 0 * rows, None, touched) for touched in (False, True))
    assert scored(flown, (5, 10)) == pytest.approx((0.05, 0.06))
    assert scored(flown, (0, 5)) == (0, 0)
    assert scored(crashed, (0, 5)).error == math.inf


def test_both_paths_cross_the_jet_twice_and_in_other_places():
    scenario, crossings = SCENARIOS["jet"], []
    for window in scenario.windows.values():
        positions = scenario.reference().at(np.arange(*window, 0.01))[:, :3]
        crossings.append(positions[np.flatnonzero(np.diff(np.sign(positions[:, 0] - JET["at"][0])))])
    assert np.abs(crossings) == pytest.approx(np.array([[[1, 0.87, 1]] * 2, [[1, 0, 1]] * 2]), abs=0.03)


def test_indi_leaves_no_offset_from_a_wrong_mass_a_weak_rotor_or_a_wind():
    values = {"mismatch": "gusty", "residual": "none", "learner.delay": 0.01, "learner.lag": 0.03, "sim.gusts": 0}
    settings = make_settings(ROUGH | values | {"sim.noise": {}})
    assert IndiLoop(settings, Target((0, 0, 1)), 30).run(3).errors[-1] < 1e-3


@pytest.mark.parametrize("output", ["forces", "rates"])
def test_a_flight_that_learns_survives_all_the_effects_at_once(output):
    values = {"duration": 6.5, "output": output, "learner.training_steps": 0}
    for name in ("rotor aerodynamics", "slung load", "slow braking"):
        values |= SCENARIOS[name].values
    flight = fly(SCENARIOS["jet"].settings(**values), SCENARIOS["jet"].reference())
    assert flight.positions[-1, 0] < JET["at"][0] - 2 * JET["width"]
    assert scored(flight, (3, 6.5)).error < 0.15


def test_a_comparison_flies_each_controller_on_the_given_plant_and_tells_only_the_rivals_the_timing(monkeypatch):
    monkeypatch.setattr(comparison, "_TRIAL", (0.1, 0.3))
    told = {}

    def make_plant(settings):
        told[settings.residual] = settings.learner.delay, settings.learner.lag
        return Plant(Quadrotor(mass=1.2), settings.sim, settings.seed)

    values = ROUGH | {"mismatch": "none", "learner.training_steps": 0}
    rows = compare_controllers(values, Target((0, 0, 1)), {"end": (1.4, 1.5)}, [0], make_plant, halvings=1)
    errors = {row.controller: row.error_cm for row in rows}
    assert list(errors) == ["none", "bias", "indi", "sparse", "mlp, no map", "mlp, no trackers", "mlp"]
    assert errors.pop("none") > 5 > 3 > max(errors.values())
    assert told == {"none": (0.01, 0.03), "bias": (0.01, 0.03), "sparse": ("auto",) * 2, "mlp": ("auto",) * 2}


@pytest.mark.parametrize("windows", [{}, {"backward": (3, 2)}])
def test_a_comparison_with_nothing_to_score_is_refused(windows):
    with pytest.raises(HmpcError, match="windows such as"):
        compare_controllers({}, Target((0, 0, 1)), windows)
