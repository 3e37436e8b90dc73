"""Logs that are poor, partial or outside the library. Is a model that errs badly on a fresh run warned of?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.discovery.problems import Problem, Rates, flat, integrated, observed, wandering
from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.pipeline import identify
from hmpc_ros.identify.signals.recording import Recording

_PERIOD, _FRESH = 0.01, 2000  # s; samples
SURPRISE = 3.0  # times the stated error


class _Plant(NamedTuple):
    rates: Rates
    role: str  # of what is logged
    size: int = 2
    logged: tuple[int, ...] = (0,)  # of its state: the coordinates and then their rates, or the states
    push: float = 6.0  # the input's deviation in a lively run


def _spring(force: Callable[[Array, Array, Array], Array], role: str = "positions", push: float = 6.0) -> _Plant:
    return _Plant(lambda s, u: [s[1], force(s[0], s[1], u[0])], role, logged=(0, 1), push=push)


def _flow(rate: Callable[[Array, Array], Array]) -> _Plant:
    return _Plant(lambda s, u: [rate(s[0], u[0])], "states", 1, push=3.0)


def _two_masses(coupling: float) -> Rates:
    return lambda s, u: [
        *(s[1], u[0] - 9 * s[0] - 0.6 * s[1] + coupling * (s[2] - s[0])),
        *(s[3], 2 * coupling * (s[0] - s[2]) - 4 * s[2] - 0.5 * s[3]),
    ]


def _plants(k: float) -> dict[str, _Plant]:
    """`k` sets how strong the trouble is, from 0.1 to 1."""
    return {
        "Duffing": _spring(lambda x, v, u: u - 6 * x - 0.6 * v - 6 * k * x**3),
        "pendulum": _spring(lambda x, v, u: u - 12 * np.sin(x) - 0.6 * v, "angles"),
        "drag": _spring(lambda x, v, u: u - 9 * x - 0.3 * v - k * v * np.abs(v)),
        "dry friction": _spring(lambda x, v, u: u - 9 * x - 0.4 * v - 2 * k * np.tanh(v / 0.05)),
        "softening spring": _spring(lambda x, v, u: u - 4 * x - 0.6 * v - 8 * k * np.tanh(2 * x)),
        "exponential spring": _spring(lambda x, v, u: u - 4 * x - 0.6 * v - 4 * k * np.expm1(x)),
        "end stop": _spring(lambda x, v, u: u - 9 * x - 0.6 * v - 60 * k * np.maximum(x - 0.8, 0)),
        "backlash": _spring(lambda x, v, u: u - 12 * (x - np.clip(x, -0.3 * k, 0.3 * k)) - 0.8 * v),
        "cogging": _spring(lambda x, v, u: u - 9 * x - 0.6 * v - 2 * k * np.sin(7 * x)),
        "saturating input": _spring(lambda x, v, u: 5 / k * np.tanh(k * u / 5) - 9 * x - 0.6 * v),
        "hidden mass": _Plant(_two_masses(6 * k), "positions", 4, (0, 1)),
        "hidden lag": _Plant(
            lambda s, u: [s[1], s[2] - 9 * s[0] - 0.6 * s[1], (u[0] - s[2]) / (0.2 * k + 0.01)], "positions", 3, (0, 1)
        ),
        "hidden drift": _Plant(
            lambda s, u: [s[1], u[0] - 9 * (1 + s[2]) * s[0] - 0.6 * s[1], 0 * s[2] + 0.01 * k], "positions", 3, (0, 1)
        ),
        "tank": _flow(lambda x, u: u - x - 4 * k * x / (x**2 + 0.01) ** 0.25),
        "runaway heat": _flow(lambda x, u: u - 2 * x - 2 * k * np.expm1(x)),
        "saturation": _flow(lambda x, u: u - x - 4 * k * x / (1 + x**2)),
        "cubic": _flow(lambda x, u: u - 2 * x - 3 * k * x**3),
        "hidden state": _Plant(lambda s, u: [u[0] - 3 * s[0] + 3 * k * s[1], -2 * s[0] - s[1]], "states", push=3.0),
        "neuron": _Plant(
            lambda s, u: [u[0] - 2 * s[0] - 5 * np.tanh(3 * k * s[1]), 4 * s[0] - s[1]], "states", 2, (0, 1), 3.0
        ),
        "oscillator": _Plant(
            lambda s, u: [3 * s[1], u[0] - 3 * s[0] - s[1] * (0.5 + 2 * k * s[0] ** 2)], "states", 2, (0, 1), 3.0
        ),
    }


class Outcome(NamedTuple):
    seed: int
    plant: str
    verdict: str  # refused, warned or silent
    stated: float  # the held-out error
    alike: float  # the error on a fresh run that is as lively as the log, over the stated one
    lively: float  # the same on a lively run


def poor_log(seed: int) -> tuple[str, Problem, Problem]:
    """The plant's name, and its log twice: with a fresh run of the same kind, and with a lively one.

    A third of the logs are lively. The others have a tenth to all of that motion, and half of them ring down undriven.
    """
    random = np.random.default_rng([seed, 5])
    strength, noise, seconds, gentleness = np.exp(random.uniform(*np.log([[0.1, 0.001, 4, 0.1], [1, 0.1, 60, 1]])))
    name, plant = list(_plants(strength).items())[seed % len(_plants(1))]
    kind, samples = random.choice(["lively", "gentle", "free"]), int(seconds / _PERIOD)
    scales = np.array([*[1 if kind == "lively" else gentleness] * 2, 1])
    inputs = plant.push * scales * wandering(random, (max(samples, _FRESH), 1, 3), _PERIOD, 1.0)
    inputs[..., :2] *= kind != "free"
    starts = np.zeros((plant.size, 3))
    starts[0] = scales * random.uniform(1, 2, 3)
    path = integrated(plant.rates, starts, inputs, _PERIOD)
    logged = list(plant.logged)
    names = ["x", "y"][: len(logged) if plant.role == "states" else 1]
    driven, measured = ["u"] * (kind != "free"), path[:samples, logged[: len(names)], :1]
    deviations = noise * measured.std(axis=(0, 2))
    segments = observed(random, measured, inputs[:samples, : len(driven), :1], names + driven, deviations)
    recording = Recording(_PERIOD, segments, inputs=driven, **{plant.role: names})  # type: ignore[arg-type]

    def fresh(run: int, count: int) -> Problem:
        states, pushes = flat(path[:count, :, run : run + 1]), flat(inputs[:count, :, run : run + 1])
        truth = np.array(plant.rates(states, pushes * len(driven)))
        return Problem(recording, states[logged], pushes[: len(driven)], truth[logged])

    return name, fresh(1, samples), fresh(2, _FRESH)


def outcome(seed: int) -> Outcome:
    name, *problems = poor_log(seed)
    try:
        found = identify(problems[0].recording)
    except HmpcError:
        return Outcome(seed, name, "refused", np.nan, np.nan, np.nan)
    alike, lively = (float(np.max(each.errors(found.model().derivative) / found.verdict.error)) for each in problems)
    return Outcome(
        seed, name, "warned" if found.warnings else "silent", float(found.verdict.error.max()), alike, lively
    )
