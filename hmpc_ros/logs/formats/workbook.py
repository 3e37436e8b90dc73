"""Excel and OpenDocument workbooks. A sheet is read as a text table, with all that those may hold."""

import json
import os
import re
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats.contents import Contents, LogFile, refuse_past
from hmpc_ros.logs.formats.packing import refuse_swelling, temporary
from hmpc_ros.logs.formats.text.table import read_text_table
from hmpc_ros.logs.headers import listing, printable
from hmpc_ros.logs.options import LogOptions, how_to_say

MAX_UNPACKED_MEGABYTES = 1000
MAX_MEMORY_MEGABYTES = 2000
_FEW = 0.1  # of the rows of numbers in the longest sheet. A sheet with fewer holds remarks or settings.


def read_workbook(file: LogFile, options: LogOptions, notes: list[str]) -> Contents:
    text = temporary(file.name)
    text.delimiter, text.may_lack_results = "\t", _may_lack_results(file)
    found = _converted(file, text, options.sheet or "")
    rows: dict[str, int] = found["rows"]
    if found["sheet"] is None:
        problem = f'has no sheet "{options.sheet}"' if options.sheet else "has no sheet with cells"
        raise HmpcError(f"{file}: {problem}. It has: {listing(found['names'])}. Name one with --sheet.")
    tables = [name for name, count in rows.items() if count > _FEW * max(rows.values())]
    if len(tables) > 1:
        raise HmpcError(
            f"{file}: has tables in the sheets {listing(tables)}. Choose with {how_to_say('sheet', tables[0])}."
        )
    if len(found["names"]) > 1 and not options.sheet:
        notes.append(f'Of the sheets {listing(found["names"])}, "{found["sheet"]}" is read. If not that, pass --sheet.')
    return read_text_table(text, options, notes)


def _may_lack_results(file: LogFile) -> bool:
    """A script that writes formulas stores zeros or nothing as their results, and asks Excel to calculate them."""
    if not zipfile.is_zipfile(file.path):
        return False
    try:
        with zipfile.ZipFile(file.path) as archive:
            size, names = sum(part.file_size for part in archive.infolist()), archive.namelist()
            refuse_past(size / 1e6, MAX_UNPACKED_MEGABYTES, "MB when unpacked", file.name)
            refuse_swelling(size, file.path.stat().st_size, file.name)
            book = archive.read("xl/workbook.xml") if "xl/workbook.xml" in names else b""
            sheets = (name for name in names if name.startswith("xl/worksheets/"))
            return b"fullCalcOnLoad" in book and any(_has_formula(archive, name) for name in sheets)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError):
        raise HmpcError(f"{file}: is a damaged workbook. Copy or save it again.") from None


def _has_formula(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as part:
        return any(re.search(rb"</(\w+:)?f>", block) for block in iter(lambda: part.read(1 << 20), b""))


def _converted(file: LogFile, text: LogFile, sheet: str) -> dict[str, Any]:
    """calamine fills the rectangle around a sheet's cells, and may abort its process if that is too large."""
    import python_calamine  # noqa: F401  (if it is missing, that is said here)

    script = Path(__file__).with_name("workbook_text.py")
    arguments = [str(file.path), str(text.path), sheet, str(MAX_MEMORY_MEGABYTES)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    child = subprocess.run([sys.executable, script, *arguments], env=environment, capture_output=True, check=False)
    if child.returncode < 0 or re.search(rb"MemoryError|Cell limit", child.stderr):
        raise HmpcError(
            f"{file}: is over the limit of {MAX_MEMORY_MEGABYTES:,} MB for a sheet's cells. Delete any that lie far "
            "from the table, or save it as CSV."
        )
    if child.returncode:
        reason = printable(child.stderr.decode(errors="replace").strip().rpartition("\n")[2].partition(": ")[2])[:80]
        raise HmpcError(f"{file}: cannot be read as a workbook ({reason}). Save it again, without a password.")
    return json.loads(child.stdout)
