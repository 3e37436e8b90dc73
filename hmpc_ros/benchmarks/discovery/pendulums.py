"""Equation discovery on cart-pendulums: accuracy over seeds, then a noise sweep and a timing beside PySINDy."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hmpc_ros.benchmarks.tables import print_table
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import write_atomically, write_csv
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.pipeline import identify
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.plants.open_loop import simulate
from hmpc_ros.systems.identified.products import Values
from hmpc_ros.systems.pendulum.lagrangian import Pendulum, Pendulum1, Pendulum2, Pendulum3
from hmpc_ros.views.figures import COLOURS, png, tidy

PENDULUMS = {1: Pendulum1, 2: Pendulum2, 3: Pendulum3}
CASES = ((1, 0.05), (2, 0.01), (2, 0.05), (3, 0.01))  # links, and the angles' noise in rad
SWEEP = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
TOLERATED = 0.03  # the error up to which a noise level counts as tolerated
FRESH_SEED = 1000  # added to a trial's seed, for the trajectory that it is judged on

# Finds equations in a recording. It gets the judge too, which only the peer uses, to tune itself.
Method = Callable[[Recording, Callable[[Equations], float]], tuple[Equations, float]]


class Trial(NamedTuple):
    method: str
    links: int
    noise: float
    seed: int
    error: float  # relative RMS error of the worst acceleration on a fresh trajectory; infinite if refused
    true_terms: bool
    cpu_s: float


def run(out: Path, quick: bool) -> None:
    """Writes identify.csv, identify_noise.csv and identify_noise.png."""
    print("Identifying simulated pendulums.")
    table = [trial(links, noise, seed) for links, noise in CASES for seed in range(1 if quick else 10)]
    _publish(out / "identify.csv", "From 60 s at 500 Hz", table)
    methods: dict[str, Method] = {"hmpc": ours}
    if have_peer := bool(find_spec("pysindy") and find_spec("cvxpy")):
        from hmpc_ros.benchmarks.peers.pysindy import sindy_pi

        methods |= {"pysindy": sindy_pi, "pysindy, our coupled library": partial(sindy_pi, coupled=True)}
    else:
        print("PySINDy is not installed, so it is left out. To compare with it: pip install pysindy cvxpy")
    sweep = [
        trial(1, noise, seed, name, method)
        for name, method in methods.items()
        for noise in (SWEEP[2::3] if quick else SWEEP)
        for seed in range(1 if quick else 3)
    ]
    if have_peer and not quick:
        sweep.append(trial(1, 0.01, 0, "pysindy, every guess", partial(sindy_pi, every_guess=True)))
    _publish(out / "identify_noise.csv", "One link, under growing noise", sweep)
    _plot(out / "identify_noise.png", [each for each in sweep if each.method in methods])


def ours(recording: Recording, _: Callable[[Equations], float]) -> tuple[Equations, float]:
    start = time.process_time()
    return identify(recording).equations, time.process_time() - start


def trial(links: int, noise: float, seed: int, name: str = "hmpc", method: Method = ours) -> Trial:
    system = PENDULUMS[links]()
    log = simulate(system, seed=seed)
    recording = Recording(log.period, [log.measured(noise, seed=seed)], ["x"], system.angles, system.controls)
    judge = error_on_fresh_trajectory(system, FRESH_SEED + seed)
    try:
        equations, seconds = method(recording, judge)
    except HmpcError:
        return Trial(name, links, noise, seed, math.inf, False, math.nan)
    notation = Notation(system.coordinates, system.controls)
    found = [{notation.term(term) for _, term in row} for row in equations.rows]
    return Trial(name, links, noise, seed, judge(equations), found == true_terms(links), seconds)


def error_on_fresh_trajectory(system: Pendulum, seed: int) -> Callable[[Equations], float]:
    fresh = simulate(system, duration=20, seed=seed)
    states, controls = fresh.states[::5], fresh.controls[::5]
    truth = system.nominal_acceleration(states, controls).T
    positions, rates = np.split(states.T, 2)
    at = Values(positions, rates, truth, controls.T)

    def error(equations: Equations) -> float:
        missed = np.linalg.norm(equations.accelerations(at) - truth, axis=1)
        return float(np.max(missed / np.linalg.norm(truth, axis=1)))

    return error


def true_terms(links: int) -> list[set[str]]:
    """The terms of the textbook equations of a force-driven cart with `links` links."""
    angles = [f"theta{link + 1}" for link in range(links)]

    def swinging(angle: str, relative: str) -> set[str]:
        return {f"cos({relative})*{angle}''", f"sin({relative})*{angle}'^2"}

    rows = [{"x''", "x'", "force"}.union(*(swinging(angle, angle) for angle in angles))]
    for link, own in enumerate(angles):
        frictions = {f"{angle}'" for angle in angles[max(link - 1, 0) : link + 2]}
        others = (swinging(other, " - ".join(sorted([own, other]))) for other in angles if other != own)
        rows.append({f"{own}''", f"sin({own})", f"cos({own})*x''"}.union(frictions, *others))
    return rows


def _groups(trials: Iterable[Trial]) -> list[list[Trial]]:
    return [list(group) for _, group in groupby(trials, lambda each: (each.method, each.links, each.noise))]


def _publish(path: Path, title: str, trials: Sequence[Trial]) -> None:
    write_csv(path, [Trial._fields, *trials])
    headings = ("method", "links", "noise", "true terms", "median error", "worst error", "CPU s")
    print_table(title, [_summary(group) for group in _groups(trials)], headings, ".1f")


def _summary(group: Sequence[Trial]) -> list[object]:
    first, errors = group[0], [each.error for each in group]
    found, seconds = sum(each.true_terms for each in group), np.median([each.cpu_s for each in group])
    shares = [f"{error:.2%}" if error < math.inf else "refused" for error in (np.median(errors), max(errors))]
    return [first.method, first.links, f"{first.noise:g}", f"{found} of {len(group)}", *shares, seconds]


def _plot(path: Path, trials: Sequence[Trial]) -> None:
    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for colour, (method, own) in zip(COLOURS, groupby(trials, lambda each: each.method), strict=False):
        points = [(group[0].noise, 100 * np.median([each.error for each in group])) for group in _groups(own)]
        axes.loglog(*zip(*points, strict=True), "o-", color=colour, label=method)
    axes.axhline(100 * TOLERATED, color="grey", linestyle="--", linewidth=0.8)
    axes.set(xlabel="noise of the angle (rad)", ylabel="error of the accelerations (%)")
    axes.legend(frameon=False)
    tidy(axes)
    write_atomically(path, png(figure))
