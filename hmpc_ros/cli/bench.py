"""Measure this package on your machine, beside its peers.

  speed      step time beside IPOPT, fatrop, do-mpc and acados, among obstacles, and how it scales; writes speed.csv
  accuracy   tracking error beside tuned rivals, in gusts, a jet, ground effect and more
  band       the share of the prediction errors that the 95% band holds, and the margin
  identify   equation discovery under noise, beside PySINDy
  envelope   agile flight, and rotors that die
  faults     handovers, take-offs, and a seeded campaign of random vehicles and faults
  forest     collisions and arrivals in random forests with moving obstacles, beside plain MPC
  limits     how far random flights pass their limits, under random cost weights
  latency    from a state to its command across processes, and each node's CPU time; also at 500 Hz, and under load
  endurance  the nodes' memory through a simulated hour
  autopilot  flights behind PX4 or ArduPilot in its simulator, beside its own position controller

With no kind, it runs speed and accuracy. Timings need an otherwise idle machine.
"""

import argparse
from importlib import import_module
from typing import Any

from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.files import claim_folder, dated_folder

KINDS = {
    "speed": "speed.run",
    "accuracy": "accuracy.tracking",
    "band": "accuracy.band",
    "identify": "discovery.run",
    "envelope": "envelope.run",
    "faults": "faults.campaign",
    "forest": "forest.campaign",
    "limits": "limits",
    "latency": "realtime.latency",
    "endurance": "realtime.endurance",
    "autopilot": "autopilot.run",
}
_DEFAULT_KINDS = ("speed", "accuracy")
_CASES = ("ours", "rival", "controller", "bridge", "link", "pilot", "reset", "wind", "quadratic")
_ESTIMATES = ("stock", "mocap")
_FLIGHTS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of: {', '.join(KINDS)}")
    parser.add_argument("--out", metavar="DIR", help="the folder for the results (default: a new one under runs/)")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter runs, so rougher figures")
    parser.add_argument("--overwrite", action="store_true", help="write into a folder that already holds files")
    add = parser.add_argument_group("autopilot").add_argument
    add("--firmware", nargs="+", metavar="BUILD", help="simulators' build folders (default: HMPC_PX4, HMPC_ARDUPILOT)")
    add("--cases", nargs="+", choices=_CASES, metavar="CASE", help=f"any of: {', '.join(_CASES)} (default: all)")
    add("--estimates", nargs="+", choices=_ESTIMATES, help="upsets are flown with the first (default: both)")
    add("--flights", type=int, metavar="N", help=f"of each case (default: {_FLIGHTS}, or 1 with --quick)")
    add("--set", nargs="+", metavar="name:=value", help="settings of our nodes, as for hmpc fly")


def run(arguments: argparse.Namespace) -> int:
    for kind in arguments.kinds:
        if kind not in KINDS:
            raise HmpcError(f'There is no benchmark "{kind}".{did_you_mean(kind, KINDS)} Use {", ".join(KINDS)}.')
    plan = _autopilot_plan(arguments)
    out = claim_folder(arguments.out or dated_folder("bench"), arguments.overwrite)
    for kind in dict.fromkeys(arguments.kinds or _DEFAULT_KINDS):
        benchmark = plan if kind == "autopilot" else import_module(f"hmpc_ros.benchmarks.{KINDS[kind]}")
        benchmark.run(out.resolve(), arguments.quick)  # it may change the working directory
    print(f"The results are in {out}")
    return 0


def _autopilot_plan(arguments: argparse.Namespace) -> Any:
    if "autopilot" not in arguments.kinds:
        for flag in ("firmware", "cases", "estimates", "flights", "set"):
            if getattr(arguments, flag) is not None:
                raise HmpcError(f"--{flag} is for one benchmark only. Write: hmpc bench autopilot --{flag} ...")
        return None
    from hmpc_ros.benchmarks.autopilot.run import Plan
    from hmpc_ros.settings.arguments import parse_assignments

    flights = (1 if arguments.quick else _FLIGHTS) if arguments.flights is None else arguments.flights
    cases, estimates = arguments.cases or _CASES, list(dict.fromkeys(arguments.estimates or _ESTIMATES))
    return Plan(arguments.firmware or (), cases, estimates, flights, parse_assignments(arguments.set or ()))
