from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import HmpcError, Model, Multirotor, Quadrotor, fly, load_model, make_settings, save_model
from hmpc_ros.plants.plant import Plant
from hmpc_ros.residuals.plausibility import implausibility
from hmpc_ros.settings.vehicle import first_model

CORNERS = [[0.2, -0.2], [0.2, 0.2], [-0.2, 0.2], [-0.2, -0.2]]


def ring(count):
    return Multirotor(rotor_spins=[(-1) ** rotor for rotor in range(count)])


@pytest.mark.parametrize("count", range(4, 13))
def test_each_rotor_pushes_at_its_place_and_all_together_hover(count):
    system = ring(count)
    rest, hover = system.rest_state((0, 0, 1)), system.rest_control()
    assert system.nominal_acceleration(rest, hover) == pytest.approx(0, abs=1e-9)
    for rotor, angle in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        expected = [0, 0, 1, 20 * np.sin(angle), -20 * np.cos(angle), 0.8 * (-1) ** rotor]
        assert system.nominal_acceleration(rest, hover + np.eye(count)[rotor]) == pytest.approx(expected, abs=1e-9)


def test_with_four_rotors_it_is_the_quadrotor():
    state, control = np.random.default_rng(0).normal(size=13), np.array([1.0, 2, 3, 5])
    assert ring(4).nominal_acceleration(state, control) == pytest.approx(
        Quadrotor().nominal_acceleration(state, control)
    )


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"rotor_positions": CORNERS}, "rotor_positions lists 4 rotors and rotor_spins 6"),
        ({"rotor_strength": [1] * 4}, "rotor_strength lists 4 rotors and rotor_spins 6"),
        ({"rotor_spins": [1, -1, 1]}, "lists 3 rotors; give 4 to 12"),
        ({"rotor_spins": [1, -1] * 7}, "lists 14 rotors; give 4 to 12"),
        ({"rotor_spins": [1] * 6}, "cannot steer all axes"),
        ({"rotor_positions": [[x, 0] for x in range(-3, 3)]}, "cannot steer all axes"),
        ({"centre_of_mass": [0.25, 0]}, "cannot hover and steer"),
        ({"actual.rotor_spins": [1, -1] * 4, "actual.rotor_strength": [1] * 8}, "8 rotors, and the model has 6"),
        ({"sim.events": [{"at": 1, "actuator": 7}], "output": "rates"}, "has 6 actuators"),
        ({"system": "quadrotor", "rotor_positions": CORNERS * 2}, "add system:=multirotor"),
    ],
)
def test_rotors_that_make_no_vehicle_are_refused(values, complaint):
    with pytest.raises(HmpcError, match=complaint):
        make_settings({"system": "multirotor"} | values)


def test_the_configs_have_the_motor_order_of_both_firmwares():
    """Each motor's bearing, clockwise from the nose, and whether it turns anticlockwise, as ArduPilot lists them."""
    frames = {
        "hexarotor": ([90, -90, -30, 150, 30, -150], [0, 1, 0, 1, 1, 0]),
        "octorotor-coaxial": ([45, -45, -135, 135, -45, 45, 135, -135], [1, 0, 1, 0, 1, 0, 1, 0]),
    }
    for name, (bearings, anticlockwise) in frames.items():
        constants = first_model(make_settings(config=name)).system.constants
        x, y, _ = constants.hubs().T
        assert np.degrees(np.arctan2(-y, x)) == pytest.approx(bearings, abs=0.1)
        assert np.array_equal(np.less(constants.rotor_spins, 0), anticlockwise)


def test_a_coaxial_pair_is_drawn_one_above_the_other():
    system = first_model(make_settings(config="octorotor-coaxial")).system
    hubs = system.outline(system.rest_state((0, 0, 0)))[:, 1]
    assert hubs[0, :2] == pytest.approx(hubs[5, :2]) and hubs[0, 2] - hubs[5, 2] > 0.1
    assert not ring(12).airframe.drawn_hubs[:, 2].any()


def test_a_model_of_one_weak_rotor_is_plausible_and_is_stored_and_one_of_reversed_rotors_is_not(tmp_path):
    system = ring(8)
    place = system.rest_state((0, 0, 1)), system.rest_control()
    weak = Model(system, "sparse", -0.9 * (np.array(system.term_names) == "rotor8"))
    assert implausibility(weak, *place) is None
    assert implausibility(replace(weak, coefficients=-2.0 * (np.array(system.term_names) == "roll_authority")), *place)
    save_model(weak, tmp_path / "model.json")
    assert load_model(tmp_path).acceleration(*place) == pytest.approx(weak.acceleration(*place))
    with pytest.raises(HmpcError, match="Fly it with system:=multirotor"):
        make_settings(model=tmp_path)
    assert first_model(make_settings(model=tmp_path, plant="mavlink")).system.name == "multirotor-rates"


def test_the_simulated_autopilot_mixes_for_every_rotor():
    settings = make_settings(config="octorotor-coaxial", output="rates", rotor_strength=[1] * 8)
    system = first_model(settings).system
    plant, rates = Plant(system, settings.sim), [0.5, -0.4, 0.3]
    for _ in range(40):
        plant.step(system.rest_control() + np.append(0, rates), 0.01)
    assert plant.state[10:] == pytest.approx(rates, abs=0.04)


def test_a_hexarotor_learns_a_gusty_figure_eight_and_its_rotors_do_not_work_against_each_other():
    settings = make_settings(system="multirotor", mismatch="gusty", reference="figure8", duration=6)
    flight = fly(settings)
    assert flight.rms(after=4) < 0.015
    assert np.abs(flight.commands[100:] @ flight.model.system.constants.idle_mixes().T).max() < 0.05
