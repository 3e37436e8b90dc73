"""What the peers share. Each is a `Planner`, so one loop flies and times them all."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.native.compiler import KernelUnavailable, find_compiler
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import parameter_count, symbolic_network
from hmpc_ros.systems.goals import SETPOINT_SIZE
from hmpc_ros.systems.integration import rk4_step

COMPILER_FLAGS = ["-O2", "-ftree-vectorize", "-march=native"]
# For a function of (point, weights): CasADi forms its Jacobian once, and multiplies that by each direction.
WHOLE_JACOBIAN = {"jac_penalty": 0, "is_diff_in": [True, False]}
TOLERANCE = 1e-4  # of the interior-point peers. A tighter one costs iterations


class Peer(Planner):
    """Holds the benchmark problem as CasADi functions. It leaves generated code in the working directory."""

    def __init__(self, problem: Problem, sizes: Sequence[int]) -> None:
        super().__init__(problem)
        system = problem.system
        state, control = system.symbols()
        residual, setpoint = ca.SX.sym("residual", len(system.velocities)), ca.SX.sym("setpoint", SETPOINT_SIZE)
        rate = ca.vertcat(system.kinematics(state), system.acceleration(state, control) + residual)
        errors = problem.errors(state, control, ca.SX.zeros(residual.shape), setpoint)
        self._rate = ca.Function("rate", [state, control, residual], [rate], {"cse": True})
        self._stage_errors = ca.Function("stage_errors", [state, control, setpoint], [ca.vertcat(*errors)])
        self._end_errors = ca.Function("end_errors", [state, setpoint], [problem.cost.terminal**0.5 * errors.of_state])
        self._sizes = sizes
        self._weights = np.zeros(parameter_count(sizes))
        features, weights = ca.MX.sym("features", sizes[0]), ca.MX.sym("weights", self._weights.size)
        # Matrix products stay loops: as scalars, the network takes minutes to compile.
        definition = [features, weights], [symbolic_network(features, weights, sizes)]
        self._plain_network = ca.Function("network", *definition)
        # 6 reverse sweeps and not 17 forward ones: faster for Jacobians, and slower for Hessians.
        self._reverse_network = ca.Function("reverse", *definition, WHOLE_JACOBIAN)

    def _load(self, model: Model) -> None:
        assert model.network is not None
        self._network, self._weights = model.network, model.network.parameters

    def _whole_rate(self, point: ca.MX, weights: ca.MX, first_order: bool) -> ca.MX:
        """The state's rate at `point`, which is (state, control). `first_order` tunes it for Jacobians alone."""
        network, size = self._reverse_network if first_order else self._plain_network, self.states.shape[1]
        return self._rate(point[:size], point[size:], network(point, weights))

    def _next_state(self, point: ca.MX, weights: ca.MX, first_order: bool) -> ca.MX:
        size = self.states.shape[1]
        return rk4_step(
            lambda state: self._whole_rate(ca.vertcat(state, point[size:]), weights, first_order),
            point[:size],
            self.problem.settings.interval,
        )


def shifted(values: Array, by: int = 1) -> Array:
    """`values` without its first `by` entries, and with its last `by` repeated: the next step's warm start."""
    return np.concatenate([values[by:], values[-by:]])


def compiler_command() -> list[str]:
    """Empty without a C compiler."""
    try:
        return find_compiler()
    except KernelUnavailable:
        return []


def compiled(*functions: ca.Function) -> list[ca.Function]:
    """As CasADi's generated C, built in the working directory. Without a compiler they stay interpreted."""
    if not (compiler := compiler_command()):
        return list(functions)
    folder = Path(tempfile.mkdtemp(dir=Path.cwd()))  # a library's path must be new, or the old one stays loaded
    generator = ca.CodeGenerator("function.c")
    for function in functions:
        generator.add(function)
    source, library = generator.generate(f"{folder}/"), str(folder / "function.so")
    subprocess.run([*compiler, *COMPILER_FLAGS, "-shared", "-fPIC", source, "-o", library], check=True)
    return [ca.external(function.name(), library) for function in functions]
