"""Follow a growing log, or replay a finished one.

  hmpc view runs/flight                    in a window
  hmpc view flight.ulg --save flight.gif   without a display
  hmpc view states.log --terminal          the planar quadrotor, as text

A quadrotor is drawn in flight. Any other log is drawn as its columns against time.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from hmpc_ros.cli.log_options import add_log_options, log_options, print_notes
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import user_path
from hmpc_ros.logs.flights.source import Source
from hmpc_ros.logs.flights.track import Track
from hmpc_ros.views import animation
from hmpc_ros.views.column_scene import ColumnScene
from hmpc_ros.views.scene import FlightScene, Scene
from hmpc_ros.views.terminal import TerminalView

FRAME = 0.04  # s between two pictures of a replay
POLL = 0.1  # s between two looks at a growing log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=user_path, help="A state log, a recording, or any log that hmpc reads")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--save", type=user_path, metavar="FILE", help="Write a .gif or a .png instead of opening a window"
    )
    where.add_argument("--terminal", action="store_true", help="Draw in the terminal, from the side")
    parser.add_argument("--overwrite", action="store_true", help="Let --save replace a file")
    parser.add_argument("--follow", action="store_true", help="Keep reading as the log grows, or wait for it to appear")
    parser.add_argument("--speed", type=float, help="Times real time. By default 1, or what makes a GIF at most 12 s")
    parser.add_argument("--view", choices=("2d", "3d"), help="By default 2d for a flight in the x-z plane")
    parser.add_argument("--columns", default="", metavar="A,B", help="Draw these columns against time")
    parser.add_argument("--title", default="", help="In place of the log's own")
    add_log_options(parser, flight=True)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    source = Source(arguments.log, log_options(arguments), wants_track=not arguments.columns)
    source.poll(patient=arguments.follow)
    following = arguments.follow or (source.is_growing and not arguments.save)
    if following and not source.is_finished:
        print(f"Following {arguments.log}. Ctrl-C stops.", file=sys.stderr)
    show = _to_file if arguments.save else _in_terminal if arguments.terminal else _in_window
    try:
        show(source, arguments, following)
    except KeyboardInterrupt:
        if not following and arguments.save:
            raise
    print_notes(str(arguments.log), source.notes)
    return 0


def _check(arguments: argparse.Namespace) -> None:
    if arguments.speed is not None and not 0 < arguments.speed < math.inf:
        raise HmpcError(f"--speed cannot be {arguments.speed:g}. Give a number above zero.")
    if arguments.save:
        animation.picture_format(arguments.save)
        if arguments.save.exists() and not arguments.overwrite:
            raise HmpcError(f"{arguments.save}: is there already. Choose another name, or pass --overwrite.")
        if not arguments.save.parent.is_dir():
            raise HmpcError(f"{arguments.save.parent}: is no folder. Make it first, or choose another.")


def _updates(source: Source, wait: Callable[[float], None], alive: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Once for what is there, and again whenever the log has grown, until it ends."""
    if source.track or source.log:
        yield
    while alive() and not source.is_finished:
        wait(POLL)
        if source.poll(patient=True):
            yield


def _replay_times(start: float, end: float, speed: float | None) -> Iterator[float]:
    """The log's time as the wall clock advances, so that a slow display skips rather than lags."""
    began = time.monotonic()
    while (now := start + (speed or 1) * (time.monotonic() - began)) < end:
        yield now
    yield end


def _scene(figure: Figure, source: Source, arguments: argparse.Namespace) -> Scene:
    if source.log is not None and source.track is None:
        columns = [name.strip() for name in arguments.columns.split(",") if name.strip()]
        return ColumnScene(figure, source.log, columns, arguments.title)
    flat = None if arguments.view is None else arguments.view == "2d"
    return FlightScene(figure, [_track(source)], arguments.title, flat)


def _track(source: Source) -> Track:
    if source.track is None:
        raise HmpcError(f"{source.path}: shows no quadrotor, so it cannot be drawn as text. Leave out --terminal.")
    return source.track


def _to_file(source: Source, arguments: argparse.Namespace, following: bool) -> None:
    for _ in _updates(source, time.sleep, lambda: following):
        animation.save(_scene(animation.new_figure(), source, arguments), arguments.save, arguments.speed)
    print(f"Wrote {arguments.save}")


def _in_terminal(source: Source, arguments: argparse.Namespace, following: bool) -> None:
    view = TerminalView()
    if following or not sys.stdout.isatty():  # A pipe gets the last picture, not hundreds.
        for _ in _updates(source, time.sleep, lambda: following):
            view.show_track(_track(source), math.inf)
        return
    track = _track(source)
    for now in _replay_times(track.time[0], track.time[-1], arguments.speed):
        view.show_track(track, now)
        time.sleep(FRAME)


def _in_window(source: Source, arguments: argparse.Namespace, following: bool) -> None:
    from hmpc_ros.views.window import Window  # Only a window needs pyplot.

    window = Window()
    if following:
        for _ in _updates(source, window.refresh, lambda: window.is_open):
            angles = window.clear()
            scene = _scene(window.figure, source, arguments)
            window.restore(angles)
            scene.draw(scene.end)
    else:
        scene = _scene(window.figure, source, arguments)
        for now in _replay_times(scene.start, scene.end, arguments.speed):
            if not window.is_open:
                break
            scene.draw(now)
            window.refresh(FRAME / 4)
    window.wait_until_closed()
