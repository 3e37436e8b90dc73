"""The benchmark problem in do-mpc, with compiled dynamics, a Gauss-Newton Hessian and do-mpc's own warm start."""

import warnings
from collections.abc import Sequence
from typing import Any

import casadi as ca

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.peers.base import COMPILER_FLAGS, WHOLE_JACOBIAN, Peer, compiler_command
from hmpc_ros.benchmarks.peers.nlp import NO_EXTRAS, WARM_IPOPT
from hmpc_ros.planning.interface import Outcome
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.goals import SETPOINT_SIZE

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it lists the optional features that it lacks
    import do_mpc


class DoMpcPeer(Peer):
    """A discrete model, so that do-mpc solves the same RK4 problem and not a larger one by collocation."""

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem, sizes)
        model = self._discrete_model()
        self._mpc = mpc = do_mpc.controller.MPC(model)
        mpc.settings.n_horizon, mpc.settings.t_step = problem.settings.horizon, problem.settings.interval
        mpc.settings.store_lagr_multiplier, mpc.settings.store_solver_stats = False, []
        mpc.settings.nlpsol_opts = {"ipopt": WARM_IPOPT, **NO_EXTRAS}
        state, control, setpoint = model.x["state"], model.u["control"], model.tvp["setpoint"]
        mpc.set_objective(
            lterm=ca.sumsqr(self._stage_errors(state, control, setpoint)),
            mterm=ca.sumsqr(self._end_errors(state, setpoint)),
        )
        mpc.set_rterm(control=0.0)
        mpc.bounds["lower", "_u", "control"], mpc.bounds["upper", "_u", "control"] = problem.system.limits
        self._given_setpoints, self._given_weights = mpc.get_tvp_template(), mpc.get_p_template(1)
        mpc.set_tvp_fun(lambda _: self._given_setpoints)
        mpc.set_p_fun(lambda _: self._given_weights)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # do-mpc calls NumPy on CasADi's values
            mpc.prepare_nlp()
        mpc.settings.nlpsol_opts["hess_lag"] = _gauss_newton_hessian(mpc)
        mpc.create_nlp()

    def _discrete_model(self) -> Any:
        model = do_mpc.model.Model("discrete", "MX")
        state = model.set_variable("_x", "state", self.states.shape[1])
        control = model.set_variable("_u", "control", self.controls.shape[1])
        weights = model.set_variable("_p", "weights", self._weights.size)
        model.set_variable("_tvp", "setpoint", SETPOINT_SIZE)
        point = ca.MX.sym("point", state.numel() + control.numel())
        # This compiles one interval and its Jacobian. `compile_nlp` takes a minute, and then fails in do-mpc 5.1.
        compiler = " ".join(compiler_command())
        build = {"compiler": compiler, "flags": COMPILER_FLAGS, "cleanup": False}
        options = {"jit": bool(compiler), "compiler": "shell", "jit_options": build, "jit_cleanup": False}
        end = self._next_state(point, weights, first_order=True)
        step = ca.Function("step", [point, weights], [end], options | WHOLE_JACOBIAN)
        model.set_rhs("state", step(ca.vertcat(state, control), weights))
        model.setup()
        return model

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        mpc = self._mpc
        if not elapsed:
            mpc.reset_history()
            mpc.x0, mpc.u0 = state, self.controls[0]
            mpc.set_initial_guess()
        self._given_setpoints.master = ca.DM(setpoints.ravel())
        self._given_weights.master = ca.DM(self._weights)
        self.controls[0] = mpc.make_step(state).ravel().clip(*self.problem.system.limits)
        return Outcome.SOLVED


def _gauss_newton_hessian(mpc: Any) -> ca.Function:
    """The cost's own Hessian, which is a constant."""
    unknowns, given = mpc.opt_x.cat, mpc.opt_p.cat
    hessian = ca.Function("hessian", [unknowns, given], [ca.hessian(mpc.nlp_obj, unknowns)[0]])(0, 0)
    scale, multipliers = ca.MX.sym("scale"), ca.MX.sym("multipliers", ca.vertcat(*mpc.nlp_cons).numel())
    return ca.Function("nlp_hess_l", [unknowns, given, scale, multipliers], [scale * ca.triu(hessian)])
