import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hmpc_ros

EXAMPLES = Path(__file__).parents[1] / "examples"
# The numbers that an example prints, and how near they must be.
EXPECTED = {
    "camera.py": (r"(?s)up to [7-9]\d\.\d°.*up to (\S+)°", 24, 1.5),  # the limit is 25°
    "car.py": (r"stopped (\S+) cm", 0, 1),
    "closed_loop.py": (r"weighs (\S+) kg", 1.5, 0.03),
    "experiment.py": (r"sparse: the episodes end \[\S+ +([\d.]+)", 0, 0.005),
    "fly.py": (r"sparse: (\S+) cm", 0, 3),
    "rail.py": (r"(?s)goes 0\.[6-9]\d m.*goes (\S+) m .* ends 0°", 0.38, 0.025),  # the rail ends at 0.4 m
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_every_example_runs_and_prints_its_result(path, tmp_path):
    done = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout
    if path.name in EXPECTED:
        pattern, value, within = EXPECTED[path.name]
        assert float(re.search(pattern, done.stdout)[1]) == pytest.approx(value, abs=within)


@pytest.mark.parametrize(
    ("controller", "goal"), [("casadi", [4, 3, 0]), ("casadi", [0, 2, 0]), ("cem", [-3, 1, 0]), ("ipopt", [2, 2, 0])]
)
def test_the_car_reaches_its_goal_and_learns_its_mass_with_every_planner(controller, goal):
    settings = {"system": "examples.car:Car", "actual.mass": 4, "learner.training_steps": 0, "rate": 25, "duration": 6}
    flight = hmpc_ros.fly(hmpc_ros.make_settings(settings, controller=controller, goal=goal))
    assert flight.errors[-1] < 0.05  # a car cannot close a small sideways gap
    assert flight.model.acceleration(np.zeros(5), [4.0, 0.0])[0] == pytest.approx(1.0, abs=0.1)


@pytest.mark.parametrize(("noise", "first_leg"), [(0, 0), (0.002, 0), (0, 2)])
def test_a_car_with_the_default_cost_reaches_a_goal_that_is_exactly_abeam(monkeypatch, noise, first_leg):
    monkeypatch.delattr("examples.car.Car.errors")
    values = {"system": "examples.car:Car", "goal": [first_leg, 0, 0], "residual": "none", "sim.noise.position": noise}
    loop = hmpc_ros.ClosedLoop(hmpc_ros.make_settings(values))
    loop.run(first_leg)
    loop.controller.supervisor.follow(hmpc_ros.Target([first_leg, 2, 0]))
    assert loop.run(3).errors[-1] < 0.1
