import math

import casadi as ca
import numpy as np
import pytest
from scipy.optimize import brentq

from hmpc_ros import HmpcError, make_settings
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.rotors import AIR_DENSITY, rotor_wrench, usual_radius
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.settings.vehicle import first_model
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.systems.numeric import Numeric

HOVER = np.full(4, 9.81 / 4)
RADIUS = 0.1
DISC = 2 * AIR_DENSITY * math.pi * RADIUS**2
INDUCED = math.sqrt(HOVER[0] / DISC)


def wrench_of(system, radius=RADIUS):
    """From the body's velocity and rates, and the commands, in still air."""
    motion, control = ca.SX.sym("motion", 6), system.symbols()[1]
    state = ca.vertcat(0, 0, 0, 1, 0, 0, 0, motion)
    wrench = Numeric([motion, control], [rotor_wrench(system, state, control, lambda _: ca.DM.zeros(3), radius)])
    return lambda motions, commands: wrench(np.array(motions, dtype=float), commands)[0]


@pytest.fixture(scope="module")
def wrench():
    return wrench_of(Quadrotor())


def test_still_air_and_stopped_rotors_add_nothing(wrench):
    assert wrench(np.zeros(6), [0, 1, 4, 8]) == pytest.approx(np.zeros(6), abs=1e-9)
    assert wrench([20, -5, -9, 3, 2, 30], np.zeros(4)) == pytest.approx(np.zeros(6), abs=1e-12)


def test_blades_and_wake_agree_on_the_thrust_in_any_climb_descent_or_cruise(wrench):
    def thrust(edgewise, climb):
        advance = edgewise**2 / (100 * INDUCED**2 + edgewise**2)

        def blades(induced):
            return INDUCED * (2.5 * INDUCED * (1 + 1.5 * advance) - climb - induced) / 1.5

        def wake(induced):
            return induced * math.sqrt(edgewise**2 + (climb + induced) ** 2 + 0.13 * climb**2)

        return DISC * blades(brentq(lambda induced: blades(induced) - wake(induced), -500, 500))

    flows = [(edgewise, climb) for edgewise in (0, 1, 3, 10, 60) for climb in np.arange(-80, 80, 0.5)]
    lifts = wrench([[edgewise, 0, climb, 0, 0, 0] for edgewise, climb in flows], HOVER)[:, 2] / 4 + HOVER[0]
    assert lifts == pytest.approx([thrust(*flow) for flow in flows], abs=0.01)


def test_a_climb_costs_thrust_until_none_is_left_at_the_pitch_speed(wrench):
    climbs = np.outer(np.linspace(0, 2.5 * INDUCED, 20), [0, 0, 1, 0, 0, 0])
    thrusts = wrench(climbs, HOVER)[:, 2] + HOVER.sum()
    assert (np.diff(thrusts) < 0).all()
    assert thrusts[-1] == pytest.approx(0, abs=1e-6)


def test_rotor_drag_goes_with_the_rotor_speed_and_the_nose_rises(wrench):
    slow, fast = (wrench([3, 0, 0, 0, 0, 0], factor * HOVER) for factor in (1, 4))
    assert fast[[0, 4]] == pytest.approx(2 * slow[[0, 4]])
    assert max(slow[0], slow[4]) < 0
    assert slow[[1, 3, 5]] == pytest.approx([0, 0, 0], abs=1e-12)


def test_a_lone_rotor_lifts_more_on_its_advancing_side(wrench):
    # The first rotor, on the x axis, turns the body left. So it turns clockwise, and advances on the left.
    assert wrench([3, 0, 0, 0, 0, 0], [2, 0, 0, 0])[3] > 0


def test_a_slow_motion_about_a_hover_only_loses_energy(wrench):
    slopes = (wrench(1e-3 * np.eye(6), HOVER) - wrench(-1e-3 * np.eye(6), HOVER)) / 2e-3
    assert np.linalg.eigvalsh(slopes + slopes.T).max() < 0


@pytest.mark.parametrize(
    ("mass", "arm", "speed", "gravities", "drag", "lift"),
    [(1.0, 0.2, 3, 1, (0.25, 0.4), (0.02, 0.08)), (0.75, 0.125, 20, 3.4, (0.4, 0.6), (0.15, 0.45))],
)
def test_a_cruiser_and_a_racer_feel_effects_of_the_usual_size(mass, arm, speed, gravities, drag, lift):
    thrust = gravities * mass * 9.81
    added = wrench_of(Quadrotor(mass=mass, arm=arm), None)([speed, 0, 0, 0, 0, 0], np.full(4, thrust / 4))
    assert drag[0] < -added[0] / mass / speed < drag[1]
    assert lift[0] < added[2] / thrust < lift[1]
    assert abs(added[4]) < 0.1 * thrust * arm


def test_coaxial_rotors_are_as_large_as_single_ones():
    hubs = Quadrotor().airframe.hubs
    assert usual_radius(np.vstack([hubs, hubs - (0, 0, 0.05)])) == usual_radius(hubs) == pytest.approx(0.113, abs=1e-3)


@pytest.mark.parametrize("config", ["hexarotor", "octorotor-coaxial"])
def test_any_number_of_rotors_adds_a_like_drag_and_no_roll_or_yaw(config):
    system = first_model(make_settings(config=config)).system
    added = wrench_of(system, None)([3, 0, 0, 0, 0, 0], system.rest_control())
    assert 0.2 < -added[0] / system.constants.mass / 3 < 0.5
    assert added[[1, 3, 5]] == pytest.approx([0, 0, 0], abs=1e-9)


def first_acceleration(system=None, command=HOVER, **settings):
    plant = Plant(system or Quadrotor(), SimSettings(**{"rotor_aerodynamics": 1} | settings))
    plant.step(command, 0.005)
    return plant.acceleration


def test_a_wind_acts_as_the_opposite_motion_does_also_behind_a_rate_loop():
    moving = first_acceleration(start_state=[0, 0, 0, 1, 0, 0, 0, 3, -2, 1, 0, 0, 0])
    assert first_acceleration(wind=[-3, 2, -1]) == pytest.approx(moving)
    assert first_acceleration(wind=[-3, 2, -1], rotor_aerodynamics=0.5) == pytest.approx(moving / 2)
    behind = QuadrotorBehindAutopilot()
    assert first_acceleration(behind, behind.rest_control(), wind=[-3, 2, -1]) == pytest.approx(moving)


def test_a_downwash_on_the_front_rotor_lowers_the_nose():
    acceleration = first_acceleration(jets=[{"at": [0.2, 0, 0], "velocity": [0, 0, -3], "width": 0.05}])
    assert acceleration[2] < -0.1
    assert 0.01 * acceleration[4] == pytest.approx(-0.2 * acceleration[2], rel=1e-3)


@pytest.mark.parametrize("name", ["sim.rotor_aerodynamics", "sim.load.mass"])
@pytest.mark.parametrize("system", ["planar", "pendulum1"])
def test_only_a_multirotor_takes_these_effects(system, name):
    with pytest.raises(HmpcError, match=f"{name} is for a multirotor"):
        make_settings({name: 1}, system=system)


def test_each_motor_slows_down_with_the_braking_lag_and_speeds_up_with_the_other():
    plant = Plant(Quadrotor(), SimSettings(lag=0.02, braking_lag=0.08))
    plant.step(HOVER + np.array([0.1, -0.1, 0.1, -0.1]), 0.1)
    rising, falling = (0.2 * (0.1 + lag * math.expm1(-0.1 / lag)) for lag in (0.02, 0.08))
    assert plant.state[9] == pytest.approx(rising - falling)
