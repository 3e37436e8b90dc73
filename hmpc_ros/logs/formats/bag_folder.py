"""The files that a rosbag2 folder, or a flight's output folder, stands for."""

import re
from pathlib import Path

from hmpc_ros.errors import HmpcError
from hmpc_ros.files import numbered
from hmpc_ros.logs.headers import listing


def bag_folder(path: Path) -> Path:
    return path.parent if path.name == "metadata.yaml" else path


def bag_files(path: Path) -> list[Path]:
    """The files of a recording in order, or of a whole flight: its target node begins one more at each restart."""
    if not (folder := bag_folder(path)).is_dir():
        return [path]
    if files := _parts(folder) or [file for place in numbered(folder / "recording") for file in _parts(place)]:
        return [file for file in files if file.stat().st_size] or files  # a crash may leave an empty one
    inside = listing(sorted(entry.name for entry in folder.iterdir()), 8) or "nothing"
    raise HmpcError(f"{folder}: is a folder, but not one rosbag2 recording. It holds {inside}. Name a log inside it.")


def _parts(folder: Path) -> list[Path]:
    """The parts of the one recording in `folder`, in order. Its metadata.yaml may be stale or missing."""
    # A crash leaves the last part uncompressed, and perhaps half of its compressed copy.
    found = (file for pattern in ("*.mcap.zstd", "*.db3.zstd", "*.mcap", "*.db3") for file in folder.glob(pattern))
    files = {file.name.removesuffix(".zstd"): file for file in found if file.name[0] != "."}
    recordings = {re.sub(r"(_\d+)?\.\w+$", "", name) for name in files}
    return [files[name] for name in sorted(files, key=lambda name: (len(name), name))] if len(recordings) == 1 else []
