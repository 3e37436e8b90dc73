"""Recording serialized ROS messages as a rosbag2 folder that survives a crash or a full disk. Needs no ROS."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from mcap.records import Message
from rosbags.typesys import Stores, get_typestore

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.recording.mcap_writer import McapAppender

MAX_PENDING_BYTES = 4_000_000  # Past this, `write` flushes by itself.
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def _offered_qos(latched: bool) -> str:
    """What `ros2 bag play` will offer, in the numbers of rmw's enumerations."""
    profile: dict[str, Any] = {"history": 1, "depth": 10, "reliability": 1, "durability": 1 if latched else 2}
    for duration in ("deadline", "lifespan", "liveliness_lease_duration"):
        profile[duration] = {"sec": 9223372036, "nsec": 854775807}  # rmw's infinity
    profile.update(liveliness=1, avoid_ros_namespace_conventions=False)
    return yaml.dump([profile], Dumper=_DUMPER, sort_keys=False).strip()


class Recorder:
    """Everything up to the last `flush` is on disk, in a complete bag.

    A failure of the disk never raises: recording stops, and `error` says why.
    """

    def __init__(self, folder: str | Path) -> None:
        self.error: str | None = None
        self.folder = Path(folder)
        self._path = self.folder / "recording_0.mcap"
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._channels: dict[str, int] = {}
        self._topics: dict[int, dict[str, str]] = {}
        self._pending: list[Message] = []
        self._pending_bytes = 0
        self._file: McapAppender | None = None
        with self._stopping_on_failure():
            if self._path.exists() or (self.folder / "metadata.yaml").exists():
                raise HmpcError(f"{folder}: already holds a recording. Move it, or choose another folder.")
            self.folder.mkdir(parents=True, exist_ok=True)
            self._file = McapAppender(self._path)
            self._write_metadata(self._file)

    def add_topic(self, name: str, type_name: str, latched: bool = False) -> None:
        """`type_name` is a standard message, as `nav_msgs/msg/Odometry` or `nav_msgs/Odometry`."""
        full_type = f"{type_name.partition('/')[0]}/msg/{type_name.rpartition('/')[2]}"
        if full_type not in self._types.fielddefs:
            raise HmpcError(f'"{type_name}" cannot be recorded: it is not a standard ROS 2 message.')
        if self._file is None or name in self._channels:
            return
        definition, _ = self._types.generate_msgdef(full_type, ros_version=2)
        offer = {"offered_qos_profiles": _offered_qos(latched)}
        topic, digest = "/" + name.lstrip("/"), self._types.hash_rihs01(full_type)
        with self._stopping_on_failure():
            channel = self._file.add_channel(topic, full_type, definition, offer | {"topic_type_hash": digest})
            self._channels[name] = channel
            description = {"name": topic, "type": full_type, "serialization_format": "cdr"}
            self._topics[channel] = description | offer | {"type_description_hash": digest}
            self._write_metadata(self._file)

    def write(self, topic: str, stamp_ns: int, cdr_bytes: bytes) -> None:
        """Queue a message of a topic that was added. `stamp_ns` is when it arrived."""
        if self._file is None:
            return
        stamp = max(stamp_ns, 0)
        self._pending.append(
            Message(self._channels[topic], log_time=stamp, data=bytes(cdr_bytes), publish_time=stamp, sequence=0)
        )
        self._pending_bytes += len(cdr_bytes) + 200  # with Python's overhead
        if self._pending_bytes > MAX_PENDING_BYTES:
            self.flush()

    def flush(self) -> None:
        messages, self._pending, self._pending_bytes = self._pending, [], 0
        if self._file is not None and messages:
            with self._stopping_on_failure():
                self._file.add_chunk(messages)
                self._write_metadata(self._file)

    def close(self) -> None:
        self.flush()
        if self._file is not None:
            with self._stopping_on_failure():
                self._file.finish()
        self._stop()

    def _stop(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    @contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = f"{self.folder}: recording stopped ({error.strerror}). Free space or choose another folder."
            self._stop()

    def _write_metadata(self, file: McapAppender) -> None:
        def extent() -> dict[str, Any]:  # Made anew each time, or YAML would write aliases.
            return {
                "starting_time": {"nanoseconds_since_epoch": file.first_ns},
                "duration": {"nanoseconds": file.last_ns - file.first_ns},
                "message_count": file.counts.total(),
            }

        information = {
            "version": 8,
            "storage_identifier": "mcap",
            **extent(),
            "topics_with_message_count": [
                {"topic_metadata": topic, "message_count": file.counts[channel]}
                for channel, topic in self._topics.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **extent()}],
            "custom_data": None,
            "ros_distro": "jazzy",
        }
        # Not `write_atomically`: its fsync would stall the caller twice a second.
        draft = self.folder / ".metadata.tmp"
        try:
            draft.write_text(yaml.dump({"rosbag2_bagfile_information": information}, Dumper=_DUMPER, sort_keys=False))
            draft.replace(self.folder / "metadata.yaml")
        finally:
            with suppress(OSError):
                draft.unlink()
