"""Measure this package on your machine, beside its peers.

  speed      step time beside IPOPT, fatrop, do-mpc and acados, and how it scales; writes speed.csv
  accuracy   tracking error of each residual across the mismatch presets
  identify   equation discovery under noise, beside PySINDy
  faults     handovers, take-offs, and a seeded campaign of random vehicles and faults
  latency    from a state being published to its command arriving, across processes

With no kind, it runs speed and accuracy. Timings need an otherwise idle machine.
"""

import argparse
from importlib import import_module

from hmpc_ros.errors import HmpcError, did_you_mean
from hmpc_ros.files import claim_folder, dated_folder

KINDS = {
    "speed": "speed.run",
    "accuracy": "accuracy.tracking",
    "identify": "accuracy.discovery",
    "faults": "faults.campaign",
    "latency": "speed.latency",
}
_DEFAULT_KINDS = ("speed", "accuracy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of: {', '.join(KINDS)}")
    parser.add_argument("--out", metavar="DIR", help="the folder for the results (default: a new one under runs/)")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter runs, so rougher figures")
    parser.add_argument("--overwrite", action="store_true", help="write into a folder that already holds files")


def run(arguments: argparse.Namespace) -> int:
    for kind in arguments.kinds:
        if kind not in KINDS:
            raise HmpcError(f'There is no benchmark "{kind}".{did_you_mean(kind, KINDS)} Use {", ".join(KINDS)}.')
    out = claim_folder(arguments.out or dated_folder("bench"), arguments.overwrite)
    for kind in dict.fromkeys(arguments.kinds or _DEFAULT_KINDS):
        import_module(f"hmpc_ros.benchmarks.{KINDS[kind]}").run(out, arguments.quick)
    print(f"The results are in {out}")
    return 0
