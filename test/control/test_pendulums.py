"""Swinging up and balancing, with derived equations and with identified ones."""

import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from ros_rig import PATIENCE, nanoseconds
from sensor_msgs.msg import JointState

from hmpc_ros import ClosedLoop, HmpcError, Model, Recording, Target, discover, load_model, make_settings, save_model
from hmpc_ros.plants.open_loop import simulate
from hmpc_ros.plants.plant import Plant
from hmpc_ros.systems.identified.products import Factor
from hmpc_ros.systems.identified.system import Identified
from hmpc_ros.systems.pendulum.lagrangian import Pendulum1, Pendulum2

OTHER_RIG = {"cart_mass": 1.6, "masses": [0.2], "centres_of_mass": [0.25], "inertias": [0.004]}
OTHER_WAYS = {"zero": "upright", "clockwise": True}


def assert_balanced(states, x, upright=np.pi, within=0.02):
    links = states.shape[1] // 2 - 1
    assert np.cos(states[-50:, 1 : links + 1] - upright).min() > np.cos(within)
    assert states[-50:, 0] == pytest.approx(x, abs=within)


def flown(seconds, **settings):
    return ClosedLoop(make_settings(settings)).run(seconds).states


def identified(path, system, noise, names):
    columns = dict(zip(names, simulate(system, seed=2).measured(noise, seed=2).values(), strict=True))
    save_model(discover(Recording(0.002, [columns], names[:1], names[1:-1], names[-1:])).model(), path)
    return str(path)


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    path = tmp_path_factory.mktemp("found") / "model.json"
    return identified(path, Pendulum1(**OTHER_RIG, **OTHER_WAYS), 0.05, ["cart", "phi", "F"])


def written(folder, metre=1.0, cart_gain=1.0, zero=0.0, inputs=("u",), low=-20.0):
    """A 0.5 m pendulum on a cart whose acceleration is `cart_gain` times the input."""
    cart, link, push = Factor("acceleration", 0), Factor("acceleration", 1), Factor("input")
    sin, cos = (Factor(kind, multipliers=(0, 1)) for kind in ("sin", "cos"))
    s, c = np.sin(zero), np.cos(zero)
    gravity = [(19.62 * c, [sin]), (-19.62 * s, [cos])]
    shaking = [(2 * c / metre, [cart, cos]), (2 * s / metre, [cart, sin])]
    rows = [[(1.0, [cart]), *[(-cart_gain * metre, [push])] * len(inputs)], [(1.0, [link]), *gravity, *shaking]]
    system = Identified(
        positions=["p"],
        angles=["a"],
        inputs=[{"name": name, "low": low, "high": 20.0} for name in inputs],
        equations=[[{"coefficient": value, "factors": factors} for value, factors in row] for row in rows],
    )
    save_model(Model(system), folder / "model.json")
    return str(folder / "model.json")


@pytest.mark.parametrize("controller", ["casadi", "cem", "ipopt"])
def test_every_planner_swings_up_a_pendulum_that_hangs_still_below_its_goal(controller):
    states = flown(3, system="pendulum1", controller=controller, goal=[0, 0, 0], residual="sparse", rate=50)
    assert_balanced(states, 0.0, within=0.1)


@pytest.mark.parametrize("mismatch", ["none", "slight", "large"])
def test_a_balanced_pendulum_follows_a_new_target(mismatch):
    loop = ClosedLoop(make_settings(system="pendulum1", mismatch=mismatch))
    assert_balanced(loop.run(5).states, 1.0)
    loop.controller.supervisor.follow(Target([-2, 5, 5]))
    states = loop.run(6).states
    assert np.cos(states[:, 1]).max() < -0.5
    assert_balanced(states, -2.0)


@pytest.mark.parametrize("actual", [{}, {"centres_of_mass": [0.42, 0.26]}])
def test_a_double_pendulum_is_swung_up_and_learning_does_not_topple_it(actual):
    assert_balanced(flown(8, system="pendulum2", actual=actual), 1.0)


def test_other_conventions_describe_the_same_pendulum():
    states, pushes = np.random.default_rng(0).normal(0, 2, (20, 6)), np.linspace(-9, 9, 20)[:, None]
    signs = np.array([1, -1, -1])
    restated = states * np.tile(signs, 2) + [0, np.pi, np.pi, 0, 0, 0]
    usual, other = Pendulum2(), Pendulum2(**OTHER_WAYS)
    assert other.nominal_acceleration(restated, pushes) * signs == pytest.approx(
        usual.nominal_acceleration(states, pushes)
    )
    assert other.outline(restated[0]) == pytest.approx(usual.outline(states[0]))


def test_equations_from_a_noisy_log_in_other_conventions_swing_up_the_true_pendulum(strangers):
    loop = ClosedLoop(make_settings(system="pendulum1", model=strangers, actual=OTHER_RIG, residual="none"))
    assert loop.plant.system.constants == Pendulum1(**OTHER_RIG, **OTHER_WAYS).constants
    states = loop.run(5).states
    assert states[0, 1] == np.pi
    assert_balanced(states, 1.0, upright=0.0)


def test_identified_equations_swing_up_a_double_pendulum(tmp_path):
    model = identified(tmp_path / "model.json", Pendulum2(), 0.01, ["x", "theta1", "theta2", "force"])
    assert_balanced(flown(7, system="pendulum2", model=model), 1.0)


def test_what_is_learned_on_top_of_identified_equations_is_saved_and_flies_again(tmp_path):
    settings = {"system": "pendulum1", "residual": "sparse"}
    loop = ClosedLoop(make_settings(settings, model=written(tmp_path)))
    assert loop.plant.system.controls == ("acceleration",)
    save_model(loop.run(4).model, tmp_path / "learned.json")
    assert load_model(tmp_path / "learned.json").coefficients.any()
    assert_balanced(flown(6, **settings, model=str(tmp_path / "learned.json")), 1.0)


@pytest.mark.parametrize(
    ("equations", "settings", "fix"),
    [
        ({}, {"system": "pendulum2"}, "Fly it with system:=pendulum1"),
        ({}, {"system": "quadrotor"}, "Fly it with system:=pendulum1"),
        ({}, {"actual.input": "force"}, "Leave out actual.input"),
        ({}, {"actual.zero": "upright"}, "Leave out actual.zero"),
        ({}, {"cart_mass": 2}, "write actual.cart_mass"),
        ({}, {"actual.centres_of_mass": [3.0]}, "Set actual.centres_of_mass"),
        ({"inputs": ()}, {}, "with --input"),
        ({"low": 0.0}, {}, "drives the cart both ways"),
        ({"metre": 1000.0}, {}, "not in metres"),
        ({"cart_gain": 5.0}, {}, "Set actual.cart_mass"),
        ({"zero": 0.7}, {}, "plant:=external"),
    ],
)
def test_equations_that_do_not_fit_are_refused_with_the_fix(equations, settings, fix, tmp_path):
    with pytest.raises(HmpcError, match=f"model.json: .*{fix}"):
        make_settings({"system": "pendulum1", "model": written(tmp_path, **equations)} | settings)


def test_a_real_rig_may_have_its_zero_anywhere(tmp_path):
    settings = make_settings(system="pendulum1", plant="external", model=written(tmp_path, zero=0.7))
    assert ClosedLoop(settings).controller.system.linkage.upright == pytest.approx([np.pi + 0.7])


@pytest.mark.slow
def test_the_four_nodes_swing_up_with_identified_equations(rig, strangers):
    states = rig.listen(JointState, "state", 1)
    actual = [f"actual.{name}:={value}" for name, value in OTHER_RIG.items()]
    rig.fly("system:=pendulum1", f"model:={strangers}", "lockstep:=true", "residual:=sparse", *actual)

    def balanced():
        (x, angle), rates = states[-1].position, states[-1].velocity
        return np.abs([x - 1, np.sin(angle / 2), *rates]).max() < 0.02

    rig.wait_for(lambda: states and balanced() and rig.reports["learner"].get("learned"))
    assert list(states[-1].name) == ["cart", "phi"]
    rig.processes["fly"].terminate()
    assert rig.processes["fly"].wait(PATIENCE) == 0
    assert "\nLearned: " in rig.output


def test_an_external_rig_with_its_own_joint_names_is_swung_up(rig, strangers):
    rig.configure(system="pendulum1", model=strangers, plant="external", **{"safety.stale_after": 1000})
    rig.start("controller")
    plant, commands = Plant(Pendulum1(**OTHER_RIG, **OTHER_WAYS)), rig.listen(JointState, "command")
    publisher, states = rig.publisher(JointState, "state", qos_profile_sensor_data), []
    for step in range(1, 501):
        message = JointState(name=["rail", "pole"], position=plant.state[:2], velocity=plant.state[2:])
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(step * 10**7, 10**9)
        rig.wait_for(
            lambda step=step: commands and nanoseconds(commands[-1].header.stamp) == step * 10**7,
            lambda message=message: publisher.publish(message) or rig.spin(0.05),
        )
        plant.step(np.array(commands[-1].effort), 0.01)
        states.append(plant.state)
    assert_balanced(np.array(states), 0.0, upright=0.0)
