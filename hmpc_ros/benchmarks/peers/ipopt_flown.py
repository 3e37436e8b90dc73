"""The flown problem for IPOPT: the program of `controller:=ipopt`, with all of its functions compiled."""

from collections.abc import Sequence

import casadi as ca

from hmpc_ros.benchmarks.peers.base import compiled
from hmpc_ros.benchmarks.peers.nlp import WARM_IPOPT
from hmpc_ros.learning.online.checkpoints import copied
from hmpc_ros.planning.ipopt.planner import Ipopt, solver_options
from hmpc_ros.planning.ipopt.program import Nlp, Solvers
from hmpc_ros.planning.problem import Problem


class FlownIpoptPeer(Ipopt):
    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem)
        self._sizes, self._programs = tuple(sizes), self._program.programs(sizes)
        functions = [_functions(program, f"program{i}") for i, program in enumerate(self._programs)]
        built = iter(compiled(*(function for each in functions for function in each.values())))
        self._functions = [{name: _named(name, next(built)) for name in each} for each in functions]
        self._choose_options()

    def with_options(self, **changes: object) -> "FlownIpoptPeer":
        """The same compiled functions, under other options of IPOPT."""
        other = copied(self)
        other._choose_options(**changes)
        return other

    def _choose_options(self, **changes: object) -> None:
        ipopt = {**WARM_IPOPT, "fixed_variable_treatment": "make_parameter_nodual", **changes}
        options = solver_options(self.problem) | {"ipopt": ipopt}
        pairs = zip(self._programs, self._functions, strict=True)
        self._solvers = Solvers(*(program.solver(options | {"cache": functions}) for program, functions in pairs))
        self._built = {self._sizes: self._solvers}


def _functions(program: Nlp, prefix: str) -> dict[str, ca.Function]:
    """All that IPOPT calls, by the names that CasADi looks for. Their own names differ, to share one library."""
    given, cost = [program.unknowns, program.parameters], program.cost
    outputs = {"f": [cost], "g": [program.rows], "grad_f": [cost, ca.densify(ca.gradient(cost, program.unknowns))]}
    functions = {f"nlp_{name}": ca.Function(name, given, values) for name, values in outputs.items()}
    functions["nlp_jac_g"], functions["nlp_hess_l"] = program.derivatives().values()
    return {name: _named(f"{prefix}_{name}", function) for name, function in functions.items()}


def _named(name: str, function: ca.Function) -> ca.Function:
    inputs = function.mx_in()
    return ca.Function(name, inputs, function.call(inputs))
