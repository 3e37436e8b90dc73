"""How a step's time grows with the horizon, with the network and with CEM's samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from rich.console import Console

from hmpc_ros.benchmarks.speed.cem import CemRow, cem_speed
from hmpc_ros.benchmarks.speed.cem_error import cem_errors
from hmpc_ros.benchmarks.speed.problem import TimedFlight, benchmark_problem, fly_in_turns, random_network
from hmpc_ros.benchmarks.tables import print_table, print_timings, write_table
from hmpc_ros.files import write_atomically
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.views.figures import png

HORIZONS = (10, 20, 50, 100, 200)
NETWORKS = ((2, 16), (2, 32), (2, 64), (2, 128), (3, 128), (3, 256))  # hidden layers, and their width
SAMPLES = (100, 300, 1000, 3000, 10_000)
_USUAL_HORIZON, _USUAL_NETWORK = 20, (2, 32)
_SEEDS = range(200, 205)


class ScalingRow(NamedTuple):
    horizon: int
    network: str
    median_ms: float
    p99_ms: float
    rms_m: float


def run(out: Path, quick: bool) -> None:
    with Console().status("Measuring how the step scales"):
        rows = rti_rows(steps=40 if quick else 200, seconds_each=0.1 if quick else 1)
        samples = SAMPLES[:3:2] if quick else SAMPLES
        sampled = cem_rows(samples, steps=10 if quick else 20, seconds_each=0.1 if quick else 1)
        errors = cem_errors(samples, steps=40 if quick else 200, seeds=_SEEDS[:2] if quick else _SEEDS)
    write_table(out / "scaling.csv", rows)
    write_table(out / "cem.csv", sampled)
    write_table(out / "cem_error.csv", errors)
    print_timings("Our step at other sizes", rows)
    for count in samples:
        own = [row for row in sampled if row.samples == count]
        print_timings(f"One CEM step, {count} samples", own, ("solver", "median_ms", "p99_ms", "rms_m"))
    print_table("CEM's error", errors, style=".4f")
    write_atomically(out / "scaling.png", png(plot(rows, sampled)))


def rti_rows(steps: int, seconds_each: float) -> list[ScalingRow]:
    """The benchmark problem, then the same at each horizon, then with each network."""
    sizes = [(_USUAL_HORIZON, _USUAL_NETWORK)]
    sizes += [(horizon, _USUAL_NETWORK) for horizon in HORIZONS] + [(_USUAL_HORIZON, shape) for shape in NETWORKS]
    entries = {}
    for horizon, (layers, width) in dict.fromkeys(sizes):
        problem = benchmark_problem(horizon)
        flight = TimedFlight(problem, random_network(problem, [width] * layers), steps)
        entries[horizon, _label(layers, width)] = flight, make_planner("casadi", problem)
    timings = fly_in_turns(entries, seconds_each)
    return [ScalingRow(*key, *timing.step_ms, timing.rms) for key, timing in timings.items()]


def cem_rows(samples: Sequence[int], steps: int, seconds_each: float) -> list[CemRow]:
    """Larger batches get longer, so that even the slowest solver has several turns."""
    return [row for count in samples for row in cem_speed(count, steps, seconds_each * (1 + count / 1000))]


def plot(rows: Sequence[ScalingRow], sampled: Sequence[CemRow]) -> Figure:
    figure = Figure((11, 3.5), layout="constrained")
    by_horizon, by_network, by_samples = figure.subplots(1, 3, width_ratios=(1, 1.3, 1))
    times = {(row.horizon, row.network): row.median_ms for row in rows}

    by_horizon.plot(HORIZONS, [times[horizon, _label(*_USUAL_NETWORK)] for horizon in HORIZONS], "o-")
    by_horizon.set(title="Real-time iteration, 2×32 network", xlabel="intervals", xlim=0, ylim=0)

    labels = [_label(*shape) for shape in NETWORKS]
    bars = by_network.bar([text.replace("x", "×") for text in labels], [times[_USUAL_HORIZON, text] for text in labels])
    by_network.bar_label(bars, fmt="%.3f", fontsize=9)
    by_network.set(title="Real-time iteration, 20 intervals", xlabel="hidden layers × width")
    by_network.margins(y=0.1)
    by_network.tick_params("x", labelsize=9)

    for solver in dict.fromkeys(row.solver for row in sampled):
        own = [row for row in sampled if row.solver == solver]
        by_samples.loglog([row.samples for row in own], [row.median_ms for row in own], "o-", label=solver)
    by_samples.set(title="CEM, 2×32 network, 20 intervals", xlabel="samples")
    by_samples.legend(loc="lower right", fontsize=8)

    for axes in figure.axes:
        axes.set(ylabel="median step, ms", axisbelow=True)
        axes.grid(alpha=0.3)
    return figure


def _label(layers: int, width: int) -> str:
    return f"{layers}x{width}"
