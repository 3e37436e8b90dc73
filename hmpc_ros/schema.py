"""How a setting is declared: once, with its type, unit, range and help."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from hmpc_ros.errors import HmpcError, nearest


class Section(BaseModel):
    """A frozen group of settings that refuses unknown names and numbers that are not finite."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


SectionT = TypeVar("SectionT", bound=Section)
Vector3 = tuple[float, float, float]


def setting(default: Any, description: str, unit: str = "", **limits: Any) -> Any:
    """Declare one setting. `limits` are pydantic's: `gt`, `ge`, `le`, `min_length` and so on."""
    return Field(default, description=description, json_schema_extra={"unit": unit}, **limits)


def declared(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting under `section`, by its dotted name."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from declared(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def validated(section: type[SectionT], values: Any, prefix: str = "", unknown: str = "") -> SectionT:
    """`values` as a `section`, or one line about the first thing wrong, under its dotted name.

    `unknown` is the fix for an unknown name, where these are a file's fields and not settings.
    """
    try:
        checked = section.model_validate(values)
    except ValidationError as error:
        raise _explained(error.errors(include_url=False)[0], section, prefix, unknown) from None
    if name := next(_truths_as_numbers(values, checked, prefix), "").rstrip("."):
        raise HmpcError(f"{name} cannot be true or false. Give a number.", settings=[name])
    return checked


def _truths_as_numbers(given: Any, read: Any, name: str) -> Iterator[str]:
    """pydantic takes true for 1."""
    if isinstance(given, bool) and not isinstance(read, bool):
        yield name
    elif isinstance(given, dict) and isinstance(read, BaseModel | dict) and given is not read:
        fields = dict(read)
        for key in given.keys() & fields.keys():
            yield from _truths_as_numbers(given[key], fields[key], f"{name}{key}.")
    elif isinstance(given, list | tuple) and isinstance(read, list | tuple) and given is not read:
        for entry, result in zip(given, read, strict=False):
            yield from _truths_as_numbers(entry, result, name)


def no_such_setting(name: str, suggestion: str) -> HmpcError:
    hint = f'Did you mean "{suggestion}"?' if suggestion else "The settings are listed by: hmpc fly --help"
    return HmpcError(f'There is no setting "{name}". {hint}', settings=[name], unknown=name)


def _explained(problem: Mapping[str, Any], section: type[Section], prefix: str, unknown: str) -> HmpcError:
    # A location also holds list indices and the names of a union's members.
    name = prefix + ".".join(part for part in problem["loc"] if isinstance(part, str))
    fields = dict(declared(section, prefix))
    if problem["type"] == "extra_forbidden":
        if unknown:
            return HmpcError(f'has the unknown field "{name}". {unknown}')
        by_leaf = {known.rpartition(".")[2]: known for known in fields}  # to suggest planner.horizon for horizon
        return no_such_setting(name, nearest(name, fields) or by_leaf.get(nearest(name.split(".")[-1], by_leaf), ""))
    if not any(isinstance(part, int) for part in problem["loc"]):
        name = next((known for known in fields if name.startswith(f"{known}.") and not _is_group(fields[known])), name)
    name = name.rstrip(".")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    if problem["type"] == "model_type":
        reason = 'it is a group of settings, so give "name: value" lines under it'
    if problem["type"] == "missing":
        return HmpcError(f"{name or 'A value'} is missing, or has too few values. Complete it.", settings=[name])
    if problem["type"] == "value_error" and isinstance(problem["input"], dict):
        return HmpcError(f"{name or 'Settings'}: {reason}.", settings=[name])
    return HmpcError(f"{name} cannot be {problem['input']!r:.60}: {reason}.", settings=[name])


def _is_group(field: FieldInfo) -> bool:
    kinds = (field.annotation, *get_args(field.annotation))
    return any(get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section) for kind in kinds)
