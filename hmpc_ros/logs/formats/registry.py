"""Which format a file has, by its first bytes. A new format is a reader in this folder and a row of `FORMATS`."""

import pkgutil
from pathlib import Path
from typing import NamedTuple

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.bag_folder import bag_files
from hmpc_ros.logs.formats.contents import Contents, refuse_past
from hmpc_ros.logs.options import LogOptions


class Format(NamedTuple):
    reader: str  # "module:function" of (path, options, notes), so that its library is imported only when it is needed
    max_megabytes: int
    signatures: tuple[bytes, ...] = ()
    suffix: str | None = None  # tells the format where no signature does


TEXT = Format("text.table:read_text_table", 2000)
FORMATS = (
    Format("bag:read_bag", 8000, (b"\x89MCAP", b"SQLite format 3")),
    Format("ulog:read_ulog", 500, (b"ULog",)),
    Format("dataflash:read_dataflash", 1000, (b"\xa3\x95\x80",)),
    Format("matlab:read_matlab", 500, (b"MATLAB ",), ".mat"),  # Version 4 has no signature.
)
_UNREAD = {
    b"PK\x03\x04": "is a workbook or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save it as CSV",
    b"\x1f\x8b": "is compressed. Unpack it with gunzip",
    b"\x28\xb5\x2f\xfd": "is compressed. Unpack it with unzstd",
    b"#ROSBAG": "is a ROS 1 bag. Convert it with rosbags-convert",
    b"FMT, 128, 89": "is an ArduPilot log as text. Give the .BIN file that it was made from",
    b"ULogEnc": "is an encrypted ULog. Decrypt it with PX4's Tools/log_encryption",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the file with: git lfs pull",
}


def read_contents(path: Path, options: LogOptions, notes: list[str]) -> Contents:
    files = bag_files(path)
    found = _format_of(files[0])
    refuse_past(sum(file.stat().st_size for file in files) / 1e6, found.max_megabytes, "MB", str(path))
    return pkgutil.resolve_name(f"{__package__}.{found.reader}")(path, options, notes)


def _format_of(path: Path) -> Format:
    if path.exists() and not path.is_file():
        raise HmpcError(f"{path}: is not a regular file. Save the log to a file first.")
    with path.open("rb") as file:
        head = file.read(32)
    if not head:
        raise HmpcError(f"{path}: is empty. Is it the right file?")
    for signature, problem in _UNREAD.items():
        if head.startswith(signature):
            raise HmpcError(f"{path}: {problem}.")
    if path.suffix.lower() == ".tlog":
        raise HmpcError(f"{path}: is a ground station's telemetry log. Download the vehicle's own .ulg or .BIN file.")
    if head.startswith(b"MATLAB ") and b"MAT-file" not in head:  # The title of a text file.
        return TEXT
    signed = [each for each in FORMATS if head.startswith(each.signatures)]
    return next(iter(signed or (each for each in FORMATS if each.suffix == path.suffix.lower())), TEXT)
