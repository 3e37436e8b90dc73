"""Reading and writing small files without losing anything."""

import codecs
import csv
import io
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hmpc_ros.errors import HmpcError


def user_path(name: str | Path) -> Path:
    """A path that a user gave, with ~ expanded. It need not exist, but looking whether it does will not fail."""
    path = Path(name)
    try:
        path = Path(os.path.expanduser(path))  # noqa: PTH111  (a file may be called ~x, which pathlib refuses)
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        if str(name).startswith("~") and str(path).startswith("~"):
            raise HmpcError(f"{name}: there is no home folder {path.parts[0]}. Write the path in full.") from None
    except ValueError:
        raise HmpcError(f"{name}: holds a character that no path can. Correct it.") from None
    except OSError as error:
        raise HmpcError(f"{name}: cannot be reached ({error.strerror}). Check the path.") from None
    return path


def beside(file: Path, name: Any) -> Any:
    """A file that another one names is looked for beside that one first."""
    if isinstance(name, list):
        return [beside(file, each) for each in name]
    with suppress(OSError):  # whoever opens it says what is wrong with it
        if name and (near := file.parent / str(name)).exists():
            return str(near)
    return name


def read_text(path: str | Path, max_bytes: int) -> str:
    """A text file in any of the encodings that editors save."""
    try:
        with user_path(path).open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise HmpcError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > max_bytes:
        raise HmpcError(f"{path}: is over the limit of {max_bytes / 1e6:g} MB. Is it the right file?")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """After a crash or a full disk, `path` holds either the old content or the new."""
    path = user_path(path)
    draft = path.parent / f".{path.name[:60]}.{os.getpid()}.tmp"
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise HmpcError(f"{path}: cannot be written ({error.strerror}). Free space or choose another folder.") from None


def claim_folder(path: str | Path, overwrite: bool = False, fix: str = "pass --overwrite") -> Path:
    """Make an output folder. One that already holds files is refused, unless `overwrite`."""
    folder = user_path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        occupied = any(folder.iterdir())
    except OSError as error:
        raise HmpcError(f"{path}: cannot be an output folder ({error.strerror}). Choose another.") from None
    if occupied and not overwrite:
        raise HmpcError(f"{path}: already holds files. Choose another folder, or {fix}.")
    if not os.access(folder, os.W_OK):
        raise HmpcError(f"{path}: is not writable. Choose another folder.")
    return folder


def unused_name(path: Path) -> Path:
    """`path` if nothing is there, else the first free one of `name-2`, `name-3` and so on."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.stem}-{number}{path.suffix}")
    return candidate


def numbered(path: Path) -> list[Path]:
    """Those that exist of `path` and of the later names that `unused_name` gives, in order."""
    pattern = re.compile(rf"{re.escape(path.stem)}(?:-(\d+))?{re.escape(path.suffix)}")
    found = {entry: pattern.fullmatch(entry.name) for entry in path.parent.glob("*")}
    return [entry for _, entry in sorted((int(match[1] or 1), entry) for entry, match in found.items() if match)]


def dated_folder(prefix: str) -> Path:
    """A new name under `runs/`, for a command that was given no output folder."""
    return unused_name(Path("runs") / f"{prefix}-{time.strftime('%Y%m%d-%H%M%S')}")


def spreadsheet_text(text: str) -> str:
    """`text` as a CSV cell that no spreadsheet runs as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    write_atomically(path, text.getvalue())
