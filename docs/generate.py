"""Writes the reference pages whose facts the code declares:  python docs/generate.py"""

import argparse
import inspect
import re
from importlib import import_module
from pathlib import Path

import hmpc_ros
from hmpc_ros.cli.main import SUBCOMMANDS
from hmpc_ros.experiments import scenario
from hmpc_ros.settings.reference import section_table, settings_page

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate.py. -->\n"
LOG_GROUP = "reading the log"


def option_row(action: argparse.Action) -> str:
    value = action.metavar or ",".join(action.choices or ()) or ("" if action.nargs == 0 else action.dest.upper())
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    meaning = (action.help or "").replace("*", r"\*")
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{usage}`", meaning)) + " |\n"


def option_table(rows: list[str]) -> str:
    return "\n| argument | meaning |\n|---|---|\n" + "".join(rows)


def commands_page() -> str:
    page = "# Commands\n\n`./run COMMAND` is `hmpc COMMAND`. `name:=value` gives a [setting](settings.md).\n"
    log_options = {}
    for name, summary in SUBCOMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"hmpc_ros.cli.{name}").add_arguments(parser)
        own = []
        for group in parser._action_groups:
            rows = [option_row(action) for action in group._group_actions if action.metavar != "name:=value"]
            if group.title == LOG_GROUP:
                log_options[name] = rows
            else:
                own += rows
        page += f"\n## {name}\n\n{summary[0].upper()}{summary[1:]}."
        page += " It also takes the [options of a log](#reading-a-log).\n" if name in log_options else "\n"
        page += option_table(own) if own else ""
    common = log_options["identify"]
    page += "\n## Reading a log\n" + option_table(common)
    return page + "\nFor `fit` and `view`:\n" + option_table([row for row in log_options["fit"] if row not in common])


def signature(name: str) -> str:
    """Without annotations, and with `...` for a default that is not a plain value."""
    words = []
    for parameter in inspect.signature(getattr(hmpc_ros, name)).parameters.values():
        word = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        if parameter.default is not parameter.empty:
            word += (
                f"={parameter.default!r}" if isinstance(parameter.default, str | int | float | tuple | None) else "=..."
            )
        words.append(word)
    return f"{name}({', '.join(words)})"


def python_page() -> str:
    """The page as it is, with each row that begins `name(...)` given that name's signature."""
    page = (REFERENCE / "python.md").read_text()
    return re.sub(r"^\| `(\w+)\(.*?\)` \|", lambda row: f"| `{signature(row[1])}` |", page, flags=re.MULTILINE)


def pages() -> dict[Path, str]:
    scenario_keys = section_table("A scenario", scenario.Procedure, scenario._Presentation)
    return {
        REFERENCE / "settings.md": NOTICE + settings_page() + scenario_keys,
        REFERENCE / "commands.md": NOTICE + commands_page(),
        REFERENCE / "python.md": python_page(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
