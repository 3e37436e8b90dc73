"""Finding out whether the place matters: on made-up errors, and then in flight."""

from pathlib import Path

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, fly, make_settings, save_model
from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH, SCENARIOS
from hmpc_ros.learning.mapping.columns import with_columns
from hmpc_ros.learning.mapping.search import Trail, _presences, find_patch
from hmpc_ros.residuals.force_map import AXIS, CENTRE, LENGTH, WIDTH, ForceMap, presence

TIMES = 0.04 * np.arange(600)
LAPS = np.column_stack([2 * np.cos(TIMES), 2 * np.sin(TIMES), 1 + 0.8 * np.sin(2.3 * TIMES)])
LEVEL = LAPS * [1, 1, 0]
BALL, LAYER = np.array([0, 2, 0, 0, 0, 1, 0.3, 0.3]), np.array([0, 0, 0.2, 0, 0, 1, 0.15, np.inf])
JET = {"at": (0, 0, 1), "velocity": (0, 6, 0), "width": 0.3}  # along a diameter of the circle
CIRCLE = ROUGH | {"reference": "circle", "pattern": {"size": 1.2, "speed": 2.5}, "actual.drag": 0.08, "sim.jets": [JET]}


@pytest.mark.parametrize("origin", [0, 5000])
def test_the_searchs_quick_presence_is_the_maps(origin):
    shapes = np.array([BALL, LAYER])
    shapes[:, CENTRE] += origin
    assert _presences(shapes, LAPS + origin) == pytest.approx(presence(shapes, LAPS + origin), abs=1e-6)


def found(places, pushes, seed, interval=0.04):
    """From the errors of a first-order observer, with noise."""
    measured, estimate, errors = pushes + np.random.default_rng(seed).normal(0, 0.15, pushes.shape), pushes[0], []
    for value in measured:
        errors.append(value - estimate)
        estimate = estimate + 0.3 * errors[-1]
    return find_patch(Trail(places, np.array(errors), np.full(len(places), 5.0), 0.3, interval), 160, is_first=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("places", "shape"), [(LEVEL, BALL), (LAPS, LAYER)])
def test_a_push_that_comes_at_each_visit_is_found_with_its_place_and_size(places, shape, seed):
    push = np.random.default_rng(seed).normal(size=3)
    pushes = presence(shape[None], places) * 2 * push / np.linalg.norm(push)
    finding = found(places, pushes, seed)
    assert np.isinf(finding.shape[WIDTH]) == np.isinf(shape[WIDTH])
    assert np.abs(presence(finding.shape[None], places) * finding.push - pushes).max() < 0.4


@pytest.mark.parametrize("seed", range(6))
def test_what_comes_once_or_with_time_has_no_place(seed):
    random = np.random.default_rng(seed)
    once = presence(BALL[None], LEVEL) * (TIMES[:, None] > 18) * [0, 4, 0]
    payload = (TIMES[:, None] > random.uniform(18, 23)) * [0, 0, -3.0]
    gusts = 0.3 * np.sin(TIMES[:, None, None] * random.uniform(0.3, 3, (3, 8)) + random.uniform(0, 7, (3, 8))).sum(2)
    assert [found(LEVEL, pushes, seed) for pushes in (once, payload, gusts)] == [None] * 3


def test_fast_flight_asks_for_a_stronger_push():
    pushes = presence(BALL[None], LEVEL) * [0, 2, 0]
    assert found(LEVEL, pushes, 0, interval=0.005) is None is not found(LEVEL, 4 * pushes, 0, interval=0.005)


def test_a_hover_has_nothing_to_search():
    assert found(0 * LEVEL, np.sin(3 * TIMES)[:, None] * [3, 0, 0], 0) is None


@pytest.mark.parametrize(
    ("pushes", "joined"), [((0, 2, 0, 0, 3, 0), True), ((0, 2, 0, 0, -2, 0), False), ((0, 0, 2) * 2, False)]
)
def test_two_balls_are_one_jet_only_if_both_blow_along_their_line(pushes, joined):
    balls = ForceMap(("x", "y", "z"), np.array([BALL, BALL * [1, -1, 1, 1, 1, 1, 1, 1]]), np.reshape(pushes, (2, 3)))
    patches = with_columns(balls, np.eye(3), LEVEL)
    assert (patches != balls) == joined
    if joined:
        assert patches.rows[0] == pytest.approx([0, 0, 0, 0, 1, 0, 4, 0.3, 0, 2.5, 0], abs=0.02)


@pytest.fixture(scope="module")
def circling():
    loop = ClosedLoop(make_settings(CIRCLE))
    return loop, loop.run(17)


def push_at(model, place):
    return model.map.accelerations(model.system, model.system.rest_state(place), model.system.rest_control())[:3]


def test_a_jet_is_mapped_as_a_column_and_the_error_falls(circling):
    _, flight = circling
    column = max(flight.model.map.shapes, key=lambda shape: shape[LENGTH] / shape[WIDTH])
    assert column[CENTRE] == pytest.approx([0, 1.2, 1], abs=0.1) and column[AXIS] == pytest.approx([0, 1, 0], abs=0.1)
    assert push_at(flight.model, (0, 1.2, 1)) == pytest.approx([0, 0.08 * 6**2, 0], abs=0.7)  # never flown through
    assert push_at(flight.model, (4, 1.2, 1)) == pytest.approx([0, 0, 0], abs=1e-3)
    assert flight.rms(after=14) < 0.3 * np.sqrt(np.mean(flight.errors[500:800] ** 2))


def test_a_saved_map_helps_from_the_first_pass(circling, tmp_path):
    save_model(circling[1].model, tmp_path / "model.json")
    values = CIRCLE | {"model": str(tmp_path), "residual": "none", "mismatch": "slight", "duration": 6}
    with_map, without = (fly(make_settings(values, learner={"map": kept})).rms(after=2) for kept in (True, False))
    assert with_map < without / 3


@pytest.mark.slow
def test_the_map_follows_a_reset_of_the_frame_and_fades_with_the_fan(circling, tmp_path):
    save_model(circling[1].model, tmp_path / "model.json")
    values = CIRCLE | {"model": str(tmp_path), "mismatch": "slight"}
    reset = {"at": 3, "shift": (3, -2, 0.5), "turn": 1.0}
    loop = ClosedLoop(make_settings(values | {"sim.estimator.resets": [reset]}))
    flight, frame = loop.run(7), loop.estimator.frame
    moved = push_at(flight.model, frame.moved(np.array([0, 1.2, 1])))
    assert moved == pytest.approx(frame.turned(push_at(circling[1].model, (0, 1.2, 1))), abs=0.7)
    still = fly(make_settings(values | {"sim.jets": [], "duration": 7}))
    assert np.linalg.norm(push_at(still.model, (0, 2.4, 1))) < 0.5


@pytest.mark.parametrize("residual", ["none", "bias", "sparse", "mlp"])
def test_a_stored_map_follows_a_reset_under_any_residual_and_when_the_learner_starts_again(residual):
    stored = Path(__file__).parents[1] / "fixtures/models/mapped.json"
    values = {"system": "planar", "model": str(stored), "sim.estimator.resets": [{"at": 0.4, "shift": (2, 0, 0)}]}
    loop = ClosedLoop(make_settings(values, residual=residual))
    loop.run(1)
    flown = loop.controller.guard.model
    loop.learner.reset()
    for model in flown, loop.learner.admitted_model():
        assert model.map.shapes[0, CENTRE] == pytest.approx([2, 3, 1.5], abs=0.05)


def test_ground_effect_is_mapped_as_layers_that_hold_anywhere():
    scenario = SCENARIOS["ground effect"]
    model = ClosedLoop(make_settings(ROUGH | scenario.values), scenario.reference()).run(16).model
    assert np.isinf(model.map.shapes[:, WIDTH]).all()
    low, high = (push_at(model, (30, -20, height))[2] for height in (0.15, 1.0))
    assert low - high == pytest.approx(9.81 / 1.25 * 0.25 * (1 / (1 + 0.75**2) - 1 / 26), rel=0.25)
