"""CasADi expressions as C that works on several lanes at once: intervals of a horizon, or samples.

CasADi's own generator writes scalar code, which compilers do not vectorise across calls. Here numbers also go into a
table and not into the source, so a new mass or cost weight finds its kernel already compiled.
"""

from collections.abc import Collection, Mapping

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.native.compiler import KernelUnavailable

_UNARY_FROM_LIBM = "exp log tan asin acos atan sinh cosh asinh acosh atanh floor ceil erf log1p expm1"
_BINARY_FROM_LIBM = "pow atan2 fmod copysign hypot remainder"
_COMPARISONS = {ca.OP_LT: "<", ca.OP_LE: "<=", ca.OP_EQ: "==", ca.OP_NE: "!="}
_TEMPLATES = {
    ca.OP_ASSIGN: "{0}",
    ca.OP_ADD: "{0} + {1}",
    ca.OP_SUB: "{0} - {1}",
    ca.OP_MUL: "{0} * {1}",
    ca.OP_DIV: "{0} / {1}",
    ca.OP_NEG: "-{0}",
    ca.OP_SQ: "{0} * {0}",
    ca.OP_TWICE: "{0} + {0}",
    ca.OP_INV: "1.0f / {0}",
    ca.OP_SQRT: "lanes_sqrt({0})",
    ca.OP_SIN: "lanes_sin({0})",
    ca.OP_COS: "lanes_cos({0})",
    ca.OP_TANH: "lanes_tanh({0})",
    ca.OP_FABS: "lanes_max({0}, -{0})",
    ca.OP_FMAX: "lanes_max({0}, {1})",
    ca.OP_FMIN: "lanes_min({0}, {1})",
    ca.OP_SIGN: "truth({0} > 0) - truth({0} < 0)",
    ca.OP_NOT: "truth({0} == 0)",
    ca.OP_AND: "truth(({0} != 0) & ({1} != 0))",
    ca.OP_OR: "truth(({0} != 0) | ({1} != 0))",
    ca.OP_IF_ELSE_ZERO: "choose({0} != 0, {1}, splat(0))",
    ca.OP_CONSTPOW: "each2(powf, {0}, {1})",
    **{op: f"truth({{0}} {sign} {{1}})" for op, sign in _COMPARISONS.items()},
    **{getattr(ca, f"OP_{name.upper()}"): f"each({name}f, {{0}})" for name in _UNARY_FROM_LIBM.split()},
    **{getattr(ca, f"OP_{name.upper()}"): f"each2({name}f, {{0}}, {{1}})" for name in _BINARY_FROM_LIBM.split()},
}


class LaneCode:
    """Collects the generated part of a kernel: sizes, tables and functions."""

    def __init__(self, tunable: ca.SX | None = None, **sizes: float) -> None:
        """Any function may use the `tunable` symbols. They are the table's first entries, for its owner to fill."""
        self._tunable = ca.SX(0, 1) if tunable is None else tunable
        self._lines = [f"#define {name} ({size})" for name, size in sizes.items()] + ['#include "lanes.h"']
        self._numbers: list[float] = [0.0] * self._tunable.numel()

    @property
    def source(self) -> str:
        return "\n".join(self._lines) + "\n"

    @property
    def numbers(self) -> Array:
        """The table that every generated function takes as its first argument."""
        return np.array([*self._numbers, 0.0], dtype=np.float32)

    def add_table(self, name: str, values: Collection[int]) -> None:
        self._lines.append(f"static const int {name}[] = {{{', '.join(map(str, [*values, 0]))}}};")

    def add_function(
        self, name: str, inputs: Mapping[str, ca.SX], outputs: Mapping[str, ca.SX], shared: Collection[str] = ()
    ) -> None:
        """`name(numbers, inputs..., outputs...)`, on arrays of `lanes`. `shared` inputs are plain floats instead.

        Matrices are row-major. An output's structural zeros are never written, so its buffer must start as zeros.
        """
        flat = [ca.vec(output.T) for output in outputs.values()]
        function = ca.Function(name, [*inputs.values(), self._tunable], flat, {"cse": True})
        parameters = [
            "const float *restrict numbers",
            *(f"const {'float' if key in shared else 'lanes'} *restrict {key}" for key in inputs),
            *(f"lanes *restrict {key}" for key in outputs),
        ]
        reads = [f"splat({key}[{{}}])" if key in shared else f"{key}[{{}}]" for key in inputs]
        reads.append("splat(numbers[{}])")
        writes = [[f"{key}[{row}]" for row in output.row()] for key, output in zip(outputs, flat, strict=True)]
        self._lines.append(f"static __attribute__((noinline)) void {name}({', '.join(parameters)}) {{")
        self._add_body(function, reads, writes)
        self._lines.append("}")

    def _add_body(self, function: ca.Function, reads: list[str], writes: list[list[str]]) -> None:
        held: dict[int, str | float] = {}  # what each of CasADi's work registers holds

        def use(register: int) -> str:
            value = held[register]
            if isinstance(value, str):
                return value
            # An entry for each use, so that the source does not depend on which numbers happen to be equal.
            self._numbers.append(value)
            return f"splat(numbers[{len(self._numbers) - 1}])"

        for step in range(function.n_instructions()):
            op = function.instruction_id(step)
            sources, targets = function.instruction_input(step), function.instruction_output(step)
            if op == ca.OP_CONST:
                held[targets[0]] = function.instruction_constant(step)
            elif op == ca.OP_INPUT:
                held[targets[0]] = reads[sources[0]].format(sources[1])
            elif op == ca.OP_OUTPUT:
                self._lines.append(f"  {writes[targets[0]][targets[1]]} = {use(sources[0])};")
            elif op in _TEMPLATES:
                name = f"t{len(self._lines)}"
                self._lines.append(f"  const lanes {name} = {_TEMPLATES[op].format(*map(use, sources))};")
                held[targets[0]] = name
            else:
                raise KernelUnavailable(f"the system uses CasADi operation {op}, which has no compiled form")
