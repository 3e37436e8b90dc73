"""The options of every command that reads a log."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hmpc_ros.errors import HmpcError, one_line
from hmpc_ros.logs.headers import listing
from hmpc_ros.logs.options import PRESETS, LogOptions, TableOptions, load_options, over

_Scope = tuple[Sequence[str], dict[str, str]]  # the logs, or none for all; and the options that were given for them


class _InScope(argparse.Action):
    """`--only-for` opens a scope, and any other option goes into the latest."""

    def __call__(self, parser: Any, arguments: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        scopes: list[_Scope] = vars(arguments).setdefault("log_scopes", [((), {})])
        name, given = self.dest.removeprefix("log_"), scopes[-1][1]
        if name == "only_for":
            scopes.append((value, {}))
        else:
            given[name] = f"{given[name]},{value}" if name == "units" and name in given else value


def add_log_options(parser: argparse.ArgumentParser, flight: bool = False, several: bool = False) -> None:
    """With `flight`, also those that say where a multirotor's state and commands are. `several` is for several logs."""
    group = parser.add_argument_group("reading the log", "Only where the log does not say. See docs/reference/logs.md.")

    def add(name: str, **details: Any) -> None:
        group.add_argument(f"--{name.replace('_', '-')}", dest=f"log_{name}", action=_InScope, **details)

    add("format", metavar="FILE", help=f"A YAML file of these options, or one of: {', '.join(PRESETS)}")
    if several:
        add(
            "only_for",
            nargs="+",
            metavar="LOG",
            help="The log options after this are for these logs alone. Not in view",
        )
    for name, field in (LogOptions if flight else TableOptions).model_fields.items():
        unit = field.json_schema_extra.get("unit") if isinstance(field.json_schema_extra, dict) else ""
        add(name, metavar=str(unit or name.rpartition("_")[2]).upper(), help=field.description)


def log_options(arguments: argparse.Namespace) -> LogOptions:
    """Those for every log."""
    return _loaded(getattr(arguments, "log_scopes", [((), {})])[0][1])


def options_of_each(arguments: argparse.Namespace, paths: Sequence[str]) -> list[LogOptions]:
    options = [log_options(arguments)] * len(paths)
    for names, given in getattr(arguments, "log_scopes", [])[1:]:
        if not given:
            raise HmpcError(f"No log option follows --only-for {names[0]}. Put its options after it, as in --end 19.")
        for index in {index for name in names for index in _meant(name, paths)}:
            options[index] = over(options[index], _loaded(given))
    return options


def _loaded(given: dict[str, str]) -> LogOptions:
    return load_options(given.get("format"), **{name: value for name, value in given.items() if name != "format"})


def _meant(name: str, paths: Sequence[str]) -> list[int]:
    """As it was written, or else another way to the same file, or else without its folder."""
    for wanted, spelt in (
        (name, paths),
        (os.path.realpath(name), [os.path.realpath(path) for path in paths]),
        (name, [Path(path).name for path in paths]),
    ):
        if found := [index for index, path in enumerate(spelt) if path == wanted]:
            return found
    raise HmpcError(f"--only-for {name} is none of the logs. Name one of: {listing(paths, 8)}.")


def print_notes(source: str, notes: Iterable[str]) -> None:
    """Tell the user what was dropped or assumed."""
    for note in notes:
        print(one_line(f"note: {source}: {note}"), file=sys.stderr)
