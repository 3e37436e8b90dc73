"""The problem that is really flown: what the controller plans with under the default settings."""

import numpy as np

from hmpc_ros.benchmarks.speed.problem import TimedFlight, random_network
from hmpc_ros.settings import Settings
from hmpc_ros.settings.assembly.controller import make_controller
from hmpc_ros.settings.vehicle import first_model

_LEARNED = 0.1  # of its prior standard deviation, the size of each term's coefficient


def flown_flight(steps: int) -> TimedFlight:
    settings = Settings()
    problem = make_controller(settings, first_model(settings)).planner.problem
    priors = [term.spread for term in problem.system.terms(*problem.system.symbols())]
    coefficients = np.random.default_rng(0).normal(0, _LEARNED * np.array(priors))
    return TimedFlight(problem, random_network(problem, settings.learner.hidden), steps, coefficients=coefficients)
