"""Compressed files, which are unpacked into a temporary one so that every format's reader can take them."""

import bz2
import gzip
import lzma
import os
import struct
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import zstandard

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import LogFile, refuse_past
from hmpc_ros.logs.headers import listing

ZIP, ZSTD = b"PK\x03\x04", b"\x28\xb5\x2f\xfd"
MAX_RATIO, ANY_RATIO_BYTES = 200, 50_000_000  # Measurements shrink by 3 to 30 times.
_BLOCK = 1 << 20  # bytes
_SIP = 1024  # bytes at a time, for a decompressor whose output has no bound: zstd makes at most 32 MB of them
_LOCAL_HEADER = struct.Struct("<8xH16xHH")  # of a zip's member: the method, and the lengths of its name and extras
_NO_LOGS = (".md", ".pdf", ".png", ".jpg", ".json", ".yaml", ".yml")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DAMAGE = (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile, struct.error, ValueError)


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return _unpacker(file) is not None


def unpacked(file: LogFile, megabytes: Callable[[bytes], int], notes: list[str]) -> LogFile:
    """What a compressed file holds, up to any cut. `megabytes` gives the limit for what begins with these bytes."""
    with file.path.open("rb") as packed:
        if (blocks := _unpacker(packed)) is None:
            return file
        result, size, limit = temporary(file.name), 0, 0
        try:
            with result.path.open("wb") as out:
                for block in _checked(blocks(packed), file.name):
                    size, limit = size + len(block), limit or megabytes(block)
                    refuse_past(size / 1e6, limit, "MB when unpacked", file.name)
                    refuse_swelling(size, packed.tell(), file.name)
                    out.write(block)
        except EOFError:
            notes.append(f"{Path(file.name).name} is cut off, and is read up to there.")
            result.is_cut = True
        except OSError as error:
            raise HmpcError(f"{file}: cannot be unpacked ({error.strerror}). Set TMPDIR to a larger disk.") from None
    return result


def temporary(name: str) -> LogFile:
    """An empty file that lasts as long as the result, since a table's columns are read when they are asked for."""
    try:
        descriptor, path = tempfile.mkstemp(prefix="hmpc-")
    except OSError as error:
        raise HmpcError(f"{name}: cannot be unpacked ({error.strerror}). Set TMPDIR to a writable folder.") from None
    os.close(descriptor)
    file = LogFile(Path(path), name)
    weakref.finalize(file, file.path.unlink, missing_ok=True)
    return file


def refuse_swelling(size: int, packed_size: int, source: str) -> None:
    if size > max(ANY_RATIO_BYTES, MAX_RATIO * packed_size):
        raise HmpcError(
            f"{source}: unpacks to over {MAX_RATIO} times its size, which is the limit past "
            f"{ANY_RATIO_BYTES / 1e6:.0f} MB. If it is a log, save it without compression."
        )


def _checked(blocks: Iterator[bytes], source: str) -> Iterator[bytes]:
    """Unlike a cut, a wrong checksum does not tell which numbers are still right."""
    try:
        yield from filter(None, blocks)
    except HmpcError as error:
        raise HmpcError(f"{source}: {error}") from None
    except _DAMAGE:
        raise HmpcError(f"{source}: is a damaged compressed file. Copy or compress it again.") from None


def _unpacker(file: BinaryIO) -> Callable[[BinaryIO], Iterator[bytes]] | None:
    head = file.read(8)
    is_archive = head.startswith(ZIP) and not _is_workbook(file)
    file.seek(0)
    for signature, opener in ((b"\x1f\x8b", gzip.open), (b"\xfd7zXZ", lzma.open), (b"BZh", bz2.open)):
        if head.startswith(signature):
            return partial(_opened, opener)
    return _zstd if head.startswith(ZSTD) else _zip if is_archive else None


def _is_workbook(file: BinaryIO) -> bool:
    try:
        return not _WORKBOOK_PARTS.isdisjoint(zipfile.ZipFile(file).namelist())
    except (*_DAMAGE, NotImplementedError):
        return False


def _opened(opener: Callable[[Any], Any], file: object) -> Iterator[bytes]:
    with opener(file) as stream:
        while block := stream.read1(_BLOCK):  # `read` would lose what comes just before a cut
            yield block


def _zstd(file: BinaryIO) -> Iterator[bytes]:
    """The library's own stream does not tell a cut from the end."""
    while file.read(1):
        file.seek(-1, os.SEEK_CUR)
        yield from _frame(file, zstandard.ZstdDecompressor().decompressobj())


def _frame(file: BinaryIO, decompressor: Any) -> Iterator[bytes]:
    while not decompressor.eof:
        if not (data := file.read(_SIP)):
            raise EOFError
        yield decompressor.decompress(data)
    file.seek(-len(decompressor.unused_data), os.SEEK_CUR)


def _zip(file: BinaryIO) -> Iterator[bytes]:
    if not zipfile.is_zipfile(file):
        yield from _cut_zip(file)
    archive = zipfile.ZipFile(file)
    paths = {name: PurePosixPath(name.lower()) for name in archive.namelist() if not name.endswith("/")}
    names = [
        name
        for name, path in paths.items()
        if path.suffix not in _NO_LOGS and not path.name.startswith((".", "readme", "license", "licence"))
    ]
    if len(names) != 1:
        raise HmpcError(f"holds {listing([*paths], 8) or 'nothing'}, not one log. Unpack it, and name the logs.")
    try:
        yield from _opened(archive.open, names[0])
    except RuntimeError:
        raise HmpcError("is encrypted, or compressed in an unusual way. Unpack it first.") from None


def _cut_zip(file: BinaryIO) -> Iterator[bytes]:
    """The first member. The list of members is at the end, and is lost."""
    file.seek(0)
    method, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    name = file.read(name_length)
    if method != zipfile.ZIP_DEFLATED or name.endswith((b".xml", b".rels", b"/")):
        raise HmpcError("is a workbook or a zip archive whose end is missing. Copy or save it again.")
    file.seek(extra_length, os.SEEK_CUR)
    yield from _frame(file, zlib.decompressobj(-zlib.MAX_WBITS))
    raise EOFError
