"""The messages of rosbag2 files, in the order written and up to wherever a crash cut them off.

The libraries' readers want a file's ending. These walk it from the beginning.
"""

import io
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from hmpc_ros.logs.formats.packing import ZSTD
from hmpc_ros.logs.recording.mcap_writer import MAGIC

MAX_RECORD_BYTES = 256_000_000
MAX_MESSAGE_BYTES = 16_000_000  # of one that was compressed by itself
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_CHUNK = struct.Struct("<QQQII")  # start, end, uncompressed size, CRC, length of the compression's name
_DAMAGE = (McapError, struct.error, ValueError, LookupError, OverflowError, EOFError, RuntimeError, zstandard.ZstdError)


@dataclass(frozen=True)
class Topic:
    name: str
    type_name: str
    definition: str  # in .msg syntax, or "" where the bag has none


Entry = tuple[Topic, int, bytes]  # with the time of arrival in ns, and the serialized message


def messages(path: Path, notes: list[str], name: str = "") -> Iterator[Entry]:
    with path.open("rb") as file:
        try:
            yield from _mcap(file) if file.read(len(MAGIC)) == MAGIC else _sqlite(path)
        except (*_DAMAGE, sqlite3.Error):
            notes.append(f"{name or path.name} is cut off or damaged, and is read up to there.")


def unpacked_message(data: bytes, decompressor: zstandard.ZstdDecompressor) -> bytes:
    """With `--compression-mode message` each is a zstd frame, as no CDR message begins. Nothing, if it is damaged."""
    if not data.startswith(ZSTD):
        return data
    try:
        is_small = zstandard.frame_content_size(data) <= MAX_MESSAGE_BYTES
        return decompressor.decompress(data, max_output_size=MAX_MESSAGE_BYTES) if is_small else b""
    except zstandard.ZstdError:
        return b""


def _mcap(file: BinaryIO) -> Iterator[Entry]:
    schemas: dict[int, records.Schema] = {}
    topics: dict[int, Topic] = {}
    for opcode, body in _records(file):
        if opcode == Opcode.MESSAGE:
            channel_id, _, arrival, _ = _MESSAGE.unpack_from(body)
            yield topics[channel_id], arrival, body[_MESSAGE.size :]
        elif opcode == Opcode.SCHEMA:
            schema = records.Schema.read(ReadDataStream(io.BytesIO(body)))
            schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(ReadDataStream(io.BytesIO(body)))
            schema = schemas.get(channel.schema_id) or records.Schema(id=0, data=b"", encoding="", name="")
            definition = schema.data.decode() if schema.encoding == "ros2msg" else ""
            topics[channel.id] = Topic(channel.topic, schema.name, definition)
        elif opcode in (Opcode.DATA_END, Opcode.FOOTER):
            return
    raise EOFError


def _records(stream: BinaryIO, in_chunk: bool = False) -> Iterator[tuple[int, bytes]]:
    while head := stream.read(_RECORD.size):
        opcode, length = _RECORD.unpack(head)
        if not opcode or length > MAX_RECORD_BYTES:
            raise ValueError
        body = stream.read(length)
        if opcode == Opcode.CHUNK and not in_chunk:
            yield from _records(io.BytesIO(_unpacked(body, whole=len(body) == length)), in_chunk=True)
        elif len(body) == length:
            yield opcode, body
        if len(body) < length:
            raise EOFError


def _unpacked(chunk: bytes, whole: bool) -> bytes:
    """A chunk's records, or as many as the part of it that was written holds."""
    _, _, size, checksum, name_length = _CHUNK.unpack_from(chunk)
    compression = chunk[_CHUNK.size : _CHUNK.size + name_length]
    data = chunk[_CHUNK.size + name_length + 8 :]
    if size > MAX_RECORD_BYTES:
        raise ValueError
    if compression == b"zstd":
        data = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data)).read(size)
    elif compression == b"lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data, max_length=size)
    if whole and checksum and zlib.crc32(data) != checksum:
        raise ValueError
    return data


def _sqlite(path: Path) -> Iterator[Entry]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Lets SQLite open a file shorter than its header says.
        definitions = {}
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = 'ros2msg'"
            definitions = dict(database.execute(query))
        topics = {
            key: Topic(name, type_name, definitions.get(type_name, ""))
            for key, name, type_name in database.execute("SELECT id, name, type FROM topics")
        }
        for key, arrival, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            yield topics[key], arrival, data if isinstance(data, bytes) else b""
