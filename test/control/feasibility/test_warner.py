import re

import numpy as np
import pytest

from hmpc_ros import ClosedLoop, HmpcError, Target, Trajectory, Waypoints, make_settings
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.warner import Warner
from hmpc_ros.control.goal import Goal, Source
from hmpc_ros.control.obstacles.bodies import Bodies
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.planning.problem import Problem
from hmpc_ros.settings.assembly.controller import programme
from hmpc_ros.settings.vehicle import first_model

PILLAR = {"shape": "cylinder", "position": [5, 0.6, 1], "radius": 0.5, "height": 4, "name": "pillar"}


def listening(reference=None, settings=None):
    loop, said = ClosedLoop(make_settings({"mismatch": "none", "residual": "none", **(settings or {})}), reference), []
    loop.warn = said.append
    return loop, said


def warned(reference, values):
    """Without a flight, whose planner would have to be compiled for each of these settings."""
    settings = make_settings(values)
    model, surroundings = first_model(settings), Surroundings(1)
    surroundings.obstacles, goal = Bodies.of(settings.obstacles).as_obstacles(0.0), Goal(model.system, settings.safety)
    goal.envelope = Envelope.of(Problem(model.system, settings.planner, settings.cost, 0.01, ()), settings.safety)
    goal.programme = programme(settings)
    goal.start_programme((0, 0, 1), 0.0, 0.0)
    if reference:
        goal.replace(reference, Source.USER)
    warner = Warner(goal, surroundings, settings.safety.radius)
    for step in range(30):
        warner.review(step / 100, (0, 0, 1), model)
    return warner


def line(speed, duration=10.0, height=lambda times: 1 + 0 * times):
    times = np.arange(0, duration, 0.02)
    return Trajectory(Waypoints(times, np.column_stack([speed * times, 0 * times, height(times)])))


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


def test_a_circle_that_is_too_fast_is_told_of_once_with_what_it_needs():
    loop, said = listening(settings={"reference": "circle", "pattern.speed": 12, "pattern.size": 4})
    loop.run(0.6)
    loop.plant.time += 20  # to the next piece
    loop.run(3.2)
    (text,) = said
    speed, tilt, thrust = map(numbers, text.split("; and "))
    assert speed[:2] == pytest.approx([12, 6], abs=0.2)
    assert tilt[:2] == pytest.approx([np.degrees(np.arctan(36 / 9.81)), 60], abs=1)
    assert thrust[:2] == pytest.approx([np.hypot(36, 9.81) / 9.81, 32 / 9.81], abs=0.05)
    assert np.hypot(speed[2], speed[3] - 4) == pytest.approx(4, abs=0.02)
    assert speed[5] == pytest.approx(3, abs=0.5)


def test_gates_that_need_8_g_are_flown_with_a_warning():
    gates = np.array([[0, 0, 1], [3, 0, 1], [0, 1, 1], [3, 2, 1.0]])
    loop, _ = listening(Trajectory(Waypoints(np.arange(4) * 0.47, gates)))
    loop.warn = ClosedLoop(make_settings()).warn
    with pytest.warns(UserWarning, match=r"needs 8\.\d+ g of thrust, where the rotors give 3.26, at .* s from its"):
        flight = loop.run(4)
    assert flight.positions[-1] == pytest.approx(gates[-1], abs=0.05)


@pytest.mark.parametrize(
    ("reference", "settings", "expected"),
    [
        (line(1), {"obstacles": [PILLAR]}, r"within 0.10 m of the obstacle pillar.*\(5.00, 0.00, 1.00\) m, 5.00 s"),
        (line(1), {"obstacles": [{**PILLAR, "radius": 0.8}]}, "trajectory enters the obstacle pillar"),
        (Target([1, 0, 0.05]), {}, "target goes down to 0.05 m"),
        (line(1, 10, lambda times: 0.05 + (times - 4) ** 2 / 16), {}, r"down to 0.05 m.*\(4.00, 0.00, 0.05\) m"),
        (line(5), {"nominal.drag": 1.3, "cost.max_tilt": 90}, r"needs 3.46 g"),
        (line(7), {"system": "examples.car:Car"}, "needs 7.0 m/s"),
        (line(7), {"system": "planar"}, "needs 7.0 m/s"),
        (line(7), {"output": "rates"}, "needs 7.0 m/s"),
    ],
)
def test_each_kind_of_fault_is_named_with_its_place_and_time(reference, settings, expected):
    warner = warned(reference, settings)
    (text,) = warner.warnings
    assert re.search(expected, text)
    assert warner.trouble[4:] in text


@pytest.mark.parametrize(
    ("reference", "settings"),
    [
        (None, {"reference": "figure8"}),
        (line(6), {}),
        (line(7), {"cost.limit": 0}),
        (line(1, 10, lambda times: times / 5), {}),
        (line(1), {"obstacles": [{**PILLAR, "velocity": [0, 1, 0]}, {**PILLAR, "position": [5, 0.85, 1]}]}),
    ],
)
def test_what_can_be_flown_gets_no_warning(reference, settings):
    assert not warned(reference, settings).warnings


def test_a_payload_that_is_learned_in_flight_is_found_to_leave_too_little_thrust():
    leap = line(0, 10.25, lambda times: 1 + 9 * np.clip(times - 10, 0, None) ** 2)  # at 18 m/s², which is 2.83 g
    loop, said = listening(leap, {"actual.mass": 1.3, "residual": "sparse"})
    loop.run(0.3)
    assert not said
    loop.run(2.3)
    assert "by the learned model" in said[0]
    assert numbers(said[0])[:2] == pytest.approx([2.83, 32 / 1.3 / 9.81], abs=0.15)


def test_a_stream_is_told_of_once_and_a_later_goal_again():
    loop, said = listening()
    for step in range(60):
        loop.controller.mission.follow(Target([step / 100, 0, 0.1]))
        loop.step()
    assert len(said) == 1
    loop.controller.mission.follow(Target([0, 0, 1]))
    loop.run(1.6)
    assert not loop.controller.warner.trouble
    loop.controller.mission.follow(Target([0, 0, 0.1]))
    loop.run(0.05)
    assert len(said) == 2


def test_a_path_that_leaves_the_fence_between_its_points_is_refused():
    loop, _ = listening(settings={"safety.fence_max": [2, 9, 9]})
    waypoints = Waypoints(np.array([0, 1, 6.0]), np.array([[0, 0, 1], [1.9, 0, 1], [1.95, 0, 1]]))
    loop.controller.mission.follow(Trajectory(waypoints))
    hasty = Trajectory(waypoints._replace(velocities=np.array([[0, 0, 0], [1.0, 0, 0], [0, 0, 0]])))
    with pytest.raises(HmpcError, match="leaves the geofence") as refusal:
        loop.controller.mission.follow(hasty)
    times = np.linspace(0, 6, 601)
    x = hasty.at(times)[:, 0]
    assert numbers(str(refusal.value))[:4] == pytest.approx([x.max(), 0, 1, times[x.argmax()]], abs=0.07)
