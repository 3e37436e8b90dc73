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
from hmpc_ros.systems.integration import rk4_step
from hmpc_ros.systems.numeric import Numeric

SOLVER_OPTIONS = {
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
_PLANES = 1  # for each node: the nearest obstacle's, which is enough on this course


class AcadosPeer(Peer):
    """The network is a CasADi expression, and its weights are acados's global parameters."""

    _name, _options = "network_inside", SOLVER_OPTIONS

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem, sizes)
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            self._solver = AcadosOcpSolver(self._description(), verbose=False)

    def solver_seconds(self) -> float:
        """Of the last step, by acados's own clock. That leaves out Python and whatever is worked out there."""
        return float(self._solver.get_stats("time_tot"))

    def _description(self) -> Any:
        ocp, settings = AcadosOcp(), self.problem.settings
        model, limits = ocp.model, ocp.constraints
        model.name = self._name
        self._describe_cost(ocp, self._describe_dynamics(ocp))
        ocp.parameter_values = np.zeros(model.p.numel())
        limits.idxbu, limits.x0 = np.arange(model.u.numel()), np.zeros(model.x.numel())
        limits.lbu, limits.ubu = self.problem.system.limits
        options = {"N_horizon": settings.horizon, "tf": self.problem.times[-1], "time_steps": self.problem.intervals}
        for name, value in (options | self._options | {"cost_scaling": np.ones(settings.horizon + 1)}).items():
            setattr(ocp.solver_options, name, value)
        ocp.code_gen_options.ext_fun_compile_flags = " ".join(COMPILER_FLAGS)
        ocp.code_gen_options.code_export_directory = str(Path(self._name).resolve())
        return ocp

    def _describe_cost(self, ocp: Any, setpoint: Any) -> None:
        model = ocp.model
        # A reference in the parameters is set in one call. As `yref` it takes a call for each node.
        least_squares(ocp, self._stage_errors(model.x, model.u, setpoint), self._end_errors(model.x, setpoint))

    def _describe_dynamics(self, ocp: Any) -> Any:
        """Fills in the model's symbols and rate, and returns the setpoint's symbol."""
        model = ocp.model
        model.x, model.u = ca.MX.sym("state", self.states.shape[1]), ca.MX.sym("control", self.controls.shape[1])
        model.p, model.p_global = ca.MX.sym("setpoint", SETPOINT_SIZE), ca.MX.sym("weights", self._weights.size)
        model.f_expl_expr = self._whole_rate(ca.vertcat(model.x, model.u), model.p_global, first_order=True)
        ocp.p_global_values = self._weights
        return model.p

    def _shift(self, elapsed: float) -> None:
        self.states, self.controls = shifted(self.states), shifted(self.controls)

    def _give(self, setpoints: Array) -> None:
        self._solver.set_p_global_and_precompute_dependencies(self._weights)
        self._solver.set_flat("p", setpoints.ravel())

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        solver = self._solver
        self._shift(elapsed)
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
        return np.concatenate([setpoints, *self._tangent(features)], axis=1)

    def _tangent(self, features: Array) -> tuple[Array, Array]:
        """Each node's offset, and its slope row by row."""
        value, slope = self._network.linearised(features)
        return value - (slope @ features[:, :, None])[:, :, 0], slope.reshape(len(slope), -1)


class LeanAcadosPeer(LinearisedAcadosPeer):
    """Tuned for acados's own clock: RK4 and its Jacobian as one generated function, which is slow to compile, and a
    linear cost, whose reference takes a Python call for each node.
    """

    _name, _options = "lean", SOLVER_OPTIONS | {"integrator_type": "DISCRETE"}

    def _describe_dynamics(self, ocp: Any) -> Any:
        setpoint = super()._describe_dynamics(ocp)
        discretise(ocp.model, self.problem.settings.interval)
        return setpoint

    def _describe_cost(self, ocp: Any, setpoint: Any) -> None:
        state, control, cost = ocp.model.x, ocp.model.u, ocp.cost
        stage, end = self._stage_errors(state, control, setpoint), self._end_errors(state, setpoint)
        cost.cost_type = cost.cost_type_e = "LINEAR_LS"
        cost.Vx, cost.Vu, cost.Vx_e = (
            ca.evalf(ca.jacobian(*pair)).full() for pair in ((stage, state), (stage, control), (end, state))
        )
        _unit_weights(cost, stage.numel(), end.numel())
        at_zero = self._stage_errors(0, 0, setpoint), self._end_errors(0, setpoint)
        self._references = Numeric([setpoint], [-errors for errors in at_zero])

    def _give(self, setpoints: Array) -> None:
        super()._give(setpoints)
        of_stages, of_end = self._references(setpoints)
        for node, reference in enumerate([*of_stages[:-1], of_end[-1]]):
            self._solver.cost_set(node, "yref", reference)


class AvoidingAcadosPeer(LeanAcadosPeer):
    """Takes the obstacles as the planes that our own code places, so acados spends none of its time on their shapes."""

    _name = "among_obstacles"

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem, sizes)
        self.walls, inputs = quickest_walls(problem, self.surroundings), problem.limits.inputs
        self._point = Numeric([inputs["state"], inputs["given"], problem.tunable], [problem.limits.point])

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


def discretise(model: Any, duration: Any) -> None:
    rate = ca.Function("rate", [model.x, model.u, model.p], [model.f_expl_expr], {"cse": True})
    model.disc_dyn_expr = rk4_step(lambda state: rate(state, model.u, model.p), model.x, duration)


def least_squares(ocp: Any, stage_errors: Any, end_errors: Any) -> None:
    ocp.cost.cost_type = ocp.cost.cost_type_e = "NONLINEAR_LS"
    ocp.model.cost_y_expr, ocp.model.cost_y_expr_e = stage_errors, end_errors
    _unit_weights(ocp.cost, stage_errors.numel(), end_errors.numel())


def _unit_weights(cost: Any, of_stage: int, of_end: int) -> None:
    cost.W, cost.yref, cost.W_e, cost.yref_e = np.eye(of_stage), np.zeros(of_stage), np.eye(of_end), np.zeros(of_end)
