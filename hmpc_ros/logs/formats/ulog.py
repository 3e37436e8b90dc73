"""PX4 ULog files. A column is `topic.field`, or `topic_1.field` for a topic's second instance."""

import contextlib
import io

from pyulog import ULog

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import Contents, LogFile, Table, table_of
from hmpc_ros.logs.headers import printable
from hmpc_ros.logs.options import LogOptions

MAIN_TOPIC = "vehicle_local_position"


def read_ulog(file: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    try:
        with contextlib.redirect_stdout(io.StringIO()), file.path.open("rb") as stream:  # pyulog prints complaints
            log = ULog(stream)
    except Exception as error:  # It raises many kinds on a damaged file.
        raise HmpcError(f"{file}: is a damaged ULog ({printable(str(error))[:80]}). Download it again.") from None
    if log.file_corruption:
        notes.append("Parts of the file are damaged, and were skipped.")
    if log.dropouts:
        lost = sum(dropout.duration for dropout in log.dropouts)
        notes.append(f"The autopilot's logger reports {len(log.dropouts)} dropouts, of {lost} ms in all.")
    tables = [_table(topic) for topic in log.data_list if "timestamp" in topic.data]
    tables.sort(key=lambda table: (table.label != MAIN_TOPIC, -len(table.stamps)))
    later = [(stamp * 1e-6, name, value) for stamp, name, value in log.changed_parameters]
    return Contents("ulog", tables, facts=log.initial_parameters, in_si=True, later_facts=later)


def _table(topic: ULog.Data) -> Table:
    label = printable(f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name)
    # When a value was measured, where the topic says, rather than when it was published.
    measured = topic.data.get("timestamp_sample")
    stamps = measured if measured is not None and measured.all() else topic.data["timestamp"]
    return table_of(stamps * 1e-6, {f"{label}.{printable(name)}": data for name, data in topic.data.items()}, label)
