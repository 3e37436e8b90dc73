"""One reader for every format, which it tells by a file's first bytes."""

import re
from pathlib import Path

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import numbered, user_path
from hmpc_ros.logs.log import Log
from hmpc_ros.logs.names import listing
from hmpc_ros.logs.options import LogOptions
from hmpc_ros.logs.table import Contents, refuse_past

__all__ = ["Log", "LogOptions", "read_log"]

MAX_MEGABYTES = {"text": 2000, "rosbag2": 8000, "ulog": 500, "matlab": 500}
_SIGNATURES = {b"\x89MCAP": "rosbag2", b"SQLite format 3": "rosbag2", b"ULog": "ulog", b"MATLAB ": "matlab"}
_UNREAD = {
    b"PK\x03\x04": "is a workbook or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save it as CSV",
    b"\x1f\x8b": "is compressed. Unpack it with gunzip",
    b"\x28\xb5\x2f\xfd": "is compressed. Unpack it with unzstd",
    b"#ROSBAG": "is a ROS 1 bag. Convert it with rosbags-convert",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the file with: git lfs pull",
}


def read_log(path: str | Path, options: LogOptions = LogOptions()) -> Log:  # noqa: B008  (it is frozen)
    """Read a text table, a rosbag2 file or folder, a flight's output folder, a PX4 ULog or a MATLAB file."""
    notes: list[str] = []
    try:
        contents = _contents(user_path(path), options, notes)
    except OSError as error:
        raise HmpcError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    return Log(str(path), contents, options, notes)


def _contents(path: Path, options: LogOptions, notes: list[str]) -> Contents:
    folder = path.parent if path.name == "metadata.yaml" else path
    files = _bag_files(folder) if folder.is_dir() else [path]
    if folder.name == "recording" and len(numbered(folder)) > 1:
        notes.append(f"The flight goes on in further recordings. To read them all, name {folder.absolute().parent}.")
    kind = _kind(files[0])
    refuse_past(sum(file.stat().st_size for file in files) / 1e6, MAX_MEGABYTES[kind], "MB", str(path))
    # Each format's library is imported only when it is needed.
    if kind == "rosbag2":
        from hmpc_ros.logs.formats.bag import read_bag

        return read_bag(files, str(path), options, notes)
    if kind == "ulog":
        from hmpc_ros.logs.formats.ulog import read_ulog

        return read_ulog(path, options, notes)
    if kind == "matlab":
        from hmpc_ros.logs.formats.matlab import read_matlab

        return read_matlab(path, options, notes)
    from hmpc_ros.logs.formats.text.table import read_text_table

    return read_text_table(path, options, notes)


def _bag_files(folder: Path) -> list[Path]:
    """The files of a recording in order, or of a whole flight: its target node begins one more at each restart."""
    if files := _parts(folder) or [file for place in numbered(folder / "recording") for file in _parts(place)]:
        return [file for file in files if file.stat().st_size] or files  # a crash may leave an empty one
    inside = listing(sorted(entry.name for entry in folder.iterdir()), 8) or "nothing"
    raise HmpcError(f"{folder}: is a folder, but not one rosbag2 recording. It holds {inside}. Name a log inside it.")


def _parts(folder: Path) -> list[Path]:
    """The parts of the one recording in `folder`, in order. Its metadata.yaml may be stale or missing."""
    files = [file for pattern in ("*.mcap", "*.db3") for file in folder.glob(pattern) if file.name[0] != "."]
    files = files or [*folder.glob("*.mcap.zstd"), *folder.glob("*.db3.zstd")]
    names = {re.sub(r"_\d+$", "", file.name.partition(".mcap")[0].partition(".db3")[0]) for file in files}
    return sorted(files, key=lambda file: (len(file.name), file.name)) if len(names) == 1 else []


def _kind(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise HmpcError(f"{path}: is not a regular file. Save the log to a file first.")
    with path.open("rb") as file:
        head = file.read(32)
    if not head:
        raise HmpcError(f"{path}: is empty. Is it the right file?")
    for signature, problem in _UNREAD.items():
        if head.startswith(signature):
            raise HmpcError(f"{path}: {problem}.")
    by_suffix = "matlab" if path.suffix.lower() == ".mat" else "text"  # Version 4 has no signature.
    if head.startswith(b"MATLAB ") and b"MAT-file" not in head:  # The title of a text file.
        return "text"
    return next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), by_suffix)
