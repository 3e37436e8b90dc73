import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Multirotor, make_settings
from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH
from hmpc_ros.control.rotor_loss import RotorLoss
from hmpc_ros.systems.history import History
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

DEATH = 1.2  # s
MOVING = {"reference": "figure8", "pattern.speed": 3.0}


def befallen(event, **values):
    """A loop at the moment of `event`, and the list of what it tells the user."""
    settings = ROUGH | {"reference": "hold", "sim.start": (0, 0, 1.2), "sim.events": [{"at": DEATH, **event}]} | values
    loop, told = ClosedLoop(make_settings(settings)), []
    loop.warn, loop.learner.may_train = told.append, False
    loop.run(DEATH)
    return loop, told


def test_a_quadrotor_spins_holds_its_place_lands_and_does_not_take_off_again():
    loop, told = befallen({"actuator": 2, "strength": 0})
    flight, mission = loop.run(4), loop.controller.mission
    assert flight.positions[:, 2].min() > 1.2 - 0.7 and flight.errors[-100:].max() < 0.15
    assert 15 < flight.states[-1, -1] < 22  # with no drag, only the wobble holds it there
    assert not flight.commands[30:, 1].any()
    assert told == ["Rotor 2 has died, so the vehicle spins. Call the land service."]
    assert (mission.mode.value, mission.reason) == ("degraded", "rotor 2 has died, so the vehicle spins")
    mission.land("asked")
    loop.run(3.3)
    assert mission.reason == "landed" and loop.plant.impact < 0.6
    with pytest.raises(HmpcError, match="rotor 2 has died"):
        mission.takeoff()


def test_a_hexarotor_flies_on_and_its_learner_forgets_the_moment():
    loop, told = befallen({"actuator": 5, "strength": 0}, system="multirotor", **MOVING)
    flight = loop.run(4.5)
    assert flight.errors.max() < 0.1 and flight.errors[-50:].max() < 0.03
    assert np.abs(flight.states[:, -1]).max() < 1
    assert told == ["Rotor 5 has died, so the vehicle flies on without it. Call the land service."]
    model, rest = flight.model, flight.model.system.rest_state((0, 0, 1))
    lifts = [
        model.acceleration(rest, np.eye(6)[rotor])[2] - model.acceleration(rest, np.zeros(6))[2] for rotor in (1, 4)
    ]
    assert lifts[1] == pytest.approx(lifts[0], rel=0.1)


def test_a_death_is_found_with_no_learner_and_no_knowledge_of_the_delay():
    loop, _ = befallen({"actuator": 3, "strength": 0}, residual="none")
    loop.run(0.3)
    assert loop.controller.rotor_loss.rotor == 2


@pytest.mark.parametrize(
    ("event", "values"),
    [
        ({"strength": 0.55}, {}),
        ({"strength": 0.35}, {"mismatch": "none", "nominal.command_max": 12, "sim.noise": {}}),
        ({"strength": 0.7}, {"mismatch": "large", "residual": "none"}),
        ({"mass": 2.0}, {}),
        ({"held": 1.0, "moved": (0.5, 0.5, -0.5)}, MOVING),
        ({"wind": (-9, 4, -4)}, {"mismatch": "gusty", "seed": 1}),
    ],
    ids=[
        "a weak rotor",
        "one that can carry its share",
        "a weak rotor on a light body",
        "a payload",
        "a hand",
        "a squall",
    ],
)
def test_no_rotor_is_stopped_for(event, values):
    loop, _ = befallen(event, **values)
    loop.run(0.7)
    assert loop.controller.rotor_loss is None


@pytest.mark.parametrize("keeps_turning", [False, True])
def test_a_gyro_that_drops_out_is_not_the_ground(keeps_turning):
    system, history = Quadrotor(), History(13, 4, 20)
    for step in range(10):
        state, heading = system.rest_state((0, 0, 3)), 0.2 * (step if keeps_turning else min(step, 8))
        state[[3, 6, 12]] = np.cos(heading / 2), np.sin(heading / 2), 20 * (step < 8)
        history.append(0.01 * step, state, system.rest_control())
    assert RotorLoss(system, 1, 0.05).has_halted(0.09, history) != keeps_turning


def test_a_knock_that_looks_like_a_death_is_tried_and_dismissed():
    loop, _ = befallen(
        {"strength": 1e-6}, **{"sim.events": [{"at": DEATH, "strength": 1e-6}, {"at": DEATH + 0.03, "strength": 1e6}]}
    )
    flight = loop.run(1.5)
    assert flight.commands[:6, 2].min() < 0.1  # the opposite rotor was stopped at once
    assert loop.controller.rotor_loss is None and flight.errors[-1] < 0.05


@pytest.mark.parametrize(("count", "spins"), [(4, True), (6, False), (8, False), (12, False)])
def test_only_a_vehicle_that_cannot_balance_gives_up_its_heading(count, spins):
    system = Multirotor(rotor_spins=[(-1) ** rotor for rotor in range(count)])
    loss, wanted = RotorLoss(system, 1, 0.05), system.rest_control()
    assert loss.spins == spins
    command, rows = loss.command(wanted), 3 if spins else 4
    assert command[1] == 0
    assert system.constants.mixer()[:rows] @ command == pytest.approx(
        system.constants.mixer()[:rows] @ wanted, abs=1e-6
    )
