"""What the controller knows of obstacles, as they are given, sighted, lost and stored."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hmpc_ros import ClosedLoop, HmpcError, make_settings
from hmpc_ros.control.obstacles.bodies import CENTRE, TIME, VELOCITY, Bodies
from hmpc_ros.control.obstacles.known import KnownObstacles
from hmpc_ros.control.obstacles.neighbours import as_sightings
from hmpc_ros.control.obstacles.settings import read_obstacles
from hmpc_ros.control.obstacles.store import ObstacleStore
from hmpc_ros.control.obstacles.tracks import Sightings
from hmpc_ros.planning.limits.surroundings import Surroundings
from hmpc_ros.systems.rotations import rotated

BALL = {"shape": "sphere", "position": [3, 0, 1], "radius": 0.5}
START = 1000.0  # s


def bodies(*entries):
    return Bodies.of(read_obstacles(entries))


class Watch:
    """Sights one ball, and shows what the planner is given."""

    def __init__(self, *given):
        self.surroundings = Surroundings(2)
        self.known = KnownObstacles(self.surroundings)
        self.known.give(bodies(*given))

    def sight(self, now, x, stamp=None, lifetime=np.inf):
        rows = bodies(BALL).rows
        rows[:, CENTRE.start], rows[:, VELOCITY], rows[:, TIME] = x, np.nan, START + now if stamp is None else stamp
        self.known.advance(START + now)
        self.known.sight(Sightings(["ball/0"], rows, np.array([lifetime])))
        self.known.advance(START + now)
        return self.surroundings.obstacles.velocities[-1, 0]

    def places(self, now):
        self.known.advance(START + now)
        return sorted(self.surroundings.obstacles.centres_at(START + now)[:, 0])


@pytest.mark.parametrize(
    ("obstacles", "words"),
    [
        ([BALL, BALL | {"radius": -1}], "obstacles[1].radius cannot be -1"),
        ([BALL | {"position": [0, np.nan, 0]}], "obstacles[0].position cannot be nan"),
        ([BALL | {"shape": "cone"}], "'sphere', 'cylinder' or 'box'"),
        ([BALL | {"shape": "cylinder"}], "its radius and its height"),
        ([BALL | {"centre": 1}], 'no field "centre"'),
        ("{shape: box}", "Give a list"),
        ([BALL] * 1001, "1,001 entries"),
    ],
)
def test_a_bad_entry_is_named(obstacles, words):
    with pytest.raises(HmpcError, match=re.escape(words)):
        make_settings(obstacles=obstacles)


def test_a_rotation_is_roll_pitch_and_yaw():
    box = bodies({"shape": "box", "position": [0, 0, 0], "size": [1, 2, 3], "rotation": [20, -50, 110]}).as_obstacles(0)
    assert box.rotations[0] == pytest.approx(Rotation.from_euler("xyz", [20, -50, 110], degrees=True).as_matrix())
    assert box.half_sizes[0] == pytest.approx([0.5, 1, 1.5])


def test_a_given_obstacle_sets_out_when_the_flight_begins_and_survives_a_change_of_clock():
    watch = Watch(BALL | {"velocity": [2, 0, 0]})
    assert watch.places(0) == watch.places(4) == [3]
    watch.known.begin(START + 5)
    assert watch.places(6) == watch.places(-900) == [5]
    assert watch.places(-899) == [7]


@pytest.mark.parametrize("offset", [0, -900, 1.7e9])
def test_two_sightings_give_a_velocity_on_any_clock(offset):
    watch = Watch()
    assert watch.sight(0, 3, START + offset) == 0
    assert watch.sight(0.1, 2.8, START + offset + 0.1) == pytest.approx(-2, abs=1e-4)
    assert watch.places(0.3) == pytest.approx([2.4], abs=1e-4)


def test_a_late_sighting_is_carried_on_from_its_stamp():
    watch = Watch()
    for now in (0.2, 0.3):
        watch.sight(now, 2 * (now - 0.2), START + now - 0.2)
    assert watch.places(0.3) == pytest.approx([0.6])


@pytest.mark.parametrize("rate", [5, 30, 200])
def test_noise_is_averaged_and_a_turn_is_followed_within_a_second(rate):
    watch, random, times = Watch(), np.random.default_rng(1), np.arange(0, 4, 1 / rate)
    speeds = np.array([watch.sight(now, abs(now - 2) + random.normal(0, 0.02)) for now in times])
    settled = times % 2 > 1
    assert np.sqrt(np.mean((speeds - np.sign(times - 2))[settled] ** 2)) < 0.13


def test_a_jump_and_stamps_that_are_zero_the_same_or_older_give_no_false_velocity():
    watch = Watch()
    assert [watch.sight(now, 3 + now, stamp=0) for now in (0, 0.1)] == [0, 0]
    assert [watch.sight(now, now) for now in (0.2, 0.3)] == pytest.approx([0, 1])
    assert watch.sight(0.35, 0.3, START + 0.3) == watch.sight(0.36, 0.2, START + 0.2) == pytest.approx(1)
    assert watch.places(0.4) == pytest.approx([0.4])
    assert [watch.sight(now, 2 + now) for now in (0.4, 0.5)] == pytest.approx([0, 1])
    assert watch.sight(0.6, 9, START + 0.5) == watch.sight(0.7, 8, START - 500) == 0
    assert watch.places(0.7) == [8]


def test_one_that_falls_silent_may_have_stopped_or_gone_on_and_a_lifetime_ends_it():
    watch = Watch()
    watch.sight(0, 0), watch.sight(0.1, 0.1, lifetime=20)
    assert watch.places(0.5) == pytest.approx([0.5])
    assert watch.places(3) == pytest.approx([0.1, 3])
    assert watch.places(20) == pytest.approx([0.1])
    assert watch.places(20.2) == []


def test_what_is_stored_goes_on_as_it_would_have(tmp_path):
    first, second = (Watch(BALL | {"velocity": [2, 0, 0]}) for _ in range(2))
    store, restored = (ObstacleStore(watch.known, tmp_path / "obstacles") for watch in (first, second))
    first.known.begin(START)
    first.sight(1, 0), first.sight(1.1, 0.1, lifetime=2)
    store.close()
    content = (tmp_path / "obstacles").read_bytes()
    with pytest.raises(HmpcError, match="damaged"):
        restored.restore(content[:-8])
    restored.restore(content)
    second.known.begin(START + 1.5)
    assert second.places(1.5) == pytest.approx([0.5, 6])
    assert second.places(4) == pytest.approx([11])


def test_obstacles_stay_where_they_physically_are_when_the_estimator_resets():
    wall = {"shape": "box", "position": [3, 1, 1], "size": [1, 8, 2], "velocity": [0.5, 0, 0]}
    resets = [{"at": 0.2, "shift": [2, -1, 0.5], "turn": 1.0}]
    values = {"reference": "hold", "residual": "none", "mismatch": "none", "sim.estimator.resets": resets}
    loop = ClosedLoop(make_settings(values, obstacles=[wall]))
    for expected in (2.5 + 0.5 * 0.49, 2.5):
        clearance = loop.run(0.5).clearances[-1]
        believed = loop.controller.obstacles.clearance(np.array(loop.controller.screen.position))
        assert [clearance, believed] == pytest.approx([expected] * 2, abs=0.02)
        loop.set_obstacles([BALL])


@pytest.mark.filterwarnings("ignore:The target")  # at first, the other vehicle is on it
@pytest.mark.parametrize(
    ("system", "way"), [("quadrotor", (2, 0, 0)), ("quadrotor", (0, 0, 1.5)), ("planar", (2, 0, 0))]
)
def test_two_vehicles_that_meet_exactly_head_on_pass_each_other(system, way):
    ends, least = np.array([0, 0, 2.5]) + np.outer([-1, 1], way), np.inf
    values = {"system": system, "residual": "none", "mismatch": "none", "rate": 50}
    loops = [ClosedLoop(make_settings(values, goal=goal, sim={"start": start})) for start, goal in (ends, ends[::-1])]
    for _ in range(100):
        both = [loop.plant.system.airframe.to_rigid_body(loop.plant.state) for loop in loops]
        least = min(least, np.linalg.norm(both[0][:3] - both[1][:3]))
        for loop, own, other in zip(loops, both, both[::-1], strict=True):
            seen = np.r_[loop.plant.time, other[:3], rotated(other[3:7], other[7:10])][None]
            loop.controller.obstacles.sight_neighbours(
                as_sightings(["/b"], seen, 0.3, own[:3], loop.plant.system.free_axes)
            )
            loop.run(0.04)
    assert least > 0.6
    assert np.array(both)[:, :3] == pytest.approx(ends[::-1], abs=0.1)
