"""The `hmpc` command: picks a subcommand, and turns bad input into one line."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.threads import ONE_THREAD

# Each is a module of this package, imported only when it is asked for.
SUBCOMMANDS = {
    "demo": "fly a figure-eight with a wrong model and watch the error fall (the default)",
    "fly": "start the four nodes, with the launch files' arguments",
    "experiment": "run episodic learning experiments, and write a report",
    "simulate": "write an open-loop log of a system",
    "identify": "discover equations of motion from a log",
    "fit": "fit a vehicle's constants and residual to recorded flights",
    "view": "follow a growing log, or replay a finished one",
    "bench": "measure speed, accuracy, identification or fault tolerance",
    "test": "build and test a checkout with colcon, then check lint and types",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HmpcError(f"{message}. See: {self.prog} --help")


def _overview() -> str:
    rows = "\n".join(f"  {name:<12}{summary}" for name, summary in SUBCOMMANDS.items())
    return (
        "usage: hmpc [COMMAND] ...\n\nModel predictive control that learns what its model gets wrong, while it flies."
        f"\n\n{rows}\n\nEvery command has its own --help. In a clone, ./run --install only sets up .venv."
    )


def _dispatch(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"], ["help"]):
        print(_overview())
        return 0
    name = words.pop(0) if words and not words[0].startswith("-") and ":=" not in words[0] else "demo"
    if name not in SUBCOMMANDS:
        raise HmpcError(f'There is no command "{name}".{did_you_mean(name, SUBCOMMANDS)} See: hmpc --help')
    module = import_module(f"hmpc_ros.cli.{name}")
    parser = _Parser(
        prog=f"hmpc {name}", description=module.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    module.add_arguments(parser)
    parse = parser.parse_intermixed_args if getattr(module, "INTERMIXED", False) else parser.parse_args
    return int(module.run(parse(words)))


def main(argv: Sequence[str] | None = None) -> int:
    for name, value in ONE_THREAD.items():
        os.environ.setdefault(name, value)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it copes with a read-only home, but says so at length
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except HmpcError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
