"""An MCAP file that is whole after every append.

The library's writer ends a file only once, and keeps its index in memory. This lays out the library's records so that
each append overwrites the previous end of the file with one chunk and a new end. The index waits on disk until
`finish`; without it, readers scan the file.
"""

import os
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder

MAGIC = b"\x89MCAP0\r\n"


def _encoded(items: Iterable[records.McapRecord]) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return builder.end()


def _ending(summary: bytes = b"", summary_start: int = 0) -> bytes:
    footer = records.Footer(summary_start=summary_start, summary_offset_start=0, summary_crc=0)
    return _encoded([records.DataEnd(data_section_crc=0)]) + summary + _encoded([footer]) + MAGIC


class McapAppender:
    """Every method may raise OSError, and then leaves the file as it was."""

    def __init__(self, path: Path) -> None:
        self.counts: Counter[int] = Counter()  # messages in the file, by channel
        self.first_ns = self.last_ns = 0
        self._schemas: dict[str, records.Schema] = {}
        self._channels: list[records.Channel] = []
        self._chunks = 0
        self._data_end = 0
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._file = path.open("xb", buffering=0)
        self._index = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115  (lives until `close`)
        self._append(MAGIC + _encoded([records.Header(profile="ros2", library="hmpc_ros")]))

    def add_channel(self, topic: str, type_name: str, definition: str, metadata: dict[str, str]) -> int:
        schema = self._schemas.get(type_name) or records.Schema(
            id=len(self._schemas) + 1, name=type_name, encoding="ros2msg", data=definition.encode()
        )
        channel = records.Channel(
            id=len(self._channels) + 1, topic=topic, message_encoding="cdr", metadata=metadata, schema_id=schema.id
        )
        self._append(_encoded([channel] if type_name in self._schemas else [schema, channel]))
        self._schemas[type_name] = schema
        self._channels.append(channel)
        return channel.id

    def add_chunk(self, messages: list[records.Message]) -> None:
        content = RecordBuilder()
        positions: dict[int, list[tuple[int, int]]] = {}
        for message in messages:
            positions.setdefault(message.channel_id, []).append((message.log_time, content.count))
            message.write(content)
        raw = content.end()
        stamps = [message.log_time for message in messages]
        chunk = records.Chunk(
            compression="zstd",
            data=self._compressor.compress(raw),
            message_start_time=min(stamps),
            message_end_time=max(stamps),
            uncompressed_crc=zlib.crc32(raw),
            uncompressed_size=len(raw),
        )
        self._append_indexed(chunk, positions)
        self.first_ns = min(self.first_ns, min(stamps)) if self.counts else min(stamps)
        self.last_ns = max(self.last_ns, max(stamps))
        self.counts.update(message.channel_id for message in messages)
        self._chunks += 1

    def finish(self) -> None:
        """Add the index that lets readers seek."""
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=len(self._channels),
            channel_message_counts=dict(self.counts),
            chunk_count=self._chunks,
            message_count=self.counts.total(),
            message_start_time=self.first_ns,
            message_end_time=self.last_ns,
            metadata_count=0,
            schema_count=len(self._schemas),
        )
        self._index.seek(0)
        summary = _encoded([*self._schemas.values(), *self._channels, statistics]) + self._index.read()
        self._replace_ending(_ending(summary, self._data_end + len(_encoded([records.DataEnd(0)]))))
        os.fsync(self._file.fileno())

    def close(self) -> None:
        for file in (self._file, self._index):
            with suppress(OSError):
                file.close()

    def _append_indexed(self, chunk: records.Chunk, positions: dict[int, list[tuple[int, int]]]) -> None:
        data = _encoded([chunk])
        chunk_length, offsets = len(data), {}
        for channel, entries in positions.items():
            offsets[channel] = self._data_end + len(data)
            data += _encoded([records.MessageIndex(channel_id=channel, records=entries)])
        entry = records.ChunkIndex(
            chunk_length=chunk_length,
            chunk_start_offset=self._data_end,
            compression=chunk.compression,
            compressed_size=len(chunk.data),
            message_start_time=chunk.message_start_time,
            message_end_time=chunk.message_end_time,
            message_index_length=len(data) - chunk_length,
            message_index_offsets=offsets,
            uncompressed_size=chunk.uncompressed_size,
        )
        self._index.write(_encoded([entry]))
        self._append(data)

    def _append(self, data: bytes) -> None:
        self._replace_ending(data + _ending())
        self._data_end += len(data)

    def _replace_ending(self, data: bytes) -> None:
        # One system call as a rule, so that a kill finds either the old ending or the new.
        descriptor, written = self._file.fileno(), 0
        try:
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self._data_end + written)
        except OSError:
            if self._data_end:  # The old ending needs no new space.
                os.ftruncate(descriptor, self._data_end + len(_ending()))
                os.pwrite(descriptor, _ending(), self._data_end)
            raise
