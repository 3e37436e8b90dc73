"""ArduPilot's DataFlash logs (.BIN). A column is `MESSAGE.Field`, or `MESSAGE_1.Field` for a second instance.

pymavlink's DFReader says how a message is laid out. Its index of a file ends at the first damaged type, and loses all
that follows, so the messages are found here.
"""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from pymavlink.DFReader import FORMAT_TO_STRUCT, DFFormat, null_term

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import Contents, LogFile, Table
from hmpc_ros.logs.headers import printable
from hmpc_ros.logs.options import LogOptions

_SYNC, _HEAD = b"\xa3\x95", 3  # what each message starts with; bytes of that and its type
_FMT = DFFormat(0x80, "FMT", 89, "BBnNZ", "Type,Length,Name,Format,Columns")
_MAIN_MESSAGES = ("XKF1", "NKF1")  # the state of EKF3 and of EKF2
_CLOCKS = {"TimeUS": 1e-6, "TimeMS": 1e-3}  # s


class _Messages:
    """All of one type. A field is decoded when it is asked for."""

    def __init__(self, data: bytes, layout: DFFormat, offsets: Array) -> None:
        self._data, self.layout, self._offsets = data, layout, offsets
        codes = [FORMAT_TO_STRUCT[letter][0] for letter in layout.format]
        starts = accumulate(map(struct.calcsize, codes), initial=_HEAD)
        self._fields = dict(zip(layout.columns, zip(codes, starts, layout.msg_mults, strict=False), strict=True))
        self.numbers = [name for name, (code, *_) in self._fields.items() if not code.endswith("s")]

    def __getitem__(self, name: str) -> Array:
        code, start, factor = self._fields[name]
        kind = np.dtype(f"S{code[:-1]}" if code.endswith("s") else f"<{code}")
        at_every_byte: Array = np.ndarray(len(self._data) - kind.itemsize + 1, kind, self._data, strides=(1,))
        values = at_every_byte[self._offsets + start]
        with np.errstate(invalid="ignore"):  # damage may leave a signalling NaN
            return values.astype(float) * (factor or 1) if name in self.numbers else values

    def where(self, rows: Array) -> "_Messages":
        return _Messages(self._data, self.layout, self._offsets[rows])

    def rows(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Nothing, if a field is lacking."""
        return zip(*(self[name].tolist() for name in names if set(names) <= set(self._fields)), strict=True)


def read_dataflash(file: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    found = _index(file.path.read_bytes(), notes)
    # The field that tells instances apart has the unit "#".
    units = found["FMTU"].rows("FmtType", "UnitIds") if "FMTU" in found else ()
    instance_fields = {kind: letters.find(b"#") for kind, letters in units if b"#" in letters}
    tables = [table for each in found.values() for table in _tables(each, instance_fields.get(each.layout.type))]
    if not tables:
        raise HmpcError(f"{file}: is an ArduPilot log that ends before its first sample. Download it again.")
    tables.sort(key=lambda table: (table.label not in _MAIN_MESSAGES, -len(table.stamps)))
    parameters: dict[str, float] = {}
    later = []
    stored = list(found["PARM"].rows("TimeUS", "Name", "Value")) if "PARM" in found else []
    if "PARM" in found and not stored:  # older logs do not stamp them
        stored = [(0, *row) for row in found["PARM"].rows("Name", "Value")]
    for stamp, raw, value in stored:
        if (name := printable(null_term(raw))) in parameters:
            later.append((stamp * _CLOCKS["TimeUS"], name, value))
        parameters.setdefault(name, value)
    return Contents("dataflash", tables, facts=parameters, in_si=True, later_facts=later)


def _index(data: bytes, notes: list[str]) -> dict[str, _Messages]:
    """There is no checksum, so a message counts as whole if the next one starts where it ends."""
    layouts, lengths = {_FMT.type: _FMT}, [0] * 256
    offsets: dict[int, array[int]] = defaultdict(lambda: array("q"))
    lengths[_FMT.type], size = _FMT.len, len(data)
    start = skipped = whole_until = 0
    while 0 <= start <= size - _HEAD:
        kind = data[start + 2]
        end = start + lengths[kind]
        if not start < end <= size or not _SYNC.startswith(data[end : end + 2]):
            start = data.find(_SYNC, start + 1)
            continue
        if kind == _FMT.type and (layout := _layout(data[start + _HEAD : end])) and layout.type not in layouts:
            layouts[layout.type], lengths[layout.type] = layout, layout.len
        offsets[kind].append(start)
        skipped += start - whole_until
        start = whole_until = end
    if skipped:
        notes.append(f"Parts of the file are damaged, and {skipped:,} bytes were skipped.")
    return {layouts[kind].name: _Messages(data, layouts[kind], np.array(at)) for kind, at in offsets.items()}


def _layout(body: bytes) -> DFFormat | None:
    """None, if it is damaged."""
    kind, length, *texts = struct.unpack(_FMT.msg_struct, body)
    name, letters, columns = map(null_term, texts)
    if not set(letters) <= set(FORMAT_TO_STRUCT):
        return None
    layout = DFFormat(kind, name, length, letters, columns)
    fits = struct.calcsize(layout.msg_struct) + _HEAD == length and len(layout.columns) == len(letters)
    return layout if fits else None


def _tables(messages: _Messages, instance_field: int | None) -> Iterator[Table]:
    name, columns = printable(messages.layout.name), messages.layout.columns
    if not (clock := next((clock for clock in _CLOCKS if clock in messages.numbers), None)):
        return
    if instance_field is None or instance_field >= len(columns) or columns[instance_field] not in messages.numbers:
        yield _table(name, messages, clock)
        return
    instances = messages[columns[instance_field]]
    for instance in np.intersect1d(instances, np.arange(256)):
        yield _table(f"{name}_{instance:.0f}" if instance else name, messages.where(instances == instance), clock)


def _table(label: str, messages: _Messages, clock: str) -> Table:
    fields = {f"{label}.{printable(name)}": name for name in messages.numbers}

    def load(headers: Sequence[str]) -> list[Array]:
        return [messages[fields[header]] for header in headers]

    return Table(messages[clock] * _CLOCKS[clock], list(fields), load, label)
