"""The controller and its supervisor, in the in-process loop."""

from dataclasses import replace

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Target, fly, make_settings
from hmpc_ros.control.mission import Mode


def plain(**values):
    return make_settings({"mismatch": "none", "residual": "none", **values})


def test_the_exact_model_settles_a_three_metre_step():
    flight = fly(plain(duration=5))
    assert flight.errors[0] == pytest.approx(3)
    assert flight.errors[flight.times > 3].max() < 0.01


def test_a_far_target_is_approached_within_the_soft_limits():
    flight = fly(plain(duration=6, goal=[5000, 0, 1]))
    tilt = np.degrees(2 * np.arcsin(np.linalg.norm(flight.states[:, 4:6], axis=1)))
    assert 2 < np.linalg.norm(flight.states[:, 7:10], axis=1).max() < 6.5
    assert tilt.max() < 65
    assert flight.positions[:, 2].min() > 0.5


def test_it_turns_to_a_heading_and_ignores_the_quaternions_sign():
    loops = [ClosedLoop(plain(), Target([1, 0, 1], heading=2.5)) for _ in range(2)]
    for step in range(500):
        for loop, flips in zip(loops, (False, True), strict=True):
            state = loop.plant.state.copy()
            state[3:7] *= -1 if flips and step % 3 == 0 else 1
            loop.plant.step(loop.controller.command(loop.plant.time, state), 0.01)
    assert loops[0].plant.state == pytest.approx(loops[1].plant.state, abs=1e-5)
    assert loops[0].plant.system.heading(loops[0].plant.state) == pytest.approx(2.5, abs=0.01)


def test_it_recovers_from_nearly_upside_down():
    flight = fly(plain(duration=6, goal=[0, 0, 8], sim={"start_state": [0, 0, 8, 0.1, 0.995, 0, 0, *[0] * 6]}))
    assert not flight.touched_floor
    assert flight.errors[-1] < 0.01


def test_plain_mpc_has_margin_for_a_delay_that_it_does_not_know_of():
    assert fly(plain(duration=6, sim={"delay": 0.02, "lag": 0.03})).errors[-1] < 0.01


def test_a_configured_delay_and_lag_are_compensated():
    timing = {"delay": 0.06, "lag": 0.06}
    assert fly(plain(duration=6, sim=timing, learner=timing, reference="figure8")).rms(after=4) < 0.01


def test_one_jumped_state_is_ignored_but_a_lasting_jump_is_believed():
    loop = ClosedLoop(plain(reference="hold"))
    loop.run(0.5)
    hover, moved = loop.controller.last_command, loop.plant.state + 3 * np.eye(13)[0]
    assert loop.controller.command(0.495, moved) == pytest.approx(hover, abs=1e-3)
    assert loop.controller.supervisor.mode is Mode.DEGRADED
    loop.plant.state = moved
    assert loop.run(5).errors[-1] < 0.01
    assert loop.controller.supervisor.mode is Mode.FLYING


def test_a_model_that_turns_bad_is_faded_out():
    loop = ClosedLoop(plain(reference="hold"))
    model = loop.controller.guard.model
    harmful = replace(model, coefficients=6.0 * (np.array(model.system.term_names) == "force_z"))
    assert loop.controller.offer(harmful) is None  # nothing has been flown yet that could show it wrong
    flight = loop.run(3)
    assert "faded out" in loop.controller.supervisor.reason
    assert flight.errors.max() < 0.15
    assert flight.errors[-1] < 0.01


def test_a_planner_that_keeps_failing_gives_sound_commands_and_then_lands():
    loop = ClosedLoop(plain(reference="hold", safety={"land_after": 0.2}))
    wild = np.r_[0, 0, 1, 1, 0, 0, 0, 3e4, 0, 0, 3e4, 3e4, 3e4]
    for step in range(30):
        assert loop.controller.command(step / 100, wild) == pytest.approx(9.81 / 4)
    assert (loop.controller.supervisor.mode, loop.controller.supervisor.reason) == (
        Mode.LANDING,
        "the planner finds no plan",
    )


def test_the_geofence_refuses_goals_outside_and_brings_a_stray_vehicle_back():
    loop = ClosedLoop(plain(reference="hold", safety={"fence_min": [-2, -2, 0], "fence_max": [2, 2, 3]}))
    with pytest.raises(HmpcError, match="geofence"):
        loop.controller.supervisor.follow(Target([3, 0, 1]))
    loop.plant.state[[0, 7]] = 1.9, 3
    loop.run(0.2)
    assert loop.controller.supervisor.reason == "outside the geofence"
    assert loop.run(4).positions[-1] == pytest.approx([1.7, 0, 1], abs=0.02)
    assert loop.controller.supervisor.mode is Mode.FLYING


def test_the_top_of_a_climb_is_not_taken_for_the_ground():
    loop = ClosedLoop(plain(reference="hold", sim={"start_state": [0, 0, 3, 1, 0, 0, 0, 0, 0, 5, 0, 0, 0]}))
    loop.step()
    loop.controller.supervisor.land("a test")
    assert loop.run(4).positions[:, 2].max() > 4
    assert loop.controller.supervisor.mode is Mode.LANDING
