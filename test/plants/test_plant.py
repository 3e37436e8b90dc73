import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hmpc_ros import make_settings
from hmpc_ros.plants.air import Air
from hmpc_ros.plants.plant import Plant
from hmpc_ros.plants.settings import SimSettings
from hmpc_ros.settings.vehicle import first_model, true_system
from hmpc_ros.systems.multirotor.autopilot import QuadrotorBehindAutopilot
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor
from hmpc_ros.systems.numeric import Numeric

HOVER = np.full(4, 9.81 / 4)
TUMBLING = (0, 0, 0, 1, 0, 0, 0, 1, 0, 2, 3, -2, 4)


def flown(command, seconds, system=None, **settings):
    plant = Plant(system or Quadrotor(), SimSettings(**settings))
    for _ in range(round(seconds * 10)):
        plant.step(command, 0.1)
    return plant


@pytest.mark.parametrize(("integrator", "order"), [("euler", 1), ("rk4", 4)])
def test_integrators_converge_at_their_order(integrator, order):
    def end(method, substep):
        return flown(
            HOVER + np.array([0.1, 0, 0, 0]), 0.5, integrator=method, substep=substep, start_state=TUMBLING
        ).state

    coarse, fine = (np.linalg.norm(end(integrator, substep) - end("rk4", 5e-4)) for substep in (0.01, 0.005))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.2)


def test_a_free_tumble_keeps_its_angular_momentum_and_falls_as_a_stone():
    inertia = np.array([0.01, 0.015, 0.02])
    state = flown(np.zeros(4), 1, Quadrotor(inertia=inertia.tolist()), start_state=TUMBLING).state
    momentum = Rotation.from_quat(np.roll(state[3:7], -1)).apply(inertia * state[10:])
    assert momentum == pytest.approx(inertia * TUMBLING[10:], abs=1e-7)
    assert state[:3] == pytest.approx([1, 0, 2 - 9.81 / 2], abs=1e-6)


def test_a_command_acts_after_the_delay_and_through_the_lag():
    plant = flown(HOVER + 0.25, 0.1, delay=0.023, lag=0.03)
    assert plant.state[9] == pytest.approx(0.077 - 0.03 * (1 - np.exp(-0.077 / 0.03)), abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "lift"),
    [
        ({"events": [{"at": 0.25, "mass": 1.25}]}, 0.8),
        ({"events": [{"at": 0.29, "actuator": 2, "strength": 0.6}]}, 0.9),
        ({"battery_sag": 0.2, "battery_time": 0.01}, 0.8),
        ({"ground_effect": 0.02, "floor": -0.2}, 1.01),
    ],
)
def test_each_roughness_changes_the_lift_as_stated(settings, lift):
    assert flown(HOVER, 0.3, **settings).acceleration[2] == pytest.approx(9.81 * (lift - 1), abs=0.01)


def test_a_wind_that_starts_pushes_through_the_drag():
    plant = flown(HOVER, 0.1, Quadrotor(drag=0.1), events=[{"at": 0.09, "wind": [0, 2, 0]}])
    assert plant.acceleration[1] == pytest.approx(0.4, abs=0.01)


def test_noise_losses_and_gusts_have_their_stated_sizes():
    settings = SimSettings(state_loss=0.2, noise={"position": 0.002, "rates": 0.02}, gusts=0.25)
    plant = Plant(Quadrotor(), settings)
    seen = np.array([state for _ in range(4000) if (state := plant.measure()) is not None])
    assert len(seen) == pytest.approx(3200, rel=0.03)
    assert seen.std(axis=0)[[0, 7, 10]] == pytest.approx([0.002, 0, 0.02], rel=0.05)
    air = Air(settings, np.random.default_rng(0))
    assert np.std([air.wind(time) for time in np.arange(0, 2000, 0.7)], axis=0) == pytest.approx(
        [0.25, 0.25, 0.125], rel=0.1
    )


def test_an_old_command_times_out_and_the_floor_stops_the_fall():
    plant = flown(HOVER, 0.1, start=(0, 0, 1), floor=0)
    plant.step(None, 0.45)
    assert plant.state[2] == pytest.approx(1)
    plant.step(None, 1)
    assert (plant.timed_out, plant.touched_floor, plant.state[2]) == (True, True, 0)


def test_the_autopilot_holds_a_rate_despite_a_weak_rotor():
    system = QuadrotorBehindAutopilot(rotor_strength=[1, 0.9, 1, 1])
    assert flown(np.array([0.3, 0, 0, 1]), 6, system).state[10:] == pytest.approx([0, 0, 1], abs=0.01)


@pytest.mark.parametrize(("mismatch", "factor"), [("none", 1), ("slight", 1.25), ("large", 0.25), ("gusty", 1.3)])
def test_a_preset_scales_the_plant_and_leaves_the_model(mismatch, factor):
    settings = make_settings(mismatch=mismatch, mass=2)
    model = first_model(settings)
    true = true_system(settings, model).constants
    assert (model.system.constants.mass, true.mass, true.inertia[2][2]) == pytest.approx((2, 2 * factor, 0.02 * factor))


def test_a_start_stands_on_a_slope_or_a_table_and_stays_there():
    for values, height, pitch in (({"slope": 8, "floor": 0.3}, 0.3, -8), ({"table": 0.75, "floor": 0}, 0.75, 0)):
        state = flown(HOVER / 2, 1, **values).state
        assert (*state[:3], np.degrees(2 * np.arcsin(state[5]))) == pytest.approx((0, 0, height, pitch), abs=0.02)


@pytest.mark.parametrize("kind", ["ignored", "held"])
def test_a_pilot_or_a_hand_moves_the_vehicle_smoothly_whatever_is_commanded(kind):
    first = [0, 0, 2, np.cos(0.2), np.sin(0.2), 0, 0, 2, 0, 0, 0.5, 0, 0]
    event = {"at": 0, kind: 3, "moved": [0, 2, 0]}
    plant, rows = Plant(Quadrotor(), SimSettings(start_state=first, events=[event], sends_engaged=True)), []
    for _ in range(300):
        rows.append(plant.state)
        assert plant.engaged is (kind == "held")
        plant.step(np.array([8.0, 0, 0, 0]), 0.01)
    states, (state, _) = np.array(rows), plant.system.symbols()
    (rates,) = Numeric([state], [plant.system.kinematics(state)])(states)
    assert np.diff(states[:, :7], axis=0) / 0.01 == pytest.approx((rates[1:] + rates[:-1]) / 2, abs=0.02)
    assert states[-1, :3] == pytest.approx([4 / 3, 2, 2], abs=0.08)
    assert plant.engaged
