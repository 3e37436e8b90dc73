"""Gives a user's expressions a slope where they have none, as ‖v‖ v has none at rest once `ca.norm_2` is in it.

The chain rule meets 0 × ∞ there, and one NaN stops a planner. So each root and each angle is rounded off, by a
millionth.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from typing import Any

import casadi as ca

_ROUNDING = 1e-6


def smooth_methods(kind: type, names: Iterable[str]) -> None:
    """Those that a user's class has written itself. Ours round off what they need to."""
    if not kind.__module__.startswith("hmpc_ros."):
        for name in names:
            if inspect.isfunction(method := vars(kind).get(name)):
                setattr(kind, name, smoothed(method))


def smoothed(method: Callable[..., Any]) -> Callable[..., Any]:
    """`method`, with what it adds to its arguments rounded off. Expressions without such a point stay the same."""

    @wraps(method)
    def smooth(*arguments: Any, **named: Any) -> Any:
        done: dict[int, ca.SX | None] = {}  # by each node's hash: what replaces it, if anything does

        def note(given: ca.SX) -> ca.SX:
            done.update(dict.fromkeys(node.element_hash() for node in given.nonzeros()))
            return given

        _each_expression([*arguments, *named.values()], note)
        result = method(*arguments, **named)
        result = list(result) if isinstance(result, Iterator) else result
        return _each_expression(result, lambda expression: _rounded(expression, done))

    return smooth


def _each_expression(value: Any, change: Callable[[ca.SX], ca.SX]) -> Any:
    if isinstance(value, ca.SX):
        return change(value)
    if isinstance(value, dict):
        return {name: _each_expression(entry, change) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        entries = [_each_expression(entry, change) for entry in value]
        return getattr(value, "_make", type(value))(entries)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: part for field in fields(value) if isinstance(part := getattr(value, field.name), ca.SX)}
        return replace(value, **{name: change(part) for name, part in parts.items()}) if parts else value
    return value


def _rounded(expression: ca.SX, done: dict[int, ca.SX | None]) -> ca.SX:
    entries = [ca.SX(entry) for entry in expression.nonzeros()]
    waiting = list(entries)
    while waiting:  # depth first, without recursion, since a sum may be thousands deep
        node = waiting[-1]
        operands = [] if node.element_hash() in done else [node.dep(index) for index in range(node.n_dep())]
        if unseen := [operand for operand in operands if operand.element_hash() not in done]:
            waiting += unseen
        else:
            done.setdefault(waiting.pop().element_hash(), _rebuilt(node, operands, done))
    if all(done[entry.element_hash()] is None for entry in entries):
        return expression
    return ca.SX(expression.sparsity(), ca.vertcat(*(_latest(entry, done) for entry in entries)))


def _latest(node: ca.SX, done: dict[int, ca.SX | None]) -> ca.SX:
    replacement = done[node.element_hash()]
    return node if replacement is None else replacement


def _rebuilt(node: ca.SX, operands: list[ca.SX], done: dict[int, ca.SX | None]) -> ca.SX | None:
    if not operands or (operation := node.op()) in (ca.OP_CALL, -1):  # a function of the user's own, or its output
        return None
    first, last = _latest(operands[0], done), _latest(operands[-1], done)
    if operation == ca.OP_SQRT:
        return ca.sqrt(first + _ROUNDING**2)
    if operation in (ca.OP_POW, ca.OP_CONSTPOW) and last.is_constant() and float(last) % 1:
        return (first + _ROUNDING**2) ** last
    if operation == ca.OP_HYPOT:
        return ca.sqrt(first**2 + last**2 + _ROUNDING**2)
    if operation == ca.OP_ATAN2:
        return ca.atan2(first, last + _ROUNDING * (first**2 + last**2 < _ROUNDING**4))
    if all(done[operand.element_hash()] is None for operand in operands):
        return None
    return ca.SX.unary(operation, first) if len(operands) == 1 else ca.SX.binary(operation, first, last)
