"""The `sweep` of a scenario. Each of its lines is an axis, and the cases are all the axes' combinations."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from hmpc_ros.errors import HmpcError
from hmpc_ros.settings.names import full_name, once_each

_PREFIX = "sweep."
_EXACT = 1e15  # below this, a float holds every whole number
Point = tuple[str, dict[str, Any]]  # a label, and values by name


@dataclass(frozen=True)
class Axis:
    """Settings that move together, with a row of their values for each point."""

    names: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]

    def points(self) -> Iterator[Point]:
        """A label has only as many of the settings as tell the points apart."""
        words = [[f"{name}={text_of(value)}" for name, value in zip(self.names, row, strict=True)] for row in self.rows]
        needed = next(n for n in range(1, len(self.names) + 1) if len({tuple(row[:n]) for row in words}) == len(words))
        for row, texts in zip(self.rows, words, strict=True):
            yield " ".join(texts[:needed]), dict(zip(self.names, row, strict=True))

    def overlaps(self, other: "Axis") -> bool:
        return not set(self.names).isdisjoint(other.names)


def text_of(value: Any) -> str:
    """A value as it would be typed after `:=`."""
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)


def axes_of(values: dict[str, Any], constants: Collection[str]) -> tuple[dict[str, Any], list[Axis]]:
    """Part the values from the sweep. A bare constant, such as `mass`, gets its full name in both."""
    if values.get("sweep") is not None:
        raise HmpcError('sweep must hold indented lines such as "nominal.mass: [1, 2, 4]". Give each a list of values.')
    axes = [
        _axis(tuple(full_name(name.strip(), constants) for name in key.removeprefix(_PREFIX).split(",")), rows)
        for key, rows in values.items()
        if key.startswith(_PREFIX)
    ]
    names = [name for axis in axes for name in axis.names]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise HmpcError(f"sweep has {twice} twice. Keep one.")
    return once_each((pair for pair in values.items() if pair[0].partition(".")[0] != "sweep"), constants), axes


def _axis(names: tuple[str, ...], given: Any) -> Axis:
    key = ", ".join(names)
    if not isinstance(given, list | tuple) or not given:
        raise HmpcError(f"sweep: {key} needs a list of values. Write them in brackets, such as [1, 2, 4].")
    rows = [[value] for value in given] if len(names) == 1 else given
    texts: set[str] = set()
    for row in rows:
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise HmpcError(f"sweep: {key} has the entry {row!r:.40}. Make each a list of {len(names)} values.")
        if (text := ", ".join(map(text_of, row))) in texts:
            raise HmpcError(f"sweep: {key} has {text:.40} twice. Keep one, and raise runs to repeat it.")
        texts.add(text)
    return Axis(names, tuple(map(tuple, rows)))


def narrowed(axes: list[Axis], overrides: dict[str, Any]) -> list[Axis]:
    """An override of a swept setting picks its point, so that the settings which move with it still do."""
    kept = []
    for axis in axes:
        given = {index: overrides[name] for index, name in enumerate(axis.names) if name in overrides}
        rows = tuple(row for row in axis.rows if all(_same(row[index], value) for index, value in given.items()))
        if not rows and len(given) < len(axis.names):
            name, other = axis.names[min(given)], next(name for name in axis.names if name not in overrides)
            choices = ", ".join(text_of(row[min(given)]) for row in axis.rows)
            raise HmpcError(f"{name} is swept together with {other}. Give that too, or pick one of: {choices:.200}.")
        kept.append(Axis(axis.names, rows or (tuple(given.values()),)))
    return kept


def _same(first: Any, second: Any) -> bool:
    try:
        return float(first) == float(second)
    except (TypeError, ValueError, OverflowError):
        return text_of(first) == text_of(second)
