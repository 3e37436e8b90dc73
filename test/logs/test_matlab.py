import struct

import numpy as np
import pytest
from log_samples import real_log
from scipy.io import savemat

from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.options import load_options
from hmpc_ros.logs.reader import read_log

TIME = np.arange(90) * 0.01
SIGNALS = np.array([np.sin(TIME), np.cos(TIME)])


def cells(*pieces):
    array = np.empty((len(pieces), 1), object)
    for row, piece in enumerate(pieces):
        array[row, 0] = piece
    return array


@pytest.fixture
def pieces(tmp_path):
    variables = {
        "Y_id": cells(SIGNALS[:, :30], SIGNALS[:, 30:60]),
        "Time_id": cells(TIME[:30, None], TIME[30:60, None]),
        "Y_vad": cells(SIGNALS[:, 60:]),
        "Time_vad": cells(TIME[60:, None]),
    }
    savemat(tmp_path / "pieces.mat", variables)
    return tmp_path / "pieces.mat"


def test_cells_are_joined_and_their_rows_numbered(pieces):
    log = read_log(pieces)
    assert log.names == ["Y_id.1", "Y_id.2", "Y_vad.1", "Y_vad.2"]
    np.testing.assert_array_equal(log.segments(["y_id.1", "y_id.2"])[0].values, SIGNALS.T[:60])
    np.testing.assert_allclose(log.times("Y_vad.2"), TIME[60:])


@pytest.mark.parametrize(
    ("variable", "rows"), [("Y_id", slice(60)), ("Y_vad", slice(60, 90)), ("Y_id,Y_vad", slice(90))]
)
def test_options_choose_and_name_the_cells(pieces, variable, rows):
    (segment,) = read_log(pieces, load_options(variable=variable, names="a,b")).segments(["a", "b"])
    np.testing.assert_array_equal(segment.values, SIGNALS.T[rows])


def test_names_need_their_variable_and_their_number(pieces):
    with pytest.raises(HmpcError, match="--variable Y_id"):
        read_log(pieces, load_options(names="a,b"))
    with pytest.raises(HmpcError, match="has 2 signals, not 1"):
        read_log(pieces, load_options(variable="Y_id", names="a"))


@pytest.mark.parametrize(
    ("variables", "name", "options"),
    [
        ({"t": TIME, "theta": SIGNALS[0], "remark": "text"}, "theta", {}),
        ({"run": {"time": TIME, "theta": SIGNALS[0]}}, "run.theta", {}),
        ({"dt": 0.01, "y": SIGNALS.T}, "y.1", {}),
        ({"data": np.vstack([TIME, SIGNALS]).T}, "a", {"names": "t,a,b"}),
        ({"data": np.vstack([TIME, SIGNALS]).T}, "data.2", {"time": "data.1"}),
    ],
)
def test_vectors_structs_and_matrices_are_read(tmp_path, variables, name, options):
    savemat(tmp_path / "log.mat", variables)
    log = read_log(tmp_path / "log.mat", load_options(**options))
    np.testing.assert_allclose([log.time, log.column(name)], [TIME, SIGNALS[0]])


def test_a_file_cut_anywhere_is_refused_or_read_in_part(pieces):
    content = pieces.read_bytes()
    for length in range(1, len(content), 61):
        pieces.write_bytes(content[:length])
        try:
            np.testing.assert_array_equal(read_log(pieces).column("Y_id.1"), SIGNALS[0, :60])
        except HmpcError as error:
            assert "\n" not in str(error)


def test_version_7_3_is_refused_with_the_fix(tmp_path):
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(HmpcError, match="'-v7'"):
        read_log(tmp_path / "new.mat")


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matlab_table():
    """As MATLAB saves one: a matrix of class 17 with three names and a reference, and then an unnamed workspace."""

    def matrix(kind, content_kind, count, content):
        head = element(6, struct.pack("<II", kind, 0)) + element(5, struct.pack("<ii", count, 1)) + element(1, b"")
        return element(14, head + element(content_kind, content))

    names = b"".join(element(1, name) for name in (b"T", b"MCOS", b"table"))
    reference = matrix(13, 6, 6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))
    return element(14, element(6, struct.pack("<II", 17, 0)) + names + reference) + matrix(9, 2, 90, bytes(90))


def test_an_object_is_named_with_what_to_save_and_the_arrays_beside_it_are_read(tmp_path):
    savemat(path := tmp_path / "log.mat", {"t": TIME, "theta": SIGNALS[0]})
    arrays = path.read_bytes()
    path.write_bytes(arrays[:128] + matlab_table())
    with pytest.raises(HmpcError, match=r"holds a MATLAB object.*writetable"):
        read_log(path)
    path.write_bytes(arrays + matlab_table())
    log = read_log(path)
    assert log.names == ["theta"] and "MATLAB object" in log.notes[0]


def test_the_real_triple_pendulum_is_one_unbroken_recording():
    path = real_log("pendulum/TriplePendulumDataForParameterEstimation.mat")
    log = read_log(path, load_options(variable="Y_id,Y_vad", names="a,b,c,da,db,dc"))
    (segment,) = log.segments(["a", "b", "c"], angles=["a", "b", "c"])
    assert (len(segment.time), segment.period) == (40001, pytest.approx(0.001))
