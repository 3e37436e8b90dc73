"""`hmpc bench speed`: our step beside the peers' on two problems, then how it scales. docs/results.md has more."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from rich.console import Console

from hmpc_ros.benchmarks.speed import equal_error, obstacles, scaling
from hmpc_ros.benchmarks.speed.flown import flown_flight
from hmpc_ros.benchmarks.speed.problem import TimedFlight, benchmark_problem, fly_in_turns, random_network
from hmpc_ros.benchmarks.speed.ratios import OWN_CLOCK, RatioRow, ratios
from hmpc_ros.benchmarks.tables import print_table, print_timings, write_table
from hmpc_ros.planning.interface import Planner
from hmpc_ros.planning.registry import make_planner
from hmpc_ros.planning.rti.interpreted import NumpyRti

_HOW_TO_GET = {
    "do_mpc": "pip install do-mpc",
    "acados_template": "build acados and its Python interface, as docs.acados.org describes",
}


class Contender(NamedTuple):
    name: str
    build: Callable[[TimedFlight], Planner]
    needs: str = "casadi"  # the module without which it is skipped
    slow: bool = False  # a quick run leaves it out


class SpeedRow(NamedTuple):
    solver: str
    median_ms: float
    p99_ms: float
    setup_s: float
    rms_m: float


def _peer(module: str, kind: str, flight: TimedFlight, **options: object) -> Planner:
    peer = getattr(import_module(f"hmpc_ros.benchmarks.peers.{module}"), kind)
    return peer(flight.problem, flight.network.sizes, **options)


_IPOPT = "ipopt-gauss-newton"  # the row whose other settings are tried for equal error
_nlp = partial(_peer, "nlp", "NlpPeer")
CONTENDERS = (
    Contender("hmpc", lambda flight: make_planner("casadi", flight.problem)),
    Contender("hmpc-no-compiler", lambda flight: NumpyRti(flight.problem)),
    Contender("acados-linearised", partial(_peer, "acados", "LinearisedAcadosPeer"), "acados_template"),
    Contender("acados-lean", partial(_peer, "acados", "LeanAcadosPeer"), "acados_template", slow=True),
    Contender("acados-expression", partial(_peer, "acados", "AcadosPeer"), "acados_template", slow=True),
    Contender(_IPOPT, partial(_nlp, solver="ipopt", exact_hessian=False)),
    Contender("fatrop-gauss-newton", partial(_nlp, solver="fatrop", exact_hessian=False)),
    Contender("do-mpc", partial(_peer, "do_mpc", "DoMpcPeer"), "do_mpc"),
    Contender("ipopt-exact", partial(_nlp, solver="ipopt", exact_hessian=True), slow=True),
    Contender("fatrop-exact", partial(_nlp, solver="fatrop", exact_hessian=True), slow=True),
)
FLOWN_CONTENDERS = (
    *CONTENDERS[:2],
    Contender("acados-linearised", partial(_peer, "acados_flown", "FlownAcadosPeer"), "acados_template", slow=True),
    Contender(_IPOPT, partial(_peer, "ipopt_flown", "FlownIpoptPeer"), slow=True),
)
_AVOIDING = Contender("acados", partial(_peer, "acados", "AvoidingAcadosPeer"), "acados_template")


def run(out: Path, quick: bool) -> None:
    problem = benchmark_problem()
    flight = TimedFlight(problem, random_network(problem), steps=60 if quick else 200)
    found = measure("benchmark", CONTENDERS, flight, out / "speed.csv", quick)
    found += measure("flown", FLOWN_CONTENDERS, flown_flight(steps=60 if quick else 400), out / "flown.csv", quick)
    obstacles.report(out, among_obstacles(flight, seconds_each=0.2 if quick else 2))
    scaling.run(out, quick)
    if found:
        write_table(out / "ratios.csv", found)
        print_table("Median steps, as ratios", found, RatioRow._fields, ".3g")


def measure(name: str, contenders: Sequence[Contender], flight: TimedFlight, path: Path, quick: bool) -> list[RatioRow]:
    """Writes the table at `path`, and that of equal error beside it."""
    contenders, settings = [each for each in contenders if not (quick and each.slow)], []
    with _scratch_folder():
        rows, planners = compare(contenders, flight, seconds_each=1 if quick else 8)
        write_table(path, rows)
        print_timings(f"One step of the {name} problem, with new weights each time", rows)
        if _IPOPT in planners:
            with Console().status("Flying at other settings"):
                settings = equal_error.compare(flight, planners[_IPOPT], 0.2 if quick else 4, quick)
            write_table(path.with_stem(f"{path.stem}_equal_error"), settings)
            print_table(
                f"Equal error is within {equal_error.SAME_ERROR:.1%} of converged IPOPT's", settings, style=".4g"
            )
    return ratios(name, {row.solver: row.median_ms for row in rows}, settings)


def compare(
    contenders: list[Contender], flight: TimedFlight, seconds_each: float
) -> tuple[list[SpeedRow], dict[str, Planner]]:
    """A row for each contender that can be set up, and another if it has a clock of its own. Also their planners."""
    console, rows = Console(markup=False, highlight=False), []
    with console.status("") as status:
        planners, setups = _set_up(contenders, flight, status.update)
        status.update("Flying")
        timings = fly_in_turns({name: (flight, planner) for name, planner in planners.items()}, seconds_each)
    if "hmpc" in planners and planners["hmpc"].slow_path:
        console.print(planners["hmpc"].slow_path)
    for name, timing in timings.items():
        if timing.failures:
            console.print(f"{name} failed in {timing.failures} of {flight.steps} steps.")
        rows.append(SpeedRow(name, *timing.step_ms, setups[name], timing.rms))
        if timing.own_seconds.size:
            inside = timing._replace(seconds=timing.own_seconds)
            rows.append(SpeedRow(name + OWN_CLOCK, *inside.step_ms, setups[name], timing.rms))
    return rows, planners


def among_obstacles(flight: TimedFlight, seconds_each: float) -> list[obstacles.ObstacleRow]:
    with Console().status("Flying among obstacles"):
        with _scratch_folder():
            peers, _ = _set_up([_AVOIDING], flight, lambda doing: None)
        return obstacles.compare(flight, peers, seconds_each)


def _set_up(
    contenders: list[Contender], flight: TimedFlight, show: Callable[[str], None]
) -> tuple[dict[str, Planner], dict[str, float]]:
    """Each planner, and the seconds that it took to build. Those that cannot be built are named, with the reason."""
    console = Console(markup=False, highlight=False)
    planners, setups = {}, {}
    for name, build, needs, _ in contenders:
        if find_spec(needs) is None:
            console.print(f"Skipped {name}, which is not installed. To get it: {_HOW_TO_GET[needs]}.")
            continue
        show(f"Setting up {name}")
        started = time.perf_counter()
        try:
            planners[name] = build(flight)
        except Exception as error:  # a peer's broken installation may raise anything
            console.print(f"Skipped {name}, whose set-up failed: {' '.join(str(error).split())[-200:]}")
        setups[name] = time.perf_counter() - started
    return planners, setups


@contextmanager
def _scratch_folder() -> Iterator[None]:
    """The peers generate code into the working directory. Our cache goes there too, so every set-up is a cold one."""
    home = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="hmpc-bench-") as folder, patch.dict(os.environ, HMPC_CACHE=folder):
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(home)
