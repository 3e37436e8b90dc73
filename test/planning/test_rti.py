"""The compiled real-time iteration, against its NumPy twin, finite differences and DAQP."""

import casadi as ca
import numpy as np
import pytest
from planning_cases import assert_same_plan, model_of, situation

from hmpc_ros.planning.costs.total import CostSettings
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.native import compiler
from hmpc_ros.planning.problem import PlannerSettings, Problem
from hmpc_ros.planning.rti import compiled as rti
from hmpc_ros.planning.rti.compiled import CompiledRti
from hmpc_ros.planning.rti.expressions import damping
from hmpc_ros.planning.rti.interpreted import NumpyRti
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import symbolic_network
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.registry import system_class

SYSTEMS = ["quadrotor", "quadrotor-rates", "planar", "pendulum1", "pendulum2", "pendulum3"]
both_forms = pytest.mark.parametrize("form", [CompiledRti, NumpyRti])


def problem_of(name="quadrotor", limit=1000, **settings):
    system = system_class(name)()
    settings = PlannerSettings(**{"horizon": 10, "interval": 0.03, **settings})
    return Problem(system, settings, CostSettings(limit=limit), 0.01, system.network_inputs)


def central_differences(function, point, step=1e-6):
    moves = step * np.eye(len(point))
    return np.column_stack([(function(point + move) - function(point - move)) / (2 * step) for move in moves])


@pytest.mark.parametrize("every_stage", [False, True])
@pytest.mark.parametrize("name", SYSTEMS)
def test_the_kernel_plans_as_its_twin_does(name, every_stage):
    problem = problem_of(name, network_at_every_stage=every_stage, damping=0.1)
    kernel, twin = CompiledRti(problem), NumpyRti(problem)
    state, setpoints = situation(problem)
    models = [model_of(problem), model_of(problem, (7,)), Model(problem.system), model_of(problem, (8, 20, 5))]
    for model, elapsed in zip(models, [None, None, 0.025, 0.0], strict=True):
        assert kernel.plan(state, setpoints, model, elapsed).outcome is Outcome.SOLVED
        assert twin.plan(state, setpoints, model, elapsed).outcome is Outcome.SOLVED
        assert_same_plan(kernel, twin)


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_kernels_derivatives_are_those_of_finite_differences(name):
    problem = problem_of(name, network_at_every_stage=True)
    system, model, planner = problem.system, model_of(problem), CompiledRti(problem)
    start, setpoints = situation(problem)
    planner.plan(start, setpoints, model)
    states, controls = planner.states.copy(), planner.controls.copy()
    planner.plan(start, setpoints, model, elapsed=0)
    dynamics, cost = planner.linearisation()

    state, control = system.symbols()
    learned = symbolic_network(problem.features(state, control), ca.DM(model.network.parameters), model.network.sizes)
    rate = ca.Function("rate", [state, control], [problem.state_rate(state, control, model.coefficients, learned)])
    for k in (0, 4, 9):
        errors = problem.errors(state, control, rate(state, control)[system.velocity_part], ca.SX(setpoints[k]))
        weighted = (
            problem.state_weights[k] ** 0.5 * errors.of_state,
            problem.effort_weights[k] ** 0.5 * errors.of_effort,
        )
        gap = rk4_step(lambda at: rate(at, control), state, problem.intervals[k]) - states[k + 1]
        both = ca.Function("both", [ca.vertcat(control, state)], [ca.vertcat(gap, *weighted)])
        point = np.concatenate([controls[k], states[k]])
        slopes = central_differences(lambda at, both=both: both(at).full().ravel(), point)
        steps, rows = np.split(np.column_stack([slopes, both(point).full()]), [system.state_size])
        np.testing.assert_allclose(dynamics[k], steps, atol=2e-5 * np.abs(steps).max())
        expected = (rows.T @ rows)[:-1]
        np.testing.assert_allclose(cost[k, :-1], expected, atol=2e-5 * np.abs(expected).max() + damping(problem).max())


def daqp_controls(dynamics, cost, controls, limits):
    """The same QP, condensed by CasADi and not by us."""
    horizon, width = controls.shape
    moves, state, total = ca.MX.sym("moves", width, horizon), ca.MX.zeros(dynamics.shape[1]), 0
    for k in range(horizon + 1):
        point = ca.vertcat(moves[:, k] if k < horizon else ca.MX.zeros(width), state, 1)
        total += ca.bilin(ca.DM(cost[k]), point, point)
        state = ca.DM(dynamics[k]) @ point if k < horizon else None
    solver = ca.qpsol("reference", "daqp", {"x": ca.vec(moves), "f": total})
    found = solver(lbx=(limits[0] - controls).ravel(), ubx=(limits[1] - controls).ravel())
    return controls + found["x"].full().reshape(controls.shape)


def test_the_riccati_solver_agrees_with_daqp_on_saturated_problems():
    problem = problem_of(limit=0)
    planner, model, limits = CompiledRti(problem), model_of(problem), problem.system.limits
    sweeps, saturated = [], []
    for seed in range(30):
        state, setpoints = situation(problem, seed, spread=0.7)
        planner.reset()
        planner.plan(state, setpoints, model)  # its active set is the next one's first guess
        before = planner.controls.copy()
        assert planner.plan(state, situation(problem, seed + 100, 0.7)[1], model, 0).outcome is Outcome.SOLVED
        np.testing.assert_allclose(planner.controls, daqp_controls(*planner.linearisation(), before, limits), atol=1e-5)
        sweeps.append(planner.sweeps)
        saturated.append(np.isin(planner.controls, limits).sum())
    assert np.median(saturated) >= 5
    assert np.median(sweeps) > 1


def test_the_dual_method_takes_over_when_the_active_set_does_not_settle(monkeypatch):
    problem = problem_of("planar", limit=0)
    patient, model = CompiledRti(problem), model_of(problem)
    monkeypatch.setattr(rti, "MAX_SWEEPS", 1)
    impatient = CompiledRti(problem)
    for planner in (patient, impatient):
        assert planner.plan(*situation(problem, spread=2), model).outcome is Outcome.SOLVED
    assert patient.sweeps > 1
    assert impatient.sweeps == 0
    assert_same_plan(patient, impatient, share=1e-6)


@both_forms
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("where", [0, 1], ids=["state", "setpoints"])
def test_a_number_that_is_not_finite_resets_the_planner_and_leaves_no_trace(form, poison, where):
    problem = problem_of()
    planner, fresh, model = form(problem), form(problem), model_of(problem)
    planner.plan(*situation(problem), model)
    poisoned = situation(problem)
    poisoned[where][..., 2] = poison
    plan = planner.plan(*poisoned, model)
    assert plan.outcome is Outcome.FAILED
    np.testing.assert_array_equal(plan.first_control, problem.system.rest_control())
    for each in (planner, fresh):
        assert each.plan(*situation(problem), model).outcome is Outcome.SOLVED
    assert_same_plan(planner, fresh, share=1e-9)


@both_forms
def test_with_a_tolerance_the_iterations_end_after_the_first_that_moves_the_controls_little(form):
    problem, patient = problem_of("planar"), problem_of("planar", iterations=30, tolerance=0.01)
    single, model, (low, high) = form(problem), model_of(problem), problem.system.limits
    moves, before = [], problem.system.rest_control()
    while not moves or moves[-1] >= 0.01:
        controls = single.plan(*situation(problem, spread=0.3), model, elapsed=0).controls.copy()
        moves, before = [*moves, np.abs((controls - before) / (high - low)).max()], controls
    assert 1 < len(moves) < 30 and moves[-1] > 1e-4
    np.testing.assert_allclose(form(patient).plan(*situation(problem, spread=0.3), model).controls, before, atol=1e-6)


@both_forms
def test_a_quaternion_and_its_negative_get_the_same_controls(form):
    problem = problem_of()
    model, (state, setpoints) = model_of(problem), situation(problem)
    flipped = state.copy()
    flipped[3:7] *= -1
    first, second = (form(problem).plan(each, setpoints, model).controls for each in (state, flipped))
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_plan_a_kilometre_from_the_origin_is_the_same_as_one_near_it():
    problem = problem_of()
    model, (state, setpoints) = model_of(problem), situation(problem)
    near = CompiledRti(problem).plan(state, setpoints, model).controls
    state[:2] += 1e3
    setpoints[:, :2] += 1e3
    np.testing.assert_allclose(CompiledRti(problem).plan(state, setpoints, model).controls, near, atol=2e-3)


@pytest.mark.parametrize("level", range(2), ids=["baseline", "avx2"])
def test_narrower_vectors_give_the_same_plan(level, monkeypatch):
    if level >= compiler.vector_level():
        pytest.skip("this CPU has no wider vectors to compare with")
    problem = problem_of("planar")
    widest, model = CompiledRti(problem), model_of(problem)
    monkeypatch.setattr(compiler, "vector_level", lambda: level)
    narrow = CompiledRti(problem)
    for planner in (widest, narrow):
        planner.plan(*situation(problem, spread=1), model)
    assert_same_plan(widest, narrow, share=1e-4)
