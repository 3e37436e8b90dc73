"""Each system under growing noise, beside PySINDy at its best."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.benchmarks.discovery import first_order, mechanisms
from hmpc_ros.benchmarks.discovery.problems import Problem
from hmpc_ros.errors import HmpcError
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.equations.notation import Notation
from hmpc_ros.identify.library.candidates import ONE, Variables, ladder, monomials, plain, products
from hmpc_ros.identify.pipeline import identify
from hmpc_ros.identify.signals.recording import Recording
from hmpc_ros.systems.identified.products import Product, Values

SEEDS = range(2000, 2010)  # for reporting. Develop on others
_TUNING_SEEDS = range(100, 103)
_DOUBLINGS = range(-2, 4)  # of a system's noise


class Case(NamedTuple):
    make: Callable[[int, float], Problem]
    noise: float
    limit: float  # on the worst coefficient's error, where the true terms are asked for, and else on the rates'
    degree: int = 2  # of the peer's polynomials
    power: int = 0  # the highest in its denominators
    is_swept: bool = True


CASES = {
    "Lorenz": Case(first_order.lorenz, 0.05, 0.02),
    "Lotka-Volterra": Case(first_order.lotka_volterra, 0.05, 0.02),
    "Van der Pol": Case(first_order.van_der_pol, 0.05, 0.02, degree=3),
    "DC motor": Case(first_order.dc_motor, 0.05, 0.02),
    "Michaelis-Menten": Case(first_order.michaelis_menten, 0.05, 0.03, degree=1, power=1),
    "random rational": Case(first_order.random_rational, 0.01, 0.03, degree=3, power=2, is_swept=False),
    "stiff arm": Case(mechanisms.stiff_arm, 0.003, 0.03, is_swept=False),
    "gappy pendulum": Case(mechanisms.gappy_pendulum, 0.005, 1.5, is_swept=False),  # over the textbook form's error
}


class Trial(NamedTuple):
    system: str
    method: str
    noise: float
    seed: int
    passed: bool
    judged: float  # what `Case.limit` is on
    error: float  # of the rates, on a fresh run
    cpu_s: float


def noises(name: str) -> list[float]:
    case = CASES[name]
    return [case.noise * 2**doubling for doubling in (_DOUBLINGS if case.is_swept else [0])]


def trials(name: str, noise: float, seeds: Sequence[int] = SEEDS, with_peer: bool = False) -> list[Trial]:
    case, methods = CASES[name], {"hmpc": ours}
    if with_peer:
        methods |= _peer(case, noise)
    found = []
    for seed in seeds:
        problem = case.make(seed, noise)
        for method, find in methods.items():
            equations, seconds = find(problem.recording)
            judged, error = _judged(case, problem, equations) if equations else (math.inf, math.inf)
            found.append(Trial(name, method, noise, seed, judged <= case.limit, judged, error, seconds))
    return found


def ours(recording: Recording) -> tuple[Equations | None, float]:
    start = time.process_time()
    try:
        return identify(recording).equations, time.process_time() - start
    except HmpcError:
        return None, time.process_time() - start


def rate_error(problem: Problem, equations: Equations) -> float:
    count = len(problem.recording.coordinates)

    def derivative(states: Array, inputs: Array) -> Array:
        positions = np.delete(states.T, np.s_[count : 2 * count], axis=0)
        with np.errstate(all="ignore"):
            return equations.accelerations(Values(positions, states.T[count:], None, inputs.T)).T

    try:
        return problem.error(derivative)
    except np.linalg.LinAlgError:
        return math.inf


def _judged(case: Case, problem: Problem, equations: Equations) -> tuple[float, float]:
    error = rate_error(problem, equations)
    if case.make is mechanisms.gappy_pendulum:
        return error / mechanisms.textbook_error(problem), error
    return problem.term_error(equations) if problem.terms else error, error


def _peer(case: Case, noise: float) -> dict[str, Callable[[Recording], tuple[Equations | None, float]]]:
    """Tuned against the truth for this system and this noise, on other seeds. That is not timed."""
    from hmpc_ros.benchmarks.peers import pysindy_weak

    # Random systems take turns at one to three states, and each size gets a set-up of its own.
    problems = [case.make(seed, noise) for seed in _TUNING_SEEDS]

    def tuned(alike: list[Problem]) -> tuple[list[list[Product]], "pysindy_weak.SetUp"]:
        def loss(index: int, equations: Equations) -> float:
            problem = alike[index]
            error, of_terms = rate_error(problem, equations), problem.term_error(equations)
            return math.log(of_terms if of_terms < math.inf else min(error, 1) * (1e4 if problem.terms else 1))

        # Where only the rates are asked for, a polynomial may do better than a ratio.
        polynomials = [case._replace(degree=degree, power=0) for degree in (3, 4) if case.power and not alike[0].terms]
        choices = [libraries(each, alike[0]) for each in (case, *polynomials)]
        results = [(pysindy_weak.tuned([each.recording for each in alike], terms, loss), terms) for terms in choices]
        (_, set_up), terms = min(results, key=lambda each: each[0])
        return terms, set_up

    sizes = {len(each.recording.variables) for each in problems}
    set_ups = {size: tuned([each for each in problems if len(each.recording.variables) == size]) for size in sizes}

    def find(recording: Recording) -> tuple[Equations, float]:
        return pysindy_weak.fitted(recording, *set_ups[len(recording.variables)])

    return {"pysindy": find}


def libraries(case: Case, problem: Problem) -> list[list[Product]]:
    """Polynomials of the true degree. A mechanism gets its true terms, and the simplest of ours."""
    recording = problem.recording
    rows, inputs = range(len(recording.variables)), range(len(recording.inputs))
    if recording.states:
        terms = [ONE, *monomials("position", rows, range(1, case.degree + 1)), *plain("input", inputs)]
        factors = [term for power in range(1, case.power + 1) for term in plain("position", rows, power)]
        return [[own, *terms, *products([own], factors)] for own in plain("acceleration", rows)]
    simplest, parse = ladder(Variables([], rows, inputs))[0 if problem.terms else 1], Notation.of(recording).parse
    true = [[parse(term) for term in each] for each in problem.terms or [{}] * len(rows)]
    return [
        list(dict.fromkeys([*plain("acceleration", [row]), *true[row], *simplest.for_equation(row)])) for row in rows
    ]
