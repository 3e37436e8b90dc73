"""The mission's orders, faults and restarts."""

from contextlib import suppress

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Target, make_settings
from hmpc_ros.benchmarks.faults.handovers import ROUGH
from hmpc_ros.control.mission import Mode
from hmpc_ros.settings.assembly.controller import make_controller, programme


def restart_controller(loop, settings):
    record = loop.controller.mission.record()
    loop.controller = make_controller(settings, loop.learner.admitted_model(), loop.controller.planner)
    loop.controller.mission.resume(record)
    loop.controller.mission.configure(programme(settings))


@pytest.mark.parametrize("seed", range(12))
def test_rotors_never_turn_after_stop_without_arm_or_takeoff(seed):
    random = np.random.default_rng(seed)
    values = {
        "reference": random.choice(["goal", "hold", "circle"]),
        "output": random.choice(["forces", "rates"]),
        "safety.wait_for_arm": bool(random.integers(2)),
        "sim.start": [0, 0, random.choice([0, 0.3, 2])],
        "sim.events": [
            {"at": at, random.choice(["ignored", "held"]): random.random()} for at in random.uniform(0, 8, 2)
        ],
    }
    settings = make_settings(values, residual="none", command_min=0.5 * (seed % 2), seed=seed)
    loop = ClosedLoop(settings)
    low, high = loop.plant.system.limits

    def spoiled_state():
        time, state = loop.plant.time - 0.01, loop.plant.state
        cases = (
            (time, state),
            (time + 0.004, state * np.nan),
            (time - 0.1, state),
            (time + 0.004, state + 3 * np.eye(13)[0]),
        )
        return loop.controller.command(*cases[random.integers(4)])

    actions = {
        "arm": lambda: loop.controller.mission.arm(),
        "takeoff": lambda: loop.controller.mission.takeoff(),
        "land": lambda: loop.controller.mission.land("asked"),
        "stop": lambda: loop.controller.mission.stop("asked"),
        "target": lambda: loop.controller.mission.follow(Target(random.uniform(-1, 2, 3))),
        "configure": lambda: loop.controller.mission.configure(programme(settings)),
        "fault": lambda: loop.controller.mission.fault("a test"),
        "engaged": lambda: loop.controller.freedom.tell(random.random() < 0.7),
        "reset": lambda: loop.controller.screen.announce_reset(loop.plant.time),
        "restart": lambda: restart_controller(loop, settings),
        "dropout": lambda: loop.controller.coast(random.random()),
        "bad state": spoiled_state,
    }
    is_off, turned, seen_off = False, 0, 0

    for name in random.choice(list(actions), 150):
        commands = []
        with suppress(HmpcError):
            commands.append(actions[name]())
            is_off = name == "stop" or (is_off and name not in ("arm", "takeoff"))
        for _ in range(random.choice([0, 1, 2, 20])):
            commands.append(loop.controller.command(loop.plant.time, loop.plant.measure()))
            loop.controller.review()
            loop.plant.step(commands[-1], 0.01)
            assert not is_off or (commands[-1] is not None and loop.controller.mission.is_off)
        for command in (command for command in commands if command is not None):
            assert not command.any() or (not is_off and ((low <= command) & (command <= high)).all())
            turned, seen_off = turned + command.any(), seen_off + is_off
    assert turned and seen_off


@pytest.mark.parametrize("seed", range(4))
def test_without_an_order_to_do_so_a_vehicle_neither_takes_off_nor_stops_its_rotors(seed):
    random, height = np.random.default_rng(seed), 20.0 * (seed % 2)
    events = [{"at": at, "ignored": random.random()} for at in random.uniform(0, 5, 2)]
    settings = make_settings(
        ROUGH | {"sim.start": [0, 0, height], "sim.events": events}, reference="hold", residual="none"
    )
    loop = ClosedLoop(settings)
    loop.run(0.1)
    for _ in range(25):
        controller = loop.controller
        [
            controller.mission.arm,
            lambda: restart_controller(loop, settings),
            lambda: loop.controller.freedom.tell(random.random() < 0.7),
            lambda: loop.controller.screen.announce_reset(loop.plant.time),
            lambda: loop.controller.command(loop.plant.time - 0.005, loop.plant.state * np.nan),
            lambda: loop.controller.mission.follow(Target([*random.uniform(-0.5, 0.5, 2), height])),
        ][random.integers(6)]()
        flight = loop.run(0.2)
        assert flight.commands.any() == bool(height)
        assert flight.positions[-1, 2] == pytest.approx(height, abs=1)


def test_a_controller_that_is_started_anew_on_the_ground_waits_for_arm_and_keeps_to_its_fence():
    flown = ClosedLoop(make_settings({"safety.wait_for_arm": True}))
    flown.controller.mission.arm()
    flown.controller.mission.follow(Target([0, 0, 3]))
    flown.run(0.1)
    for values, mode in (
        ({"sim.start": [0, 0, 0]}, Mode.WAITING),
        ({"sim.start": [0, 0, 0.08], "sim.floor": 0.08}, Mode.WAITING),
        ({"safety.fence_max": [9, 9, 2]}, Mode.FLYING),
    ):
        loop = ClosedLoop(make_settings({"safety.wait_for_arm": True} | values, mismatch="none"))
        loop.controller.mission.resume(flown.controller.mission.record(), is_adopted=True)
        assert np.ptp(loop.run(1).positions[:, 2]) < 0.01
        assert loop.controller.mission.mode is mode


def test_a_restart_does_not_take_off_for_a_goal_on_the_ground_that_the_estimate_has_sunk_below():
    settings = make_settings({"sim.start": [0, 0, 0], "goal": [0, 0, 0]}, residual="none")
    loop = ClosedLoop(settings)
    loop.run(0.2)
    measure = loop.plant.measure
    loop.plant.measure = lambda: measure() - 0.2 * np.eye(13)[2]
    loop.run(0.2)
    restart_controller(loop, settings)
    assert not loop.run(0.5).commands.any()


def test_stop_gives_zeros_below_the_lowest_command_and_while_the_stamps_repeat():
    loop = ClosedLoop(make_settings(reference="hold", command_min=0.5))
    loop.run(0.2)
    controller = loop.controller
    assert controller.command(controller.screen.stamp, loop.plant.state).all()
    controller.mission.stop("asked")
    assert not controller.command(controller.screen.stamp, loop.plant.state).any()
    assert not loop.run(0.1).commands.any()
    assert loop.plant.acceleration[2] == pytest.approx(-9.81)


def test_frozen_stamps_are_a_stale_state():
    loop = ClosedLoop(make_settings(reference="hold"))
    loop.run(0.2)
    controller = loop.controller
    answered = [controller.command(controller.screen.stamp, loop.plant.state) is not None for _ in range(70)]
    assert answered == sorted(answered, reverse=True)
    assert sum(answered) == pytest.approx(49, abs=1)
    assert (controller.mission.mode, "stamps are frozen" in controller.mission.reason) == (Mode.DEGRADED, True)


def test_the_pattern_starts_where_when_and_how_the_vehicle_faces_at_arm():
    loop = ClosedLoop(make_settings({"safety.wait_for_arm": True, "sim.start": [0, 0, 0]}, reference="figure8"))
    loop.run(4)
    loop.plant.state = np.r_[5, 1, 3, np.cos(np.pi / 4), 0, 0, np.sin(np.pi / 4), np.zeros(6)]
    loop.plant.step, step = lambda _, period: setattr(loop.plant, "time", loop.plant.time + period), loop.plant.step
    loop.run(0.5)
    loop.plant.step = step
    loop.controller.mission.arm()
    flight = loop.run(8)
    assert flight.errors.max() < 0.1
    assert flight.positions[100] == pytest.approx([5, 1, 3], abs=0.15)
    assert np.ptp(flight.positions, axis=0) == pytest.approx([2, 4, 0], abs=0.15)
    assert [loop.plant.system.heading(state) for state in flight.states] == pytest.approx([np.pi / 2] * 800, abs=0.2)


def test_a_hold_beyond_the_range_of_goals_holds_inside_a_wider_fence():
    values = {"sim.start": [2e4, 0, 1], "safety.fence_max": [5e4] * 3, "mismatch": "none", "reference": "hold"}
    assert ClosedLoop(make_settings(values)).run(2).positions[-1] == pytest.approx([2e4, 0, 1], abs=0.02)


@pytest.mark.parametrize("reference", ["hold", "figure8"])
def test_after_an_announced_reset_the_vehicle_flies_on_where_it_physically_was(reference):
    reset = {"sim.estimator.resets": [{"at": 4, "shift": [1, 0, 0.3], "turn": 0.7}]}
    calm, moved = (ClosedLoop(make_settings(more, reference=reference)).run(7) for more in ({}, reset))
    assert np.abs(calm.positions - moved.positions).max() < 0.03


def test_a_restarted_controller_keeps_the_patterns_place_and_phase():
    settings = make_settings(reference="circle")
    calm, loop = ClosedLoop(settings).run(9), ClosedLoop(settings)
    loop.run(2)
    restart_controller(loop, settings)
    assert loop.run(7).positions[-1] == pytest.approx(calm.positions[-1], abs=0.01)
