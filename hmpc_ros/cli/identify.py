"""Discover equations of motion from logs, and write DIR/model.json and DIR/report.html.

  hmpc identify log.csv --positions x --angles theta1,theta2 --input force --out found
  hmpc identify run1.csv run2.csv --states prey,predators --out found

The defaults choose the filters, the library and the number of terms. See docs/how-to/identify.md.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hmpc_ros.cli.log_options import add_log_options, options_of_each, print_notes
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import claim_folder, dated_folder
from hmpc_ros.identify.equations.reference import reference_model
from hmpc_ros.identify.pipeline import Discovery, Options, identify
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.identify.signals.smoothing import LOW_PASSES
from hmpc_ros.logs.headers import listing, split_unit
from hmpc_ros.logs.reader import Log, read_log
from hmpc_ros.residuals.model_file import save_model
from hmpc_ros.views.identify_report import write_identify_report

SAME_RATE = 0.001  # relative


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs", nargs="+", metavar="LOG", help="CSV, Parquet, Excel, MATLAB, rosbag2 or ULog files, of one system"
    )
    for flags, description in (
        (["--positions"], "Coordinates that are no angles, in any unit"),
        (["--angles"], "Angles, wrapped or not"),
        (["--states"], "First-order variables, such as a concentration or a motor's speed"),
        (["--input", "--inputs"], "Inputs, such as a force or a commanded acceleration"),
        (["--rates"], "Measured rates, as COORDINATE=COLUMN"),
        (["--accelerations"], "Measured accelerations, as COORDINATE=COLUMN"),
    ):
        parser.add_argument(*flags, nargs="*", action="extend", default=[], metavar="A,B", help=description)
    parser.add_argument("--out", metavar="DIR", help="The output folder (default: a new one under runs/)")
    parser.add_argument("--overwrite", action="store_true", help="Write into a folder that already holds files")
    parser.add_argument("--explicit", action="store_true", help="Also print each acceleration solved for, by SymPy")
    parser.add_argument(
        "--reference", metavar="SYSTEM", help="A system's name or a model.json, to run beside the result in the report"
    )
    group = parser.add_argument_group("overriding the method")
    group.add_argument(
        "--form", choices=("coupled", "classic"), default="coupled", help="classic: one acceleration in each equation"
    )
    group.add_argument(
        "--trigonometry", choices=("sums", "monomials"), default="sums", help="sin(a - 2*b), or sin(a)*cos(b)^2"
    )
    group.add_argument("--term", action="append", default=[], help='Add a candidate, such as "x^2*sin(3*a)"')
    group.add_argument("--filter", choices=LOW_PASSES, default="fft", help="An FFT low-pass or a flat-top kernel")
    group.add_argument("--cutoff", type=float, metavar="HZ", help="The signals' cut-off")
    group.add_argument("--band", type=float, metavar="HZ", help="The cut-off of the library's columns")
    add_log_options(parser, several=True)


def run(arguments: argparse.Namespace) -> int:
    logs = [*map(read_log, arguments.logs, options_of_each(arguments, arguments.logs))]
    source = logs[0].source + f" and {len(logs) - 1} more" * (len(logs) > 1)
    recording = _recording(logs, arguments)
    reference = reference_model(arguments.reference, recording) if arguments.reference else None
    folder = claim_folder(arguments.out or dated_folder("identify"), arguments.overwrite)
    notes = _notes(logs)
    print_notes(source, notes)
    low_pass = LOW_PASSES[arguments.filter]
    options = Options(
        arguments.form, arguments.trigonometry, arguments.term, low_pass, arguments.cutoff, arguments.band
    )
    try:
        discovery = identify(recording, options)
    except HmpcError as error:
        raise HmpcError(f"{source}: {error}") from None
    save_model(discovery.model(), folder / "model.json")
    print_notes(source, discovery.notes)
    _show(discovery, arguments.explicit)
    write_identify_report(folder / "report.html", discovery, Path(source).name, notes + discovery.notes, reference)
    print(f"Wrote {folder / 'model.json'} and {folder / 'report.html'}")
    return 0


def _notes(logs: Sequence[Log]) -> list[str]:
    """Each once, with the logs that it is of."""
    sources: dict[str, list[str]] = {}
    for log in logs:
        for note in log.notes:
            sources.setdefault(note, []).append(Path(log.source).name)
    return [f"{listing(names)}: " * (len(names) < len(logs)) + note for note, names in sources.items()]


def _recording(logs: Sequence[Log], arguments: argparse.Namespace) -> Recording:
    """Every log's stretches, under the first one's names, at the lowest of their rates."""
    parts = [_recording_of(log, arguments) for log in logs]
    first, period = parts[0], max(part.period for part in parts)
    segments = []
    for log, part in zip(logs, parts, strict=True):
        if part.period < (1 - SAME_RATE) * period:
            log.note(f"It is resampled to {1 / period:.5g} Hz, the rate of the slowest log.")
        if part.period != period:
            part = _recording_of(log, arguments, period)
        names = dict(zip(first.names, part.names, strict=True))
        for ours, theirs in names.items():
            unit, other = logs[0].unit(ours), log.unit(theirs)
            if unit and other and unit != other and ours not in first.angles:
                raise HmpcError(f'{log.source}: has "{theirs}" in {other}, and the first log in {unit}. Use one unit.')
        segments += [{ours: each[theirs] for ours, theirs in names.items()} for each in part.segments]
    return replace(first, period=period, segments=segments)


def _recording_of(log: Log, arguments: argparse.Namespace, period: float | None = None) -> Recording:
    def headers(words: Sequence[str]) -> list[str]:
        return [log.find(name) for name in _names(log, words)]

    def measured(words: Sequence[str]) -> dict[str, str]:
        pairs = [word.partition("=") for word in _names(log, words)]
        if not all(column for _, _, column in pairs):
            raise HmpcError("Give measured rates and accelerations as COORDINATE=COLUMN, such as x=vx.")
        return {log.find(coordinate): log.find(column) for coordinate, _, column in pairs}

    positions, angles, inputs = headers(arguments.positions), headers(arguments.angles), headers(arguments.input)
    states, rates, accelerations = (
        headers(arguments.states),
        measured(arguments.rates),
        measured(arguments.accelerations),
    )
    if not positions + angles + states:
        raise HmpcError(f"{log.source}: give --positions or --angles, or --states. It has: {listing(log.names)}.")
    used = [*positions, *angles, *states, *inputs, *rates.values(), *accelerations.values()]
    # Equations name a column without its unit, unless only the unit tells two apart.
    bare = {header: split_unit(header)[0] for header in [*used, *rates, *accelerations]}
    name = bare if len(set(bare.values())) == len(bare) else {header: header for header in bare}
    segments = log.segments(used, angles=angles, held=inputs, period=period)
    return Recording(
        segments[0].period,
        [{name[header]: values for header, values in zip(used, each.values.T, strict=True)} for each in segments],
        positions=[name[header] for header in positions],
        angles=[name[header] for header in angles],
        states=[name[header] for header in states],
        inputs=[name[header] for header in inputs],
        rates={name[coordinate]: name[column] for coordinate, column in rates.items()},
        accelerations={name[coordinate]: name[column] for coordinate, column in accelerations.items()},
    )


def _names(log: Log, words: Sequence[str]) -> list[str]:
    """Names are split at commas, unless the comma is part of a header."""
    pieces = (piece for word in words for piece in ([word] if log.has(word) else word.split(",")))
    return [piece.strip() for piece in pieces if piece.strip()]


def _show(discovery: Discovery, explicit: bool) -> None:
    names, verdict = discovery.notation.derivatives, discovery.verdict
    print(*discovery.text(), sep="\n")
    if explicit:
        for name, solved in zip(names, discovery.notation.sympy(discovery.equations)[0], strict=True):
            print(f"\n{name} = {solved}")
    shares = zip(names, verdict.error, verdict.noise, strict=True)
    errors = ", ".join(f"{name} {error:.1%} ({noise:.1%})" for name, error, noise in shares)
    print(f"\nHeld-out error, and in brackets the noise's part of it: {errors}")
    print(f"That holds for {verdict.range_text}. Beyond, the equations extrapolate.", flush=True)
    for warning in discovery.warnings:
        print(f"warning: {warning}", file=sys.stderr)
