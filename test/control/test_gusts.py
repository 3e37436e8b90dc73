"""The trackers alone, and what they do to a flight."""

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, Quadrotor, Term, make_settings
from hmpc_ros.control.gusts import Swing, Trackers, _level_forces

NOISE = {"position": 0.002, "velocity": 0.02, "rates": 0.02}
HOVER = {
    "mismatch": "gusty",
    "residual": "sparse",
    "reference": "hold",
    "sim": {"wind": (3, 0, 0), "gusts": 1.0, "noise": NOISE},
}


def tracked(missed, duration=0.04):
    trackers = Trackers(2)
    return np.array([trackers.update(row, duration) for row in missed])


def is_corrected(loop):
    return loop.controller._planning_model() is not loop.controller.guard.model


@pytest.mark.parametrize("duration", [0.04, 0.1, 0.2])
def test_a_force_that_grows_steadily_is_not_trailed(duration):
    slope, times = np.array([0.03, -0.01]), np.arange(round(20 / duration)) * duration
    force = tracked(np.diff(np.outer(times**2 / 2, slope), axis=0), duration)[-1]
    assert force / slope - times[-1] == pytest.approx([0.02, 0.02], abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_the_velocity_is_not_taken_for_gusts(seed):
    missed = np.diff(np.random.default_rng(seed).normal(0, 0.01, (500, 2)), axis=0)
    assert np.abs(tracked(missed)[100:]).max() < 0.005


def test_what_the_model_takes_over_is_not_counted_twice():
    trackers, force = Trackers(2), np.array([0.4, 0.0])
    for _ in range(150):
        added = trackers.update(0.04 * force, 0.04)
    assert added == pytest.approx(force, abs=1e-3)
    trackers.hand_over(0.75 * force)
    assert trackers.update(0.04 * 0.25 * force, 0.04) == pytest.approx(0.25 * force, abs=1e-3)


def test_a_shove_adds_a_bounded_force():
    assert np.abs(tracked(np.ones((50, 2)))).max() == 1.0


@pytest.mark.parametrize("period", [0.7, 1.8, 3.0])
def test_a_regular_swing_is_told_from_gusts_and_forgotten_when_it_has_ended(period):
    swing, random = Swing(), np.random.default_rng(0)
    gusts = tracked(0.002 * random.standard_normal((1500, 2)).cumsum(axis=0))
    assert not any(swing.goes_on(force) for force in gusts)
    circling = 0.5 * np.exp(2j * np.pi * 0.04 * np.arange(150) / period)
    assert [swing.goes_on(np.array([force.real, force.imag])) for force in circling][-1]
    assert not [swing.goes_on(force) for force in gusts[:400]][-1]


def test_a_slung_load_comes_to_rest_after_a_step():
    sim = {"noise": NOISE, "delay": 0.01, "lag": 0.03, "start": (0, 0, 2), "load": {"mass": 0.3, "length": 0.5}}
    loop = ClosedLoop(make_settings(residual="sparse", mismatch="none", goal=(1, 0, 2), sim=sim))
    assert loop.run(18).rms(after=14) < 0.007  # m. Held stiffly, it sways by twice that.


@pytest.mark.parametrize("system", ["quadrotor", "planar"])
def test_it_cuts_the_error_in_gusts_and_ends_when_the_vehicle_stops_obeying(system):
    trailing, tracking = (
        ClosedLoop(make_settings(HOVER, system=system, learner={"gusts": on})) for on in (False, True)
    )
    assert tracking.run(7).rms(after=3) < 0.6 * trailing.run(7).rms(after=3)
    assert is_corrected(tracking)
    tracking.controller.freedom.tell(False)
    tracking.step()
    assert not is_corrected(tracking)


@pytest.mark.parametrize("values", [{"residual": "bias"}, {"residual": "none"}])
def test_the_observer_and_a_fixed_model_are_flown_as_they_are(values):
    assert ClosedLoop(make_settings(HOVER | values)).controller._gusts is None


def test_commands_that_are_lost_for_a_moment_are_not_taken_for_a_gust():
    loop = ClosedLoop(make_settings(HOVER, reference="figure8", **{"sim.events": [{"at": 3.5, "ignored": 0.3}]}))
    loop.run(3.5)
    assert is_corrected(loop)
    loop.run(0.4)
    for _ in range(60):
        loop.step()
        assert not is_corrected(loop)


def test_a_users_own_term_is_not_taken_for_a_steady_force_by_its_name():
    class Tethered(Quadrotor):
        def terms(self, state, control):
            usual = super().terms(state, control)
            return [Term("force_tether", state[2] * usual[0].effect, 0.01), *usual]

    system = Tethered()
    assert [system.term_names[index] for index in _level_forces(system)[0]] == ["force_x", "force_y"]
