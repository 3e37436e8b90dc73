"""Flights with a long delay, or with little thrust to spare."""

import math

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, make_settings
from hmpc_ros.planning.costs.restraint import Restraint

NOISE = {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02}


def flown(duration, **values):
    loop = ClosedLoop(make_settings({"learner.training_steps": 0}, **values))
    return loop.run(duration), loop.controller.gentleness


@pytest.mark.parametrize("values", [{"sim": {"delay": 0.02, "lag": 0.03, "noise": NOISE}}, {"system": "pendulum1"}])
def test_a_healthy_flight_is_not_restrained(values):
    _, gentleness = flown(2, **values)
    assert (gentleness.restraint, gentleness.further_delay) == (Restraint(), 0)


@pytest.mark.parametrize("output", ["forces", "rates"])
def test_a_long_delay_that_nobody_declared_is_flown_more_gently(output):
    flight, gentleness = flown(5, output=output, sim={"delay": 0.1, "lag": 0.02})
    assert flight.positions[:, 2].min() > 0.8
    assert flight.errors[-1] < 0.01
    assert gentleness.restraint.pace < 0.9


def test_plain_mpc_times_a_long_delay_for_itself():
    flight, gentleness = flown(5, residual="none", mismatch="none", sim={"delay": 0.1, "lag": 0.02})
    assert gentleness.further_delay == pytest.approx(0.12, abs=0.021)
    assert flight.errors[-1] < 0.01


@pytest.mark.parametrize(("delay", "output"), [(0.15, "forces"), (0.25, "forces"), (0.25, "rates")])
def test_a_declared_delay_is_flown_despite_noise_and_a_wrong_mass(delay, output):
    sim = {"delay": delay, "lag": 0.02, "noise": NOISE}
    flight, gentleness = flown(6, output=output, learner={"delay": delay}, sim=sim)
    assert flight.positions[:, 2].min() > 0.8
    assert flight.errors[-1] < 0.1
    assert gentleness.restraint.pace < 0.8


def test_a_far_step_behind_an_autopilot_with_little_thrust_arrives():
    flight, _ = flown(8, output="rates", command_max=3.99, goal=[6, -6, 2], sim={"delay": 0.01, "lag": 0.02})
    assert flight.positions[:, 2].min() > 0.8
    assert flight.errors[-1] < 0.01


@pytest.mark.parametrize("seed", [0, 1])
def test_a_long_descent_with_little_thrust_stops_in_time(seed):
    sim = {"start": [0, 0, 5], "delay": 0.02, "lag": 0.02, "noise": NOISE}
    flight, _ = flown(7, output="rates", command_max=3.83, goal=[1, 0, 0.5], sim=sim, seed=seed)
    assert flight.positions[:, 2].min() > 0.4
    assert flight.errors[-1] < 0.05


@pytest.mark.parametrize(("system", "rotors"), [("quadrotor", 4), ("planar", 2)])
@pytest.mark.parametrize("mass", [0.9, 1.4])
def test_the_thrust_margin_is_measured_whatever_the_model_believes(system, rotors, mass):
    vehicle = {"system": system, "command_max": 1.3 * 9.81 * mass / rotors, "actual": {"mass": mass}}
    _, gentleness = flown(3, residual="none", mismatch="none", reference="hold", **vehicle)
    assert gentleness.thrust_to_weight == pytest.approx(1.3, abs=0.03)
    assert gentleness.restraint.max_tilt == pytest.approx(math.acos(1 / 1.3), abs=0.03)


@pytest.mark.parametrize("timing", [{}, {"delay": 0.02, "lag": 0.03}])
def test_a_coasted_command_behind_a_fast_autopilot_is_the_one_of_flight(timing):
    plain = {"mismatch": "none", "residual": "none", "output": "rates", "rate_response": [0.02, 0.02, 0.05]}
    loop = ClosedLoop(make_settings(plain, sim=timing, learner=timing))
    loop.run(0.3)
    controller = loop.controller
    assert controller.coast(0.0) == pytest.approx(controller.last_command)
    coasted = controller.coast(0.061)
    loop.run(0.06)
    assert np.abs(coasted - controller.last_command)[1:].max() < 0.25


def test_the_answer_to_a_failing_rotor_is_not_taken_for_a_delay():
    _, gentleness = flown(7, reference="figure8", sim={"events": [{"at": 6, "actuator": 3, "strength": 0.7}]})
    assert gentleness.further_delay == 0
