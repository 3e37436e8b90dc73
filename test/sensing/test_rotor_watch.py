import numpy as np
import pytest
from flown_logs import COAXIAL

from hmpc_ros.benchmarks.vehicles import sensor_noise
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.sensing.rotor_watch import RotorWatch


@pytest.mark.parametrize("rotor", [0, 5, 7])
def test_the_trial_tells_which_of_a_coaxial_pair_has_died(rotor):
    events = [{"at": 0.4, "actuator": rotor + 1, "strength": 0}]
    plant = Plant(
        COAXIAL, SimSettings(start=(0, 0, 9), delay=0.01, lag=0.03, noise=sensor_noise(1), events=events), rotor
    )
    watch = RotorWatch(COAXIAL)
    while plant.time < 0.9 and not watch.is_sure:
        command = COAXIAL.rest_control()
        if watch.suspect and watch.wants_stop:
            command[watch.suspect.rotor] = 0
        watch.note(plant.time, plant.measure(), command)
        watch.look(plant.time, 0.01, 0.03, -np.inf)
        plant.step(command, 0.01)
    assert watch.is_sure and watch.suspect.rotor == rotor
    assert watch.suspect.onset == pytest.approx(0.4, abs=0.015)
