"""The `casadi` planner: a compiled Gauss-Newton real-time iteration on multiple shooting."""

import ctypes

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.restraint import Restraint
from hmpc_ros.planning.interface import Outcome, Planner
from hmpc_ros.planning.native.codegen import LaneCode
from hmpc_ros.planning.native.compiler import load_kernel
from hmpc_ros.planning.native.kernel_model import NETWORK_LIMITS, KernelModel, aligned_bytes
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.rti import expressions
from hmpc_ros.planning.rti.condensed_qp import CondensedQp
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import SETPOINT_SIZE

MAX_SWEEPS = 24  # of the Riccati solver, before DAQP takes over
_ARRAYS = "states controls measured setpoints times state_weights effort_weights low high damping memory"
_DIVERGED, _UNSETTLED = -1, 0


class _RtiJob(ctypes.Structure):
    """Mirrors `struct job` of kernels/rti.c."""

    _fields_ = (
        ("model", ctypes.c_void_p),
        *((name, ctypes.c_void_p) for name in _ARRAYS.split()),
        ("horizon", ctypes.c_int),
        ("network_at_every_stage", ctypes.c_int),
    )


class CompiledRti(Planner):
    """An iteration is one call into C, on buffers that are allocated once."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        system, settings = problem.system, problem.settings
        code = generate(problem)
        self._library = load_kernel("rti", code.source)
        self._library.rti_memory_size.restype = ctypes.c_long
        self._kernel_model = KernelModel(code.numbers, len(system.term_names))
        self.restrain(self.restraint)
        self._measured = np.zeros(system.state_size)
        self._setpoints = np.zeros((settings.horizon + 1, SETPOINT_SIZE))
        self._memory = aligned_bytes(self._library.rti_memory_size(settings.horizon))
        self._arrays = (
            *(self.states, self.controls, self._measured, self._setpoints),
            *(problem.times, problem.state_weights, problem.effort_weights),
            *(*system.limits, expressions.damping(problem), self._memory),
        )
        addresses = [ctypes.addressof(self._kernel_model), *(array.ctypes.data for array in self._arrays)]
        self._job = _RtiJob(*addresses, settings.horizon, settings.network_at_every_stage)
        self._job_address = ctypes.addressof(self._job)
        self._iterate = self._library.rti_iterate
        self._iterate.argtypes = (ctypes.c_void_p, ctypes.c_double)
        self._iterations = range(settings.iterations)
        self._fallback = CondensedQp(problem)
        self.sweeps = 0  # Riccati sweeps in the last iteration, or 0 if DAQP had to take over

    def restrain(self, restraint: Restraint) -> None:
        super().restrain(restraint)
        self._kernel_model.restrain(restraint)

    def _load(self, model: Model) -> None:
        self._kernel_model.load(model)

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        self._measured[:] = state
        self._setpoints[:] = setpoints
        for _ in self._iterations:
            self.sweeps = result = self._iterate(self._job_address, elapsed)
            if result == _DIVERGED:
                return Outcome.FAILED
            if result == _UNSETTLED and not self._fallback.step(*self.linearisation(), self.states, self.controls):
                return Outcome.FAILED
            elapsed = 0.0
        return Outcome.SOLVED

    def linearisation(self) -> tuple[Array, Array]:
        """The last iteration's QP, as `CondensedQp.step` takes it."""
        layout = (ctypes.c_long * 3)()
        self._library.rti_layout(layout)
        start, stride, columns = layout
        size = self.states.shape[1]
        unknowns = size + self.controls.shape[1]
        stages = self._memory.view(float)[start:].reshape(-1, stride)[: len(self.states), : (size + unknowns) * columns]
        rows = stages.reshape(len(stages), -1, columns)[:, :, : unknowns + 1]
        cost = np.zeros((len(rows), unknowns + 1, unknowns + 1))
        cost[:, :-1] = np.triu(rows[:, size:])
        return rows[:-1, :size], cost + np.triu(cost, 1).transpose(0, 2, 1)


def generate(problem: Problem) -> LaneCode:
    """What kernels/linearise.h needs to know about the system and the cost."""
    system = problem.system
    features, flow = expressions.features_part(problem), expressions.flow_part(problem)
    jacobian = flow.outputs["jacobian"]
    controls, unknowns = len(system.controls), jacobian.size2()
    even_row = unknowns // 2 * 2 + 2  # the ROW of linearise.h
    outputs = {"rate": flow.outputs["rate"], "jacobian": _padded(jacobian, even_row)}
    errors, weights = expressions.errors_part(problem, outputs["jacobian"].sparsity())
    code = LaneCode(
        errors.inputs.pop("restraint"),
        NX=system.state_size,
        NU=controls,
        NA=len(system.velocities),
        NZ=features.outputs["inputs"].numel(),
        NR=SETPOINT_SIZE,
        MAX_CHANGE=int(expressions.MAX_CHANGE),
        MAX_SWEEPS=MAX_SWEEPS,
        **NETWORK_LIMITS,
    )
    row_starts, states_in_row = jacobian[:, controls:].sparsity().get_crs()
    code.add_table("ROW_STARTS", row_starts)
    code.add_table("STATES_IN_ROW", states_in_row)
    code.add_function("features", *features)
    code.add_function("flow", flow.inputs, outputs, shared={"coefficients"})

    rows = errors.outputs["rows"]
    cost = ca.triu((ca.diag(weights) @ rows).T @ rows)[:unknowns, :]
    columns = (unknowns + 4) // 4 * 4  # the COLUMNS of riccati.h
    code.add_function("quadratic_cost", errors.inputs, {"cost": _padded(cost, columns)})
    # Only groups of four entries that can be other than zero are copied into the QP. Damping fills the diagonal.
    filled = [*zip(*cost.sparsity().get_triplet(), strict=True), *((i, i) for i in range(unknowns))]
    code.add_table("COST_QUADS", sorted({row * columns + column // 4 * 4 for row, column in filled}))
    return code


def _padded(matrix: ca.SX, columns: int) -> ca.SX:
    return ca.horzcat(matrix, ca.SX(matrix.size1(), columns - matrix.size2()))
