import csv
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from hmpc_ros import HmpcError, load_model, load_scenario, run_experiment
from hmpc_ros.cli.main import main
from hmpc_ros.experiments.folder import opened
from hmpc_ros.experiments.runner import Progress

SMALL = ["planar-cem", "--runs", "2", "--steps", "30", "--episodes", "2", "residual:=sparse", "mass:=4"]
FRAGILE = """
import os
from examples.car import Car

class Fragile(Car):
    class Constants(Car.Constants):
        fate: str = ""

    def acceleration_in_wind(self, state, control, wind):
        print("only the simulator comes here")
        if self.constants.fate == "die":
            os._exit(9)
        if self.constants.fate.startswith("="):
            raise ValueError(self.constants.fate)
        return self.acceleration(state, control) + (1e9 if self.constants.fate == "explode" else 0)
"""


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def small_scenario(**more):
    return load_scenario("planar-cem", {"runs": 2, "steps": 30, "episodes": 2, "residual": "sparse", "mass": 4} | more)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    out = tmp_path_factory.mktemp("experiment")
    assert main(["experiment", *SMALL, "--out", str(out), "--jobs", "1", "animate:=true"]) == 0
    return out


def test_an_experiment_writes_its_errors_their_means_its_models_and_its_pictures(done):
    rows = table(done / "errors.csv")
    assert list(rows[0].items())[:4] == [("case", "nominal.mass=4"), ("run", "1"), ("episode", "1"), ("step", "1")]
    errors = np.array([float(row["error"]) for row in rows]).reshape(2, 2, 30)
    assert [float(row["error"]) for row in table(done / "mean_errors.csv")] == pytest.approx(errors.mean(0).ravel())
    for row in table(done / "runs.csv"):
        assert load_model(done / row["model"]).acceleration(np.zeros(6), [4.905] * 2)[1] == pytest.approx(0, abs=0.1)
    page = (done / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 2
    with Image.open(done / "animation.gif") as picture:
        assert picture.n_frames > 10


def test_parallel_runs_give_the_same_numbers(done, tmp_path):
    run_experiment(small_scenario(), tmp_path, jobs=2)
    assert (tmp_path / "errors.csv").read_bytes() == (done / "errors.csv").read_bytes()


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_numbers(done, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        address = cluster.scheduler_address
        run_experiment(small_scenario(), tmp_path / "out", scheduler=address)
    assert (tmp_path / "out" / "errors.csv").read_bytes() == (done / "errors.csv").read_bytes()
    with pytest.raises(HmpcError, match="No Dask scheduler answers"):
        run_experiment(small_scenario(), tmp_path / "unused", scheduler=address)
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_experiment_resumes_to_the_same_numbers(interruption, done, tmp_path):
    command = [
        sys.executable,
        "-m",
        "hmpc_ros.cli",
        "experiment",
        *SMALL,
        "--runs",
        "9",
        "--jobs",
        "1",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("[1/9]") for line in process.stdout)
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -signal.SIGKILL)
    flown = []
    progress = Progress()
    progress.run_ended = lambda job, run: flown.append(job.number)
    run_experiment(small_scenario(runs=9), tmp_path, jobs=1, progress=progress)
    assert 1 not in flown
    assert 9 in flown
    assert table(tmp_path / "errors.csv")[:120] == table(done / "errors.csv")


def test_a_folder_is_refused_to_another_scenario_and_to_a_second_writer(done):
    before = (done / "errors.csv").read_bytes()
    with pytest.raises(HmpcError, match="another experiment, in which seed is 0 and not 1"):
        run_experiment(small_scenario(seed=1), done)
    with opened(done, small_scenario(), overwrite=False), pytest.raises(HmpcError, match="is running in it"):
        run_experiment(small_scenario(), done)
    assert (done / "errors.csv").read_bytes() == before


def test_overwriting_removes_only_an_experiments_own_files(tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("notes.txt", "models/mine.json", "models/case7-run1.json"):
        (tmp_path / name).write_text("")
    with pytest.raises(HmpcError, match="already holds files"):
        run_experiment(small_scenario(), tmp_path)
    with opened(tmp_path, small_scenario(), overwrite=True):
        assert {path.name for path in tmp_path.rglob("*.*")} == {"notes.txt", "mine.json", "experiment.json"}


def test_a_wrong_case_is_refused_before_anything_is_written(tmp_path, capsys):
    assert main(["experiment", "planar-cem", "--out", str(tmp_path / "out"), "sweep.rate:=[20, -1]"]) == 2
    assert "rate cannot be -1" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_runs_that_crash_or_diverge_lose_no_other_and_their_text_stays_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fragile.py").write_text(FRAGILE)
    text = "=<script>$^$[/b]"
    (tmp_path / "fates.yaml").write_text(
        f"{{system: 'fragile:Fragile', description: '{text}', residual: none, runs: 1, episodes: 1, steps: 5,"
        f" sweep: {{fate: [die, '{text}', explode, live]}}}}"
    )
    assert main(["experiment", "fates.yaml", "--out", "out", "--jobs", "1"]) == 1
    assert [row["status"] for row in table(tmp_path / "out/runs.csv")] == ["crashed", "crashed", "diverged", "finished"]
    assert sum(row["case"] == "nominal.fate=live" for row in table(tmp_path / "out/errors.csv")) == 5
    assert f"crashed: ValueError: {text}" in capsys.readouterr().out
    page = (tmp_path / "out/report.html").read_text()
    assert "exit code 9" in page
    assert "diverged" in page
    assert "<script>" not in page
