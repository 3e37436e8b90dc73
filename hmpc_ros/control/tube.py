"""How far a steady error in each acceleration pushes the closed loop off its plan. Feedback makes that level off."""

import math
from functools import lru_cache

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.governor.stiffness import Stiffness
from hmpc_ros.planning.costs.restraint import WEIGHTS, Restraint
from hmpc_ros.planning.limits.surroundings import PLACE, SPEED, TILT
from hmpc_ros.planning.problem import Problem
from hmpc_ros.systems.goals import HEADING, POSITION, SETPOINT_SIZE
from hmpc_ros.systems.linear import PLACE_OF_REST, error_inputs, held_inputs, slopes_at_rest

_SLOW_PACE, _LONG_LEAD = 0.5, 0.25  # the second points of the table; the lead is in s
_LARGEST = 1e6  # of a response. A cost that does not hold the system at rest lets it grow without end.


class Tube:
    """From the system and the cost, both linearised at rest. The gain is that of the plan's first control.

    It follows the restraint, since a loop whose bold weights are drawn back yields further.
    """

    def __init__(self, problem: Problem) -> None:
        airframe, ones = problem.system.airframe, [1.0] * len(WEIGHTS)
        softest = Stiffness(problem.cost, airframe.gravity).factors(1.0) if airframe and problem.is_usual_cost else ones
        self._table, self._softening = _table(problem, ones), float(np.abs(np.log(softest)).sum())
        self._softest = _table(problem, softest) if self._softening else self._table

    def responses(self, restraint: Restraint, lead: float) -> Array:
        """(nodes, columns of the margins, accelerations): the largest deviation up to each node, for a unit error.

        `lead` is the seconds through which the state is predicted, by the same wrong model.
        """
        table, late = self._table, lead / _LONG_LEAD
        if self._softening:  # bold weights are drawn back by their logarithms
            share = sum(abs(math.log(getattr(restraint, name))) for name in WEIGHTS) / self._softening
            table = table ** max(1 - share, 0) * self._softest ** min(share, 1)
        slow = (restraint.pace**-2 - 1) / (_SLOW_PACE**-2 - 1)  # stiffness goes with the pace squared
        by_lead = table[0] + slow * (table[1] - table[0])
        return by_lead[0] + late * (by_lead[1] - by_lead[0])


@lru_cache(maxsize=16)
def tube_of(problem: Problem) -> Tube:
    return Tube(problem)


def _table(problem: Problem, factors: list[float]) -> Array:
    with np.errstate(all="ignore"):
        table = np.array([_responses(problem, Restraint(pace, math.pi, *factors)) for pace in (1.0, _SLOW_PACE)])
    return np.minimum(np.nan_to_num(table, nan=_LARGEST), _LARGEST)


def _responses(problem: Problem, restraint: Restraint) -> Array:
    """With no lead, and with _LONG_LEAD."""
    system, size = problem.system, problem.system.state_size
    state, control = system.symbols()
    acceleration, rest = system.acceleration(state, control), system.steady_state(PLACE_OF_REST)
    setpoint = np.zeros(SETPOINT_SIZE)
    setpoint[POSITION], setpoint[HEADING] = system.locate(rest), system.heading(rest)
    numbers = np.append(restraint, problem.first_numbers[len(restraint) :])
    errors = problem.errors(state, control, acceleration, ca.SX(ca.DM(setpoint)), ca.SX(ca.DM(numbers)))
    motion = system.costed_motion(state, acceleration)
    # 1 − cos(tilt) is half the tilt's square, so the Hessian of the cosine measures the tilt.
    sinking = ca.SX(size, 1) if motion.up is None else -ca.gradient(motion.up, state)
    rate = ca.vertcat(system.kinematics(state), acceleration)
    parts = rate, errors.of_state, errors.of_effort, motion.position, motion.velocity, sinking
    slopes, of_state, of_effort, *outputs = slopes_at_rest(system, state, control, *parts)
    position, velocity, tilt = (output[:, :size] for output in outputs)
    dynamics, controls, pushes = slopes[:, :size], slopes[:, size:], error_inputs(system)
    feedback = controls @ _gain(problem, dynamics, controls, of_state, of_effort)
    both = np.hstack([pushes, pushes + _LONG_LEAD * feedback @ pushes])
    states = np.array([held_inputs(dynamics - feedback, both, time)[:, size:] for time in problem.times])
    responses = np.zeros((len(states), TILT + 1, both.shape[1]))
    responses[:, PLACE], responses[:, SPEED] = np.abs(position @ states), np.linalg.norm(velocity @ states, axis=1)
    # To lean against a force is the plan's own choice, which the limit binds. Only a torque tilts it unasked.
    is_torque = np.tile(~(velocity @ pushes).any(axis=0), 2)
    responses[:, TILT] = np.sqrt(np.abs((states * (tilt @ states)).sum(axis=1))) * is_torque
    return np.array(np.split(np.maximum.accumulate(responses), 2, axis=2))


def _gain(problem: Problem, dynamics: Array, controls: Array, of_state: Array, of_effort: Array) -> Array:
    """By the Riccati recursion over the plan's intervals."""
    size, state_cost, effort_cost = len(dynamics), of_state.T @ of_state, of_effort.T @ of_effort
    steps = {interval: held_inputs(dynamics, controls, interval) for interval in set(problem.intervals)}
    to_go = problem.state_weights[-1] * state_cost[:size, :size]
    for node in reversed(range(len(problem.intervals))):
        step = steps[problem.intervals[node]]
        cost = problem.state_weights[node] * state_cost + problem.effort_weights[node] * effort_cost
        cost = np.nan_to_num(cost + step.T @ to_go @ step)
        gain: Array = np.linalg.lstsq(cost[size:, size:], cost[size:, :size], rcond=None)[0]
        to_go = cost[:size, :size] - cost[:size, size:] @ gain
    return gain
