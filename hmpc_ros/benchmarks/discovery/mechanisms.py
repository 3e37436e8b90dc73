"""Mechanisms, logged as people log them. Noise is in rad."""

from collections.abc import Callable

import numpy as np
from scipy import signal

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.discovery.problems import Problem, integrated, observed, wandering
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.logs.resample import runs

_PENDULUM = np.array([0.35, 0.9, 30.0, 0.08, 0.03, 35.0, 0.12])  # ratios to each link's own inertia


def _solved(mass: list[list[Array | float]], forces: list[Array]) -> list[Array]:
    (a, b), (c, d) = mass
    return [(d * forces[0] - b * forces[1]) / (a * d - b * c), (a * forces[1] - c * forces[0]) / (a * d - b * c)]


def _arm(s: Array, u: Array) -> list[Array]:
    cos, sin, gravity = np.cos(s[1]), np.sin(s[1]), 5 * np.cos(s[0] + s[1])
    first = u[0] + 0.3 * sin * s[3] * (2 * s[2] + s[3]) - 15 * np.cos(s[0]) - gravity - 0.5 * s[2]
    second = u[1] - 0.3 * sin * s[2] ** 2 - gravity - 0.2 * s[3]
    return [s[2], s[3], *_solved([[1.2 + 0.6 * cos, 0.25 + 0.3 * cos], [0.25 + 0.3 * cos, 0.25]], [first, second])]


def stiff_arm(seed: int, noise: float, seconds: float = 60.0) -> Problem:
    """Two links with relative angles, which follow references of up to 0.7 Hz under PD control, at 250 Hz."""
    random, period = np.random.default_rng([seed, 2]), 0.004
    goals = [[0], [1]] + 0.8 * wandering(random, (round(seconds / period), 2, 2), period, 0.55)
    path, torques, state = [], [], np.vstack([goals[0], np.zeros((2, 2))])
    for goal in goals:
        torques.append(np.array([[150], [50]]) * (goal - state[:2] - state[2:] / 7.5))
        path.append(state)
        state = state + period * np.array(_arm(state + period / 2 * np.array(_arm(state, torques[-1])), torques[-1]))
    states, inputs = np.array(path[500:]), np.array(torques[500:])
    segments = observed(random, states[..., :1], inputs[..., :1], ["q1", "q2", "t1", "t2"], noise)
    first = {"q1''": 1.2, "cos(q2)*q1''": 0.6, "q2''": 0.25, "cos(q2)*q2''": 0.3, "sin(q2)*q1'*q2'": -0.6}
    first |= {"sin(q2)*q2'^2": -0.3, "cos(q1)": 15, "cos(q1 + q2)": 5, "q1'": 0.5, "t1": -1}
    second = {
        "q2''": 0.25,
        "q1''": 0.25,
        "cos(q2)*q1''": 0.3,
        "sin(q2)*q1'^2": 0.3,
        "cos(q1 + q2)": 5,
        "q2'": 0.2,
        "t2": -1,
    }
    terms = [{term: value / own for term, value in row.items()} for row, own in ((first, 1.2), (second, 0.25))]
    recording = Recording(period, segments, angles=["q1", "q2"], inputs=["t1", "t2"])
    return Problem.of(recording, _arm, states[..., 1:], inputs[..., 1:], terms)


def _pendulum(s: Array, ratios: Array) -> list[Array]:
    upper, lower, upper_gravity, upper_friction, between, lower_gravity, lower_friction = ratios
    cos, sin = np.cos(s[0] - s[1]), np.sin(s[0] - s[1])
    first = -upper * sin * s[3] ** 2 - upper_gravity * np.sin(s[0]) - upper_friction * s[2] + between * s[3]
    second = lower * sin * s[2] ** 2 - lower_gravity * np.sin(s[1]) - lower_friction * (s[3] - s[2])
    return [s[2], s[3], *_solved([[1.0, upper * cos], [lower * cos, 1.0]], [first, second])]


def gappy_pendulum(seed: int, noise: float) -> Problem:
    """A chaotic double pendulum: 9 s at 100 Hz, with 30 gaps of up to 0.15 s."""
    random, ratios = np.random.default_rng([seed, 3]), _PENDULUM.copy()
    ratios[4] = ratios[6] * ratios[0] / ratios[1]  # The joint's friction acts on both links alike.
    starts, nothing = np.vstack([random.uniform(2, 3, (2, 2)), np.zeros((2, 2))]), np.zeros((900, 0, 2))
    path = integrated(lambda s, _: _pendulum(s, ratios), starts, nothing, 0.01, 2)
    (whole,), is_kept = observed(random, path[..., :1], nothing[..., :1], "ab", noise), np.ones(900, bool)
    for first, length in zip(random.integers(900, size=30), random.integers(1, 16, size=30), strict=True):
        is_kept[first : first + length] = False
    segments = [{name: values[rows] for name, values in whole.items()} for rows in runs(is_kept)]
    recording = Recording(0.01, segments, angles=["a", "b"])
    return Problem.of(recording, lambda s, _: _pendulum(s, ratios), path[..., 1:], nothing[..., 1:])


def textbook_error(problem: Problem) -> float:
    """Of the true form of `gappy_pendulum`, by least squares on its best Savitzky-Golay derivatives."""

    def fitted(window: int, order: int) -> Callable[[Array, Array], Array]:
        parts = [np.array([each["a"], each["b"]]) for each in problem.recording.segments if len(each["a"]) >= window]
        (a, b), (va, vb), (aa, ab) = (
            np.hstack(
                [
                    signal.savgol_filter(part, window, order, nth, 0.01)[:, window // 3 : -(window // 3)]
                    for part in parts
                ]
            )
            for nth in range(3)
        )
        cos, sin = np.cos(a - b), np.sin(a - b)
        upper = np.linalg.lstsq(np.column_stack([cos * ab + sin * vb**2, np.sin(a), va, -vb]), -aa, rcond=None)[0]
        lower = np.linalg.lstsq(np.column_stack([cos * aa - sin * va**2, np.sin(b), vb - va]), -ab, rcond=None)[0]
        return lambda states, _: np.array(_pendulum(states.T, np.array([upper[0], lower[0], *upper[1:], *lower[1:]]))).T

    return min(
        problem.error(fitted(window, order)) for window in range(7, 26, 2) for order in (3, 5, 6) if order < window
    )


def spring_pendulum(seed: int, noise: float) -> Problem:
    """A mass on a spring of 1 m that swings: 40 s at 100 Hz. The length has a tenth of the noise, in metres."""
    random = np.random.default_rng([seed, 4])

    def rates(s: Array, _: Array) -> list[Array]:
        stretching = s[0] * s[3] ** 2 + 9.81 * np.cos(s[1]) - 40 * (s[0] - 1)
        return [s[2], s[3], stretching, (-2 * s[2] * s[3] - 9.81 * np.sin(s[1])) / s[0]]

    starts, nothing = random.uniform((1.0, 0.8, 0, 0), (1.4, 1.3, 0, 0), (2, 4)).T, np.zeros((4000, 0, 2))
    path = integrated(rates, starts, nothing, 0.01)
    segments = observed(random, path[..., :1], nothing[..., :1], "ra", np.array([noise / 10, noise]))
    terms = [{"r''": 1, "r*a'^2": -1, "cos(a)": -9.81, "r": 40, "1": -40}, {"r*a''": 1, "r'*a'": 2, "sin(a)": 9.81}]
    return Problem.of(Recording(0.01, segments, ["r"], ["a"]), rates, path[..., 1:], nothing[..., 1:], terms)
