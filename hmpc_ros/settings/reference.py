"""The settings as help text and as the reference page. `python -m hmpc_ros.settings.reference` prints the page."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple, get_args, get_origin

from hmpc_ros.control.obstacles.settings import Obstacle
from hmpc_ros.plants.settings import Event, Jet
from hmpc_ros.schema import Section, declared
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.systems.registry import system_class

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_PENDULUMS = ("pendulum1", "pendulum2", "pendulum3")


class Row(NamedTuple):
    name: str
    default: str
    unit: str
    allowed: str
    description: str


def _rows(section: type[Section]) -> Iterator[Row]:
    for name, field in declared(section):
        bounds = [
            f"{sign} {getattr(rule, key):g}"
            for rule in field.metadata
            for key, sign in _BOUNDS.items()
            if hasattr(rule, key)
        ]
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        default = (
            ""
            if field.is_required()
            else field.default
            if isinstance(field.default, str)
            else json.dumps(field.default)
        )
        unit = field.json_schema_extra.get("unit", "") if isinstance(field.json_schema_extra, dict) else ""
        yield Row(name, default, str(unit), ", ".join([*choices, *bounds]), field.description or "")


def settings_help() -> str:
    lines = ["settings, with their defaults:"]
    for row in _rows(Settings):
        notes = "; ".join(filter(None, (row.unit, row.allowed)))
        lines.append(f"  {f'{row.name}:={row.default}':<34} {row.description}{notes and f' ({notes})'}")
    return "\n".join(lines).replace("%", "%%")


def section_table(heading: str, *sections: type[Section]) -> str:
    return _table(heading, [row for section in sections for row in _rows(section)])


def _table(heading: str, rows: Iterable[Row]) -> str:
    lines = [f"\n## {heading}\n", "| name | default | allowed | meaning |", "|---|---|---|---|"]
    for name, default, unit, allowed, description in rows:
        lines.append(f"| `{name}` | {default and f'`{default}`'} {unit} | {allowed} | {description} |")
    return "\n".join([*lines, ""])


def _own_defaults(system: str, beyond: str = "") -> str:
    known = system_class(beyond).defaults.items() if beyond else ()
    own = [item for item in system_class(system).defaults.items() if item not in known]
    listed = ", ".join(f"`{name}:={json.dumps(value)}`" for name, value in own)
    return f"\nDefaults of `{system}`{beyond and f', beyond those of `{beyond}`'}: {listed or 'none'}.\n"


def settings_page() -> str:
    page = "# Settings\n\nGive each as `name:=value`, or in a [config](configs.md).\n"
    for group, rows in groupby(_rows(Settings), lambda row: row.name.partition(".")[0] if "." in row.name else ""):
        page += _table(f"`{group}`" if group else "The flight", rows)
    page += section_table("An entry of `obstacles`", Obstacle)
    page += section_table("An entry of `sim.events`", Event)
    page += section_table("An entry of `sim.jets`", Jet)
    for name in ("planar", "quadrotor"):
        page += section_table(f"Constants of `{name}`", system_class(name).Constants) + _own_defaults(name)
    inherited = set(_rows(system_class("quadrotor").Constants))
    changed = [row for row in _rows(system_class("multirotor").Constants) if row not in inherited]
    page += _table("Constants of `multirotor`, where they differ", changed)
    further = [row for row in _rows(system_class("quadrotor-rates").Constants) if row not in inherited]
    page += _table("Further constants with `output:=rates`", further) + _own_defaults("quadrotor-rates", "quadrotor")
    page += section_table("Constants of the pendulums", system_class(_PENDULUMS[0]).Constants)
    return page + "".join(map(_own_defaults, _PENDULUMS, ("", *_PENDULUMS)))


if __name__ == "__main__":
    print(settings_page(), end="")
