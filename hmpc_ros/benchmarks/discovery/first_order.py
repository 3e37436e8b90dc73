"""First-order systems. Noise is a share of each state's deviation."""

from collections.abc import Sequence

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.discovery.problems import Problem, Rates, Terms, integrated, observed, wandering
from hmpc_ros.identify.signals.recording import Recording


def _problem(
    seed: int,
    noise: float,
    names: Sequence[str],
    rates: Rates,
    box: tuple[Sequence[float], Sequence[float]],
    timing: tuple[int, int, float, int],
    terms: Terms | None = None,
    drive: float = 0.0,
) -> Problem:
    """`box` holds the starts. `timing` is the runs, their samples, the period and its substeps. `drive` is in Hz."""
    random, (runs, samples, period, substeps) = np.random.default_rng([seed, len(names), *timing[:2]]), timing
    starts, shape = random.uniform(*box, (2 * runs, len(names))).T, (samples, int(drive > 0), 2 * runs)
    inputs = wandering(random, shape, period, drive) if drive else np.zeros(shape)
    (path, fresh), (inputs, unseen) = (
        np.split(each, 2, axis=2) for each in (integrated(rates, starts, inputs, period, substeps), inputs)
    )
    driven = ["u"] if drive else []
    segments = observed(random, path, inputs, [*names, *driven], noise * path.std(axis=(0, 2)))
    return Problem.of(Recording(period, segments, inputs=driven, states=list(names)), rates, fresh, unseen, terms)


def lorenz(seed: int, noise: float) -> Problem:
    """20 s at 200 Hz."""
    terms: Terms = [
        {"x'": 1, "x": 10, "y": -10},
        {"y'": 1, "x": -28, "y": 1, "x*z": 1},
        {"z'": 1, "z": 8 / 3, "x*y": -1},
    ]

    def rates(s: Array, _: Array) -> list[Array]:
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    return _problem(seed, noise, "xyz", rates, ((-10, -10, 15), (10, 10, 35)), (1, 4000, 0.005, 1), terms)


def lotka_volterra(seed: int, noise: float) -> Problem:
    """40 s at 50 Hz, on one closed orbit."""
    terms: Terms = [{"x'": 1, "x": -1.5, "x*y": 1}, {"y'": 1, "y": 3, "x*y": -1}]

    def rates(s: Array, _: Array) -> list[Array]:
        return [s[0] * (1.5 - s[1]), s[1] * (s[0] - 3)]

    return _problem(seed, noise, "xy", rates, ((0.7, 0.7), (1.5, 1.5)), (1, 2000, 0.02, 1), terms)


def van_der_pol(seed: int, noise: float) -> Problem:
    """40 s at 50 Hz, nearly all on the limit cycle."""
    terms: Terms = [{"x'": 1, "y": -1}, {"y'": 1, "x": 1, "y": -2, "x^2*y": 2}]

    def rates(s: Array, _: Array) -> list[Array]:
        return [s[1], 2 * (1 - s[0] ** 2) * s[1] - s[0]]

    return _problem(seed, noise, "xy", rates, ((-2, -2), (2, 2)), (1, 2000, 0.02, 1), terms)


def dc_motor(seed: int, noise: float) -> Problem:
    """Its speed and its current, for 20 s at 200 Hz, under a voltage that wanders at up to 3 Hz."""
    terms: Terms = [{"w'": 1, "w": 2, "i": -30}, {"i'": 1, "w": 1.5, "i": 12, "u": -20}]

    def rates(s: Array, u: Array) -> list[Array]:
        return [30 * s[1] - 2 * s[0], 20 * u[0] - 12 * s[1] - 1.5 * s[0]]

    return _problem(seed, noise, "wi", rates, ((0, 0), (0, 0)), (1, 4000, 0.005, 1), terms, drive=3.0)


def michaelis_menten(seed: int, noise: float) -> Problem:
    """x' = 0.6 − 1.5 x/(0.3 + x): 100 runs of 5 s at 20 Hz, from between 0 and 3."""
    terms: Terms = [{"x'": 1, "x*x'": 1 / 0.3, "1": -0.6, "x": 3}]
    return _problem(seed, noise, "x", lambda s, _: 0.6 - 1.5 * s / (0.3 + s), ((0,), (3,)), (100, 100, 0.05, 2), terms)


def random_rational(seed: int, noise: float) -> Problem:
    """One to three states, each with an inflow, a decay and a Hill term of order 1 or 2: 40 runs of 4 s at 25 Hz."""
    random, size = np.random.default_rng([seed, 1]), 1 + seed % 3
    inflow, decay, gain, half = random.uniform((0.1, 0.3, 0.8, 0.3), (0.6, 1.0, 2.5, 1.5), (size, 4)).T[..., None]
    source, order, kind = random.integers((0, 1, 0), (size, 3, 3), (size, 3)).T

    def rates(s: Array, _: Array) -> Array:
        active = 1 / (1 + (half / (s[source] + 1e-300)) ** order[:, None])
        return inflow - decay * s + gain * np.choose(kind[:, None], [active, 1 - active, -s * active])

    return _problem(seed, noise, "xyz"[:size], rates, ((0.05,) * size, (3,) * size), (40, 100, 0.04, 1))


def glycolysis(seed: int, noise: float) -> Problem:
    """The seven-state yeast model that SINDy-PI was published with: 60 runs of 1 s at 1 kHz."""

    def rates(s: Array, _: Array) -> list[Array]:
        kinase = 100 * s[0] * s[5] / (1 + (s[5] / 0.52) ** 4)
        second, third, fourth = 6 * s[1] * (1 - s[6]), 16 * s[2] * (4 - s[5]), 100 * s[3] * s[6]
        leak, sixth = 13 * (s[3] - s[4]), 12 * s[1] * s[6]
        return [
            *(2.5 - kinase, 2 * kinase - second - sixth, second - third, third - fourth - leak),
            *(0.1 * leak - 1.8 * s[4], 2 * third - 2 * kinase - 1.28 * s[5], second - fourth - sixth),
        ]

    hill = 0.52**-4
    terms: Terms = [
        {"s1'": 1, "s6^4*s1'": hill, "1": -2.5, "s6^4": -2.5 * hill, "s1*s6": 100},
        {"s2'": 1, "s6^4*s2'": hill, "s1*s6": -200, "s2": 6, "s2*s7": 6, "s2*s6^4": 6 * hill, "s2*s6^4*s7": 6 * hill},
        {"s3'": 1, "s2": -6, "s2*s7": 6, "s3": 64, "s3*s6": -16},
        {"s4'": 1, "s3": -64, "s3*s6": 16, "s4*s7": 100, "s4": 13, "s5": -13},
        {"s5'": 1, "s4": -1.3, "s5": 3.1},
        {"s6'": 1, "s6^4*s6'": hill, "s1*s6": 200, "s3": -128, "s3*s6": 32, "s6": 1.28}
        | {"s3*s6^4": -128 * hill, "s3*s6^5": 32 * hill, "s6^5": 1.28 * hill},
        {"s7'": 1, "s2": -6, "s2*s7": 18, "s4*s7": 100},
    ]
    box = (0.15, 0.19, 0.04, 0.10, 0.05, 0.14, 0.08), (1.60, 2.16, 0.20, 0.35, 0.10, 2.67, 0.30)
    return _problem(seed, noise, [f"s{index + 1}" for index in range(7)], rates, box, (60, 1000, 0.001, 2), terms)
