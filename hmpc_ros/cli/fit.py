"""Fit a vehicle's constants, delay, lag and residual to recorded flights. Writes DIR/model.json and DIR/report.html.

  hmpc fit runs/flight --out fitted
  hmpc fit one.csv two.csv --validate three.csv --config crazyflie --out fitted
  hmpc fly model:=fitted/model.json

Without --validate, the last flight is held out, or the end of the only one. See docs/how-to/fit.md.
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hmpc_ros.cli.log_options import add_log_options, log_options, print_notes
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import claim_folder, dated_folder
from hmpc_ros.learning.fitting.pipeline import FitFlight, FitOptions, FitResult, fit
from hmpc_ros.learning.fitting.segments import MIN_SEGMENT, duration, segments_of
from hmpc_ros.learning.fitting.start import Start, check_alike, start_of
from hmpc_ros.logs.flights.reader import read_flight
from hmpc_ros.logs.options import LogOptions
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import save_model
from hmpc_ros.residuals.wording import describe
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.views.fit_report import SCORE_HEADINGS, constant_rows, score_rows, write_fit_report

MAX_HOURS = 4.0  # of flight in all
_WORTH_A_NOTE = 0.2  # s left out of a flight; the ends of its segments always are


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG", help="A flight's folder, or a CSV, rosbag2, ULog or MAT file")
    parser.add_argument("--validate", nargs="+", action="extend", default=[], metavar="LOG", help="Flights to hold out")
    parser.add_argument("--config", metavar="NAME|FILE", help="The vehicle to start from: crazyflie, px4-x or a file")
    parser.add_argument("--residual", choices=("mlp", "sparse"), default="mlp", help="What is learned (default: mlp)")
    parser.add_argument("--out", metavar="DIR", help="The output folder (default: a new one under runs/)")
    parser.add_argument("--overwrite", action="store_true", help="Write into a folder that already holds files")
    parser.add_argument("--no-replay", action="store_true", help="Skip replaying held-out flights through the learner")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the network")
    add_log_options(parser, flight=True)


def run(arguments: argparse.Namespace) -> int:
    paths = [*arguments.logs, *arguments.validate]
    settings = make_settings(config=arguments.config or "", seed=arguments.seed)
    reading = log_options(arguments)
    folder = claim_folder(arguments.out or dated_folder("fit"), arguments.overwrite)
    start, flights, notes = _read(paths, reading, first_model(settings) if arguments.config else None)
    options = FitOptions(arguments.residual, settings.learner, not arguments.no_replay, arguments.seed)
    print(f"Fitting {start.system.name}, starting from {start.description}.", flush=True)
    result = fit(start, flights[: len(arguments.logs)], flights[len(arguments.logs) :], options)
    save_model(result.model, folder / "model.json")
    _show(result)
    write_fit_report(folder / "report.html", result, notes)
    print(f"Wrote {folder / 'model.json'} and {folder / 'report.html'}")
    return 0


def _read(paths: Sequence[str], options: LogOptions, given: Model | None) -> tuple[Start, list[FitFlight], list[str]]:
    """One log at a time, since a segment takes far less memory than its log."""
    flights: list[FitFlight] = []
    start, notes = None, []
    for path in paths:
        flight = read_flight(path, options, rotors=(4, 2), accept_rates=True)
        print_notes(flight.source, flight.notes)
        notes += [f"{flight.source}: {note}" for note in flight.notes]
        if start is None and given is None and flight.origin == "nanobench":
            given = first_model(make_settings(config="crazyflie"))
        start = start or start_of(flight, given)
        check_alike(start, flight)
        segments = segments_of(flight, start.system)
        if not segments:
            raise HmpcError(
                f"{path}: has {flight.duration:.1f} s of data, but no {MIN_SEGMENT:g} s of unbroken flight. "
                "Record half a minute or more in the air, or bridge short gaps with --max-gap."
            )
        if (left_out := flight.duration - duration(segments)) > _WORTH_A_NOTE:
            note = f"Left out {left_out:.1f} s on the ground, at impacts or in stretches under {MIN_SEGMENT:g} s."
            print_notes(path, [note])
            notes.append(f"{path}: {note}")
        for earlier in flights:
            if np.array_equal(earlier.segments[0].states, segments[0].states):
                raise HmpcError(f"{path}: is the same flight as {earlier.name}. Give each flight once.")
        flights.append(FitFlight(path, segments))
        del flight
        if sum(duration(each.segments) for each in flights) > 3600 * MAX_HOURS:
            raise HmpcError(f"{path}: takes the flights past the limit of {MAX_HOURS:g} hours. Give fewer, or --end.")
    assert start is not None
    return start, flights, notes


def _show(result: FitResult) -> None:
    console = Console(highlight=False)
    for name, _, value, unit in constant_rows(result):
        print(f"  {name:<17}{value} {unit}")
    if result.model.residual == "sparse":
        print(f"\nLearned beyond these constants: {describe(result.model, timing=False)}.")
    print(f"\n{result.method}")
    for validation in result.validations:
        table = Table(Column(SCORE_HEADINGS[0], no_wrap=True), *SCORE_HEADINGS[1:], box=None)
        for row in score_rows(validation):
            table.add_row(*row)
        console.print(Text(f"\nRMS errors on {validation.flight.name}"), soft_wrap=True)
        console.print(table)
    for note in result.notes:
        print(f"warning: {note}", file=sys.stderr)
