"""Every planner's plan is what the whole model would do, with its map."""

from dataclasses import replace

import numpy as np
import pytest
from planning_cases import make_case

from hmpc_ros.planning.cem.interpreted import NumpyCem
from hmpc_ros.planning.cem.rollouts import ArrayRollouts
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.planning.rti.interpreted import NumpyRti
from hmpc_ros.residuals.force_map import ForceMap

PLANNERS = {
    "casadi": lambda problem: make_planner("casadi", problem),
    "numpy": NumpyRti,
    "ipopt": lambda problem: make_planner("ipopt", problem),
    "cem": lambda problem: make_planner("cem", problem),
    "numpy cem": lambda problem: NumpyCem(ArrayRollouts(problem)),
}
JET = ForceMap(
    ("force_y", "linear_drag_x", "thrust"), np.array([[0.1, 0, 2, 0, 1, 0, 1, 0.15]]), np.array([[3, -1, 0.1]])
)


@pytest.mark.parametrize("hidden", [(12, 9), ()])
@pytest.mark.parametrize("name", PLANNERS)
def test_a_plan_foresees_a_jet_and_forgets_it_with_the_next_model(name, hidden):
    blind = make_case("quadrotor", hidden)
    mapped, planner = blind._replace(model=replace(blind.model, map=JET)), PLANNERS[name](blind.problem)
    for case, other in (mapped, blind), (blind, mapped):
        plan = case.solved_by(planner, calls=12)
        right, wrong = (np.abs(each.rolled_out(plan.controls)[0] - plan.states)[:, :3].max() for each in (case, other))
        assert right < 0.01 < 0.1 < wrong
