import os

import pytest

from hmpc_ros import HmpcError
from hmpc_ros.logs.recording.flight_folder import RESPAWN_TIME, taking_part


def start(folder, node, claimed=False):
    return taking_part(str(folder), node, claimed)


def crash(folder, node, claimed=False):
    with pytest.raises(ZeroDivisionError), start(folder, node, claimed):
        (folder / "model.json").touch()
        raise ZeroDivisionError


def assert_refused(folder, node):
    with pytest.raises(HmpcError, match="holds an earlier flight"), start(folder, node):
        pass


@pytest.mark.parametrize("claimed", [False, True])
def test_nodes_join_a_flight_for_as_long_as_one_of_its_nodes_lives(tmp_path, claimed):
    with start(tmp_path, "controller", claimed):
        for node in ("learner", "target", "learner"):
            with start(tmp_path, node):
                (tmp_path / "model.json").touch()
    assert [file.name for file in tmp_path.iterdir()] == ["model.json"]
    with start(tmp_path, "controller"):  # it flies, but does not open the folder to the others
        assert_refused(tmp_path, "learner")
        assert_refused(tmp_path, "target")
    with start(tmp_path, "learner", claimed=True):
        pass


def test_the_only_node_may_come_back_after_a_crash_but_not_much_later(tmp_path):
    crash(tmp_path, "learner")
    assert_refused(tmp_path, "target")
    crash(tmp_path, "learner")
    for file in tmp_path.iterdir():
        os.utime(file, (0, file.stat().st_mtime - RESPAWN_TIME - 1))
    assert_refused(tmp_path, "learner")


def test_a_graph_that_was_killed_admits_no_lone_node(tmp_path):
    crash(tmp_path, "learner", claimed=True)
    assert_refused(tmp_path, "learner")
