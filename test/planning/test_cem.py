from dataclasses import replace

import numpy as np
import pytest
from planning_cases import SYSTEMS, make_case, stepped, tumbling_commands

from hmpc_ros.benchmarks.speed.cem import BatchedQuadrotor, cem_problem
from hmpc_ros.benchmarks.speed.problem import figure_eight, random_network
from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.cem.compiled import CompiledRollouts
from hmpc_ros.planning.cem.noise_shape import shape_along
from hmpc_ros.planning.cem.rollouts import ArrayRollouts, Course
from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.ipopt.planner import Ipopt
from hmpc_ros.planning.problem import PlannerSettings, Problem
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.residuals.model import Model
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import fly
from hmpc_ros.systems.goals import POSITION, SETPOINT_SIZE
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor


def sampled(rollouts, state, setpoints, model, count=21):
    """The shape about standing still, and the costs and paths of some samples. 21 leaves a vector partly filled."""
    horizon, system = rollouts.problem.settings.horizon, rollouts.problem.system
    states, controls = np.tile(state, (horizon + 1, 1)), np.tile(system.rest_control(), (horizon, 1))
    rollouts.load(model)
    setpoints = np.pad(setpoints, [(0, 0), (0, rollouts.node_size - SETPOINT_SIZE)])  # no limit has a weight
    shape = shape_along(rollouts, states, controls, setpoints)
    random = np.random.default_rng(0)
    rollouts.follow(Course(state, setpoints, states, controls, random.normal(0, 0.02, shape.gains.shape)))
    paths = np.zeros((horizon + 1, controls.shape[1] + len(state), count), np.float32)
    return shape, rollouts.run(random.normal(0, 0.5, (*controls.shape, count)), paths), paths


def assert_alike(first, second):
    for ours, theirs in zip(first[0], second[0], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())
    np.testing.assert_allclose(first[1], second[1], rtol=1e-4)
    np.testing.assert_allclose(first[2], second[2], atol=1e-4)


@pytest.mark.parametrize("hidden", [(), (12, 9)])
@pytest.mark.parametrize("name", SYSTEMS)
def test_the_kernel_agrees_with_its_twin_and_with_the_problems_cost(name, hidden):
    case = make_case(name, hidden, network_at_every_stage=True)
    _, costs, paths = compiled = sampled(CompiledRollouts(case.problem), *case[1:])
    assert_alike(compiled, sampled(ArrayRollouts(case.problem), *case[1:]))
    controls = paths[:-1, : len(case.problem.system.controls), -1].astype(float)
    assert costs[-1] == pytest.approx(case.rolled_out(controls)[1], rel=1e-4)


@pytest.mark.parametrize("name", SYSTEMS)
def test_taking_the_network_once_an_interval_agrees_with_the_twin_and_hardly_changes_the_costs(name):
    case = make_case(name, (12, 9), network_at_every_stage=True)
    once = replace(case.problem, settings=case.problem.settings.model_copy(update={"network_at_every_stage": False}))
    compiled = sampled(CompiledRollouts(once), *case[1:])
    assert_alike(compiled, sampled(ArrayRollouts(once), *case[1:]))
    exact = sampled(CompiledRollouts(case.problem), *case[1:])[1]
    assert 0 < np.abs(compiled[1] / exact - 1).max() < 0.02


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_benchmarks_peers_do_the_same_work(library):
    problem = cem_problem(samples=32, horizon=8)
    model = Model(problem.system, "mlp", network=random_network(problem))
    given = problem.system.rest_state((0.0, 0.0, 2.0)), figure_eight(problem.times), model
    peer = BatchedQuadrotor(problem, pytest.importorskip(library))
    assert_alike(sampled(CompiledRollouts(problem), *given), sampled(peer, *given))


@pytest.mark.parametrize("name", SYSTEMS)
def test_iterating_comes_close_to_ipopts_optimum(name):
    case = make_case(name, ipopt={"iterations": 300, "tolerance": 1e-7})
    best = case.rolled_out(case.solved_by(Ipopt(case.problem)).controls)[1]
    idle = case.rolled_out(np.tile(case.problem.system.rest_control(), (12, 1)))[1]
    found = case.rolled_out(case.solved_by(make_planner("cem", case.problem), calls=40).controls)[1]
    assert 0 <= found - best + 1e-6 * best < 0.02 * (idle - best)


def test_a_seed_repeats_its_numbers_and_another_does_not():
    case = make_case("planar")
    plans = [case.solved_by(make_planner("cem", case.problem, seed), calls=3).controls for seed in (4, 4, 5)]
    assert np.array_equal(plans[0], plans[1]) and not np.array_equal(plans[0], plans[2])


@pytest.mark.parametrize("seed", range(3))
def test_the_planar_quadrotor_reaches_a_far_target_with_the_exact_model(seed):
    system = PlanarQuadrotor(command_max=9.81)
    settings = PlannerSettings(horizon=20, growth=1, cem={"samples": 200, "elites": 32})
    planner = make_planner("cem", Problem(system, settings, CostSettings(), 0.05, ()), seed)
    state, setpoints, model = np.zeros(6), np.zeros((21, SETPOINT_SIZE)), Model(system)
    setpoints[:, POSITION] = 10, 0, 10
    for _ in range(200):
        state = stepped(system, state, planner.plan(state, setpoints, model).first_control, 0.05)
    assert np.linalg.norm(state[:2] - 10) < 0.05


def test_it_tracks_a_fast_figure_eight_on_a_heavier_vehicle_in_wind():
    settings = make_settings({"controller": "cem", "mismatch": "gusty", "reference": "figure8", "duration": 8})
    assert fly(settings).rms(after=4) < 0.05


def test_commands_stay_within_limits_while_tumbling_under_a_very_wrong_model():
    commands, (low, high) = tumbling_commands(lambda problem: make_planner("cem", problem), steps=100)
    assert ((low <= commands) & (commands <= high)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_an_absurd_state_fails_and_the_next_plan_is_good(value):
    case = make_case("planar")
    planner = make_planner("cem", case.problem)
    plan = case._replace(state=np.full(6, value)).solved_by(planner)
    assert plan.outcome is Outcome.FAILED and np.isfinite(plan.controls).all()
    assert case.solved_by(planner).outcome is Outcome.SOLVED


@pytest.mark.parametrize("cem", [{"samples": 8, "elites": 4, "exploration": 0.5}, {"exploration": 0, "correlation": 0}])
def test_settings_at_their_limits_still_improve_the_plan(cem):
    case = make_case("planar", horizon=2, cem=cem)
    idle = case.rolled_out(np.tile(case.problem.system.rest_control(), (2, 1)))[1]
    assert case.rolled_out(case.solved_by(make_planner("cem", case.problem), calls=3).controls)[1] < idle


def test_without_a_compiler_it_plans_and_says_why_it_is_slow(monkeypatch, tmp_path):
    monkeypatch.setenv("HMPC_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-compiler")
    case = make_case("planar", network_at_every_stage=True)
    planner = make_planner("cem", case.problem)
    assert "no C compiler" in planner.slow_path
    plan = case.solved_by(planner)
    assert plan.outcome is Outcome.SOLVED
    assert planner.cost == pytest.approx(case.rolled_out(plan.controls)[1], rel=1e-5)


def test_more_elites_than_half_the_samples_are_refused_with_the_fix():
    with pytest.raises(HmpcError, match=r"planner\.cem: elites must be .* 20 or less"):
        make_settings({"planner.cem.samples": 40})
