"""How near the quickest possible a course is timed:  python -m hmpc_ros.benchmarks.accuracy.course"""

import math
import time

import casadi as ca
import numpy as np

from hmpc_ros.arrays import Array
from hmpc_ros.control.feasibility.envelope import Envelope
from hmpc_ros.control.feasibility.timing import quickest
from hmpc_ros.planning.problem import Problem
from hmpc_ros.settings.arguments import make_settings
from hmpc_ros.systems.multirotor.quadrotor import ATTITUDE, BODY_RATES, BODY_VELOCITY, Quadrotor

CASES = (1, 6, 60), (3, 6, 60), (8, 6, 60), (3, 2, 60), (3, 6, 25)  # m between points, roughly; m/s; deg
_SEED, _COURSES, _POINTS = 2, 3, 5
_HIGH_UP = np.array([0, 0, 50])  # m, clear of the floor
_STEPS = 20  # of RK4, between two points
_REGULARISATION = 1e-5  # s for each squared command, which leaves the controls no freedom to chatter


def least_time(points: Array, envelope: Envelope, steps: int = _STEPS) -> float:
    """In s, from rest to rest: IPOPT's optimum for the whole rigid body, at its very limits. NaN if it finds none."""
    system, program, segments = Quadrotor(), ca.Opti(), len(points) - 1
    (state, control), span, count = system.symbols(), ca.SX.sym("span"), segments * steps
    rate = ca.Function(
        "rate", [state, control], [ca.vertcat(system.kinematics(state), system.acceleration(state, control))]
    )
    slopes = [rate(state, control)]
    for share in (0.5, 0.5, 1.0):
        slopes.append(rate(state + share * span * slopes[-1], control))
    after = system.normalised(state + span / 6 * ca.horzcat(*slopes) @ ca.DM([1, 2, 2, 1]))
    states, controls, times = program.variable(13, count + 1), program.variable(4, count), program.variable(1, segments)
    spans, turning = ca.kron(times / steps, ca.DM.ones(1, steps)), states[BODY_RATES, :]
    stepped = ca.Function("step", [state, control, span], [after]).map(count)(states[:, :-1], controls, spans)
    leaning = states[ATTITUDE, :][1:3, :]
    for constraint in (
        ca.vec(states[:, 1:] - stepped) == 0,
        states[:, 0] == system.rest_state(points[0]),
        ca.vec(states[:3, steps::steps] - points[1:].T) == 0,
        ca.vertcat(leaning[:, -1], states[system.velocity_part, -1]) == 0,
        times >= 0,
        program.bounded(system.constants.command_min, ca.vec(controls), system.constants.command_max),
        ca.sum1(states[BODY_VELOCITY, :] ** 2) <= envelope.speed**2,
        ca.sum1(leaning**2) <= math.sin(envelope.tilt / 2) ** 2,
        ca.sum1(turning[:2, :] ** 2) <= envelope.rate**2,
        program.bounded(-envelope.yaw_rate, turning[2, :], envelope.yaw_rate),
    ):
        program.subject_to(constraint)
    hover = system.rest_control()[0]
    program.minimize(ca.sum2(times) + _REGULARISATION * ca.sumsqr(controls - hover))
    lines = np.array([np.interp(np.arange(count + 1) / steps, range(len(points)), axis) for axis in points.T])
    program.set_initial(states, np.transpose([system.rest_state(place) for place in lines.T]))
    program.set_initial(controls, hover)
    program.set_initial(times, 0.3 + np.linalg.norm(np.diff(points, axis=0), axis=1) / min(envelope.speed, 3))
    program.solver(
        "ipopt", {"print_time": False, "expand": True}, {"print_level": 0, "sb": "yes", "tol": 1e-4, "max_iter": 300}
    )
    try:
        return float(np.sum(program.solve().value(times)))
    except RuntimeError:
        return math.nan


def main() -> None:
    random = np.random.default_rng(_SEED)
    print("m apart, m/s, deg: the least time in s; ours as a multiple of that; our CPU time in ms")
    for scale, speed, tilt in CASES:
        settings, rows = make_settings({"cost.max_speed": speed, "cost.max_tilt": tilt}), []
        envelope = Envelope.of(Problem(Quadrotor(), settings.planner, settings.cost, 0.01, ()), settings.safety)
        for _ in range(_COURSES):
            points = _HIGH_UP + np.cumsum(scale * random.normal(size=(_POINTS, 3)) * (1, 1, 0.3), axis=0)
            began = time.process_time()
            ours, took = quickest(points, envelope).times[-1], time.process_time() - began
            rows.append((least := least_time(points, envelope), ours / least, 1e3 * took))
        print(f"{scale}, {speed}, {tilt}:", *np.round(np.transpose(rows), 2), flush=True)


if __name__ == "__main__":
    main()
