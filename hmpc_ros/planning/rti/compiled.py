"""The `casadi` planner: a compiled Gauss-Newton real-time iteration on multiple shooting."""

import ctypes
from functools import lru_cache, partial

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.costs.instant import AHEAD, FEEDFORWARD, GIVEN_SIZE, IS_LAST, SPEED_MARGIN
from hmpc_ros.planning.interface import Outcome, Planner
from hmpc_ros.planning.native.codegen import LaneCode
from hmpc_ros.planning.native.compiler import load_kernel
from hmpc_ros.planning.native.kernel_model import NETWORK_LIMITS, KernelModel, aligned_bytes
from hmpc_ros.planning.native.kernel_walls import WALL_CONSTANTS, KernelWalls
from hmpc_ros.planning.problem import Problem
from hmpc_ros.planning.rti import expressions, step_length
from hmpc_ros.residuals.model import Model
from hmpc_ros.systems.goals import SETPOINT_SIZE

MAX_SWEEPS = 24  # of the Riccati solver, before the dual method takes over
MAX_CUTS, _STEPS_PER_CUT = 2048, 4  # these bound its memory and its time
_POINTERS = """model scene states controls measured setpoints feedforward pushes times state_weights effort_weights
    low high damping prices scales wall_prices memory"""
_OUTCOMES = (Outcome.UNFINISHED, Outcome.SOLVED, Outcome.FAILED)  # for 0, 1 and -1


class _RtiJob(ctypes.Structure):
    """Mirrors `struct job` of kernels/rti.c."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in _POINTERS.split()),
        *((name, ctypes.c_int) for name in ("horizon", "network_at_every_stage", "iterations", "sweeps", "binding")),
        *((name, ctypes.c_double) for name in ("tolerance", "elapsed", "share")),
    )


class CompiledRti(Planner):
    """A step is one call into C, on buffers that are allocated once."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        system, settings = problem.system, problem.settings
        code = generate(problem, MAX_SWEEPS)
        self._library = load_kernel("rti", code.source)
        self._library.rti_memory_size.restype = ctypes.c_long
        self._kernel_model = KernelModel(code.numbers, len(system.term_names))
        self._tune(self._numbers)
        self.walls: KernelWalls = KernelWalls(problem, self.surroundings, self._library)
        self._measured = np.zeros(system.state_size)
        self._setpoints = np.zeros((settings.horizon + 1, SETPOINT_SIZE))
        self._memory = aligned_bytes(self._library.rti_memory_size(settings.horizon))
        self._arrays = (
            *(self.states, self.controls, self._measured, self._setpoints, self.feedforward, self.pushes),
            *(problem.times, problem.state_weights, problem.effort_weights),
            *(*system.limits, expressions.damping(problem).astype(np.float32)),
            *(problem.limits.prices, problem.limits.scales, self.walls.prices, self._memory),
        )
        addresses = [
            ctypes.addressof(self._kernel_model),
            self.walls.address,
            *(array.ctypes.data for array in self._arrays),
        ]
        self._job = _RtiJob(*addresses, settings.horizon, settings.network_at_every_stage, settings.iterations)
        self._job.tolerance = settings.tolerance
        self._step = partial(self._library.rti_step, ctypes.byref(self._job))

    @property
    def sweeps(self) -> int:
        """Riccati sweeps in the last iteration, or 0 if the dual method took over."""
        return int(self._job.sweeps)

    def _tune(self, numbers: Array) -> None:
        self._kernel_model.tune(numbers)

    def _restart(self, state: Array) -> None:
        super()._restart(state)
        self._job.binding = self._job.share = 0

    def _load(self, model: Model) -> None:
        self._kernel_model.load(model)

    def _improve(self, state: Array, setpoints: Array, elapsed: float) -> Outcome:
        self._measured[...], self._setpoints[...], self._job.elapsed = state, setpoints, elapsed
        self.walls.refresh()
        return _OUTCOMES[self._step()]

    def linearisation(self) -> tuple[Array, Array]:
        """The last iteration's QP, as `CondensedQp.step` takes it, without the limits' curvature."""
        layout = (ctypes.c_long * 3)()
        self._library.rti_layout(layout)
        start, stride, columns = layout
        size = self.states.shape[1]
        unknowns = size + self.controls.shape[1]
        stages = np.frombuffer(self._memory, np.float32, len(self.states) * stride, 4 * start).reshape(-1, stride)
        rows = stages[:, : (size + unknowns) * columns].reshape(len(stages), -1, columns)[:, :, : unknowns + 1]
        cost = np.zeros((len(rows), unknowns + 1, unknowns + 1))
        cost[:, :-1] = np.triu(rows[:, size:])
        return rows[:-1, :size].astype(float), cost + np.triu(cost, 1).transpose(0, 2, 1)


@lru_cache(maxsize=16)
def generate(problem: Problem, max_sweeps: int = MAX_SWEEPS) -> LaneCode:
    """What kernels/linearise.h needs to know about the system and the cost."""
    system = problem.system
    features, flow = expressions.features_part(problem), expressions.flow_part(problem)
    jacobian = flow.outputs["jacobian"]
    controls, unknowns = len(system.controls), jacobian.size2()
    even_row = unknowns // 2 * 2 + 2  # the ROW of linearise.h
    outputs = {"rate": ca.densify(flow.outputs["rate"]), "jacobian": _padded(jacobian, even_row)}
    errors, weights = expressions.errors_part(problem, outputs["jacobian"].sparsity())
    limits = expressions.limits_part(problem)
    code = LaneCode(
        errors.inputs.pop("tunable"),
        NX=system.state_size,
        NU=controls,
        NA=len(system.velocities),
        NZ=features.outputs["inputs"].numel(),
        NR=GIVEN_SIZE,
        NL=len(problem.limits.all),
        NC=problem.limits.first_rows[-1],
        AHEAD=AHEAD,
        IS_LAST=IS_LAST,
        SPEED_MARGIN=SPEED_MARGIN,
        FEEDFORWARD=FEEDFORWARD,
        MAX_CHANGE=int(expressions.MAX_CHANGE),
        MAX_SWEEPS=max_sweeps,
        MAX_CUTS=MAX_CUTS,
        STEPS_PER_CUT=_STEPS_PER_CUT,
        QUATERNION=step_length.quaternion_at(system),
        LONG_STEP=step_length.LONG_STEP,
        LEAST_SHARE=step_length.LEAST_SHARE,
        REGROWTH=step_length.REGROWTH,
        TOLERANCE=expressions.TOLERANCE,
        REFINEMENT=expressions.REFINEMENT,
        REFINING_ROUNDS=expressions.REFINING_ROUNDS,
        **NETWORK_LIMITS,
        **WALL_CONSTANTS,
    )
    pattern = ca.DM(outputs["jacobian"].sparsity(), 1).full().astype(int)
    code.add_table("FEEDS", pattern[:, controls:unknowns].T.ravel())  # for each state, the rates that depend on it
    code.add_table("IS_FELT", pattern.max(axis=0))  # whether any rate depends on an unknown
    code.add_function("features", *features)
    code.add_function("flow", flow.inputs, outputs, shared={"coefficients"})

    rows = errors.outputs["rows"]
    damping = ca.SX.sym("damping", unknowns)
    cost = ca.triu((ca.diag(weights) @ rows).T @ rows)[:unknowns, :]
    cost += _padded(ca.diag(errors.inputs["weights"][0] * damping), unknowns + 1)
    columns = (unknowns + 4) // 4 * 4  # the COLUMNS of rows.h
    inputs = errors.inputs | {"damping": damping}
    code.add_function("quadratic_cost", inputs, {"cost": _padded(cost, columns)}, shared={"damping"})
    code.add_table("COST_QUADS", _quads(cost, columns))
    code.add_function("limit_rows", limits.inputs, {"rows": _padded(limits.outputs["rows"], columns)}, shared={"start"})
    code.add_table("LIMIT_QUADS", _quads(limits.outputs["rows"], columns))
    code.add_table("FIRST_ROWS", problem.limits.first_rows)
    return code


def _quads(matrix: ca.SX, columns: int) -> list[int]:
    """Only groups of four entries that can be other than zero are copied into the QP."""
    return sorted(
        {row * columns + column // 4 * 4 for row, column in zip(*matrix.sparsity().get_triplet(), strict=True)}
    )


def _padded(matrix: ca.SX, columns: int) -> ca.SX:
    return ca.horzcat(matrix, ca.SX(matrix.size1(), columns - matrix.size2()))
