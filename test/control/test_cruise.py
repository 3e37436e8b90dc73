"""Doing less in a cruise, and at a high rate, changes nothing that matters."""

import math
from collections import Counter

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, Quadrotor, Target, Trajectory, make_settings
from hmpc_ros.benchmarks.accuracy.scenarios import ROUGH
from hmpc_ros.control import cruise
from hmpc_ros.control.lookahead import Lookahead
from hmpc_ros.control.patterns import Pattern, PatternSettings
from hmpc_ros.control.rota import ALERT, Duty, Rota
from hmpc_ros.planning.interface import Outcome

GUSTY = ROUGH | {"mismatch": "gusty", "reference": "figure8", "residual": "sparse"}


def cruising(seconds=1.6, **values):
    loop = ClosedLoop(make_settings(GUSTY | values))
    loop.run(seconds)
    assert loop.controller._cruise.is_on
    return loop


def test_a_cruise_is_flown_as_if_every_duty_followed_every_state(monkeypatch):
    relaxed = cruising(4.2).run(1.8)
    monkeypatch.setattr(cruise, "_SETTLING", math.inf)
    alert = ClosedLoop(make_settings(GUSTY)).run(6)
    assert 0 < np.abs(relaxed.positions - alert.positions[420:]).max() < 0.003
    assert relaxed.setpoints == pytest.approx(alert.setpoints[420:], abs=1e-6)


@pytest.mark.parametrize(
    "event",
    [
        lambda loop: loop.controller.mission.follow(Target([0, 0, 1])),
        lambda loop: loop.controller.mission.land("asked"),
        lambda loop: loop.controller.freedom.tell(False),
        lambda loop: loop.set_obstacles([{"shape": "sphere", "position": [9, 9, 9], "radius": 1}]),
        lambda loop: loop.controller.command(loop.plant.time, np.full(13, np.nan)),
    ],
    ids=["goal", "landing", "pilot", "obstacle", "bad state"],
)
def test_it_ends_at_the_next_state(event):
    loop = cruising()
    event(loop)
    loop.step()
    assert not loop.controller._cruise.is_on


@pytest.mark.parametrize("death", [1.6, 1.61, 1.62, 1.63])
def test_a_rotor_that_dies_in_a_cruise_is_suspected_as_soon_as_ever(death, monkeypatch):
    def suspected(loop):
        while not loop.controller._rotors.watch.suspect and loop.plant.time < 2:
            loop.step()
        return loop.plant.time

    values = {"sim.events": [{"at": death, "actuator": 2, "strength": 0}]}
    relaxed = suspected(cruising(**values))
    monkeypatch.setattr(cruise, "_SETTLING", math.inf)
    assert death < relaxed <= suspected(ClosedLoop(make_settings(GUSTY | values))) < death + 0.06


@pytest.mark.parametrize("rate", [20, 100, 125, 140, 160, 250, 500, 1000])
@pytest.mark.parametrize("is_cruising", [False, True])
def test_each_duty_gets_its_turns_and_no_state_gets_many(rate, is_cruising):
    spacings, turns = (0.024, 0.12, 0.24, 0.04, 0.24, 0.12, 0.24, 0.24), [[] for _ in range(8)]
    rota = Rota([Duty(done.append, spacing) for done, spacing in zip(turns, spacings, strict=True)])
    rota.do_all(0.0)
    for step in range(1, 2 * rate):
        rota.take_turns(step / rate, 1 / rate, is_cruising)
    for done, spacing in zip(turns, spacings if is_cruising else [ALERT] * 8, strict=True):
        assert spacing - 1 / rate <= np.diff(done).mean() <= 1.25 * spacing + 1 / rate
    if rate >= 500:
        assert max(Counter(time for done in turns for time in done[1:]).values()) <= 2 - is_cruising


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("period", [None, 0.002, 0.01, 0.05])
def test_the_table_gives_the_path_at_whatever_time_a_state_comes(seed, period):
    random, nodes = np.random.default_rng(seed), np.linspace(0, 1.2, 24)
    path = Trajectory(Pattern("figure8", PatternSettings(), Quadrotor(), np.zeros(3), 0.0).waypoints(0, 20))
    table, first = Lookahead(nodes), random.uniform(0, 15)
    table.sample(path, first, first - 0.05, period)
    covered = [time for time in first + np.arange(-0.01, 0.2, 7e-4) if table.covers(path, time)]
    assert covered[0] < first and covered[-1] - first > (0.1 if period else 0.001)
    assert not table.covers(Target([0, 0, 0]), first)
    tolerance = 1e-4 if period != 0.05 else 2e-3  # m: an eighth of the acceleration times the step squared
    for time in covered:
        assert table.setpoints(time)[:, :3] == pytest.approx(path.at(time + nodes)[:, :3], abs=tolerance)
        assert table.aim(time) == pytest.approx(path.at(np.array([time - 0.05]))[0, :3], abs=tolerance)


def test_a_hurried_controller_does_less_and_still_tracks_and_finds_a_dead_rotor(monkeypatch):
    monkeypatch.setattr(cruise, "_SETTLING", math.inf)
    found = []
    for is_hurried in (False, True):
        loop, turns = ClosedLoop(make_settings(GUSTY, **{"sim.events": [{"at": 3, "actuator": 2, "strength": 0}]})), []
        loop.controller.is_hurried, loop.warn = is_hurried, lambda _: None
        loop.controller._rota._duties.append(Duty(turns.append, 0.24))
        error, count = loop.run(3).rms(after=2), len(turns)
        while not loop.controller.rotor_loss and loop.plant.time < 4:
            loop.step()
        found.append((error, count, loop.plant.time))
    usual, hurried = found
    assert hurried[0] < 1.2 * usual[0] and hurried[1] < usual[1] / 5 and hurried[2] < usual[2] + 0.015 < 4


@pytest.mark.slow
def test_at_500_hz_it_tracks_no_worse_than_at_100():
    flights = (ClosedLoop(make_settings(GUSTY, residual="mlp", rate=rate)).run(25) for rate in (100, 500))
    slow, fast = (flight.rms(after=5) for flight in flights)
    assert fast < slow


def hurried(**values):
    loop = ClosedLoop(make_settings({"residual": "none", "reference": "hold"} | values))
    loop.warn = lambda _: None
    loop.run(0.3)
    loop.controller.is_hurried = True
    return loop


@pytest.mark.parametrize("is_lost", [lambda step: step == 70, lambda step: step % 10 < 2], ids=["one", "a fifth"])
def test_a_rotor_that_dies_just_after_a_stall_is_found(is_lost):
    loop = hurried(**{"sim.start": [0, 0, 8.0], "sim.events": [{"at": 1.03, "actuator": 2, "strength": 0}]})
    for step in range(130):
        loop.plant.step(loop.controller.last_command, loop.period) if is_lost(step) else loop.step()
    assert loop.controller.rotor_loss and loop.plant.state[2] > 7.5


@pytest.mark.parametrize("floor", [2.06, 2.12, 2.18, 2.24])
def test_a_crash_between_two_turns_of_the_mission_stops_the_rotors(floor):
    loop = hurried(**{"sim.start": [0, 0, 4.0], "sim.floor": floor})
    loop.controller.mission.follow(Target([0, 0, 0.3]))
    loop.run(1.5)
    assert loop.controller.mission.mode.value == "crashed" and not loop.controller.last_command.any()


@pytest.mark.parametrize("start", [0.3, 0.33, 0.36])
def test_failed_plans_between_two_turns_drop_the_learned_model(start, monkeypatch):
    loop, calls = hurried(residual="bias"), []
    loop.run(start)
    monkeypatch.setattr(loop.controller.guard, "distrust", lambda: calls.append(True))
    monkeypatch.setattr(loop.controller.planner, "_improve", lambda *_: Outcome.FAILED)
    loop.run(0.05)
    assert len(calls) == 1


@pytest.mark.parametrize("start", [1.6, 1.65])
def test_a_landing_begins_at_the_last_state_of_a_cruise(start):
    controller = cruising(start).controller
    controller.mission.land("asked")
    begins = controller.mission.reference.at(np.array([controller.screen.time]))[0, :3]
    assert begins == pytest.approx(controller.screen.position, abs=1e-3)
