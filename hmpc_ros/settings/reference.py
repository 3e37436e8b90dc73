"""The settings as help text and as the reference page. `python -m hmpc_ros.settings.reference` prints the page."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple, get_args, get_origin

from hmpc_ros.plants.settings import Event
from hmpc_ros.schema import Section, declared
from hmpc_ros.settings.declaration import Settings
from hmpc_ros.systems.registry import system_class

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_SYSTEMS = ("quadrotor", "quadrotor-rates", "planar", "pendulum1", "pendulum2", "pendulum3")
_INTRODUCTION = """# Settings

<!-- Written by: python -m hmpc_ros.settings.reference > docs/settings.md -->

Each setting is an argument of `hmpc fly` and of the launch files (`planner.horizon:=30`), a key of a YAML file given
with `config:=FILE`, and a read-only ROS parameter of every node. Arguments win over the file, and the file over the
system's own defaults. An unknown name or a bad value is refused before any node starts.

```yaml
mismatch: gusty
mass: 1.2                 # short for nominal.mass
planner: {horizon: 30}    # nested and dotted names both work
sim.noise.position: 2e-3
```

- `030` is 30, and `no`, `1:30` and `2025-01-31` are text. A switch takes `true`, `yes` or `on`, and their opposites.
  A number takes none of these.
- A setting may be given once in a file, whether dotted, nested or short.
- A file may hold 1 MB and 100,000 values, 30 levels deep, with its aliases written out.

**A config can run code.** `system: module:Class` imports that module from the Python path or the working directory,
under `fly`, `fit --config` and `experiment` alike. A `note:` names its place before it runs. So look at `system` in
somebody else's config or scenario before you use it.

## ROS parameter files

A ROS parameter file works as `config:=FILE`, and as `--params-file FILE` of a single node.

- Other nodes' names, such as `robot_name`, are ignored and listed once. A plain config and `-p` refuse them.
- A slip for one of our names, such as `mismach`, `horizon` or `planner.horizn`, is refused.
- A single node takes the blocks that match its name and namespace, in the file's order. Later arguments win. It reads
  `-p` as a config is read, so `-p goal:=[1,2,2.5]` works.
- As a config, a file's only block applies whatever its name. Of several, those apply that match `controller`,
  `learner`, `target` or `plant` in the flight's `namespace`. Named blocks win over `/**`, and must agree.
- The output of `ros2 param dump` gives the same settings again. Its `config` is ignored, and so is its `out` once that
  flight is over.

In a launch file that includes ours, write a constant in full, as `nominal.mass`. A bare `mass` may be the parent's own.
"""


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


def _table(heading: str, rows: list[Row]) -> str:
    lines = [f"| `{row.name}` | {row.default and f'`{row.default}`'} | {' | '.join(row[2:])} |" for row in rows]
    return "\n".join(
        [f"\n## {heading}\n", "| name | default | unit | allowed | meaning |", "|---|---|---|---|---|", *lines, ""]
    )


def settings_page() -> str:
    page = _INTRODUCTION
    for group, rows in groupby(_rows(Settings), lambda row: row.name.partition(".")[0] if "." in row.name else ""):
        page += _table(f"`{group}`" if group else "The flight", list(rows))
    page += _table("An entry of `sim.events`", list(_rows(Event)))
    listed: set[Row] = set()
    for name in _SYSTEMS:
        kind = system_class(name)
        inherited = listed if name == "quadrotor-rates" else set()
        constants = [row for row in _rows(kind.Constants) if row not in inherited]
        listed = set(constants)
        page += _table("Further constants with `output:=rates`" if inherited else f"Constants of `{name}`", constants)
        own = ", ".join(f"`{key}:={json.dumps(value)}`" for key, value in kind.defaults.items())
        page += f"\nIts own defaults: {own}.\n" if own else ""
    return page


if __name__ == "__main__":
    print(settings_page(), end="")
