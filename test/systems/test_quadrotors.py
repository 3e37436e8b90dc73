import casadi as ca
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hmpc_ros import HmpcError
from hmpc_ros.residuals.model import term_effects, term_matrix
from hmpc_ros.systems.actuators.timing import delivered
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot
from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.systems.numeric import Numeric


@pytest.mark.parametrize("seed", range(10))
def test_the_quadrotor_obeys_newton_and_euler(seed):
    random = np.random.default_rng(seed)
    root = random.normal(0, 0.1, (3, 3))
    inertia, mass = root @ root.T + 0.01 * np.eye(3), random.uniform(0.5, 2)
    system = Quadrotor(mass=mass, inertia=inertia.tolist(), arm=0.3, force_constant=1.5, torque_constant=0.02)
    state, (a, b, c, d) = random.normal(size=13), random.uniform(0, 8, 4)
    to_body, velocity, rates = Rotation.from_quat(np.roll(state[3:7], -1)).inv(), state[7:10], state[10:]
    force = to_body.apply([0, 0, -mass * 9.81]) + np.array([0, 0, 1.5 * (a + b + c + d)])
    torque = np.array([0.45 * (b - d), 0.45 * (c - a), 0.02 * (a - b + c - d)])
    turning = np.linalg.solve(inertia, torque - np.cross(rates, inertia @ rates))
    expected = np.r_[force / mass - np.cross(rates, velocity), turning]
    assert system.nominal_acceleration(state, np.array([a, b, c, d])) == pytest.approx(expected)


def test_the_x_layout_is_its_rotor_positions():
    near = 0.2 / np.sqrt(2)
    free = Quadrotor(rotor_positions=[[near, -near], [near, near], [-near, near], [-near, -near]])
    assert Quadrotor(layout="x").constants.mixer() == pytest.approx(free.constants.mixer())


def test_the_planar_quadrotor_follows_its_equations():
    state, control = np.array([0, 0, 0.3, 1, 2, 3.0]), np.array([4.0, 6.0])
    expected = [-5 * np.sin(0.3), 5 * np.cos(0.3) - 9.81, 2 * 0.3 / (2 * 0.018)]
    assert PlanarQuadrotor(mass=2).nominal_acceleration(state, control) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [Quadrotor, PlanarQuadrotor, QuadrotorBehindAutopilot])
def test_it_hovers_on_its_rest_control_and_all_derivatives_are_finite_there(kind):
    system = kind(drag=0.1)
    state, control = system.symbols()
    everything = ca.vertcat(system.acceleration(state, control), ca.vec(term_matrix(system, state, control)))
    rest = system.rest_state((0, 0, 1)), system.rest_control()
    assert system.nominal_acceleration(*rest) == pytest.approx(0, abs=1e-9)
    assert np.isfinite(Numeric([state, control], [ca.jacobian(everything, state)])(*rest)[0]).all()


@pytest.mark.parametrize(
    ("constants", "complaint"),
    [({"inertia": [0.01, -0.01, 0.02]}, "positive definite"), ({"rotor_spins": [1, 1, 1, 1]}, "cannot steer")],
)
def test_an_impossible_vehicle_is_refused(constants, complaint):
    with pytest.raises(HmpcError, match=complaint):
        Quadrotor(**constants)


@pytest.mark.parametrize("seed", range(8))
def test_delivered_controls_match_a_finely_stepped_actuator(seed):
    random = np.random.default_rng(seed)
    ticks, commands = np.cumsum(random.integers(50, 150, 12)), random.normal(size=(12, 1))
    delay, lag, step = int(random.integers(300)), random.uniform(0.005, 0.05), 1e-4
    level, levels = commands[0, 0], []
    for tick in range(ticks[-1]):
        wanted = commands[max(np.searchsorted(ticks + delay, tick, "right") - 1, 0), 0]
        before, level = level, wanted + (level - wanted) * np.exp(-step / lag)
        levels.append((before + level) / 2)
    expected = np.add.reduceat(levels, ticks[:-1]) / np.diff(ticks)
    assert delivered(ticks * step, commands, ticks * step, delay * step, lag)[:, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_many_guesses_at_once_deliver_what_each_does_alone(seed):
    random = np.random.default_rng(seed)
    stamps = 1000 * seed + np.append(-5, np.cumsum(random.uniform(1e-3, 0.02, 60)))
    commands, edges = random.normal(size=(61, 3)), stamps[-random.integers(2, 25) :] + random.uniform(-0.02, 0.02)
    delays, lags = np.array([0, 0.013, 0.25]), np.array([[0], [0.002], [0.03], [0.25]])
    expected = [[delivered(stamps, commands, edges, delay, lag) for delay in delays] for lag in lags[:, 0]]
    assert delivered(stamps, commands, edges, delays, lags) == pytest.approx(np.array(expected), abs=1e-6)


def test_the_history_keeps_its_latest_rows_however_long_it_runs():
    history = History(1, 1, capacity=5)
    for time in range(103):
        history.append(time, np.array([2 * time]), np.array([-time]))
    assert history.since(0)[0].tolist() == [98, 99, 100, 101, 102]
    assert [part.ravel().tolist() for part in history.since(101.5)] == [[101, 102], [202, 204], [-101, -102]]


def test_the_wind_terms_take_up_most_of_what_a_wind_does_to_drag():
    system, random = Quadrotor(drag=0.1), np.random.default_rng(0)
    state, control = system.symbols()
    pushed = system.acceleration_in_wind(state, control, ca.DM([1.6, 1.2, 0])) - system.acceleration(state, control)
    states = np.tile([0, 0, 0, 0.8, 0, 0, 0.6, 0, 0, 0, 0, 0, 0], (200, 1))
    states[:, 7:9] = random.uniform(-3, 3, (200, 2))
    targets = Numeric([state, control], [pushed])(states, np.zeros(4))[0].ravel()
    effects = term_effects(system, states, np.zeros(4)).reshape(len(targets), -1)

    def left(*kinds):
        columns = effects[:, [name.startswith(kinds) for name in system.term_names]]
        return np.linalg.norm(targets - columns @ np.linalg.lstsq(columns, targets, rcond=None)[0])

    assert left("force", "drag", "linear_drag", "wind") < 0.5 * left("force", "drag", "linear_drag")
