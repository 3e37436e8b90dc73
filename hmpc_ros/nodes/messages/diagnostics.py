"""`diagnostic_msgs/DiagnosticArray`, serialized. rclpy takes a millisecond over the controller's."""

from collections.abc import Mapping
from typing import NamedTuple

from hmpc_ros.nodes.messages.wire import Reader, Writer


class Report(NamedTuple):
    """A `DiagnosticStatus`."""

    level: bytes
    name: str
    message: str
    hardware_id: str
    values: Mapping[str, str]


def report_message(stamp: int, report: Report) -> bytes:
    writer = Writer(stamp, "")
    writer.count(1)
    writer.raw += report.level
    writer.strings(report.name, report.message, report.hardware_id)
    writer.count(len(report.values))
    writer.strings(*(text for entry in report.values.items() for text in entry))
    return bytes(writer.raw)


def read_reports(raw: bytes) -> list[Report]:
    reader, reports = Reader(raw), []
    for _ in range(reader.count()):
        level, reader.offset = raw[reader.offset : reader.offset + 1], reader.offset + 1
        name, message, hardware_id, values = reader.string(), reader.string(), reader.string(), {}
        for _ in range(reader.count()):
            key = reader.string()
            values[key] = reader.string()
        reports.append(Report(level, name, message, hardware_id, values))
    return reports
