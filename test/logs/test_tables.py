"""Parquet files, workbooks and compressed files give what the clean CSV does."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import tempfile
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats import packing, registry
from hmpc_ros.logs.options import load_options
from hmpc_ros.logs.reader import read_log

TIME = np.arange(60) * 0.002
X, Y = (1200 * np.sin(40 * TIME) + 0.1234).round(4), np.cos(90 * TIME).round(3)
ROWS = [["t", "x", "y"], *np.column_stack([TIME, X, Y]).tolist()]
CSV = "".join(",".join(map(str, row)) + "\n" for row in ROWS).encode()
MOMENTS = [datetime(2026, 3, 2, 23, 59, 59, 950000) + timedelta(milliseconds=2 * row) for row in range(60)]


def read(tmp_path, content, **options):
    (tmp_path / "log").write_bytes(content)
    return read_log(tmp_path / "log", load_options(**options))


def assert_clean(log, names=("x", "y")):
    (segment,) = log.segments(names)
    np.testing.assert_allclose(segment.values.T, [X, Y], atol=1e-9)
    assert segment.period == pytest.approx(0.002, rel=1e-4)


def zipped(content, *others):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("run/log.csv", *others):
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(columns, metadata=None):
    pq.write_table(pa.table(columns, metadata=metadata), buffer := io.BytesIO(), row_group_size=25)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": lambda data: bz2.compress(data, 1)}
PACKERS |= {"zst": zstandard.compress, "zip": zipped}


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_table_is_read_and_leaves_no_file_behind(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pack = PACKERS[kind]
    others = "__MACOSX/run/._log.csv", "README.txt"
    assert_clean(read(tmp_path, zipped(CSV, *others) if kind == "zip" else pack(CSV[:500]) + pack(CSV[500:])))
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@pytest.mark.parametrize("kind", PACKERS)
def test_a_cut_compressed_table_gives_its_whole_rows(tmp_path, kind):
    values = np.random.default_rng(0).integers(10**14, 10**15, 12_000)  # so that a cut number is not told by its form
    content = PACKERS[kind](("time_ms,x\n" + "".join(f"{row},{x}\n" for row, x in enumerate(values))).encode())
    log = read(tmp_path, content[: int(0.9 * len(content))])
    assert 5000 < len(log.time) < 12_000 and "cut off" in log.notes[0]
    np.testing.assert_array_equal(log.column("x"), values[: len(log.time)])


@pytest.mark.parametrize("kind", PACKERS)
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(packing, "ANY_RATIO_BYTES", 100_000)
    with pytest.raises(HmpcError, match="log: unpacks to over 200 times"):
        read(tmp_path, PACKERS[kind](b"t,x\n" + b"0" * 2_000_000))


def test_a_formats_limit_holds_for_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "TEXT", registry.TEXT._replace(max_megabytes=0.001))
    with pytest.raises(HmpcError, match="MB when unpacked"):
        read(tmp_path, gzip.compress(CSV))


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("log.csv"))
    return buffer.getvalue()


CLEAN = {"t": TIME, "x": X, "y": Y}
UNREADABLE = {
    "damaged compressed": gzip.compress(CSV)[:-8] + bytes(8),
    "first compressed block": bz2.compress(CSV)[:-50],
    "run/log.csv, other.csv, not one log": zipped(CSV, "other.csv"),
    "tar archive": tarred(),
    "compressed twice": gzip.compress(lzma.compress(CSV)),
    "cut-off Parquet": parquet(CLEAN)[:-100],
    '"x" holds text that is no number, such as "0.1234 m"': parquet(CLEAN | {"x": [f"{x} m" for x in X]}),
    "--decimal": parquet(CLEAN | {"x": ["1,234"] * 60}),
    "end is missing": workbook(log=ROWS)[:-100],
    "sheets one, two. Choose with --sheet one": workbook(one=ROWS, two=ROWS[:30]),
    "never calculated": workbook(log=[ROWS[0], *([t, "=2*C2", y] for t, _, y in ROWS[1:])]),
    "far from the table": workbook(log=[*ROWS, *[[]] * 20_000, {"XFD": 1}]),
    'line 5: "x" holds "0.1234 m"': workbook(
        log=[[], ["Run 3"], [], ROWS[0], *([t, f"{x} m", y] for t, x, y in ROWS[1:])]
    ),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_what_cannot_be_read_is_named_with_the_users_file(tmp_path, cause):
    with pytest.raises(HmpcError, match=cause) as error:
        read(tmp_path, UNREADABLE[cause]).column("x")
    assert str(error.value).startswith(str(tmp_path / "log"))


@pytest.mark.parametrize(
    "columns",
    [
        {"t": TIME, "remark": ["free"] * 60, "image": [b"\xff"] * 60, "scan": [[0.0] * 99] * 60},
        {"__index_level_0__": pa.array(MOMENTS, pa.timestamp("ns", "Europe/Berlin"))},
        {"time_us": pa.array(MOMENTS, pa.timestamp("ms"))},
        {"elapsed": [moment - MOMENTS[0] for moment in MOMENTS]},
        {"when": [moment.isoformat() for moment in MOMENTS]},
        {"stamp": 1772428213 * 10**9 + 2_000_000 * np.arange(60)},
        {"stamp": [{"sec": 1772428213, "nanosec": 2_000_000 * row} for row in range(60)]},
        {"t": TIME, "x": [str(x).replace(".", ",") for x in X], "y": pa.array(Y).cast(pa.decimal128(9, 3))},
    ],
    ids=["other columns", "pandas index", "timestamp", "duration", "ISO", "integer", "struct", "text and decimal"],
)
def test_parquet_gives_the_same_in_any_of_its_types(tmp_path, columns):
    assert_clean(read(tmp_path, parquet({"x": X, "y": Y} | columns)))


def test_an_index_that_pandas_only_describes_is_a_column(tmp_path):
    index = {"kind": "range", "name": "time_ms", "start": 10, "stop": 130, "step": 2}
    assert_clean(read(tmp_path, parquet({"x": X, "y": Y}, {"pandas": json.dumps({"index_columns": [index]})})))


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float64(), 2)])
def test_a_parquet_list_gives_a_column_for_each_place_and_a_null_is_missing(tmp_path, kind):
    pairs = np.column_stack([X, Y]).tolist()
    assert_clean(read(tmp_path, parquet({"t": TIME, "q": pa.array(pairs, kind)})), ["q[0]", "q[1]"])
    pairs[7][1] = None
    if is_free := pa.types.is_list(kind):
        pairs[0], pairs[30] = None, pairs[30][:1]
    expected = np.where(np.isin(np.arange(60), [0, 7, 30] if is_free else [7]), np.nan, Y)
    np.testing.assert_array_equal(
        read(tmp_path, parquet({"t": TIME, "q": pa.array(pairs, kind)})).column("q[1]"), expected
    )


def test_a_parquet_file_with_too_many_rows_is_refused_by_its_index(tmp_path):
    pq.write_table(pa.table({"t": pa.nulls(10_000_001)}), tmp_path / "log.parquet")
    with pytest.raises(HmpcError, match="10,000,000 rows"):
        read_log(tmp_path / "log.parquet")


SHEETS = {
    "titles and an index": [
        ["Pendulum", 3],
        [],
        [None, None, *ROWS[0]],
        *([None, n, *row] for n, row in enumerate(ROWS[1:])),
    ],
    "some numbers as text": [ROWS[0], *([t, str(x).replace(".", ","), y] for t, x, y in ROWS[1:])],
    "dates": [["when", "x", "y"], *zip(MOMENTS, X, Y, strict=True)],
    "durations": [ROWS[0], *([timedelta(seconds=t), x, y] for t, x, y in ROWS[1:])],
    "a formula beside the table": [[*ROWS[0], "sum"], *([*row, "=B2+C2"] for row in ROWS[1:])],
}


@pytest.mark.parametrize("form", SHEETS)
def test_a_sheet_as_people_fill_it_reads_as_the_clean_table(tmp_path, form):
    log = read(tmp_path, workbook(remarks=[["gains", 1, 2]], log=SHEETS[form]))
    assert_clean(log)
    assert '"log" is read' in log.notes[0]


def test_a_sheet_can_be_chosen(tmp_path):
    content = workbook(first=[ROWS[0], *([t, 0, 0] for t in TIME)], Second=ROWS)
    assert_clean(read(tmp_path, content, sheet="second"))
    with pytest.raises(HmpcError, match="first, Second"):
        read(tmp_path, content, sheet="third")
