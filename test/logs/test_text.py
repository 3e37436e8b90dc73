import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.formats import registry
from hmpc_ros.logs.formats.text import table as text
from hmpc_ros.logs.options import load_options
from hmpc_ros.logs.reader import read_log

TIME = np.arange(60) * 0.002
VALUES = np.column_stack([1200 * np.sin(40 * TIME) + 0.1234, np.cos(90 * TIME)]).round(4)
HEADER = "t,x,theta\n"
BODY = "".join(f"{t:.3f},{x:.4f},{theta:.4f}\n" for t, (x, theta) in zip(TIME, VALUES, strict=True))
CLEAN = HEADER + BODY
seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def read(tmp_path, content, **options):
    path = tmp_path / "log.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, load_options(**options))


def assert_clean(log):
    (segment,) = log.segments(["x", "theta"], angles=["theta"])
    np.testing.assert_allclose(segment.values, VALUES, atol=1e-9)
    assert segment.period == pytest.approx(0.002, rel=1e-4)


def with_time(header, spell):
    rows = (f"{spell(row)},{line.partition(',')[2]}" for row, line in enumerate(BODY.splitlines(keepends=True)))
    return f"{header},x,theta\n" + "".join(rows)


def moment(row):
    return datetime(2026, 3, 2, 23, 59, 59, 950000) + timedelta(milliseconds=2 * row)


FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": HEADER + re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', BODY),
    "thousands": re.sub(r"(\d)(\d{3}),", r"\1.\2,", CLEAN.replace(",", ";").replace(".", ",")),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces under a commented header": "# t x theta\n# made on the bench today\n" + BODY.replace(",", "   "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": ("Prüfstand\n" + CLEAN).encode("cp1252"),
    "title and comments": "Pendulum, run 3, lab B\n# gains: 1, 2, 3\n\n" + HEADER + "# a, b, c\n" + BODY + "# end\n",
    "numbers above the header": "gains,1,2\nrate,500,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "letter case and units": "Time [s], X (m), THETA_rad\n" + BODY,
    "a row of units": HEADER + "s,m,rad\n" + BODY,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "a column of text": HEADER[:-1] + ",remark\n" + BODY.replace("\n", ',"free,\nswing"\n'),
    "an unnamed index": "," + HEADER + "".join(f"{row},{line}\n" for row, line in enumerate(BODY.splitlines())),
    "no last newline": CLEAN[:-1],
    "typographic minus": CLEAN.replace("-", "−"),
    "newest first": HEADER + "".join(reversed(BODY.splitlines(keepends=True))),
    "milliseconds": with_time("time_ms", lambda row: 2 * row),
    "unstated milliseconds": with_time("time", lambda row: 2 * row),
    "nanoseconds since 1970": with_time("stamp", lambda row: 1772428213 * 10**9 + 2_000_000 * row),
    "seconds and nanoseconds": with_time("sec,nanosec", lambda row: f"1772428213,{2_000_000 * row}"),
    "ISO dates across midnight": with_time("when", lambda row: moment(row).isoformat() + "+01:00"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    assert_clean(read(tmp_path, FORMS[form]))


@pytest.mark.parametrize("form", ["blank rows", "semicolons and decimal commas", "a column of text"])
def test_the_size_of_a_block_changes_nothing(tmp_path, monkeypatch, form):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50)
    assert_clean(read(tmp_path, FORMS[form]))


@pytest.mark.parametrize(
    ("content", "fix", "options"),
    [
        (BODY, "--names", {"names": "t,x,theta"}),
        (with_time("k", lambda row: row / 500), "--time NAME", {"time": "k"}),
        (with_time("t", lambda row: row), "--rate", {"rate": 500}),
        (with_time("t", lambda row: 2 * row + 1e-9).replace("t,", "t [?],", 1), None, {"time_unit": "ms"}),
    ],
    ids=["no header", "no time", "a counter", "an unknown unit"],
)
def test_the_option_that_an_error_names_settles_it(tmp_path, content, fix, options):
    if fix:
        with pytest.raises(HmpcError, match=fix):
            read(tmp_path, content)
    assert_clean(read(tmp_path, content, **options))


def test_a_guessed_unit_of_time_is_noted(tmp_path):
    assert "taken to be in ms, which gives 500 Hz" in read(tmp_path, FORMS["unstated milliseconds"]).notes[0]


def test_commas_that_could_separate_thousands_are_not_guessed(tmp_path):
    content = "time_ms;x\n" + "".join(f"{row};1,{row + 234}\n" for row in range(9))
    with pytest.raises(HmpcError, match=r'"1,234".*--decimal'):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal=",").column("x")[0] == 1.234
    assert read(tmp_path, content, decimal=".").column("x")[0] == 1234


def test_commas_as_both_delimiter_and_decimal_mark_are_refused(tmp_path):
    with pytest.raises(HmpcError, match="names 3 columns, but the rows have 6"):
        read(tmp_path, CLEAN.replace(".", ","))


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ("0.060,,0.5", "empty or NaN in 1 of 60"),
        ("0.060,inf,0.5", "empty or NaN in 1 of 60"),
        ("0.060,oops,0.5", '"oops" on line 32'),
        ("0.060,0.5", "too few or too many cells, the first on line 32"),
        ("0.060,1,5,0.5", "too few or too many cells"),
        ("NaN,NaN,NaN", "1 rows without a readable time"),
    ],
)
def test_a_bad_row_is_reported_and_splits_the_log(tmp_path, row, note):
    log = read(tmp_path, re.sub(r"(?m)^0\.060,.*$", row, CLEAN))
    before, after = log.segments(["x", "theta"])
    np.testing.assert_array_equal(np.vstack([before.values, after.values]), np.delete(VALUES, 30, axis=0))
    assert note in " ".join(log.notes)


def test_a_column_of_text_is_refused_with_its_line(tmp_path):
    with pytest.raises(HmpcError, match=r'line 2: "theta" holds "1.0000 rad"'):
        read(tmp_path, HEADER + BODY.replace("\n", " rad\n")).column("theta")


def test_a_file_cut_anywhere_in_its_last_line_gives_only_whole_rows(tmp_path):
    for lost in range(2, 22):
        (segment,) = read(tmp_path, CLEAN[:-lost]).segments(["x", "theta"])
        np.testing.assert_array_equal(segment.values, VALUES[:59])


def test_names_stay_text_and_lose_their_control_characters(tmp_path):
    log = read(tmp_path, "t,<script>,=cmd()\x1b[2J\n" + BODY)
    assert log.names == ["t", "<script>", "=cmd() [2J"]
    np.testing.assert_array_equal(log.column("<SCRIPT>"), VALUES[:, 0])


def test_a_repeated_or_misspelt_name_is_never_guessed(tmp_path):
    with pytest.raises(HmpcError, match="It has: t, x #1, x #2"):
        read(tmp_path, "t,x,x\n" + BODY).column("x")
    with pytest.raises(HmpcError, match="could be any of: Ab, aB"):
        read(tmp_path, "t,Ab,aB\n" + BODY).column("ab")
    with pytest.raises(HmpcError, match='Did you mean "Theta1"'):
        read(tmp_path, "t,x,Theta1\n" + BODY).column("theta")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("w") as file:
        file.write(CLEAN)
        file.truncate(registry.TEXT.max_megabytes * 10**6 + 1)  # sparse, so it takes no space
    with pytest.raises(HmpcError, match="limit of 2,000 MB"):
        read_log(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (HEADER, "no rows"), (bytes(range(256)), "binary"), (b"#ROSBAG", "ROS 1")]
)
def test_what_is_no_table_is_named(tmp_path, content, cause):
    with pytest.raises(HmpcError, match=cause):
        read(tmp_path, content)


@seeded
@given(
    values=st.lists(st.floats(-1e15, 1e15), min_size=2, max_size=20),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_numbers_in_any_dialect_come_back_exactly(tmp_path, values, marks, ending, encoding):
    lines = ["t x", *(f"{row / 64!r} {value!r}" for row, value in enumerate(values)), ""]
    content = ending.join(lines).translate(str.maketrans(" .", marks))
    assert read(tmp_path, content.encode(encoding)).column("x").tolist() == values


@settings(seeded, max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 200), st.text('t,;.\t\n\r"#-e0 \0:é(', max_size=6)), max_size=6), st.booleans()
)
def test_any_damage_gives_finite_segments_or_one_line_of_error(tmp_path, edits, short):
    content = CLEAN[:60] if short else CLEAN
    for place, insertion in edits:
        content = content[:place] + insertion + content[place + 1 :]
    try:
        segments = read(tmp_path, content).segments(["x", "theta"], angles=["theta"])
    except HmpcError as error:
        assert "\n" not in str(error)
    else:
        assert all(np.isfinite(segment.values).all() for segment in segments)
