"""Write an open-loop log of a system as CSV, with measurement noise and an animation on request.

  hmpc simulate pendulum2 --noise 0.01 --out log.csv --animate swing.gif

The log holds time, the coordinates, any first-order states, and the controls. See docs/how-to/identify.md.
"""

import argparse
import csv
import io
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError, one_line
from hmpc_ros.files import spreadsheet_text, user_path, write_atomically
from hmpc_ros.plants.open_loop import OpenLoopLog, simulate
from hmpc_ros.residuals.model_file import load_model
from hmpc_ros.systems.base import System
from hmpc_ros.systems.registry import CHOICES, make_system, system_class
from hmpc_ros.yaml_text import parse_yaml

ANIMATED_SECONDS = 10.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("system", metavar="SYSTEM", help=f"{CHOICES}; or a model.json")
    add("--out", metavar="LOG", help="The CSV file to write")
    add("--equations", action="store_true", help="Print the equations of motion, and the Lagrangian if there is one")
    add("--exact", action="store_true", help="Also write the rates and the accelerations, without noise")
    add("--duration", type=_amount(float), default=60.0, metavar="S", help="Default: 60")
    add("--rate", type=_amount(float), default=500.0, metavar="HZ", help="Default: 500")
    add("--drive", choices=("walk", "none"), default="walk", help="A bounded random walk (the default), or no input")
    add("--strength", type=_amount(float), default=1.0, help="A factor on the random walk")
    add("--noise", type=_amount(float), default=0.0, metavar="RAD", help="σ of the angles. Positions get σ/10, in m")
    add("--input-noise", type=_amount(float), default=0.0, metavar="SIGMA", help="σ of the logged input, in its unit")
    add("--initial", metavar="A,B", help="The first coordinates, or the whole first state")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="A constant, such as input=acceleration")
    add("--seed", type=_amount(int), default=0)
    add("--animate", metavar="GIF", help=f"Also save the first {ANIMATED_SECONDS:g} s as a GIF")
    add("--overwrite", action="store_true", help="Replace files that exist")


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.out or arguments.equations):
        raise HmpcError("Give --out LOG for a log, or --equations to print those.")
    system = _system(arguments.system, arguments.set)
    if arguments.equations:
        from hmpc_ros.views.equations import equations_text  # SymPy is slow to import

        print(*equations_text(system), sep="\n")
    if not arguments.out:
        return 0
    out = _claim(arguments.out, arguments.overwrite)
    picture = _claim(arguments.animate, arguments.overwrite) if arguments.animate else None
    if picture and picture.suffix.lower() != ".gif":
        raise HmpcError(f"{picture}: an animation is saved as .gif. Change the ending.")
    start = _start(system, arguments.initial) if arguments.initial else None
    log = simulate(
        system, arguments.duration, arguments.rate, arguments.drive, arguments.seed, start, arguments.strength
    )
    columns = log.measured(arguments.noise, arguments.input_noise, arguments.seed)
    if arguments.exact:
        columns |= log.exact()
    _write(out, log.period, columns)
    print(one_line(f"Wrote {out}: {len(log.states)} samples of {', '.join(columns)}"))
    if picture:
        _animate(log, picture)
        print(f"Wrote {picture}")
    return 0


def _amount(kind: Callable[[str], float]) -> Callable[[str], float]:
    def amount(text: str) -> float:
        if not 0 <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is negative or not finite")
        return value

    return amount


def _system(name: str, assignments: list[str]) -> System:
    constants = {key.strip(): parse_yaml(value, "--set") for key, _, value in (a.partition("=") for a in assignments)}
    if not name.lower().endswith(".json"):
        return make_system(system_class(name), constants)
    model = load_model(name)
    if model.residual != "none":
        raise HmpcError(f"{name}: has a learned residual, which is not simulated here. Give the system's name instead.")
    return make_system(type(model.system), model.system.constants.model_dump() | constants)


def _claim(name: str, overwrite: bool) -> Path:
    path = user_path(name)
    if path.is_dir():
        raise HmpcError(f"{name}: is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise HmpcError(f"{name}: already exists. Choose another name, or pass --overwrite.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HmpcError(f"{name}: its folder cannot be made ({error.strerror}). Choose another.") from None
    return path


def _start(system: System, text: str) -> Array:
    try:
        values = np.array(text.split(","), dtype=float)
    except ValueError:
        values = np.zeros(0)
    if (
        len(values) not in (len(system.coordinates) or system.state_size, system.state_size)
        or not np.isfinite(values).all()
    ):
        rest = "any rates" if not system.first_order else f"for each of {','.join(system.velocities)}"
        first = f"for each of {','.join(system.coordinates)}, and then " if system.coordinates else ""
        raise HmpcError(f"--initial takes a number {first}{rest}.")
    return np.pad(values, (0, system.state_size - len(values)))


def _write(path: Path, period: float, columns: dict[str, Array]) -> None:
    text, values = io.StringIO(), np.column_stack(list(columns.values()))
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerow(["t", *map(spreadsheet_text, columns)])
    np.savetxt(text, np.column_stack([period * np.arange(len(values)), values]), "%.10g", delimiter)
    write_atomically(path, text.getvalue())


def _animate(log: OpenLoopLog, path: Path) -> None:
    # Matplotlib is slow to import, and a plain log does not need it.
    from hmpc_ros.views.animation import new_figure, save
    from hmpc_ros.views.outline_scene import OutlineScene

    last = min(len(log.states) - 1, ANIMATED_SECONDS / log.period)
    rows = np.unique(np.linspace(0, last, 1000).astype(int))
    outlines = np.array([log.system.outline(state) for state in log.states[rows]])
    save(OutlineScene(new_figure(), rows * log.period, {log.system.name: outlines}), path)
