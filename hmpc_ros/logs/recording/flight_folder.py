"""Tells the output folder of a flight in progress from that of an old one, so that no node overwrites a flight.

Each node keeps a locked, hidden file there. It removes that when it ends, and a crash leaves it unlocked.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import claim_folder, user_path

RESPAWN_TIME = 60.0  # s after the last write, within which a crashed node is taken to be coming back
_WRITERS = ("learner", "target")
_FLIGHT_FILES = ("model.json", "recording", "recording-*", "states.log", "states-*.log", "flight.png")


@contextmanager
def taking_part(out: str, node: str, claimed: bool) -> Iterator[None]:
    """For as long as a node runs. `claimed` says that whoever started it has checked the folder."""
    if out and not claimed and is_old_flight(out, node):
        if node in _WRITERS:
            raise HmpcError(f"{out}: holds an earlier flight. Choose another folder for out, or move its files away.")
        out = ""  # this node writes nothing, so it may fly, but must not make the folder look live
    if out and not claimed and node in _WRITERS:
        claim_folder(out, overwrite=True)
    with ExitStack() as stack:
        marks = []
        if out:
            with suppress(OSError):  # a failing disk never stops a flight
                # A graph restarts its own nodes, so what they leave must not admit a lone one.
                marks.append(_mark(user_path(out), f"graph-{node}" if claimed else node, stack))
        try:
            yield
        except HmpcError:  # bad input is no crash
            _remove(marks)
            raise
        _remove(marks)


def is_old_flight(out: str, node: str = "*") -> bool:
    """Whether it holds a flight that has no live node, and that `node` has not just crashed out of."""
    folder = user_path(out)
    try:
        # The files are looked for first: whoever wrote them had made its mark by then.
        written = [file.stat().st_mtime for pattern in _FLIGHT_FILES for file in folder.glob(pattern)]
        if not written or any(map(_is_held, folder.glob(".*.lock"))):
            return False
        crashed = [mark.stat().st_mtime for mark in folder.glob(f".{node}.*.lock")]
    except OSError:
        return True
    return not crashed or time.time() - max(written + crashed) > RESPAWN_TIME


def _mark(folder: Path, node: str, stack: ExitStack) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".{node}.{os.getpid()}.lock"
    fcntl.flock(stack.enter_context(path.open("w")), fcntl.LOCK_EX)
    _remove([mark for mark in folder.glob(f".{node}.*.lock") if mark != path and not _is_held(mark)])
    return path


def _is_held(mark: Path) -> bool:
    try:
        with mark.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:  # where the file system cannot lock, the mark alone must do
        return not isinstance(error, FileNotFoundError)
    return False


def _remove(marks: list[Path]) -> None:
    for mark in marks:
        with suppress(OSError):
            mark.unlink()
