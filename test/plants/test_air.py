import math

import numpy as np
import pytest

from hmpc_ros import HmpcError, make_settings
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

HOVER = np.full(4, 9.81 / 4)
JET = {"at": [1, 0, 2], "velocity": [0, 7, 0], "width": 0.3}


@pytest.mark.parametrize(
    ("start", "length", "deviations"),
    [((1, -50, 2), None, 0), ((1.3, 5, 2), None, 1), ((1, 0, 1.4), 2, 2), ((1, -1, 2), 2, 0), ((1, -1.3, 2), 2, 1)],
)
def test_a_jet_is_gaussian_across_and_beyond_its_ends(start, length, deviations):
    settings = SimSettings(start=start, wind=[1, 0, 0], jets=[JET | {"length": length}])
    plant = Plant(Quadrotor(linear_drag=[0.1] * 3), settings)
    plant.step(HOVER, 0.005)
    assert plant.acceleration[:3] == pytest.approx([0.1, 0.7 * math.exp(-(deviations**2) / 2), 0], abs=1e-9)


def test_a_fast_crossing_gains_the_impulse_of_the_jets_profile():
    settings = SimSettings(start_state=[-1, 0, 2, 1, 0, 0, 0, 20, 0, 0, 0, 0, 0], jets=[JET])
    plant = Plant(Quadrotor(linear_drag=[0, 0.01, 0]), settings)
    plant.step(HOVER, 0.2)
    assert plant.state[8] == pytest.approx(0.01 * 7 * 0.3 * math.sqrt(math.tau) / 20, rel=0.002)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"sim.jets": [JET]}, "actual.drag"),
        ({"sim.jets": [JET], "system": "pendulum1"}, "Leave them out"),
        ({"sim.jets": [JET | {"velocity": [0, 0, 0]}]}, "speed must be above 0"),
    ],
)
def test_a_jet_that_would_do_nothing_is_refused(values, reason):
    with pytest.raises(HmpcError, match=reason):
        make_settings(values)
