"""The `ipopt` planner: the full nonlinear program, warm-started from the last plan."""

from typing import Any

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.interface import Outcome, Planner
from hmpc_ros.planning.ipopt.program import SLACK_COST, Program, Solvers
from hmpc_ros.planning.limits.packed import TIGHTEST
from hmpc_ros.planning.native.kernel_walls import quickest_walls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model

_MAX_REACH = 1e4  # a plan whose states lie further than this from the first has diverged
_ITERATION_TIME = 0.004  # s, roughly. Counting iterations, and not reading a clock, keeps flights repeatable.
_NEAR = 0.01  # of a limit's scale
_BROKEN = ("Invalid_Number_Detected", "Diverging_Iterates")
# The linear systems are small and banded, and preparing them would cost more than solving them.
BANDED = {
    "nlp_scaling_method": "none",
    "mumps_permuting_scaling": 0,
    "mumps_scaling": 0,
    "mumps_pivot_order": 0,
    "mumps_mem_percent": 100,
    "min_refinement_steps": 0,
}


class Ipopt(Planner):
    """Keeps solvers for each shape of network that it has met. New weights only change their parameters."""

    rethinking = 0

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._program = Program(problem)
        self._built: dict[tuple[int, ...], Solvers] = {}
        self._width = width = self.controls.shape[1]
        self._low = np.full((len(self.states), width + self.states.shape[1]), -np.inf)
        self._high = -self._low
        self._low[:, :width], self._high[:, :width] = problem.system.limits
        self._low[-1, :width] = self._high[-1, :width] = self._rest_control
        self.walls = quickest_walls(problem, self.surroundings)
        prices = self._program.limits.price_table(self.walls)
        is_priced = np.hstack([prices, np.tile(prices[:, -1:], TIGHTEST - 1)]).ravel() > 0
        self._gaps, self._highest = self.states[1:].size, np.where(is_priced, 0, np.inf)
        # Each is the free program's part, and then the limits'.
        self._unknowns, self._bound_multipliers = np.zeros((2, self._low.size + prices.size))
        self._row_multipliers = np.zeros(self._gaps + is_priced.size)
        self._is_near = False  # whether the last plan touched a limit or a wall
        self.iterations = 0  # in the last solve

    def _load(self, model: Model) -> None:
        sizes = model.network.sizes if model.network else ()
        if sizes not in self._built:
            self._built[sizes] = self._build(sizes)
        self._solvers = self._built[sizes]
        self._weights = np.concatenate([model.coefficients, model.network.parameters if model.network else []])

    def _build(self, sizes: tuple[int, ...]) -> Solvers:
        options = solver_options(self.problem)
        return Solvers(*(each.solver(options | each.derivatives()) for each in self._program.programs(sizes)))

    def _restart(self, state: Array) -> None:
        super()._restart(state)
        self._bound_multipliers[:], self._row_multipliers[:], self._is_near = 0, 0, False

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        """While no limit binds, the program without them has the same optimum, and is quicker."""
        if not all(np.isfinite(array).all() for array in (state, setpoints, self._numbers, self._weights)):
            return Outcome.FAILED
        self._shift(elapsed)
        self.states[0] = self._low[0, self._width :] = self._high[0, self._width :] = state
        limits, plan = self._program.limits, (self.states, self.controls)
        goals = limits.values(*plan, self._given(setpoints), self._numbers, self.walls)
        of_nodes = np.hstack([goals, np.tile(self._numbers, (len(goals), 1))])
        parameters = np.concatenate([of_nodes, self.pushes, self._weights], axis=None)
        guess = np.hstack([np.vstack([self.controls, self._rest_control]), self.states]).ravel()
        if not self._is_near:
            outcome = self._solve(guess, parameters, is_limited=False)
            if outcome is Outcome.FAILED or limits.excesses(*plan, goals, self._numbers).max() <= 0:
                return outcome
            self._unknowns[guess.size :] = self._row_multipliers[self._gaps :] = 0
            self._bound_multipliers[guess.size :] = -SLACK_COST  # a slack that is not used is held at zero by its cost
        outcome = self._solve(guess, parameters, is_limited=True)
        self._is_near = bool(limits.excesses(*plan, goals, self._numbers).max() > -_NEAR)
        return outcome

    def _solve(self, guess: Array, parameters: Array, is_limited: bool) -> Outcome:
        solver, highest = (self._solvers.limited, self._highest) if is_limited else (self._solvers.free, np.zeros(0))
        unknowns, gaps = self._unknowns[: solver.numel_in("x0")], np.zeros(self._gaps)
        of_bounds, of_rows = self._bound_multipliers[: unknowns.size], self._row_multipliers[: solver.numel_in("lbg")]
        unknowns[: guess.size], slacks = guess, unknowns.size - guess.size
        found = solver(
            x0=unknowns,
            p=parameters,
            lbx=np.append(self._low, np.zeros(slacks)),
            ubx=np.append(self._high, np.full(slacks, np.inf)),
            lbg=np.append(gaps, np.full(highest.size, -np.inf)),
            ubg=np.append(gaps, highest),
            lam_x0=of_bounds,
            lam_g0=of_rows,
        )
        unknowns[:], of_bounds[:], of_rows[:] = (found[name].full().ravel() for name in ("x", "lam_x", "lam_g"))
        statistics = solver.stats()
        self.iterations = statistics["iter_count"]
        solution = np.clip(unknowns[: guess.size].reshape(self._low.shape), self._low, self._high)
        self.controls[:], self.states[:] = solution[:-1, : self._width], solution[:, self._width :]
        if statistics["return_status"] in _BROKEN or not np.abs(solution - solution[0]).max() < _MAX_REACH:
            return Outcome.FAILED
        return Outcome.SOLVED if statistics["success"] else Outcome.UNFINISHED


def solver_options(problem: Problem) -> dict[str, Any]:
    settings = problem.settings.ipopt
    ipopt = {
        # A command is held while the next is solved, so a long solve costs more than an unfinished one.
        "max_iter": settings.iterations or max(int(problem.period / _ITERATION_TIME), 3),
        "tol": settings.tolerance,
        "compl_inf_tol": settings.tolerance,
        "constr_viol_tol": settings.tolerance / 10,
        "print_level": 0,
        "sb": "yes",
        "option_file_name": "",  # or a stray ipopt.opt in the working directory would change the results
        # The last plan is nearly optimal, so start close to it and with a small barrier.
        "warm_start_init_point": "yes",
        "warm_start_bound_push": 1e-3,
        "warm_start_mult_bound_push": 1e-3,
        "mu_init": 1e-3,
        **BANDED,
        "fixed_variable_treatment": "make_parameter_nodual",  # the first state's multipliers would cost a Jacobian
    }
    quiet = {"print_time": False, "show_eval_warnings": False, "error_on_fail": False}
    # Without these, CasADi would differentiate the whole program once more, for results that are not used.
    return {"ipopt": ipopt, **quiet, "calc_lam_p": False, "no_nlp_grad": True}
