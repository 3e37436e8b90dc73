import casadi as ca
import numpy as np
import pytest

from hmpc_ros.errors import HmpcError
from hmpc_ros.systems.integration import Rollout
from hmpc_ros.systems.pendulum.lagrangian import Pendulum1, Pendulum2, Pendulum3
from hmpc_ros.systems.registry import make_system


def test_one_link_matches_the_textbook_cart_pole():
    system = Pendulum1(cart_mass=2, masses=[0.5], centres_of_mass=[0.4], inertias=[0], joint_frictions=[0])
    for _, angle, speed, rate, force in np.random.default_rng(0).uniform(-4, 4, (20, 5)):
        sin, cos = np.sin(angle), np.cos(angle)
        cart = (force - 0.5 * speed + 0.5 * sin * (0.4 * rate**2 + 9.81 * cos)) / (2 + 0.5 * sin**2)
        found = system.nominal_acceleration(np.array([0, angle, speed, rate]), np.array([force]))
        assert found == pytest.approx([cart, -(cart * cos + 9.81 * sin) / 0.4])


@pytest.mark.parametrize("kind", [Pendulum1, Pendulum2, Pendulum3])
def test_energy_changes_by_the_work_done_less_the_friction(kind):
    system = kind()
    state, control = system.symbols()
    kinetic, potential, dissipation = system.energies(state)
    rate = ca.vertcat(system.kinematics(state), system.acceleration(state, control))
    power = ca.jtimes(kinetic + potential, state, rate) - control * state[system.links + 1] + 2 * dissipation
    for values in np.random.default_rng(0).uniform(-3, 3, (10, system.state_size + 1)):
        assert abs(float(ca.Function("power", [state, control], [power])(values[1:], values[0]))) < 1e-9


def test_commanding_the_acceleration_that_a_force_gives_moves_the_links_alike():
    state = np.random.default_rng(0).uniform(-3, 3, 8)
    pushed = Pendulum3().nominal_acceleration(state, np.array([7.0]))
    assert Pendulum3(input="acceleration").nominal_acceleration(state, pushed[:1]) == pytest.approx(pushed)


def test_too_few_constants_for_the_links_are_refused():
    with pytest.raises(HmpcError, match="masses needs a value for each of the 2 links"):
        make_system(Pendulum2, {"masses": [0.3]})


def test_the_rollout_is_of_fourth_order():
    def end(substeps):
        return Rollout(Pendulum1(), 0.04, substeps)(np.array([0, 2.0, 0, 0]), np.ones((11, 1)))[0][-1]

    coarse, fine = (np.linalg.norm(end(substeps) - end(128)) for substeps in (8, 16))
    assert coarse / fine == pytest.approx(16, rel=0.3)
