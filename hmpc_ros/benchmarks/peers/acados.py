"""The benchmark problem as acados's real-time iteration, with the network inside it or linearised outside it."""

import contextlib
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
from acados_template import ACADOS_INFTY, AcadosOcp, AcadosOcpSolver

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.peers.base import COMPILER_FLAGS, TOLERANCE, Peer, shifted
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.limits.walls import FACES, OFFSET
from hmpc_ros.planning.native.kernel_walls import quickest_walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.goals import SETPOINT_SIZE
from hmpc_ros.systems.numeric import Numeric

_SOLVER_OPTIONS = {
    "nlp_solver_type": "SQP_RTI",
    "hessian_approx": "GAUSS_NEWTON",
    "integrator_type": "ERK",
    "sim_method_num_stages": 4,
    "sim_method_num_steps": 1,
    "qp_solver": "PARTIAL_CONDENSING_HPIPM",
    "qp_solver_cond_N": 5,
    # The fastest of the settings tried: full and partial condensing, HPIPM's modes, its tolerance and its warm start.
    "hpipm_mode": "SPEED_ABS",
    "qp_solver_mu0": 1.0,
    "qp_tol": TOLERANCE,
    "qp_solver_warm_start": 2,
    "nlp_solver_warm_start_first_qp": True,
}
# The fastest of those tried there: hard or soft, one plane or two, each condensing, and a cold start in SPEED mode.
_AMONG_OBSTACLES = {"qp_solver_cond_N": 4}
_PLANES = 1  # for each node: the nearest obstacle's, which is enough on this course


class AcadosPeer(Peer):
    """The network is a CasADi expression, and its weights are acados's global parameters."""

    _name, _options = "network_inside", _SOLVER_OPTIONS

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem, sizes)
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            self._solver = AcadosOcpSolver(self._description(), verbose=False)

    def _description(self) -> Any:
        ocp, settings = AcadosOcp(), self.problem.settings
        model, cost, limits = ocp.model, ocp.cost, ocp.constraints
        model.name = self._name
        setpoint = self._describe_dynamics(ocp)
        ocp.parameter_values = np.zeros(model.p.numel())
        # A reference in the parameters is set in one call. As `yref` it would take a call for each node.
        cost.cost_type = cost.cost_type_e = "NONLINEAR_LS"
        model.cost_y_expr = self._stage_errors(model.x, model.u, setpoint)
        model.cost_y_expr_e = self._end_errors(model.x, setpoint)
        cost.W, cost.W_e = np.eye(model.cost_y_expr.numel()), np.eye(model.cost_y_expr_e.numel())
        cost.yref, cost.yref_e = np.zeros(len(cost.W)), np.zeros(len(cost.W_e))
        limits.idxbu, limits.x0 = np.arange(model.u.numel()), np.zeros(model.x.numel())
        limits.lbu, limits.ubu = self.problem.system.limits
        options = {"N_horizon": settings.horizon, "tf": self.problem.times[-1], **self._options}
        for name, value in (options | {"cost_scaling": np.ones(settings.horizon + 1)}).items():
            setattr(ocp.solver_options, name, value)
        ocp.code_gen_options.ext_fun_compile_flags = " ".join(COMPILER_FLAGS)
        ocp.code_gen_options.code_export_directory = str(Path(self._name).resolve())
        return ocp

    def _describe_dynamics(self, ocp: Any) -> Any:
        """Fills in the model's symbols and rate, and returns the setpoint's symbol."""
        model = ocp.model
        model.x, model.u = ca.MX.sym("state", self.states.shape[1]), ca.MX.sym("control", self.controls.shape[1])
        model.p, model.p_global = ca.MX.sym("setpoint", SETPOINT_SIZE), ca.MX.sym("weights", self._weights.size)
        model.f_expl_expr = self._whole_rate(ca.vertcat(model.x, model.u), model.p_global, first_order=True)
        ocp.p_global_values = self._weights
        return model.p

    def _give(self, setpoints: Array) -> None:
        self._solver.set_p_global_and_precompute_dependencies(self._weights)
        self._solver.set_flat("p", setpoints.ravel())

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        solver = self._solver
        self.states, self.controls = shifted(self.states), shifted(self.controls)
        self.states[0] = state
        self._give(setpoints)
        solver.set_flat("x", self.states.ravel())
        solver.set_flat("u", self.controls.ravel())
        solver.set(0, "lbx", state)
        solver.set(0, "ubx", state)
        status = solver.solve()
        self.states = solver.get_flat("x").reshape(self.states.shape)
        self.controls = solver.get_flat("u").reshape(self.controls.shape)
        return Outcome.FAILED if status else Outcome.SOLVED


class LinearisedAcadosPeer(AcadosPeer):
    """NumPy linearises the network once an interval, in one batch, and acados takes the result as parameters."""

    _name = "network_outside"

    def _describe_dynamics(self, ocp: Any) -> Any:
        model, (inputs, *_, outputs) = ocp.model, self._sizes
        model.x, model.u = self.problem.system.symbols()
        setpoint, offset = ca.SX.sym("setpoint", SETPOINT_SIZE), ca.SX.sym("offset", outputs)
        slope = ca.SX.sym("slope", inputs, outputs)
        model.p = ca.vertcat(setpoint, offset, ca.vec(slope))
        model.f_expl_expr = self._rate(model.x, model.u, offset + slope.T @ ca.vertcat(model.x, model.u))
        return setpoint

    def _give(self, setpoints: Array) -> None:
        self._solver.set_flat("p", self._parameters(setpoints).ravel())

    def _parameters(self, setpoints: Array) -> Array:
        midpoints = (self.states + shifted(self.states)) / 2
        features = np.concatenate([midpoints, np.concatenate([self.controls, self.controls[-1:]])], axis=1)
        value, slope = self._network.linearised(features)
        offset = value - (slope @ features[:, :, None])[:, :, 0]
        return np.concatenate([setpoints, offset, slope.reshape(len(slope), -1)], axis=1)


class AvoidingAcadosPeer(LinearisedAcadosPeer):
    """Takes the obstacles as the planes that our own code places, so acados spends none of its time on their shapes."""

    _name, _options = "among_obstacles", _SOLVER_OPTIONS | _AMONG_OBSTACLES

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem, sizes)
        self.walls, inputs = quickest_walls(problem, self.surroundings), problem.limits.inputs
        self._point = Numeric([inputs["state"], inputs["given"], problem.tunable], [problem.limits.point])
        self.solver_seconds: list[float] = []  # acados's own `time_tot`, of every step

    def _describe_dynamics(self, ocp: Any) -> Any:
        setpoint, model, limits = super()._describe_dynamics(ocp), ocp.model, self.problem.limits
        point = ca.Function(
            "point", [limits.inputs["state"], limits.inputs["given"], self.problem.tunable], [limits.point]
        )
        planes = ca.SX.sym("planes", 4, _PLANES)
        model.p = ca.vertcat(model.p, ca.vec(planes))
        for ending, given in zip(
            ("", "_e"), self._given(np.zeros((len(self.states), SETPOINT_SIZE)))[-2:], strict=True
        ):
            room = planes[:3, :].T @ point(model.x, given, self._numbers) - planes[3, :].T
            setattr(model, f"con_h_expr{ending}", room)
            setattr(ocp.constraints, f"lh{ending}", np.zeros(_PLANES))
            setattr(ocp.constraints, f"uh{ending}", np.full(_PLANES, ACADOS_INFTY))
        return setpoint

    def _parameters(self, setpoints: Array) -> Array:
        self.walls.place(self._point(self.states, self._given(setpoints), self._numbers)[0], setpoints)
        planes = self.walls.table[:, FACES : FACES + _PLANES, : OFFSET + 1].reshape(len(setpoints), -1)
        return np.hstack([super()._parameters(setpoints), planes])

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        outcome = super()._improve(state, setpoints, elapsed)
        self.solver_seconds.append(float(self._solver.get_stats("time_tot")))
        return outcome
