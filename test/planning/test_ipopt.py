from dataclasses import replace

import numpy as np
import pytest
from planning_cases import SYSTEMS, make_case, tumbling_commands

from hmpc_ros.benchmarks.speed.problem import random_network
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.ipopt.planner import Ipopt
from hmpc_ros.planning.ipopt.program import Program
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.simulation.closed_loop import fly

CONVERGED = {"iterations": 300, "tolerance": 1e-7}


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_real_time_iteration_converges_to_ipopts_optimum_with_active_limits(name):
    case = make_case(name, ipopt=CONVERGED, network_at_every_stage=True)
    optimum = case.solved_by(Ipopt(case.problem))
    iterated = case.solved_by(make_planner("casadi", case.problem), calls=150)
    low, high = case.problem.system.limits
    room = np.minimum(optimum.controls - low, high - optimum.controls)
    assert optimum.outcome is Outcome.SOLVED
    assert room.min() < 1e-6 and room.max() > 1e-2
    np.testing.assert_allclose(iterated.controls, optimum.controls, atol=2e-3)
    np.testing.assert_allclose(iterated.states, optimum.states, atol=1e-3)


@pytest.mark.parametrize("hidden", [(), (12, 9)])
def test_the_plan_obeys_the_model_and_no_nearby_plan_is_cheaper(hidden):
    case = make_case("quadrotor", hidden, ipopt=CONVERGED)
    plan = case.solved_by(Ipopt(case.problem))
    states, cost = case.rolled_out(plan.controls)
    np.testing.assert_allclose(plan.states, states, atol=1e-6)
    for nudge in np.random.default_rng(0).normal(0, 1e-3, (10, *plan.controls.shape)):
        assert case.rolled_out(np.clip(plan.controls + nudge, *case.problem.system.limits))[1] > cost


def test_new_weights_change_the_plan_without_a_new_solver(monkeypatch):
    built, build = [], Program.programs
    monkeypatch.setattr(Program, "programs", lambda self, sizes: built.append(sizes) or build(self, sizes))
    case = make_case("planar", ipopt=CONVERGED)
    planner, networks = Ipopt(case.problem), [random_network(case.problem, (8,), seed) for seed in (1, 2)]
    for network in (None, *networks, None):
        changed = case._replace(model=replace(case.model, network=network))
        plan = changed.solved_by(planner)
        np.testing.assert_allclose(plan.states, changed.rolled_out(plan.controls)[0], atol=1e-6)
    assert built == [(), networks[0].sizes]


def test_a_bounded_solve_says_so_and_later_calls_finish_it_silently(capfd):
    case = make_case("planar", ipopt={"iterations": 4})
    planner = Ipopt(case.problem)
    assert case.solved_by(planner).outcome is Outcome.UNFINISHED
    assert planner.iterations == 4
    assert case.solved_by(planner, calls=20).outcome is Outcome.SOLVED
    assert planner.iterations < 4
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_an_absurd_state_fails_silently_and_the_next_plan_is_good(value, capfd):
    case = make_case("planar", ipopt=CONVERGED)
    planner = Ipopt(case.problem)
    plan = case._replace(state=np.full(6, value)).solved_by(planner)
    assert plan.outcome is Outcome.FAILED and np.isfinite(plan.controls).all()
    assert case.solved_by(planner).outcome is Outcome.SOLVED
    assert capfd.readouterr() == ("", "")


def test_commands_stay_within_limits_while_tumbling_under_a_very_wrong_model():
    commands, (low, high) = tumbling_commands(Ipopt, steps=50)
    assert ((low <= commands) & (commands <= high)).all()


def test_it_flies_a_heavier_vehicle_to_the_goal_with_the_learner():
    flight = fly(make_settings({"controller": "ipopt", "system": "planar", "rate": 25, "duration": 5}))
    assert flight.errors[-1] < 0.01
