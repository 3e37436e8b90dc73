"""The fixtures were written by the first release, which had fewer settings."""

import json
import shutil
from pathlib import Path

import pytest

from hmpc_ros import HmpcError, load_scenario, run_experiment
from hmpc_ros.experiments.runner import Progress

FIXTURES = Path(__file__).parents[1] / "fixtures"


class NothingToFly(Progress):
    def begin(self, jobs, kept):
        assert (jobs, kept) == ([], 2)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURES / "experiment-1", tmp_path / "out")


def resume(folder, **overrides):
    return run_experiment(load_scenario(FIXTURES / "scenario-1.yaml", overrides), folder, progress=NothingToFly())


def test_a_folder_of_the_first_release_resumes_with_the_same_numbers(folder):
    (folder / "errors.csv").unlink()
    resume(folder)
    assert (folder / "errors.csv").read_text() == (FIXTURES / "experiment-1/errors.csv").read_text()


def test_a_setting_that_the_folder_does_not_know_counts_as_its_default(folder):
    cases = json.loads((folder / "experiment.json").read_text())
    for case in cases:
        del case["tolerance"], case["sim.gusts"], case["sim.events"][0]["wind"]
    (folder / "experiment.json").write_text(json.dumps(cases))
    resume(folder)
    with pytest.raises(HmpcError, match=r"sim\.gusts is 0\.0 and not 1\.0"):
        resume(folder, **{"sim.gusts": 1})
