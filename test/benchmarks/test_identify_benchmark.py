import csv

import pytest

from hmpc_ros.benchmarks.discovery import pendulums as identify
from hmpc_ros.benchmarks.discovery import run, systems
from hmpc_ros.benchmarks.discovery.systems import Trial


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


def test_the_weak_peer_is_set_up_well_enough_to_succeed_on_a_noisy_log():
    pytest.importorskip("pysindy")
    assert all(trial.passed for trial in systems.trials("Lotka-Volterra", 0.025, [0], with_peer=True))


def test_a_noise_is_tolerated_only_if_every_lower_one_is():
    passes = {0.025: 10, 0.05: 9, 0.1: 8, 0.2: 10}
    trials = [
        Trial("Lorenz", "hmpc", noise, seed, seed < count, 0.0, 0.0, 1.0)
        for noise, count in passes.items()
        for seed in range(10)
    ]
    summary = run._summary(trials)
    assert (summary[3], summary[-1]) == ("9 of 10", 0.05)
