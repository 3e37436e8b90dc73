"""The private folder in which a flight keeps what a restarted node needs. It imports no ROS.

A file's name begins with its owner: the process that started the graph, or else a lone controller. So two flights never
share a file, and one whose owner has died is known for an orphan.
"""

import os
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from hmpc_ros.errors import HmpcError

OWNER_VARIABLE = "HMPC_GRAPH"  # set for a graph's nodes
_SIMULATED, _REAL = "sim", "real"  # a simulated vehicle ends with its graph, so nothing of it is worth keeping


def runtime_folder() -> Path:
    """Raises an `HmpcError` if there is none that only this user can write."""
    base = os.environ.get("XDG_RUNTIME_DIR", "")
    try:
        # After su or in a container, the variable often names a folder that is missing or somebody else's.
        folder = Path(base if os.access(base, os.W_OK) else tempfile.gettempdir()) / f"hmpc_ros-{os.getuid()}"
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        found = folder.lstat()
    except OSError as error:
        raise HmpcError(f"{error.filename or 'the temporary folder'}: cannot be written ({error.strerror})") from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise HmpcError(f"{folder}: is not a folder of yours alone")
    return folder


def new_owner(is_simulated: bool = False) -> str:
    """A name that lives as long as this process."""
    return f"{_SIMULATED if is_simulated else _REAL}-{os.getpid()}-{_birth(os.getpid())}-{secrets.token_hex(4)}"


def graph_owner() -> str:
    """For a node: its graph's name, or nothing if it runs alone."""
    return os.environ.get(OWNER_VARIABLE, "")


def graph_file(kind: str, owner: str = "") -> Path | None:
    """Where a graph keeps its file of this kind, if there is a graph and a folder."""
    with suppress(HmpcError):
        if owner := owner or graph_owner():
            return runtime_folder() / f"{owner}.{kind}"
    return None


def orphans(owner: str, kind: str) -> list[Path]:
    """The files of this kind that `owner` may take over, the newest first."""
    written = {}
    for path in runtime_folder().glob(f"{_REAL}-*.{kind}") if owner.startswith(_REAL) else ():
        with suppress(OSError):
            if not _is_alive(path):
                written[path] = path.lstat().st_mtime_ns
    return sorted(written, key=written.__getitem__, reverse=True)


def discard(owner: str) -> None:
    """Remove an owner's files, and those of simulations that were killed."""
    with suppress(HmpcError):
        folder = runtime_folder()
        dead = [path for path in folder.glob(f"{_SIMULATED}-*") if not _is_alive(path)]
        for path in [*folder.glob(f"{owner}.*"), *dead]:
            with suppress(OSError):
                path.unlink()


def _is_alive(path: Path) -> bool:
    _, pid, birth, *_ = [*path.name.split("-"), "", ""]
    return pid.isdecimal() and birth != "" and _birth(int(pid)) == birth


def _birth(pid: int) -> str:
    """When a live process began, in ticks. Its number alone is used again, and in a container at every start."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (OSError, ValueError):
        return ""
    return "" if state == "Z" else fields[18]
