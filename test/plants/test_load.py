import math

import numpy as np
import pytest

from hmpc_ros import HmpcError, make_settings
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

MASS, LENGTH = 0.25, 0.5
HOVER = np.full(4, (1 + MASS) * 9.81 / 4)


def loaded(drag=0, **settings):
    return Plant(Quadrotor(), SimSettings(load={"mass": MASS, "length": LENGTH, "drag": drag}, **settings))


def trace(plant, command, seconds):
    """The positions and velocities of the vehicle, which stays level, and of the load."""
    rows = []
    for _ in range(round(100 * seconds)):
        plant.step(command, 0.01)
        rows.append([*plant.state[:3], *plant.state[7:10], *plant.load])
    return np.hsplit(np.array(rows), 4)


def test_a_thrust_for_both_weights_holds_it_still():
    position, _, load, _ = trace(loaded(substep=0.1), HOVER, 1)
    assert np.abs(position).max() < 1e-9
    assert load[-1] == pytest.approx([0, 0, -LENGTH], abs=0.005)


@pytest.mark.parametrize("integrator", ["rk4", "euler"])
def test_a_swing_has_the_period_of_two_free_bodies_and_keeps_momentum_and_energy(integrator):
    plant = loaded(integrator=integrator)
    plant.load[3] = 0.3
    position, velocity, load, load_velocity = trace(plant, HOVER, 4)
    assert np.abs(velocity + MASS * load_velocity - [MASS * 0.3, 0, 0]).max() < 1e-9
    energy = (velocity**2 + MASS * load_velocity**2).sum(axis=1) / 2 + MASS * 9.81 * (load - position)[:, 2]
    assert np.ptp(energy) < 0.03 * MASS * 0.3**2 / 2
    crossings = np.flatnonzero(np.diff(np.sign((load - position)[:, 0])))
    assert 0.02 * np.diff(crossings).mean() == pytest.approx(math.tau * math.sqrt(LENGTH / 9.81 / (1 + MASS)), rel=0.01)


def test_a_slack_cable_pulls_nothing_and_its_jerk_adds_no_energy():
    plant = loaded()
    plant.load[2], plant.load[5] = -0.3, -1
    position, velocity, load, load_velocity = trace(plant, np.zeros(4), 0.5)
    closing = (velocity - load_velocity)[:, 2]
    assert closing[:19] == pytest.approx(1)
    assert -0.5 < closing[-1] <= 0
    assert (position - load)[:, 2].max() < LENGTH + 0.02


def test_a_load_lies_on_the_ground_until_the_cable_lifts_it():
    plant = loaded(floor=0, start=(0, 0, 0))
    position, _, load, _ = trace(plant, 1.1 * HOVER, 1)
    slack = np.argmax(position[:, 2] > LENGTH)
    assert not load[:slack].any()
    assert position[slack - 1, 2] == pytest.approx((1.1 * HOVER.sum() - 9.81) * (slack / 100) ** 2 / 2)
    assert load[-1, 2] > 0.3


def test_a_wind_blows_the_load_aside_and_a_hand_carries_it_along():
    plant = loaded(drag=0.1, wind=[3, 0, 0], events=[{"at": 0, "ignored": 9, "moved": [0, 1, 0]}])
    position, _, load, _ = trace(plant, HOVER, 8.9)
    x, y, z = (load - position)[-100:].mean(axis=0)
    assert (x / -z, y) == pytest.approx((0.1 * 3**2 / (MASS * 9.81), 0), abs=0.03)


def test_a_load_too_light_to_integrate_is_refused():
    with pytest.raises(HmpcError, match="Raise its mass"):
        make_settings({"sim.load.mass": 1e-4})
