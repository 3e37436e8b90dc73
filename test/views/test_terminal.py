import io
import math

import pytest

from hmpc_ros.views.terminal import TerminalView


def place(picture, mark):
    return next((row, line.index(mark)) for row, line in enumerate(picture.splitlines()) if mark in line)


@pytest.mark.parametrize(("degrees", "arrow"), [(0, "↑"), (45, "↖"), (90, "←"), (-90, "→"), (180, "↓"), (675, "↗")])
def test_the_arrow_points_along_the_thrust(degrees, arrow):
    assert arrow in TerminalView(40, 12, io.StringIO()).render([0, 0, math.radians(degrees)])


def test_the_target_lies_in_its_true_direction_and_the_message_comes_last():
    view = TerminalView(60, 20, io.StringIO())
    view.message = "[bold]episode\x1b[2J 3"
    picture = view.render([0, 0, 0, 0, 0, 0], [10, 10])
    (row, column), (target_row, target_column) = place(picture, "↑"), place(picture, "T")
    assert target_column - column == pytest.approx(2 * (row - target_row), abs=2)
    assert row > target_row
    assert picture.splitlines()[-1] == "[bold]episode [2J 3"
    assert (len(picture.splitlines()), max(map(len, picture.splitlines()))) == (20, 60)


@pytest.mark.parametrize("state", [[math.nan] * 3, [math.inf, 0, 0], [1e300, 0, math.inf]])
def test_a_state_that_diverged_leaves_the_target_in_view(state):
    assert place(TerminalView(40, 12, io.StringIO()).render(state, [1, 1]), "T")[0] < 9


def test_a_terminal_without_unicode_gets_ascii_and_is_redrawn_in_place():
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    stream = Terminal(io.BytesIO(), encoding="ascii")
    view = TerminalView(40, 12, stream)
    view.message = "café"
    view.show([0, 0, 0])
    view.show([0, 0, 0])
    assert b"^" in stream.buffer.getvalue()
    assert stream.buffer.getvalue().count(b"\x1b[12F") == 1
