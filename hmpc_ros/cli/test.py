"""Build and test the checkout with colcon, then check lint, types and the direction of imports."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from hmpc_ros.errors import HmpcError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", metavar="EXPRESSION", help="run only the tests that match, as pytest does")


def run(arguments: argparse.Namespace) -> int:
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / "package.xml").is_file():
        raise HmpcError("The tests are not installed with the package. Clone the repository, and use ./run test.")
    workers = str(min(os.cpu_count() or 1, 4))
    selection = ["--pytest-args", "-n", workers, "--dist=worksteal", *(["-k", arguments.k] if arguments.k else [])]
    steps = [
        ["colcon", "build", "--event-handlers", "status-"],
        [
            "colcon",
            "test",
            "--event-handlers",
            "console_direct+",
            "status-",
            "--return-code-on-test-failure",
            *selection,
        ],
        ["colcon", "test-result", "--verbose"],
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports"],
    ]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    failed = []
    for step in steps:
        print(f"\n$ {' '.join(step)}", flush=True)
        try:
            code = subprocess.run(step, cwd=checkout, env=os.environ | {"PATH": path}, check=False).returncode
        except FileNotFoundError:
            raise HmpcError(f"{step[0]} is not installed. Use ./run test, which installs it.") from None
        failed += [" ".join(step[:2])] if code else []
    print(f"\nFailed: {', '.join(failed)}." if failed else "\nAll checks passed.")
    return 1 if failed else 0
