"""Build and test the checkout with colcon, and check lint, types and the direction of imports."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hmpc_ros.errors import HmpcError
from hmpc_ros.libraries import checkout, finished_venv

# Each tool runs in this Python. Its command on PATH may belong to the system's, which lacks our libraries.
_TOOLS = {
    "colcon": ["-m", "colcon"],
    "ruff": ["-m", "ruff"],
    "mypy": ["-m", "mypy"],
    "lint-imports": ["-c", "from importlinter.cli import lint_imports_command; lint_imports_command()"],
}
_CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
_MODULES = ("colcon_ros", "pytest", "xdist", "ruff", "mypy", "importlinter")
_RESULTS = Path("build", "hmpc_ros", "pytest.xml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", metavar="EXPRESSION", help="run only the tests that match, as pytest does")


def count_tests_run(results: Path) -> int:
    """colcon reports success where pytest found no test, or skipped them all."""
    try:
        cases = ElementTree.parse(results).iter("testcase")
    except (OSError, ElementTree.ParseError):
        return 0
    return sum(case.find("skipped") is None and case.get("name") != "pytest.missing_result" for case in cases)


def _python() -> str:
    """Under `ros2 run` the tools are borrowed from .venv, and a new process of this Python would not see them."""
    venv = finished_venv()
    is_borrowed = venv and any(Path(path).is_relative_to(venv) for path in sys.path)
    return str(venv / "bin" / "python") if venv and is_borrowed else sys.executable


def run(arguments: argparse.Namespace) -> int:
    clone = checkout()
    if clone is None:
        raise HmpcError("The tests are not installed with the package. Clone the repository, and use ./run test.")
    if absent := [name for name in _MODULES if find_spec(name) is None]:
        raise HmpcError(f"{absent[0]} is not installed. Use ./run test, which installs it.")
    workers = str(min(os.cpu_count() or 1, 4))
    selection = ["--pytest-args", "-n", workers, "--dist=worksteal", *(["-k", arguments.k] if arguments.k else [])]
    if find_spec("pytest_rerunfailures"):  # only for a segfault in Fast DDS; a test that fails is not run again
        selection += ["--reruns=1", "--only-rerun=crashed while running"]
    events = ["--event-handlers", "console_direct+", "status-"]
    steps = [
        ["colcon", "build", "--event-handlers", "status-"],
        ["colcon", "test", *events, "--return-code-on-test-failure", *selection],
        ["colcon", "test-result", "--verbose"],
    ]
    (clone / _RESULTS).unlink(missing_ok=True)
    failed = []
    # colcon forbids bytecode unless this is set, and Python takes "" as unset. The tests start hundreds of processes,
    # and each would compile its imports anew.
    environment = {"PYTHONDONTWRITEBYTECODE": ""} | os.environ

    def execute(step: list[str], **streams: Any) -> subprocess.CompletedProcess[str]:
        command = [_python(), *_TOOLS[step[0]], *step[1:]]
        done = subprocess.run(command, cwd=clone, env=environment, check=False, text=True, **streams)
        if done.returncode:
            failed.append(" ".join(step[:2]))
        return done

    # The checks use one core, so they run beside the build and the tests, and are shown after them.
    with ThreadPoolExecutor(1) as beside:
        checks = [beside.submit(execute, step, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for step in _CHECKS]
        for step in steps:
            print(f"\n$ {' '.join(step)}", flush=True)
            execute(step)
        for step, check in zip(_CHECKS, checks, strict=True):
            print(f"\n$ {' '.join(step)}\n{check.result().stdout}", end="", flush=True)
    count = count_tests_run(clone / _RESULTS)
    if not count:
        failed.append("no test ran" + (f' that matches -k "{arguments.k}"' if arguments.k else ""))
    print(f"\nFailed: {', '.join(failed)}." if failed else f"\nTests run: {count}. All checks passed.")
    return 1 if failed else 0
