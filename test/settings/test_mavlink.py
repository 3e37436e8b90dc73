import pytest

from hmpc_ros.autopilot.tuning import Tuning, hover_mismatch
from hmpc_ros.errors import HmpcError
from hmpc_ros.residuals.model_file import save_model
from hmpc_ros.settings.arguments import make_settings, resolve_settings
from hmpc_ros.settings.vehicle import first_model, tuned

TUNING = Tuning(0.6, (3.0, 0.0, 3.5), 0.0, (0.04, 0.04, 0.3))


def flown(**values):
    return first_model(tuned(make_settings(plant="mavlink", **values), TUNING))


def test_the_plant_implies_the_rest_also_in_a_launch_file_and_listens_on_loopback():
    settings = resolve_settings({}, {"plant": "mavlink"})
    assert (settings.output, settings.reference, settings.safety.wait_for_arm) == ("rates", "hold", True)
    assert (settings.mavlink.url, settings.mavlink.set_parameters) == ("udpin:127.0.0.1:14540", False)


@pytest.mark.parametrize(
    "given",
    [
        {"output": "forces"},
        {"system": "planar"},
        {"lockstep": True},
        {"safety.wait_for_arm": False},
        *({"mavlink.url": url} for url in ("flight.tlog", "arducopter.elf", "udpin:14540", "tcp:localhost:99999")),
    ],
)
def test_what_cannot_go_with_an_autopilot_is_refused_by_name(given):
    with pytest.raises(HmpcError, match=next(iter(given))):
        make_settings(given, plant="mavlink")


def test_the_model_hovers_where_the_autopilot_does_whatever_its_mass_and_keeps_to_its_limits():
    system = flown(mass=2.5).system
    assert system.rest_control()[0] == pytest.approx(0.6)
    assert system.limits[1].tolist() == [1.0, 3.0, 6.0, 2.0]
    assert system.constants.rate_response == (0.04, 0.04, 0.3)
    assert flown(rate_response=[1, 1, 1]).system.constants.rate_response == (1, 1, 1)


def test_a_config_or_a_model_wins_and_a_far_hover_is_named(tmp_path):
    own = flown(command_max=9.81, max_rates=[5, 5, 1])
    save_model(own, tmp_path / "model.json")
    for model in (own, flown(model=str(tmp_path))):
        assert (model.system.rest_control()[0], model.system.limits[1][1]) == (pytest.approx(0.25), 5)
        assert "hovers at 0.25" in hover_mismatch(model, TUNING)
    assert hover_mismatch(flown(), TUNING) == ""


def test_a_model_of_the_rotors_gets_the_hover_that_it_cannot_know(tmp_path):
    save_model(first_model(make_settings(mass=1.5)), tmp_path / "model.json")
    system = flown(model=str(tmp_path)).system
    assert (system.constants.mass, system.rest_control()[0]) == (1.5, pytest.approx(0.6))
