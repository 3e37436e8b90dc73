from dataclasses import replace

import numpy as np
import pytest
from planning_cases import SYSTEMS, Case, assert_same_plan, make_case, random_obstacles, stepped, tumbling_commands

from hmpc_ros.benchmarks.speed import cem as benchmark
from hmpc_ros.benchmarks.speed.cem_error import cem_errors
from hmpc_ros.benchmarks.speed.problem import figure_eight, random_network
from hmpc_ros.errors import HmpcError
from hmpc_ros.planning.cem.compiled import CompiledCem
from hmpc_ros.planning.cem.interpreted import NumpyCem
from hmpc_ros.planning.cem.rollouts import ArrayRollouts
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

_UNEVEN = {"samples": 91, "elites": 19, "iterations": 1}  # each kind of sample leaves a vector partly filled


def assert_scored_alike(planner, twin, model):
    """The kernel's last samples, near and far, rolled out again by `twin`."""
    twin.load(model)
    twin.follow(planner.course)
    np.testing.assert_allclose(
        planner.roll_out(), twin.run(planner.offsets, 2 * planner.sampling.whole.pairs), rtol=1e-4
    )


@pytest.mark.parametrize("every_stage", [True, False])
@pytest.mark.parametrize("hidden", [(), (12, 9)])
@pytest.mark.parametrize("name", SYSTEMS)
def test_the_kernel_agrees_with_its_twin_and_with_the_problems_cost(name, hidden, every_stage):
    case = make_case(name, hidden, network_at_every_stage=every_stage, cem=_UNEVEN)
    planner, twin = CompiledCem(case.problem), NumpyCem(ArrayRollouts(case.problem))
    step_together(case, planner, twin)
    assert_scored_alike(planner, twin.rollouts, case.model)
    assert_same_search(planner, twin)
    states, cost = case.rolled_out(planner.controls)
    if every_stage or not hidden:
        np.testing.assert_allclose(planner.states, states, atol=1e-4)
        assert planner.cost == pytest.approx(cost, rel=1e-4)
    else:
        assert 0 < abs(planner.cost / cost - 1) < 0.02


def step_together(case, planner, twin):
    """One round from the same warm plan. Over several, the kinks of limits would magnify any difference."""
    case.solved_by(planner), case.solved_by(twin)
    twin.states[:], twin.controls[:], twin.deviation = planner.states, planner.controls, planner.deviation
    twin.penalty.shifts[:], twin.sampling.whole.carried[:] = planner.penalty.shifts, planner.sampling.whole.carried
    for each in planner, twin:
        each.plan(case.state, case.setpoints, case.model, elapsed=0.013)


def assert_same_search(planner, twin):
    fresh = -twin.sampling.whole.carried.shape[2]
    pairs = [(planner.course.gains, twin.shape.gains), (planner.offsets[:, :, :fresh], twin.offsets[:, :, :fresh])]
    pairs.append((planner.offsets[:, :, fresh:].sum(2), twin.offsets[:, :, fresh:].sum(2)))  # in any order
    if not twin.problem.settings.network_at_every_stage:
        pairs.append((planner.course.tangents, twin.shape.tangents))
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max())
    assert planner.deviation == pytest.approx(twin.deviation, rel=0.02)
    assert_same_plan(planner, twin, share=5e-3)


def test_the_kernel_and_its_twin_weigh_the_same_limits_and_walls():
    case = make_case("quadrotor", cem=_UNEVEN)
    problem = replace(case.problem, cost=CostSettings(max_speed=0.3))
    planner, twin = planners = CompiledCem(problem), NumpyCem(ArrayRollouts(problem))
    for each in planners:
        each.surroundings.fence[:] = (-1, -1, 0), (0.1, 1, 3)
        each.surroundings.obstacles = random_obstacles(np.random.default_rng(0), 30)
    step_together(case, planner, twin)
    assert_same_search(planner, twin)
    assert twin.penalty.shifts[:, [0, -1]].max(axis=0).min() > 0  # of the speed, and of the walls
    np.testing.assert_allclose(planner.penalty.shifts, twin.penalty.shifts, atol=0.02 * twin.penalty.shifts.max())


def test_the_networks_tangent_tells_mirrored_samples_apart_as_the_network_does():
    case = make_case("quadrotor")
    planner, twin = CompiledCem(case.problem), ArrayRollouts(case.problem)
    case.solved_by(planner, calls=3)
    twin.load(case.model)
    twin.follow(planner.course)
    pairs = planner.sampling.whole.pairs
    ours, whole = (
        costs[pairs : 2 * pairs] - costs[:pairs] for costs in (planner.roll_out(), twin.run(planner.offsets))
    )
    assert 0 < np.linalg.norm(ours - whole) < 0.05 * np.linalg.norm(whole)


def test_the_kernel_and_its_twin_split_an_unsettled_plans_samples_alike():
    case = make_case("planar", hidden=(), cem={"samples": 500, "iterations": 1})
    planner, twin = CompiledCem(case.problem), NumpyCem(ArrayRollouts(case.problem))
    case.solved_by(planner), case.solved_by(twin)
    assert planner.sampling.parts == 3 and twin.sampling.part.carried.any()
    assert_same_search(planner, twin)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_benchmarks_peers_do_the_same_work(library, monkeypatch):
    monkeypatch.setitem(benchmark.BATCH, library, 20)
    problem = benchmark.cem_problem(samples=48, horizon=8)
    model = Model(problem.system, "mlp", network=random_network(problem))
    case = Case(problem, problem.system.rest_state((0.0, 0.0, 2.0)), figure_eight(problem.times), model)
    planner, peer = CompiledCem(problem), NumpyCem(benchmark.BatchedQuadrotor(problem, pytest.importorskip(library)))
    case.solved_by(planner), case.solved_by(peer)
    assert_same_search(planner, peer)
    assert_scored_alike(planner, peer.rollouts, model)


@pytest.mark.parametrize("name", SYSTEMS)
def test_iterating_comes_close_to_ipopts_optimum(name):
    case = make_case(name, ipopt={"iterations": 300, "tolerance": 1e-7})
    best = case.rolled_out(case.solved_by(Ipopt(case.problem)).controls)[1]
    idle = case.rolled_out(np.tile(case.problem.system.rest_control(), (12, 1)))[1]
    found = case.rolled_out(case.solved_by(make_planner("cem", case.problem), calls=40).controls)[1]
    assert 0 <= found - best + 1e-6 * best < 0.02 * (idle - best)


def test_more_samples_fly_closer_to_the_optimum_through_a_kick_that_saturates_the_rotors():
    few, more, many = (row.departure_m for row in cem_errors((100, 500, 3000), steps=44, seeds=range(3)))
    assert more < 0.7 * few and many < 0.7 * more and many < 0.003


def test_more_samples_lower_a_flights_error_though_the_elites_stay_as_many():
    given = {"controller": "cem", "mismatch": "none", "residual": "none", "reference": "figure8", "duration": 0.6}
    optimum = fly(make_settings(given | {"controller": "casadi"})).positions
    flights = (fly(make_settings(given | {"planner.cem.samples": count})) for count in (100, 500, 2500))
    few, more, many = (np.linalg.norm(flight.positions - optimum, axis=1).mean() for flight in flights)
    assert more < few / 2 and many < more / 2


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


@pytest.mark.filterwarnings("ignore::UserWarning")  # the reference passes the limit on purpose
def test_it_flies_calmly_against_a_speed_limit_with_delay_and_noise():
    sim = {"delay": 0.02, "lag": 0.03, "noise": {"position": 0.002, "velocity": 0.02, "rates": 0.02}}
    given = {"controller": "cem", "mismatch": "gusty", "residual": "none", "reference": "figure8", "duration": 1.5}
    flight = fly(make_settings(given, sim=sim, cost={"max_speed": 1}))
    assert np.abs(flight.states[50:, 10:]).max() < 1 and np.diff(flight.commands[50:], axis=0).std() < 0.3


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
