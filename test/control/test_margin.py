"""The margins that the planner is given, against what the model's errors really do."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.control.tube import tube_of
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.limits.surroundings import PLACE, SPEED, TILT
from hmpc_ros.residuals.uncertainty import Uncertainty

HOVER = {"reference": "hold", "residual": "none", "mismatch": "none"}


def margins_of(loop):
    return loop.controller.planner.surroundings.margins


def only(loop, term, value):
    return value * (np.array(loop.controller.system.term_names) == term)


@pytest.mark.parametrize(("term", "axis", "column"), [("force_x", 0, 0), ("force_z", 2, 2), ("torque_x", 1, 3)])
def test_the_tube_starts_as_free_motion_and_ends_at_the_offset_of_the_real_loop(term, axis, column):
    loop = ClosedLoop(make_settings(HOVER))
    problem, model = loop.controller.planner.problem, loop.controller.guard.model
    assert loop.controller.offer(replace(model, coefficients=only(loop, term, 0.3))) is None
    offset = np.abs(loop.run(1.5).positions[-1] - (0, 0, 1))
    responses = 0.3 * tube_of(problem).responses(Restraint(), lead=0.0)[:, axis, column]
    assert responses[-1] == pytest.approx(offset[axis], rel=0.1)
    if column == axis:
        assert responses[:3] == pytest.approx(0.3 * problem.times[:3] ** 2 / 2, rel=0.2)


@pytest.mark.parametrize("values", [{}, {"output": "rates"}, {"system": "planar"}])
def test_without_learning_it_covers_the_sag_of_a_heavy_vehicle(values):
    loop = ClosedLoop(make_settings(HOVER | values, mismatch="slight"))
    sag, margins = loop.run(2.5).errors[-1], margins_of(loop)
    assert 0.05 < sag < margins[-1, 2] < 1.6 * sag
    assert not margins[0].any() and (np.diff(margins, axis=0) >= 0).all()


def test_it_covers_the_sag_under_a_bold_weight_that_is_drawn_back():
    loop = ClosedLoop(make_settings(HOVER, mismatch="slight", cost={"position": 1e6}))
    sag = loop.run(2.5).errors[-1]
    assert 0.01 < sag < margins_of(loop)[-1, 2] < 2 * sag


def test_it_is_wide_at_first_shrinks_and_widens_smoothly_after_a_fault_with_no_learner():
    loop = ClosedLoop(make_settings(HOVER, sim={"events": [{"at": 4, "actuator": 2, "strength": 0.8}]}))
    sizes = []
    for _ in range(470):
        loop.step()
        sizes.append(loop.controller.margin.size)
    assert 0.1 < max(sizes[:100]) < 0.3
    assert sizes[399] < 0.02
    assert sizes[-1] > 0.06 and margins_of(loop)[-1, TILT] > np.radians(2)
    assert np.abs(np.diff(sizes[400:])).max() < 0.25 * sizes[-1]


def test_an_uncertain_drag_widens_it_only_where_the_plan_is_fast():
    def widest(goal):
        loop = ClosedLoop(make_settings(HOVER, reference="goal", goal=goal))
        unsure = Uncertainty(np.diag(only(loop, "drag", 0.1**2)), np.zeros(6))
        assert loop.controller.offer(replace(loop.controller.guard.model, uncertainty=unsure)) is None
        loop.run(0.8)
        return margins_of(loop)[-1]

    slow, fast = widest([0.1, 0, 1]), widest([6, 0, 1])
    assert fast[PLACE].max() > 0.05 > 10 * slow[PLACE].max()
    assert fast[SPEED] > 10 * slow[SPEED]


def test_the_setting_scales_it_and_a_stopped_vehicle_has_none():
    loops = [ClosedLoop(make_settings(HOVER, safety={"margin": factor})) for factor in (0, 1, 2)]
    for loop in loops:
        loop.run(0.2)
    off, usual, double = map(margins_of, loops)
    assert usual.any() and not off.any()
    assert double == pytest.approx(2 * usual, rel=0.01)
    loops[1].controller.mission.stop("told to")
    loops[1].run(0.05)
    assert not usual.any()


def test_a_users_system_has_one_along_the_axes_that_it_moves_on():
    loop = ClosedLoop(make_settings(system="examples.car:Car", residual="none", mismatch="slight"))
    loop.run(0.5)
    x, y, z, speed, tilt = margins_of(loop)[-1]
    assert x == y > 0 and speed > 0
    assert z == tilt == 0
