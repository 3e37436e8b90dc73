"""Flight at the edge of the envelope, and upside down."""

import re
import warnings

import numpy as np
import pytest

import hmpc_ros
from hmpc_ros.benchmarks.envelope import agile
from hmpc_ros.systems.rotations import uprightness

EXACT = {"residual": "none", "mismatch": "none"}


@pytest.mark.parametrize(
    ("settings", "start", "fall"),
    [
        ({}, [0, 0, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], 0.7),
        ({"cost.max_tilt": 180}, [0, 0, 30, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0], 0.7),
        ({"output": "rates"}, [0, 0, 3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], 1.6),
        ({"system": "planar"}, [0, 3, np.pi, 0, 0, 0], 1.3),
    ],
)
def test_a_start_exactly_upside_down_rights_itself(settings, start, fall):
    settings = settings | {"sim.start_state": start, "reference": "hold", "duration": 2.5}
    flight = hmpc_ros.fly(hmpc_ros.make_settings(EXACT | settings))
    assert np.ptp(flight.positions[:, 2]) < fall
    assert flight.errors[-1] < 0.05


def racer(**values):
    return hmpc_ros.make_settings(agile.RACER | values)


def test_the_inverted_track_is_flown_within_four_centimetres_from_nothing():
    flight = hmpc_ros.fly(racer(actual=agile.DRAG, duration=12, learner={"training_steps": 0}), agile.inverted_track())
    assert uprightness(*flight.states[:, 4:6].T).min() < 0
    assert flight.rms(after=9.5) < 0.04


@pytest.mark.parametrize("system", ["quadrotor", "planar"])
def test_a_known_lag_of_a_tenth_of_a_second_costs_a_loop_nothing(system):
    timing = {"delay": 0.01, "lag": 0.1}
    loop = {"reference": "loop", "pattern": {"size": 2.5, "speed": 6.5}, "cost": {"max_speed": 8, "max_tilt": 180}}
    flight = hmpc_ros.fly(hmpc_ros.make_settings(EXACT | loop, system=system, sim=timing, learner=timing, duration=4))
    assert flight.rms(after=2) < 0.003  # with no feed-forward, and the motors held through the lag, over 3 cm


@pytest.mark.slow
def test_the_rotors_aerodynamics_are_learned_within_two_laps_at_19_m_s():
    values, _ = agile.SCENARIOS["19 m/s at 3.4 g, with rotor aerodynamics"]
    flight = hmpc_ros.fly(racer(**values | {"duration": 15, "learner.training_steps": 0}))
    assert flight.rms(after=12) < 0.03


def test_a_loop_that_the_limits_forbid_says_what_to_set_and_is_flown_with_that():
    loop = EXACT | {"reference": "loop", "pattern": {"size": 1.7, "speed": 5.2}, "duration": 3}
    with pytest.warns(UserWarning, match="To fly all of it") as said:
        hmpc_ros.fly(hmpc_ros.make_settings(loop | {"duration": 0.5, "cost.max_speed": 4}))
    advice = {name: int(value) for name, value in re.findall(r"(cost\.\w+):=(\d+)", str(said[0].message))}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert hmpc_ros.fly(hmpc_ros.make_settings(loop | {"cost.max_speed": 4} | advice)).errors.max() < 0.02


def test_the_racers_config_is_the_vehicle_that_is_measured():
    assert hmpc_ros.make_settings(config="racer").nominal == racer().nominal


def test_a_fast_controller_takes_the_models_of_a_learner_that_was_not_told_its_speed_limit():
    flight = hmpc_ros.fly(hmpc_ros.make_settings(reference="figure8", duration=1))
    controller = hmpc_ros.ClosedLoop(hmpc_ros.make_settings({"cost.max_speed": 12})).controller
    assert flight.model.network.inputs != controller.planner.problem.inputs
    assert controller.offer(flight.model) is None
    place = flight.states[-1], flight.commands[-1]
    assert controller.guard.model.acceleration(*place) == pytest.approx(flight.model.acceleration(*place))
