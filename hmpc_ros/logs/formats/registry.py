"""Which format a file has, by its first bytes. A new format is a reader in this folder and a row of `FORMATS`."""

import pkgutil
from pathlib import Path
from typing import NamedTuple

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.bag_folder import bag_files
from hmpc_ros.logs.formats.contents import MAX_BAG_MEGABYTES, Contents, LogFile, refuse_past
from hmpc_ros.logs.formats.packing import ZIP, is_packed, unpacked
from hmpc_ros.logs.options import LogOptions


class Format(NamedTuple):
    reader: str  # "module:function" of (file, options, notes), so that its library is imported only when it is needed
    max_megabytes: int
    signatures: tuple[bytes, ...] = ()
    suffix: str | None = None  # tells the format where no signature does


TEXT = Format("text.table:read_text_table", 2000)
BAG = Format("bag:read_bag", MAX_BAG_MEGABYTES, (b"\x89MCAP", b"SQLite format 3"))
FORMATS = (
    BAG,
    Format("parquet:read_parquet", 2000, (b"PAR1",)),
    Format("workbook:read_workbook", 200, (ZIP, b"\xd0\xcf\x11\xe0")),  # Any other zip has been unpacked.
    Format("ulog:read_ulog", 500, (b"ULog",)),
    Format("dataflash:read_dataflash", 1000, (b"\xa3\x95\x80",)),
    Format("matlab:read_matlab", 500, (b"MATLAB ",), ".mat"),  # Version 4 has no signature.
)
_UNREAD = {
    b"ARROW1": "is an Arrow or Feather file. Save it as Parquet or CSV",
    b"\x89HDF": "is an HDF5 file. Save it as Parquet or CSV",
    b"\x93NUMPY": "is a NumPy array, whose columns have no names. Save it as CSV, with a header",
    b"#ROSBAG": "is a ROS 1 bag. Convert it with rosbags-convert",
    b"FMT, 128, 89": "is an ArduPilot log as text. Give the .BIN file that it was made from",
    b"ULogEnc": "is an encrypted ULog. Decrypt it with PX4's Tools/log_encryption",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the file with: git lfs pull",
}


def read_contents(path: Path, options: LogOptions, notes: list[str]) -> Contents:
    parts, file = bag_files(path), LogFile(path, str(path))
    if parts == [path]:
        if path.exists() and not path.is_file():
            raise HmpcError(f"{path}: is not a regular file. Save the log to a file first.")
        file = unpacked(file, lambda head: _by_signature(head, path).max_megabytes, notes)
        parts, found = [file.path], _format_of(file)
    else:
        found = BAG
    refuse_past(sum(part.stat().st_size for part in parts) / 1e6, found.max_megabytes, "MB", file.name)
    return pkgutil.resolve_name(f"{__package__}.{found.reader}")(file, options, notes)


def _format_of(file: LogFile) -> Format:
    with file.path.open("rb") as stream:
        head = stream.read(512)
    if not head and file.is_cut:
        raise HmpcError(f"{file}: is cut off before the end of its first compressed block. Copy it again.")
    if not head:
        raise HmpcError(f"{file}: is empty. Is it the right file?")
    for signature, problem in _UNREAD.items():
        if head.startswith(signature):
            raise HmpcError(f"{file}: {problem}.")
    if head[257:262] == b"ustar" or is_packed(file.path):
        raise HmpcError(f"{file}: is a tar archive, or is compressed twice. Unpack it, and name the log.")
    if ".tlog" in Path(file.name.lower()).suffixes:
        raise HmpcError(f"{file}: is a ground station's telemetry log. Download the vehicle's own .ulg or .BIN file.")
    return _by_signature(head, Path(file.name))


def _by_signature(head: bytes, name: Path) -> Format:
    if head.startswith(b"MATLAB ") and b"MAT-file" not in head[:32]:  # The title of a text file.
        return TEXT
    signed = [each for each in FORMATS if head.startswith(each.signatures)]
    return next(iter(signed or (each for each in FORMATS if each.suffix == name.suffix.lower())), TEXT)
