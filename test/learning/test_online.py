"""What online learning achieves, in the in-process loop. Learning starts from nothing in each flight."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, fly, make_settings
from hmpc_ros.benchmarks.faults.campaign import fly_case
from hmpc_ros.benchmarks.faults.cases import FAULTS
from hmpc_ros.learning.online.estimators import SparseFilter

GUSTY = {"mismatch": "gusty", "reference": "figure8"}
ROUGH = {"lag": 0.03, "delay": 0.02, "noise": {"position": 0.002, "velocity": 0.02, "rates": 0.02}}


@pytest.mark.parametrize(
    ("mismatch", "residual"), [("slight", "mlp"), ("large", "mlp"), ("large", "sparse"), ("large", "bias")]
)
def test_a_wrong_mass_leaves_no_offset_after_a_step(mismatch, residual):
    flight = fly(make_settings(mismatch=mismatch, residual=residual, duration=7))
    assert flight.errors[-100:].max() < 0.02
    assert not flight.touched_floor


@pytest.mark.slow
def test_the_network_beats_plain_mpc_tenfold_and_the_observer_threefold():
    flights = [fly(make_settings(GUSTY, residual=kind, duration=27)) for kind in ("none", "bias", "mlp")]
    none, bias, mlp = (flight.rms(20) for flight in flights)
    assert flights[-1].model.map is None  # gusts have no place
    assert mlp < min(none / 10, bias / 3)
    assert bias < none / 2


@pytest.mark.slow
def test_training_the_hidden_layers_pays_where_the_air_is_steady():
    air = {"gusts": 0, "rotor_aerodynamics": 1}  # a wind alone would be learned by the terms
    frozen, trained = (
        fly(make_settings(GUSTY, duration=36, sim=air, learner={"training_steps": steps})) for steps in (0, 2)
    )
    assert trained.rms(after=28) < 0.93 * frozen.rms(after=28)


def test_an_unknown_delay_and_lag_are_found_despite_noise():
    flight = fly(make_settings(GUSTY, sim=ROUGH, duration=18, seed=1))
    assert flight.model.delay + flight.model.lag == pytest.approx(0.05, abs=0.011)
    assert flight.rms(after=12) < 0.03


@pytest.mark.slow
def test_a_noisy_hover_does_not_spoil_what_the_controls_are_believed_to_do():
    loop = ClosedLoop(make_settings(mismatch="slight", sim=ROUGH))
    model, true = loop.run(40).model, loop.plant.system
    states, controls = np.tile(loop.plant.state, (2, 1)), true.rest_control() + np.outer([0, 1], [0, 0.5, 0, -0.5])
    believed, real = (np.diff(f(states, controls)[:, 3]) for f in (model.acceleration, true.nominal_acceleration))
    assert believed == pytest.approx(real, rel=0.2)


@pytest.mark.parametrize("event", [{"mass": 1.3}, {"actuator": 3, "strength": 0.7}])
def test_a_payload_or_a_weak_rotor_is_made_up_for_within_two_seconds(event):
    flight = fly(make_settings(reference="figure8", duration=10, sim={"events": [{"at": 6, **event}]}))
    assert flight.errors[(flight.times > 6) & (flight.times < 8)].max() > 0.01
    assert flight.errors[flight.times > 8].max() < 0.05


def test_it_learns_behind_an_autopilot():
    none, mlp = (
        fly(make_settings(GUSTY, output="rates", residual=kind, duration=12)).rms(8) for kind in ("none", "mlp")
    )
    assert mlp < none / 8


def test_the_ground_is_not_learned_as_a_force():
    loop = ClosedLoop(make_settings(reference="hold", sim={"start": [0, 0, 0]}))
    assert not loop.run(2).model.coefficients.any()


def test_the_same_seed_gives_the_same_flight_and_another_seed_another():
    first, again, other = (fly(make_settings(GUSTY, sim=ROUGH, duration=1.5, seed=seed)).states for seed in (4, 4, 5))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("seed", [21, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (33, 37))])
def test_a_take_off_behind_an_autopilot_with_little_thrust_does_not_mislead_the_learner(seed):
    assert fly_case(seed, "mlp").loss == ""


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, id=name, marks=pytest.mark.slow if seed % 3 else ()) for seed, name in enumerate(FAULTS)],
)
def test_a_random_vehicle_flies_on_through_each_fault(seed):
    outcome = fly_case(seed, "mlp")
    assert outcome.loss == ""
    assert outcome.commands_were_sound
    assert outcome.error_cm < 10


@pytest.mark.parametrize("authority", [-1.8, -0.97])
def test_the_forces_are_learned_while_noise_makes_the_rate_loop_look_reversed_or_dead(monkeypatch, authority):
    loop, honest = ClosedLoop(make_settings(output="rates", residual="sparse", reference="hold")), SparseFilter.model
    is_roll = np.array(loop.controller.system.term_names) == "roll_authority"

    def misled(self):
        model = honest(self)
        return replace(model, coefficients=np.where(is_roll, authority, model.coefficients))

    monkeypatch.setattr(SparseFilter, "model", misled)
    monkeypatch.setattr(type(loop.controller.system.actuator_model), "believable", lambda _, given, *rest: given)
    flight = loop.run(2.5)
    assert flight.errors[-1] < 0.01, "plain MPC sags by 7 cm"
    assert flight.model.coefficients[is_roll] == 0
