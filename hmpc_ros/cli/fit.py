"""Fit a vehicle's constants, delay, lag and residual to recorded flights. Writes DIR/model.json and DIR/report.html.

  hmpc fit runs/flight --out fitted
  hmpc fit one.csv two.csv --validate three.csv --config crazyflie --out fitted
  hmpc fly model:=fitted/model.json
  hmpc fit flight.ulg --out fitted
  hmpc fly model:=fitted/model.json plant:=mavlink

Without --validate, the last flight is held out, or the end of the only one. See docs/how-to/fit.md.
"""

import argparse
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hmpc_ros.cli.log_options import add_log_options, log_options, options_of_each, print_notes
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import claim_folder, dated_folder
from hmpc_ros.learning.fitting.pipeline import FitFlight, FitOptions, FitResult, check_length, fit
from hmpc_ros.learning.fitting.sampling import refusal_of, sampling_warnings
from hmpc_ros.learning.fitting.segments import MIN_SEGMENT, duration, segments_of
from hmpc_ros.learning.fitting.start import Start, check_alike, start_of
from hmpc_ros.logs.flights.firmware.base import Firmware
from hmpc_ros.logs.flights.reader import LoggedFlight, flight_of_commands, flight_of_setpoints, open_flight
from hmpc_ros.logs.options import ROTORS, LogOptions
from hmpc_ros.residuals.model import Model
from hmpc_ros.residuals.model_file import save_model
from hmpc_ros.residuals.wording import describe
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.systems.constants import with_constants
from hmpc_ros.views.fit_figures import SCORE_HEADINGS
from hmpc_ros.views.fit_report import constant_rows, coverage_sentence, score_rows, write_fit_report

MAX_HOURS = 4.0  # of flight in all
_WORTH_A_NOTE = 0.2  # s left out of a flight; the ends of its segments always are
_OUTPUTS = ("forces", "rates")
_ANY_HOVER = 0.5  # of full thrust, until the flights show it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs", nargs="+", metavar="LOG", help="A flight's folder, or a CSV, Parquet, Excel, bag, ULog, BIN or MAT file"
    )
    parser.add_argument("--validate", nargs="+", action="extend", default=[], metavar="LOG", help="Flights to hold out")
    parser.add_argument("--config", metavar="NAME|FILE", help="The vehicle to start from: crazyflie, px4-x or a file")
    parser.add_argument(
        "--output", choices=_OUTPUTS, help="Fit an autopilot's log for only this output of fly (default: each it can)"
    )
    parser.add_argument("--residual", choices=("mlp", "sparse"), default="mlp", help="What is learned (default: mlp)")
    parser.add_argument("--out", metavar="DIR", help="The output folder (default: a new one under runs/)")
    parser.add_argument("--overwrite", action="store_true", help="Write into a folder that already holds files")
    parser.add_argument("--no-replay", action="store_true", help="Skip replaying held-out flights through the learner")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the network")
    add_log_options(parser, flight=True, several=True)


@dataclass
class _Attempt:
    """The logs, read for one model. An autopilot's log has the commands of two: the rotors' and the rate loop's."""

    given: Model | None
    start: Start | None = None
    flights: list[FitFlight] = field(default_factory=list)
    unfit: HmpcError | None = None  # why the flights cannot be fitted, had they been long enough
    error: HmpcError | None = None
    tuning: tuple[str, dict[str, float]] | None = None  # the first log's firmware, and what shapes its response

    @contextmanager
    def trying(self) -> Iterator[None]:
        try:
            yield
        except HmpcError as error:
            self.error, self.flights = error, []


def run(arguments: argparse.Namespace) -> int:
    settings = make_settings(config=arguments.config or "", seed=arguments.seed)
    paths, training = [*arguments.logs, *arguments.validate], len(arguments.logs)
    reading = options_of_each(arguments, paths)
    folder = claim_folder(arguments.out or dated_folder("fit"), arguments.overwrite)
    given = first_model(settings) if arguments.config else None
    names_commands = any(each.commands for each in reading)
    only = arguments.output or ("forces" if names_commands else "rates" if settings.output == "rates" else None)
    held_out = range(training if arguments.validate else max(training - 1, 1), len(paths))
    cuts = {index: _cut_too(log_options(arguments), reading[index], paths[0]) for index in held_out}
    attempts, notes = _read(paths, reading, cuts, given, only)
    options = FitOptions(arguments.residual, settings.learner, not arguments.no_replay, arguments.seed)
    results = []
    for attempt in attempts.values():
        if attempt.start and not attempt.error:
            with attempt.trying():
                check_length(attempt.flights[:training])
                if attempt.unfit:
                    raise attempt.unfit
                print(f"Fitting {attempt.start.system.name}, starting from {attempt.start.description}.", flush=True)
                results.append(fit(attempt.start, attempt.flights[:training], attempt.flights[training:], options))
                _show(results[-1])
    errors = {output: attempt.error for output, attempt in attempts.items() if attempt.error}
    if not results:
        raise errors["rates" if "rates" in errors and attempts["rates"].start else next(iter(errors))]
    lacking = [f"There is no model for output:={output}. {error}" for output, error in errors.items()]
    for warning in lacking:
        print(f"warning: {warning}", file=sys.stderr)
    model, *behind_autopilot = (result.model for result in results)
    save_model(replace(model, with_rates=next(iter(behind_autopilot), None)), folder / "model.json")
    write_fit_report(folder / "report.html", results, lacking, notes)
    print(f"Wrote {folder / 'model.json'} and {folder / 'report.html'}")
    return 0


def _cut_too(common: LogOptions, own: LogOptions, first: str) -> list[str]:
    """A note, if a held-out log is cut by what was given for all."""
    cuts = [(name, getattr(common, name)) for name in ("start", "end")]
    flags = " ".join(f"--{name} {time:g}" for name, time in cuts if time and time == getattr(own, name))
    return [f"{flags} cuts this held-out log too. To cut one log, write: --only-for {first} {flags}"] if flags else []


def _read(
    paths: Sequence[str],
    reading: Sequence[LogOptions],
    remarks: dict[int, list[str]],
    given: Model | None,
    only: str | None,
) -> tuple[dict[str, _Attempt], list[str]]:
    """One log at a time, since a segment takes far less memory than its log."""
    attempts: dict[str, _Attempt] = {}
    notes: list[str] = []
    for index, (path, options) in enumerate(zip(paths, reading, strict=True)):
        log, firmware = open_flight(path, options, (*ROTORS, 2))
        said = [*remarks.get(index, [])]
        if not attempts:
            outputs = [only] if only else firmware.outputs if firmware else _OUTPUTS[:1]
            attempts = {output: _Attempt(given) for output in outputs}
        for output, attempt in attempts.items():
            if attempt.error:
                continue
            with attempt.trying():
                if firmware and output == "rates":
                    flight = flight_of_setpoints(firmware)
                    attempt.start = attempt.start or _tuned(start_of(flight, given), firmware)
                    warnings = _other_tuning(attempt, firmware)
                else:
                    flight = flight_of_commands(log, rotors=(*ROTORS, 2), accept_rates=True)
                    warnings = []
                said += flight.notes
                if only and flight.sends_rates != (only == "rates") and not options.commands:
                    raise HmpcError(
                        f"{path}: has no commands for output:={only}. Leave that out, here or in the config."
                    )
                said += _add(attempt, path, flight, warnings)
                del flight
        print_notes(path, dict.fromkeys(said))
        notes += [f"{path}: {note}" for note in dict.fromkeys(said)]
        if all(attempt.error for attempt in attempts.values()):
            break
    return attempts, notes


def _tuned(start: Start, firmware: Firmware) -> Start:
    """Without a config, from what the bridge would have read from the autopilot, such as its limits on the rates."""
    if start.source != "nothing":
        return start
    from hmpc_ros.autopilot.firmware.registry import FIRMWARES  # other logs are fitted without pymavlink

    bridged = next(each for each in FIRMWARES.values() if each.name == firmware.name)
    usable = {name: value for name, value in firmware.parameters.items() if 0 < value < math.inf}
    tuning = bridged.tuning(defaultdict(lambda: _ANY_HOVER, usable))._replace(hover=_ANY_HOVER)
    return replace(start, model=Model(with_constants(start.system, **tuning.constants(start.system.constants))))


def _other_tuning(attempt: _Attempt, firmware: Firmware) -> list[str]:
    """Warnings, if a log was not flown behind the rate loop of the first."""
    source, tuning = firmware.log.source, firmware.tuned_to()
    name, first = attempt.tuning = attempt.tuning or (firmware.name, tuning)
    if name != firmware.name:
        raise HmpcError(f"{source}: is of {firmware.name}, and the first log is of {name}. Fit it by itself.")
    other = ", ".join(each for each, value in tuning.items() if first.get(each, value) != value)
    return [f"{source}: differs from the first log in {other}. A model holds for one tuning."] if other else []


def _add(attempt: _Attempt, path: str, flight: LoggedFlight, warnings: list[str]) -> list[str]:
    """Returns notes on what was left out."""
    if attempt.start is None and attempt.given is None and flight.origin == "nanobench":
        attempt.given = first_model(make_settings(config="crazyflie"))
    attempt.start = attempt.start or start_of(flight, attempt.given)
    check_alike(attempt.start, flight)
    notes: list[str] = []
    segments = segments_of(flight, attempt.start.system, notes)
    if not segments:
        raise HmpcError(
            f"{path}: has no {MIN_SEGMENT:g} s of unbroken flight, and only {flight.duration:.1f} s of data. "
            "A crash does not count. Record half a minute or more in the air, or bridge short gaps with --max-gap."
        )
    for earlier in attempt.flights:
        if np.array_equal(earlier.segments[0].states, segments[0].states):
            raise HmpcError(f"{path}: is the same flight as {earlier.name}. Give each flight once.")
    attempt.unfit = attempt.unfit or refusal_of(flight)
    attempt.flights.append(FitFlight(path, segments, [*warnings, *sampling_warnings(flight)]))
    if sum(duration(each.segments) for each in attempt.flights) > 3600 * MAX_HOURS:
        raise HmpcError(f"{path}: takes the flights past the limit of {MAX_HOURS:g} hours. Give fewer, or --end.")
    left_out = flight.duration - duration(segments)
    note = f"Left out {left_out:.1f} s on the ground, in crashes, at impacts or in stretches under {MIN_SEGMENT:g} s."
    return [*notes, note] if left_out > _WORTH_A_NOTE else notes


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
        print(coverage_sentence(validation))
    for note in result.notes:
        print(f"warning: {note}", file=sys.stderr)
