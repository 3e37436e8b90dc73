"""CEM's step in C, vectorised across samples, on buffers that are allocated once."""

import ctypes
import math

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.cem.expressions import Expressions
from hmpc_ros.planning.cem.planner import Cem
from hmpc_ros.planning.cem.rollouts import Course
from hmpc_ros.planning.cem.sampling import MULTIPLES, Batch
from hmpc_ros.planning.cem.source import WIDEST_LANES, generate
from hmpc_ros.planning.costs.instant import GIVEN_SIZE
from hmpc_ros.planning.native.compiler import load_kernel
from hmpc_ros.planning.native.kernel_model import KernelModel, aligned_bytes
from hmpc_ros.planning.problem import Problem
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.network import MAX_WIDTH


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class _Course(ctypes.Structure):
    """Mirrors `struct course` of kernels/rollout.h."""

    _fields_ = (
        *_fields(ctypes.c_void_p, "model layers durations weights low high bounds start pushes states controls"),
        *_fields(ctypes.c_void_p, "constants gains tangents nodes"),
        *_fields(ctypes.c_int, "horizon network_at_every_stage"),
    )


class _Penalty(ctypes.Structure):
    """Mirrors `struct penalty` of kernels/penalty.h."""

    _fields_ = _fields(ctypes.c_void_p, "given roots scales walls shifts points values")


class _Samples(ctypes.Structure):
    """Mirrors `struct samples` of kernels/samples.h."""

    _fields_ = (
        *_fields(ctypes.c_void_p, "pool fading broad_scales carried noise offsets costs shares sums ranks"),
        *_fields(ctypes.c_int, "horizon pairs broad carried_count elites"),
    )


class _Job(ctypes.Structure):
    """Mirrors `struct job` of kernels/cem.c."""

    _fields_ = (
        ("course", _Course),
        ("penalty", _Penalty),
        ("whole", _Samples),
        ("part", _Samples),
        *_fields(ctypes.c_void_p, "times windows multiples ways moves paths"),
        *_fields(ctypes.c_double, "min_deviation deviation cost"),
        ("parts", ctypes.c_int),
    )


class CompiledCem(Cem):
    def __init__(self, problem: Problem, seed: int = 0) -> None:
        expressions = Expressions(problem)
        code, constants = generate(expressions)
        self._library = library = load_kernel("cem", WIDEST_LANES + code.source)
        library.cem_begin.argtypes = (ctypes.c_void_p, ctypes.c_double)
        self._lanes = library.cem_lanes()
        super().__init__(expressions, seed)
        self._kernel_model = KernelModel(code.numbers, len(problem.system.term_names))
        self._tune(self._numbers)
        self._arrays: dict[str, Array] = {}
        self._job = _Job(min_deviation=self._settings.min_spread, parts=self.sampling.parts)
        self._address = ctypes.byref(self._job)
        self._lay_out_course(expressions, constants)
        self._lay_out_penalty(expressions)
        noise = _zeros(*self.controls.shape, self.controls.shape[1])
        self._part = self._lay_out_samples(self._job.part, self.sampling.part, noise)
        self._whole = self._lay_out_samples(self._job.whole, self.sampling.whole, noise)
        self._order = self._places(self.sampling.whole)
        self._lay_out_moves()

    @property
    def course(self) -> Course:
        """What `roll_out` follows."""
        start, values, gains, tangents = (self._arrays[name] for name in ("start", "values", "gains", "tangents"))
        return Course(start, values, self.states, self.controls, gains, tangents)

    @property
    def offsets(self) -> Array:
        """The last whole batch, as `NumpyCem` holds them."""
        return np.moveaxis(self._whole["offsets"], 0, 2).reshape(*self.controls.shape, -1)[:, :, self._order]

    def roll_out(self) -> Array:
        self._library.cem_roll_out(self._address)
        return self._whole["costs"].ravel()[self._order]

    def _tune(self, numbers: Array) -> None:
        self._kernel_model.tune(numbers)

    def _load(self, model: Model) -> None:
        self._kernel_model.load(model)

    def _search(self, state: Array, given: Array, elapsed: float, iterations: int) -> bool:
        arrays, job, library = self._arrays, self._job, self._library
        arrays["start"][:], arrays["given"][:], job.deviation = state, given, self.deviation
        library.cem_begin(self._address, elapsed)
        self.walls.place(arrays["points"], given)
        if not library.cem_search(self._address, iterations):
            return False
        self.deviation, self.cost = job.deviation, job.cost
        self.penalty.project(state, self.controls[0], arrays["values"][0, : -self.pushes.shape[1]], self._numbers)
        library.cem_update_penalty(self._address)
        return True

    def _lay_out_course(self, expressions: Expressions, constants: int) -> None:
        course, (nodes, size), limits = self._job.course, self.states.shape, self.problem.system.limits
        width, outputs = self.controls.shape[1], self.pushes.shape[1]
        course.model, course.horizon = ctypes.addressof(self._kernel_model), nodes - 1
        course.network_at_every_stage = self.problem.settings.network_at_every_stage
        self._share(course, start=np.zeros(size), pushes=self.pushes, states=self.states, controls=self.controls)
        self._share(course, bounds=np.array(limits, float), low=_floats(limits[0]), high=_floats(limits[1]))
        self._share(course, durations=_floats(expressions.durations), weights=_floats(expressions.node_weights))
        self._share(
            course,
            layers=_zeros(2, max(MAX_WIDTH, expressions.features.output.numel()), 2, self._lanes),
            constants=_zeros(nodes, constants),
            gains=_zeros(nodes - 1, width, size),
            tangents=_zeros(nodes, outputs, width + size + 1),
            nodes=_zeros(nodes, size + width + outputs),
        )

    def _lay_out_penalty(self, expressions: Expressions) -> None:
        nodes = len(self.states)
        self._share(
            self._job.penalty,
            given=np.zeros((nodes, GIVEN_SIZE)),
            roots=self.penalty.roots,
            scales=expressions.limits.scales,
            walls=self.walls.table,
            shifts=self.penalty.shifts,
            points=np.zeros((nodes, 3)),
            values=_zeros(nodes, expressions.setpoint.numel()),
        )

    def _lay_out_samples(self, samples: _Samples, batch: Batch, noise: Array) -> dict[str, Array]:
        lanes, (horizon, width, carried) = self._lanes, batch.carried.shape
        samples.horizon, samples.pairs, samples.broad = horizon, batch.pairs, batch.broad
        samples.carried_count, samples.elites = carried, batch.elites
        blocks = self._places(batch)[-1] // lanes + 1
        return self._share(
            samples,
            pool=self.sampling.pool,
            fading=batch.fading,
            broad_scales=self._in_blocks(batch.broad_scales),
            carried=batch.carried,
            noise=noise,
            offsets=_zeros(blocks, horizon, width, lanes),
            costs=_zeros(blocks, lanes),
            shares=_zeros(blocks, 2, lanes),
            sums=_zeros(horizon, width, 2, lanes),
            ranks=np.zeros(batch.samples, np.uint64),
        )

    def _places(self, batch: Batch) -> Array:
        """Each sample's, among the lanes of all blocks."""
        half, counts = (
            batch.pairs + -batch.pairs % self._lanes,
            (batch.pairs, batch.pairs, batch.samples - 2 * batch.pairs),
        )
        return np.concatenate([kind * half + np.arange(count) for kind, count in enumerate(counts)])

    def _lay_out_moves(self) -> None:
        (horizon, width), multiples = self.controls.shape, self._in_blocks(MULTIPLES)
        self._share(
            self._job,
            times=self.problem.times,
            windows=self._windows,
            multiples=multiples,
            ways=_zeros(horizon, width, 3),
            moves=_zeros(len(multiples), horizon, width, self._lanes),
            paths=_zeros(len(multiples), horizon + 1, width + self.states.shape[1], self._lanes),
        )

    def _share(self, structure: ctypes.Structure, **arrays: Array) -> dict[str, Array]:
        """Point the fields at the arrays, and keep those alive."""
        self._arrays |= arrays
        for name, array in arrays.items():
            assert array.flags.c_contiguous
            setattr(structure, name, array.ctypes.data)
        return arrays

    def _in_blocks(self, rows: Array) -> Array:
        """From (rows, samples) to (blocks, rows, lanes), padded with zeros."""
        padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % self._lanes)])
        return _floats(padded.reshape(len(rows), padded.shape[1] // self._lanes, self._lanes).swapaxes(0, 1))


def _zeros(*shape: int) -> Array:
    return aligned_bytes(4 * math.prod(shape)).view(np.float32).reshape(shape)


def _floats(values: Array) -> Array:
    array = _zeros(*values.shape)
    array[:] = values
    return array
