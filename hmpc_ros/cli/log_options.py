"""The options of every command that reads a log."""

import argparse
import sys
from collections.abc import Iterable

from hmpc_ros.errors import one_line
from hmpc_ros.logs.options import PRESETS, LogOptions, TableOptions, load_options

_PREFIX = "log_"  # Keeps these apart from a command's own arguments.


def add_log_options(parser: argparse.ArgumentParser, flight: bool = False) -> None:
    """With `flight`, also the options that say where a multirotor's state and commands are."""
    group = parser.add_argument_group("reading the log", "Only where the log does not say. See docs/reference/logs.md.")
    group.add_argument(
        "--format",
        dest=f"{_PREFIX}format",
        metavar="FILE",
        help=f"A YAML file of these options, or one of: {', '.join(PRESETS)}",
    )
    for name, field in (LogOptions if flight else TableOptions).model_fields.items():
        unit = field.json_schema_extra.get("unit") if isinstance(field.json_schema_extra, dict) else ""
        group.add_argument(
            f"--{name.replace('_', '-')}",
            dest=_PREFIX + name,
            metavar=str(unit or name.rpartition("_")[2]).upper(),
            help=field.description,
        )


def log_options(arguments: argparse.Namespace) -> LogOptions:
    given = {name: getattr(arguments, _PREFIX + name, None) for name in LogOptions.model_fields}
    return load_options(arguments.log_format, **{name: value for name, value in given.items() if value is not None})


def print_notes(source: str, notes: Iterable[str]) -> None:
    """Tell the user what was dropped or assumed."""
    for note in notes:
        print(one_line(f"note: {source}: {note}"), file=sys.stderr)
