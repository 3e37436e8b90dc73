"""A script that writes a workbook's sheet as tab-separated text, within a limit on its memory."""

import datetime
import json
import resource
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

_JUDGED_ROWS = 1000


def convert(source: Path, target: Path, wanted: str) -> dict[str, Any]:
    """Writes the wanted sheet, or else the one with the most rows of numbers. A row becomes the line of its number."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with source.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)  # by its contents, whatever its suffix
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted:
        candidates = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    else:
        candidates = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    rows: dict[str, int] = {}
    best = None
    for name in candidates:
        if (sheet := book.get_sheet_by_name(name)).start is not None:
            numeric = [sum(map(_is_number, row)) > 1 for row in islice(sheet.iter_rows(), _JUDGED_ROWS)]
            rows[name] = round(sum(numeric) * max(1, sheet.height / _JUDGED_ROWS))
            best = sheet if best is None or rows[name] > rows[best.name] else best
    if best is not None:
        with target.open("w", encoding="utf-8") as out:
            out.writelines("\t".join(map(_text, row)) + "\n" for row in best.iter_rows())
    return {"names": names, "rows": rows, "sheet": None if best is None else best.name}


def _is_number(cell: object) -> bool:
    return not isinstance(cell, str) or cell.strip().lstrip("-+−.")[:1].isdigit()


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # Exact, and without a decimal mark, so that numbers which were typed as text may use either.
        digits, _, exponent = f"{cell:.16e}".partition("e")
        return f"{digits.replace('.', '')}e{int(exponent) - 16}" if exponent else digits
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if type(cell) is datetime.date:  # midnight
        return f"{cell} 00:00:00"
    return " ".join(str(cell).replace('"', "").split())


if __name__ == "__main__":
    source, target, wanted, megabytes = sys.argv[1:]
    for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, int(megabytes) * 10**6)):
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (limit, limit))
    print(json.dumps(convert(Path(source), Path(target), wanted)))
