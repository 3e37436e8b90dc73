"""A flight that is known in closed form, as an estimator reports it. It needs no controller."""

import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.plants.estimator import Estimator, EstimatorSettings
from hmpc_ros.sensing.screen import StateScreen
from hmpc_ros.systems.multirotor.quadrotor import Quadrotor

SYSTEM = Quadrotor()
NOISE = np.repeat([0.002, 0.001, 0.02, 0.02], [3, 4, 3, 3])


def figure_eight(times, speed=5.0, size=2.0, heading=0.0):
    """The true states. The body's z is along the thrust, as a quadrotor's must be."""
    rates, sizes = speed / size / np.sqrt(2) * np.array([1, 2, 1.5]), size * np.array([1, 0.5, 0.1])

    def attitude(times):
        thrust = [0, 0, 9.81] - sizes * rates**2 * np.sin(np.outer(times, rates))
        axis = np.cross([0, 0, 1], thrust / np.linalg.norm(thrust, axis=1, keepdims=True))
        tilt = axis / np.sinc(np.arcsin(np.linalg.norm(axis, axis=1, keepdims=True)) / np.pi)
        return Rotation.from_rotvec(tilt) * Rotation.from_rotvec([0, 0, heading])

    phases, now = np.outer(times, rates), attitude(times)
    spin = (attitude(times - 1e-5).inv() * attitude(times + 1e-5)).as_rotvec() / 2e-5
    velocity = now.apply(sizes * rates * np.cos(phases), inverse=True)
    return np.hstack([[0, 0, 3] + sizes * np.sin(phases), now.as_quat()[:, [3, 0, 1, 2]], velocity, spin])


def noisy(states, seed=0):
    states = states + NOISE * np.random.default_rng(seed).standard_normal(states.shape)
    states[:, 3:7] /= np.linalg.norm(states[:, 3:7], axis=1, keepdims=True)
    return states


def reported(times, states, **settings):
    estimator = Estimator(SYSTEM, EstimatorSettings(**settings))
    return [report for row in zip(times.tolist(), states, strict=True) for report in estimator.reports(*row)]


def feed(screen, stamp, state):
    verdict = screen.check(stamp, state)
    screen.note_command(SYSTEM.limits[1] / 3)
    return verdict


def screened(reports):
    """The screen after all `reports`; its state after each; and every mistake that it named on the way."""
    screen, states, named = StateScreen(SYSTEM, 0.5), [], set()
    for stamp, state, *_ in reports:
        feed(screen, stamp, state)
        states.append(screen.state)
        named.add(screen.miswiring)
    return screen, np.array(states), named - {""}
