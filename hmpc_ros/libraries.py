"""Lets ROS's own Python use the libraries that ./run installs in .venv, in processes that import hmpc_ros only.

`ros2 launch`, `ros2 run` and `colcon test` start the system's Python. PYTHONPATH would show it .venv too, but would
also change NumPy, setuptools and pytest for every other program in the shell.
"""

import os
import shlex
import site
import sys
from importlib.util import find_spec
from pathlib import Path
from types import TracebackType

VENV_VARIABLE = "HMPC_VENV"
# requirements/core.txt, by the names that are imported.
MODULES = (
    *("casadi", "pydantic", "numpy", "scipy", "matplotlib", "yaml", "rich", "jinja2", "sympy"),
    *("rosbags", "mcap", "pyulog", "pymavlink", "serial", "zstandard", "lz4", "dateutil", "PIL"),
    *("pyarrow", "python_calamine"),
)
_MAVLINK_MODULES = "pymavlink", "serial"  # an environment that was made for release 0.1 lacks these, and still flies
_TABLE_MODULES = "pyarrow", "python_calamine"  # and these, which only read Parquet files and workbooks


def checkout() -> Path | None:
    """The clone that this package is in, or that colcon copied it from. What pip installed has none."""
    package = Path(__file__).resolve().parent
    record = package / "checkout.txt"  # written by setup.py
    folder = Path(os.fsdecode(record.read_bytes())) if record.is_file() else package.parent
    return folder if all(os.access(folder / name, os.R_OK) for name in ("run", "package.xml")) else None


def finished_venv() -> Path | None:
    """The environment that ./run has made for this copy of the package."""
    clone = checkout()
    places = filter(None, [os.environ.get(VENV_VARIABLE), str(clone / ".venv") if clone else None])
    return next((Path(place) for place in places if os.access(Path(place, "installed"), os.R_OK)), None)


def has_wheels(venv: Path) -> bool:
    """Whether it holds its own rclpy, which loads only in its own Python."""
    return (venv / "installed").read_bytes().startswith(b"wheels ")


def borrow() -> None:
    """Put .venv where its own Python has it: after PYTHONPATH, and before the system's packages."""
    venv = finished_venv()
    if venv is None or (has_wheels(venv) and (os.environ.get("ROS_DISTRO") or not os.environ.get(VENV_VARIABLE))):
        return
    folder = venv / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    if str(folder) in sys.path or not folder.is_dir():
        return
    is_its_base = (
        sys.prefix == sys.base_prefix and (venv / "bin" / "python").resolve() == Path(sys.executable).resolve()
    )
    if not is_its_base and find_spec("casadi") and find_spec("rosbags"):
        return  # an environment that the user has set up
    system = {*site.getsitepackages(), site.getusersitepackages()}
    sys.path.insert(next((i for i, path in enumerate(sys.path) if path in system), len(sys.path)), str(folder))
    if (folder / "typing_extensions.py").is_file():
        # ROS may have loaded the system's, which is too old for pydantic. Its users keep the one that they hold.
        sys.modules.pop("typing_extensions", None)


def missing() -> list[str]:
    return [name for name in MODULES if name not in sys.modules and find_spec(name) is None]


def exit_if_missing(with_mavlink: bool = False) -> None:
    """For launch files, whose exceptions `ros2 launch` buries in its own advice."""
    unneeded = _TABLE_MODULES if with_mavlink else (*_TABLE_MODULES, *_MAVLINK_MODULES)
    if names := [name for name in missing() if name not in unneeded]:
        raise SystemExit(f"error: {advice(names)}")


def explain_missing() -> None:
    """Where libraries are missing, have a program that dies of that print the fix in place of a traceback."""
    names, previous = missing(), sys.excepthook

    def explain(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if not (isinstance(error, ImportError) and (error.name or "").partition(".")[0] in MODULES):
            previous(kind, error, traceback)
            return
        print(f"error: {advice(names)}", file=sys.stderr)
        if not hasattr(sys, "ps1"):  # an interactive session goes on
            sys.exit(2)  # as after bad input, so that a node is not started again

    if names:
        sys.excepthook = explain


def advice(names: list[str]) -> str:
    """One line that says how to get these missing libraries."""
    clone, venv = checkout(), finished_venv()
    run = shlex.quote(str(clone / "run")) if clone else "./run"
    if venv and str(venv) in (sys.prefix, *(str(Path(path).parent.parent.parent) for path in sys.path)):
        fix = f"Run {run} --install; if that does not help, delete {venv} first."
    elif clone and os.environ.get("ROS_DISTRO"):
        fix = f"In this shell, run: {run} --install"
    elif clone:
        fix = f"Run {run} --install, and then use {shlex.quote(str(clone / '.venv/bin/python'))}."
    else:
        fix = 'In a clone of hmpc_ros, run: eval "$(./run --env)"'
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    return f"hmpc_ros needs libraries that {sys.executable} lacks: {listed}. {fix}"
