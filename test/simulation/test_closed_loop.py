import numpy as np
import pytest

from hmpc_ros import ClosedLoop, fly, make_settings
from hmpc_ros.benchmarks.faults import campaign, cases


def test_without_states_the_plan_is_played_out_and_then_nothing_is_sent():
    loop, sent = ClosedLoop(make_settings(residual="none", mismatch="none")), []
    loop.run(0.2)
    plan, step = loop.controller.planner.controls.copy(), loop.plant.step
    loop.plant.measure = lambda: None
    loop.plant.step = lambda command, period: (sent.append(command), step(command, period))
    flight = loop.run(0.7)
    ages = [age for age, command in enumerate(sent, start=1) if command is not None]
    assert (ages[0], len(ages)) == (7, pytest.approx(43, abs=1))  # from stale_after and a period, to half a second
    assert all((plan == command).all(axis=1).any() for command in sent[6:48])
    assert (flight.commands[6:48] == sent[6:48]).all()
    assert loop.controller.supervisor.reason == "the states have stopped"


def test_a_pattern_that_leaves_the_fence_is_refused_with_a_warning_and_the_vehicle_holds():
    settings = make_settings({"safety.fence_max": [1, 9, 9]}, reference="figure8", mismatch="none", duration=2)
    with pytest.warns(UserWarning, match="Refused a trajectory, and kept the old one. That leaves the geofence"):
        flight = fly(settings)
    assert flight.positions[-1] == pytest.approx([0, 0, 1], abs=1e-3)


@pytest.mark.slow
def test_the_campaign_scores_where_the_plant_is_and_not_where_the_controller_believes_it(monkeypatch):
    honest, measure = campaign.fly_case(0, "none"), cases.SabotagedLoop._measure

    def drifting(loop):
        state = measure(loop)
        return None if state is None else state + np.eye(13)[0] * 0.4 * loop.plant.time

    monkeypatch.setattr(cases.SabotagedLoop, "_measure", drifting)
    assert honest.loss == ""
    assert campaign.fly_case(0, "none").loss == "strayed"


def test_flights_of_one_vehicle_share_its_equations_and_nothing_else():
    values = {"reference": "figure8", "sim.delay": 0.02, "learner.delay": 0.02}
    alone = ClosedLoop(make_settings(values)).run(0.5).states
    loops = [ClosedLoop(make_settings(values, seed=0, mismatch=mismatch)) for mismatch in ("large", "slight")]
    assert loops[0].controller.planner.problem is loops[1].controller.planner.problem
    other, same = np.array([[loop.run(0.05).states for loop in loops] for _ in range(10)]).swapaxes(0, 1)
    assert (np.vstack(same) == alone).all() and (np.vstack(other) != alone).any()
