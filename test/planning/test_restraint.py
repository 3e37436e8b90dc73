"""Every planner obeys the numbers of the cost that change in flight."""

from dataclasses import replace

import numpy as np
import pytest
from planning_cases import make_case

from hmpc_ros.planning.cem.compiled import CompiledCem
from hmpc_ros.planning.cem.interpreted import NumpyCem
from hmpc_ros.planning.cem.rollouts import ArrayRollouts
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.ipopt.planner import Ipopt
from hmpc_ros.planning.rti.compiled import CompiledRti
from hmpc_ros.planning.rti.interpreted import NumpyRti

PLANNERS = {
    "casadi": CompiledRti,
    "casadi-twin": NumpyRti,
    "ipopt": Ipopt,
    "cem": CompiledCem,
    "cem-twin": lambda problem: NumpyCem(ArrayRollouts(problem)),
}


@pytest.mark.parametrize("name", PLANNERS)
def test_a_lower_pace_or_tilt_limit_gives_a_plan_that_leans_less(name):
    case = make_case("planar", hidden=())
    case.state[3:], case.setpoints[:, 0], case.setpoints[:, 2] = 0, 1, 2
    planner = PLANNERS[name](replace(case.problem, cost=case.problem.cost.model_copy(update={"limit": 1e4})))

    def lean(restraint):
        planner.restrain(restraint)
        for _ in range(8):
            plan = planner.plan(case.state, case.setpoints, case.model, 0.0)
        return np.abs(plan.states[:, 2]).max()

    free = lean(Restraint())
    assert free > 0.3
    assert lean(Restraint(pace=0.5)) < free / 2
    assert lean(Restraint(max_tilt=0.1)) < 0.2
