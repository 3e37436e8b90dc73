"""The picture of a flight: its path, and its error over time."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.files import write_atomically
from hmpc_ros.logs.flights.track import Track
from hmpc_ros.logs.recording.state_log import StateLogReader
from hmpc_ros.simulation.closed_loop import Flight
from hmpc_ros.views.figures import COLOURS, legend_outside, plain, png

_OURS, _RIVAL = COLOURS[:2]
_UPRIGHT = 0.1  # a flight less wide than this share of its height is drawn from the side
_FLOOR = 0.01  # cm; the log axis stops here


def read_track(log: Path) -> Track | None:
    reader = StateLogReader(log)
    reader.poll()
    return reader.track()


def save_flight_picture(log: Path, path: Path, title: str, plain_mpc: Flight | None = None) -> None:
    """Draw a state log, beside the same flight without learning if that is given. An empty log gives no picture."""
    if (track := read_track(log)) is None:
        return
    flights = [("this flight", _OURS, track.time, track.position, track.targets)]
    if plain_mpc:
        flights.insert(0, ("plain MPC", _RIVAL, plain_mpc.times, plain_mpc.positions, plain_mpc.setpoints))
    extent = np.nanmax(track.position, axis=0) - np.nanmin(track.position, axis=0)  # a restart leaves a row of NaN
    upright = extent[1] < _UPRIGHT * extent[2]
    across = 2 if upright else 1

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    figure.suptitle(plain(title))
    where, error = figure.subplots(1, 2)
    for label, colour, times, positions, setpoints in flights:
        where.plot(positions[:, 0], positions[:, across], color=colour, linewidth=1.3, label=label)
        distances = 100 * np.linalg.norm(positions - setpoints, axis=1)
        error.semilogy(times, np.maximum(distances, _FLOOR), color=colour, linewidth=1.3, label=label)
    where.plot(track.targets[:, 0], track.targets[:, across], "k--", linewidth=0.8, label="reference")
    where.plot(*track.targets[-1, [0, across]], "kx")
    where.set(title="From the side" if upright else "From above", xlabel="x (m)", ylabel=f"{'xyz'[across]} (m)")
    where.set_aspect("equal", adjustable="datalim")
    error.set(title="Distance from the reference", xlabel="time (s)", ylabel="error (cm)")
    error.yaxis.set_major_formatter("{x:g}")
    for axes in (where, error):
        axes.grid(alpha=0.3)
    legend_outside(figure, "lower", *where.get_legend_handles_labels(), ncols=3, frameon=False)
    write_atomically(path, png(figure))
