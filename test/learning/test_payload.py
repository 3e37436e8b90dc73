"""A payload that is picked up in rough flight."""

from hmpc_ros import fly, make_settings


def test_in_gusts_and_noise_the_error_is_back_under_five_centimetres_within_two_seconds():
    sim = {"lag": 0.03, "delay": 0.02, "noise": {"position": 0.002, "velocity": 0.02, "rates": 0.02}}
    gusty = {"mismatch": "gusty", "reference": "figure8", "learner.training_steps": 0}
    flight = fly(make_settings(gusty, seed=1, duration=14.5, sim=sim | {"events": [{"at": 10, "mass": 1.3}]}))
    assert flight.errors[flight.times > 12].max() < 0.05
