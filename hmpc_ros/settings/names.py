"""Values under their dotted names, and which of those names are meant for us."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from hmpc_ros.errors import HmpcError, about, in_file, note
from hmpc_ros.schema import declared
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.systems.base import System
from hmpc_ros.yaml_text import name_of, parse_yaml

Pair = tuple[str, Any]
MAX_NAME = 300  # letters
_FIELDS = dict(declared(Settings))
_ROS_OWN = ("start_type_description_service", "qos_overrides")
_NEAR_LEAF = 0.8  # difflib's ratio, from which a name in one of our groups is taken for a slip
_CONSTANT_GROUPS = ("nominal", "actual")
_OPEN_GROUPS = (*_CONSTANT_GROUPS, "task_parameters")  # whose names a user's own class declares
_GROUPS = {*_OPEN_GROUPS, *(name[: dot.start()] for name in _FIELDS for dot in re.finditer(r"\.", name))}
# Words in their own right, though a single letter from one of our names.
_ORDINARY = {
    *("mode", "modes", "models", "modal", "speed", "feed", "need", "date", "gate", "rates", "goals", "host", "plan"),
    *("plane", "plans", "pass", "mask", "maps", "arms", "alarm", "outputs", "inputs", "systems", "configs", "rviz2"),
    *("controllers", "namespaces", "references", "durations", "layouts", "length", "lengths", "inertial", "preference"),
    *("tasks", "tank", "talk", "tack", "ask"),
}
# Without its group a name is usually anyone's, such as timeout. These are not.
_TELLING = {"horizon", "waitforarm", "fencemin", "fencemax"}


class Layer(NamedTuple):
    """Values from one place, by their dotted names."""

    pairs: list[Pair]
    source: str = ""  # the file, if any
    shared: bool = False  # whether other nodes read it too, so that not every name is ours


def last_value(layers: Sequence[Layer], name: str, default: Any = None) -> Any:
    values = (value for layer in reversed(layers) for key, value in layer.pairs if key == name)
    return next((value for value in values if value is not None), default)


def own_layers(layers: Sequence[Layer], constants: Collection[str]) -> list[Layer]:
    """With only what is meant for us, read, and under its full name."""
    own, ignored = [], dict[str, list[str]]()
    for layer in layers:
        pairs = []
        for name, value in layer.pairs:
            if name.partition(".")[0] in _ROS_OWN:
                continue
            if layer.shared and not is_ours(name, value, constants):
                ignored.setdefault(layer.source or "-p", []).append(name)
            else:
                pairs.append((name, value))
        with in_file(layer.source):
            own.append(Layer(list(once_each(_typed(pairs), constants).items()), layer.source))
    for source, names in ignored.items():
        note(f"{source}: ignored what is no setting of ours: {', '.join(dict.fromkeys(names))}.")
    return own


def bare_constants(kind: type[System]) -> set[str]:
    """Those that need no `nominal.` before them."""
    return set(kind.Constants.model_fields) - set(Settings.model_fields)


def full_name(name: str, constants: Collection[str]) -> str:
    return f"nominal.{name}" if name in constants else name


def overlap(first: str, second: str) -> bool:
    """Whether two names are the same, or one is a group that holds the other."""
    return first == second or first.startswith(f"{second}.") or second.startswith(f"{first}.")


def dotted(values: Any, prefix: str = "") -> list[Pair]:
    """Nested values under their dotted names, as they are."""
    if not isinstance(values, Mapping):
        raise HmpcError('Settings must be lines of the form "name: value".')
    pairs = []
    for key, value in values.items():
        if len(name := prefix + name_of(key)) > MAX_NAME:
            raise HmpcError(f'The name "{name:.40}..." is over the limit of {MAX_NAME} letters. Correct it.')
        pairs += dotted(value, f"{name}.") if isinstance(value, Mapping) else [(name, value)]
    return pairs


def _typed(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """With the lists, groups and nulls that were given as text read."""
    for name, value in pairs:
        is_text = name in _FIELDS and _FIELDS[name].annotation is str
        value = (str(value) if isinstance(value, Path) else value) if is_text else _read(value, name)
        if isinstance(value, Mapping):
            yield from _typed(dotted(value, f"{name}."))
        elif value is not None or not (is_text or name in _GROUPS):  # a heading may have nothing under it
            yield name, value


def _read(value: Any, name: str) -> Any:
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    if value.lstrip().startswith(("[", "{")):
        with about(name):
            return parse_yaml(value, name)
    return None if value.strip() == "null" else value.strip()  # numbers stay text, for pydantic to read


def once_each(pairs: Iterable[Pair], constants: Collection[str] = ()) -> dict[str, Any]:
    """The values by name. A bare one of `constants`, such as `mass`, gets its full name."""
    values: dict[str, Any] = {}
    for name, value in pairs:
        if (name := full_name(name, constants)) in values:
            raise HmpcError(f"{name} is given twice, as {values[name]!r:.40} and as {value!r:.40}. Keep one.")
        values[name] = value
    return values


def flattened(values: Any) -> dict[str, Any]:
    return once_each(_typed(dotted(values)))


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in sorted(values.items(), key=lambda pair: pair[0].count(".")):
        *groups, leaf = name.split(".")
        level = tree
        for group in groups:
            level = level.setdefault(group, {})
            if not isinstance(level, dict):
                message = f"{name} cannot be set, since {group} is given a single value. Keep one of them."
                raise HmpcError(message, settings=[name])
        level[leaf] = value
    return tree


def is_ours(name: str, value: Any, constants: Collection[str]) -> bool:
    """Whether a name in a file that other nodes share is one of our settings, or a slip for one."""
    if name == "task":  # a common word
        return ":" in str(value) or not value
    if name in _FIELDS or name in constants:
        return True
    if name in _GROUPS:
        return isinstance(value, str) and value.lstrip().startswith("{")
    (group, dot, rest), leaf = name.partition("."), name.rpartition(".")[2]
    if group in _GROUPS:
        leaves = [field.rpartition(".")[2] for field in _FIELDS]
        return group in _OPEN_GROUPS or bool(get_close_matches(leaf.lower(), leaves, cutoff=_NEAR_LEAF))
    if dot and rest in constants:
        return any(_one_slip_apart(_folded(group), known) for known in _CONSTANT_GROUPS)
    slip, ours = _folded(name), {_folded(known) for known in (*_FIELDS, *constants, *_TELLING)}
    if slip not in ours and (slip in _ORDINARY or re.search(r"^._|_.$", name)):  # goal_x is a name of its own
        return False
    return any(_one_slip_apart(slip, known) for known in ours)


def _folded(name: str) -> str:
    return re.sub(r"[._/\s-]", "", name.lower())


def _one_slip_apart(first: str, second: str) -> bool:
    """Whether they differ by at most one letter, or by two that are swapped."""
    at = next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )
    a, b = first[at:], second[at:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]
