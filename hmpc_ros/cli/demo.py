"""Four nodes fly a figure-eight for 30 s, in gusts and with a wrong model, and the error falls as they learn.

It takes the settings of `hmpc fly`, such as out:=FOLDER. With config:=forest it flies through a forest, and with
config:=fan it maps a fan.
"""

import argparse
from contextlib import suppress
from pathlib import Path

import numpy as np

from hmpc_ros.cli.fly import fly_nodes, has_crashed, saved_line, summary_line
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import dated_folder
from hmpc_ros.logs.flights.scenery import Gauges
from hmpc_ros.settings import Settings
from hmpc_ros.settings.arguments import parse_assignments, resolve_settings

_DEMO = {"mismatch": "gusty", "reference": "figure8", "duration": 30, "sim.audience": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", nargs="*", metavar="name:=value", help="see hmpc fly --help")


def run(arguments: argparse.Namespace) -> int:
    settings = resolve_settings(parse_assignments(arguments.settings), _DEMO | {"out": str(dated_folder("demo"))})
    if not arguments.settings:
        print("The vehicle is 30% heavier than its model and off balance, with a weak rotor, drag and gusty wind.")
        print("The controller knows none of that. It learns in flight, from nothing.")
    code, status = fly_nodes(settings)
    if status.get("time"):
        print(summary_line(status))
        if settings.out and settings.plant == "sim" and not (status["interrupted"] or has_crashed(status)):
            _compare(settings)
        if settings.out:
            print(saved_line(Path(settings.out)))
    return code


def _compare(settings: Settings) -> None:
    from hmpc_ros.residuals.model_file import load_model
    from hmpc_ros.simulation.closed_loop import fly
    from hmpc_ros.views.flight_picture import read_track, save_flight_picture

    folder = Path(settings.out).expanduser()
    if (track := read_track(folder / "states.log")) is None:
        return
    flown = float(track.time[-1])
    print("Flying the same again with plain MPC, in simulated time, to compare.")
    plain = fly(settings.model_copy(update={"residual": "none", "duration": max(flown, 1.0)}))
    errors = np.linalg.norm(track.position - track.targets, axis=1)
    if is_among_obstacles := bool(settings.obstacles and track.scenery.gauges):
        least = min(Gauges(*row[1:]).clearance for row in track.scenery.gauges)
        rows = {"least clearance": (plain.clearances.min(), least), "last error": (plain.errors[-1], errors[-1])}
    else:
        rows = {}
        for start, end in ((0, flown / 10), (flown / 10, flown * 2 / 3), (flown * 2 / 3, flown)):
            plain_rms, rms = (
                np.sqrt(np.nanmean(values[(times >= start) & (times <= end)] ** 2))
                for times, values in ((plain.times, plain.errors), (track.time, errors))
            )
            rows[f"{start:.0f} to {end:.0f} s"] = plain_rms, rms
    print(f"\n{'' if is_among_obstacles else 'RMS error':<18}{'plain MPC':>12}{'this flight':>14}")
    for name, (theirs, ours) in rows.items():
        print(f"{name:<18}{100 * theirs:9.1f} cm{100 * ours:11.1f} cm")
    print()
    title = f"{settings.system}, {settings.mismatch}: learning in flight ({settings.residual}) beside plain MPC"
    learned = None
    with suppress(HmpcError):  # the learner has said why it could not save
        learned = load_model(folder / "model.json", type(plain.model.system))
    save_flight_picture(folder / "states.log", folder / "flight.png", title, plain, learned)
