"""CasADi expressions at every node of a plan at once, in NumPy.

CasADi's interpreter takes a few nanoseconds for each operation at each node. Here each value is a row of one table,
with a column for each node, and all operations of a kind that are ready together take two NumPy calls.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.planning.rti.mapped import Mapped
from hmpc_ros.systems.numeric import Numeric

_UFUNCS: dict[int, Callable[..., object]] = {
    ca.OP_ADD: np.add,
    ca.OP_SUB: np.subtract,
    ca.OP_MUL: np.multiply,
    ca.OP_DIV: np.divide,
    ca.OP_LT: np.less,
    ca.OP_LE: np.less_equal,
    ca.OP_EQ: np.equal,
    ca.OP_AND: np.logical_and,
    **{
        getattr(ca, f"OP_{name.upper()}"): getattr(np, name)
        for name in ["sqrt", "sin", "cos", "tan", "tanh", "exp", "fabs", "sign", "fmin", "fmax"]
    },
}


_OVERFLOWING = {ca.OP_EXP, ca.OP_EXPM1, ca.OP_SINH, ca.OP_COSH, ca.OP_POW}


def at_nodes(inputs: Mapping[str, ca.SX], outputs: Sequence[ca.SX], nodes: int) -> "Batched | Mapped":
    """`Batched` cannot make a call, as of a lookup table. And in single precision, a steep logistic overflows."""
    function, varies = ca.Function("node", [*inputs.values()], [*outputs]), dict[int, bool]()  # by work register
    is_unknown = [name in ("state", "control") for name in inputs]
    for step in range(function.n_instructions()):
        if (op := function.instruction_id(step)) == ca.OP_OUTPUT:
            continue
        sources = function.instruction_input(step)
        is_varying = is_unknown[sources[0]] if op == ca.OP_INPUT else any(varies[each] for each in sources)
        if op == ca.OP_CALL or (is_varying and op in _OVERFLOWING):
            return Mapped(inputs, outputs, nodes)
        varies[function.instruction_output(step)[0]] = is_varying
    return Batched(inputs, outputs, nodes)


class _Value(NamedTuple):
    op: int
    operands: tuple[int, ...]  # earlier values
    depth: int


class Batched:
    """Fill `given`, call `run`, read `found`. Each has the nodes along its first axis, in single precision."""

    def __init__(self, inputs: Mapping[str, ca.SX], outputs: Sequence[ca.SX], nodes: int) -> None:
        entries = ca.densify(ca.vertcat(*(ca.vec(output.T) for output in outputs)))
        graph = _Graph(ca.Function("node", [ca.vertcat(*inputs.values())], [entries], {"cse": True}))
        groups = _schedule(graph.values, graph.results)
        leaves = [index for index, value in enumerate(graph.values) if not value.operands]
        rows = np.zeros(len(graph.values), np.intp)
        order = leaves + [index for group in groups for index in group]
        rows[order] = np.arange(len(order))
        self._table = table = np.zeros((len(order), nodes), np.float32)
        for number, index in graph.constants.items():
            table[rows[index]] = number
        ends = np.cumsum([symbol.numel() for symbol in inputs.values()])
        self.given = {name: part.T for name, part in zip(inputs, np.split(table, ends), strict=False)}

        self._calls: list[Callable[[], object]] = []
        scratch = np.zeros(2 * max(map(len, groups), default=0) * nodes, np.float32)
        for group in groups:
            sources = rows[np.array([graph.values[index].operands for index in group]).T].copy()
            operands = scratch[: sources.size * nodes].reshape(*sources.shape, nodes)
            op, results = graph.values[group[0]].op, table[rows[group[0]] :][: len(group)]
            self._calls.append(partial(table.take, sources, 0, operands, "wrap"))  # "raise" would copy
            self._calls.append(partial(_UFUNCS.get(op) or _by_casadi(op, len(sources)), *operands, results))

        ends = np.cumsum([output.numel() for output in outputs])[:-1]
        places = rows[graph.results] * nodes + np.arange(nodes)[:, None]
        sources = np.concatenate([part.ravel() for part in np.split(places, ends, axis=1)])
        dense = np.zeros(sources.size, np.float32)
        self._calls.append(partial(table.ravel().take, sources, 0, dense, "wrap"))
        parts = zip(np.split(dense, nodes * ends), outputs, strict=True)
        self.found = [part.reshape(nodes, *output.shape) for part, output in parts]

    def run(self) -> None:
        for call in self._calls:
            call()


class _Graph:
    """A function's values, its inputs first. Long sums become trees, and so take fewer calls."""

    def __init__(self, function: ca.Function) -> None:
        self.values = [_Value(ca.OP_INPUT, (), 0)] * function.nnz_in(0)
        self.constants: dict[float, int] = {}
        self.results = [0] * function.nnz_out(0)
        held: dict[int, int] = {}  # by each of CasADi's work registers
        for step in range(function.n_instructions()):
            op = function.instruction_id(step)
            sources, targets = function.instruction_input(step), function.instruction_output(step)
            if op == ca.OP_OUTPUT:
                self.results[targets[1]] = held[sources[0]]
            elif op == ca.OP_INPUT:
                held[targets[0]] = sources[1]
            elif op == ca.OP_CONST:
                held[targets[0]] = self._constant(function.instruction_constant(step))
            else:
                held[targets[0]] = self._common(op, *(held[source] for source in sources))
        self._balance_sums()

    def _add(self, op: int, *operands: int) -> int:
        self.values.append(_Value(op, operands, max((self.values[each].depth + 1 for each in operands), default=0)))
        return len(self.values) - 1

    def _constant(self, number: float) -> int:
        if number not in self.constants:
            self.constants[number] = self._add(ca.OP_CONST)
        return self.constants[number]

    def _common(self, op: int, *operands: int) -> int:
        """The same value by a commoner operation, where there is one."""
        if op == ca.OP_SQ:
            return self._add(ca.OP_MUL, *operands, *operands)
        if op in (ca.OP_TWICE, ca.OP_NEG):
            return self._add(ca.OP_MUL, *operands, self._constant(2.0 if op == ca.OP_TWICE else -1.0))
        return self._add(ca.OP_DIV, self._constant(1.0), *operands) if op == ca.OP_INV else self._add(op, *operands)

    def _balance_sums(self) -> None:
        """Each sum is taken again, its earliest terms first."""
        old, users = self.values, defaultdict(list)
        for value in [*old, _Value(ca.OP_OUTPUT, tuple(self.results), 0)]:
            for operand in value.operands:
                users[operand].append(value.op)
        self.values = []
        new: dict[int, int] = {}
        terms: dict[int, list[tuple[int, int]]] = {}  # of each sum, as (depth, value)
        for index, (op, operands, _) in enumerate(old):
            if op != ca.OP_ADD:
                new[index] = self._add(op, *(new[each] for each in operands))
                continue
            terms[index] = heap = [
                term
                for each in operands
                for term in ([(self.values[new[each]].depth, new[each])] if each in new else terms[each])
            ]
            if users[index] != [ca.OP_ADD]:
                heapq.heapify(heap)
                while len(heap) > 1:
                    total = self._add(op, heapq.heappop(heap)[1], heapq.heappop(heap)[1])
                    heapq.heappush(heap, (self.values[total].depth, total))
                new[index] = heap[0][1]
        self.results = [new[each] for each in self.results]
        self.constants = {number: new[each] for number, each in self.constants.items()}


def _schedule(values: Sequence[_Value], results: Sequence[int]) -> list[list[int]]:
    """Groups of one operation each, in order. The next is that of the ready value with the longest chain after it."""
    users, chains = defaultdict(list), [0] * len(values)
    waiting = [sum(bool(values[each].operands) for each in value.operands) for value in values]
    ready, groups = defaultdict(list), []
    for index, value in reversed(list(enumerate(values))):
        for operand in value.operands:
            users[operand].append(index)
            chains[operand] = max(chains[operand], chains[index] + 1)
        if value.operands and not waiting[index]:
            ready[value.op].append(index)
    while ready:
        groups.append(ready.pop(max(ready, key=lambda op: max(chains[index] for index in ready[op]))))
        for user in (user for index in groups[-1] for user in users[index]):
            waiting[user] -= 1
            if not waiting[user]:
                ready[values[user].op].append(user)
    return groups


def _by_casadi(op: int, count: int) -> Callable[..., None]:
    """A rare operation, called as a ufunc is."""
    symbols = [ca.SX.sym("operand") for _ in range(count)]
    evaluate = Numeric(symbols, [ca.SX.unary(op, *symbols) if count == 1 else ca.SX.binary(op, *symbols)])

    def apply(*arrays: Array) -> None:
        *operands, results = arrays
        results[:] = evaluate(*(each.reshape(-1, 1) for each in operands))[0].reshape(results.shape)

    return apply
