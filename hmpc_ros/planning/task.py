"""What users add to the problem without touching the system: cost terms and limits, with parameters."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.planning.costs.instant import Instant
from hmpc_ros.schema import Section, validated
from hmpc_ros.systems.smoothing import smooth_methods

GROUP = "task_parameters"  # of settings


class Limit(NamedTuple):
    """A scalar `value` stays below `bound`. Of a vector, the length does."""

    name: str
    value: Any
    bound: Any
    scale: float = 1.0  # a large excess. The plan keeps 2% of it in hand, and wins that much back in a second.
    unit: str = ""


class Task:
    """A subclass declares `Parameters`, and writes `errors`, `limits` or both, as CasADi expressions.

    There, each of the `parameters` is a symbol, so that its value can change in flight.
    """

    class Parameters(Section):
        """Numbers, tuples of numbers, and tuples of those."""

    name: ClassVar[str] = ""  # as `task:=` spells it

    def __init__(self, **parameters: Any) -> None:
        self.parameters: Any = checked_parameters(self.Parameters, parameters)  # those that a flight starts with

    def __init_subclass__(cls) -> None:
        cls.name = f"{cls.__module__}:{cls.__qualname__}"
        smooth_methods(cls, ("errors", "limits"))

    def errors(self, now: Instant, parameters: Any) -> ca.SX | None:
        """Weighted errors, whose squares are added to the cost."""
        return None

    def limits(self, now: Instant, parameters: Any) -> Sequence[Limit]:
        """They may use the state and the control, but no acceleration."""
        return ()


def checked_parameters(kind: type[Section], values: Mapping[str, Any]) -> Section:
    if unknown := next((name for name in values if name not in kind.model_fields), ""):
        known = f"It has: {', '.join(kind.model_fields) or 'none'}.{did_you_mean(unknown, kind.model_fields)}"
        raise HmpcError(f'The task has no parameter "{unknown}". {known}', settings=[f"{GROUP}.{unknown}"])
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in values.items()}
    return validated(kind, plain, f"{GROUP}.")


def flattened(parameters: Section) -> Array:
    try:
        return np.concatenate([np.zeros(0), *(np.asarray(value, float).ravel() for _, value in parameters)])
    except (TypeError, ValueError):
        name = type(parameters).__qualname__
        raise HmpcError(f"{name} holds something other than numbers and tuples of numbers. Take it out.") from None


def named(symbols: ca.SX, like: Section) -> SimpleNamespace:
    """The inverse of `flattened`."""
    names, values = list(dict(like)), list(dict(like).values())
    return SimpleNamespace(**dict(zip(names, _shaped(symbols, values), strict=True)))


def _shaped(symbols: ca.SX, values: Sequence[Any]) -> tuple[Any, ...]:
    """A column for each value; and a tuple of columns for a tuple of tuples, so that it is indexed as it was given."""
    parts = ca.vertsplit(symbols, np.cumsum([0, *map(np.size, values)]).tolist()) if values else []
    return tuple(_shaped(part, each) if np.ndim(each) > 1 else part for part, each in zip(parts, values, strict=True))
