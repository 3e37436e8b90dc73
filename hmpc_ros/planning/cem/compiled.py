"""CEM's rollouts in C, vectorised across samples."""

import ctypes

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.rollouts import Course, Rollouts
from hmpc_ros.planning.native.codegen import LaneCode
from hmpc_ros.planning.native.compiler import load_kernel
from hmpc_ros.planning.native.kernel_model import NETWORK_LIMITS, KernelModel, aligned_bytes
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model

# Samples are many, so unlike the intervals of a horizon they fill the widest registers.
_WIDEST_LANES = "#ifdef __AVX512F__\n#define LANES 16\n#endif\n"
_POINTERS = ("model", "memory", "durations", "weights", "low", "high", *Course._fields)


class _RolloutJob(ctypes.Structure):
    """Mirrors `struct job` of kernels/rollout.c."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in _POINTERS),
        ("horizon", ctypes.c_int),
        ("network_at_every_stage", ctypes.c_int),
    )


class CompiledRollouts(Rollouts):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        system, horizon = problem.system, problem.settings.horizon
        code = self._generate()
        self._library = library = load_kernel("rollout", _WIDEST_LANES + code.source)
        library.rollout_memory_size.restype = ctypes.c_long
        library.rollout_samples.argtypes = (ctypes.c_void_p, ctypes.c_long, *[ctypes.c_void_p] * 3)
        library.rollout_points.argtypes = (ctypes.c_void_p, ctypes.c_long, *[ctypes.c_void_p] * 2)
        library.rollout_factor.argtypes = (ctypes.c_int, *[ctypes.c_void_p] * 4)
        self._kernel_model = KernelModel(code.numbers, len(system.term_names))
        self.tune(self._numbers)
        size, width, nodes = system.state_size, len(system.controls), horizon + 1
        shapes = size, (nodes, self.node_size), (nodes, size), (horizon, width), (horizon, width, size)
        self._course = [np.zeros(shape, np.float32) for shape in shapes]
        constants = [_floats(array) for array in (self.durations, self.node_weights, *system.limits)]
        self._arrays = (aligned_bytes(library.rollout_memory_size()), *constants, *self._course)
        self._job = _RolloutJob(
            ctypes.addressof(self._kernel_model),
            *(array.ctypes.data for array in self._arrays),
            horizon,
            problem.settings.network_at_every_stage,
        )

    def tune(self, numbers: Array) -> None:
        self._kernel_model.tune(numbers)

    def load(self, model: Model) -> None:
        self._kernel_model.load(model)

    def advance(self, points: Array) -> Array:
        points, count = _floats(points), points.shape[1]
        results = np.empty((self.problem.system.state_size + sum(self.error_counts), count), np.float32)
        self._library.rollout_points(ctypes.addressof(self._job), count, points.ctypes.data, results.ctypes.data)
        return results

    def follow(self, course: Course) -> None:
        for buffer, values in zip(self._course, course, strict=True):
            buffer[:] = values

    def run(self, offsets: Array, paths: Array | None = None) -> Array:
        offsets, count = _floats(offsets), offsets.shape[2]
        costs, recorded = np.empty(count, np.float32), None if paths is None else paths.ctypes.data
        self._library.rollout_samples(
            ctypes.addressof(self._job), count, offsets.ctypes.data, costs.ctypes.data, recorded
        )
        return costs

    def factor(self, dynamics: Array, curvatures: Array) -> tuple[Array, Array]:
        horizon, size, width = len(dynamics) - 1, dynamics.shape[1], len(self.problem.system.controls)
        gains, covariances = np.empty((horizon, width, size)), np.empty((horizon, width, width))
        arrays = np.ascontiguousarray(dynamics, float), np.ascontiguousarray(curvatures, float), gains, covariances
        self._library.rollout_factor(horizon, *(array.ctypes.data for array in arrays))
        return gains, covariances

    def _generate(self) -> LaneCode:
        system = self.problem.system
        code = LaneCode(
            self.problem.tunable,
            NX=system.state_size,
            NU=len(system.controls),
            NA=len(system.velocities),
            NZ=self.expressions["features"][1].numel(),
            NR=self.node_size,
            STATE_ERRORS=self.error_counts[0],
            EFFORT_ERRORS=self.error_counts[1],
            **NETWORK_LIMITS,
        )
        for name, (inputs, output) in self.expressions.items():
            code.add_function(name, inputs, {"result": ca.densify(output)}, shared={"coefficients"})
        return code


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)
