import csv

import pytest

from hmpc_ros.benchmarks.discovery import pendulums as identify


def test_without_the_peer_it_says_so_and_measures_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(identify, "find_spec", lambda _: None)
    monkeypatch.setattr(identify, "CASES", identify.CASES[:1])
    identify.run(tmp_path, quick=True)
    assert "PySINDy is not installed" in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "identify_noise.csv").read_text().splitlines()))
    assert [float(row["noise"]) for row in rows if float(row["error"]) < identify.TOLERATED] == [0.01, 0.3]


def test_the_peer_is_set_up_well_enough_to_succeed_on_a_clean_log():
    pytest.importorskip("pysindy")
    pytest.importorskip("cvxpy")
    from hmpc_ros.benchmarks.peers.pysindy import sindy_pi

    assert identify.trial(1, 0.0, 0, "pysindy", sindy_pi).error < 0.01
